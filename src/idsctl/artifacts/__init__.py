"""The files that pass from one command to the next.

- `header`: an artifact's kind, format version and provenance (`Header`, `Kind`).
- `table_writer`: writing a table as Parquet, as an Arrow stream or as CSV (`write_table`).
- `table_reader`: opening a table, and checking its rows (`TableArtifact`, `find_artifact`).
- `metadata_keys`: the keys under which a table keeps its metadata.
- `pandas_attrs`: the metadata that survives pandas (`to_attrs`, `from_attrs`).
- `detections`: the columns and the voters of detections (`detection_schema`, `Voters`).
- `model_file`: the joblib file of a model, and its safe loader (`read_model`, `write_model`).
- `default_names`: the name that an output gets without `-o` (`default_name`).
"""

"""Flow tables: CSV and Parquet, in a known layout or their own."""

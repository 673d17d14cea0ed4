"""The Python API, which the command line is derived from. `idsctl` itself exports these names.

- `commands`: the seven functions, whose signatures are the one list of every command's options.
- `options`: how an option is declared and checked (`Option`), and those that commands share.
- `call`: what happens around each function: checking options, errors and warnings (`running`).
- `dataframes`: DataFrames as inputs and results (`to_frame`, `to_input`).
- `model`: a trained model (`TrainedModel`, `load_model`).
- `report`: a finished report (`Report`).
- `estimator`: the scikit-learn classifier (`FlowClassifier`).
"""

"""The kinds of model: how each is fitted, how it is stored, and how it scores flows.

- `base`: what a kind of model is given to fit, and what it returns (`FitContext`, `FitResult`).
- `feature_profile`: each feature's distribution in the training data (`FeatureProfile`).
- `hyperparameters`: declaring hyperparameters and their ranges (`hyperparameter`, `SearchSpace`).
- `importance`: feature importances, as mean absolute attributions (`feature_importances`).
- `inference`: the runtimes that score stored models, without the libraries that trained them.
- `kmeans_anomaly`: `baseline`, the novelty detector that learns from normal traffic (`fit`).
- `model`: a trained model with its thresholds and results (`Model`, `Member`, `read_model`).
- `neural`: the four neural networks and their training loop.
- `predictors`: learned parameters as plain data (`Trees`, `NeuralNetwork`, `KMeansModel`).
- `registry`: the kinds of model and their options (`MODELS`, `ModelSettings`).
- `thresholds`: choosing the threshold from validation scores (`Calibration`).
- `training_log`: loss curves and tuning trials, kept for reports (`TrainingLog`, `Tuning`).
- `trees`: gradient-boosted trees, the default model.
"""

"""Training a model, with one member or one for each controller, and measuring it.

- `config`: what to train: the settings, selected features and partition (`TrainConfig`).
- `cross_validation`: `--folds` (`cross_validate`, `CrossValidation`).
- `ensemble`: from a data set to a validated model (`train`).
- `executor`: running independent fits in turn, in processes or on a cluster (`FitExecutor`).
- `leakage`: leaky features and conflicting labels (`leaky_features`, `label_conflicts`).
- `members`: fitting each member and setting its threshold (`fit_members`).
- `recalibration`: `--update`, which adapts thresholds to local traffic (`recalibrate`).
- `tuning`: `--tune`, the hyperparameter search.
"""

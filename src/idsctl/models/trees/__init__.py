"""Training gradient-boosted trees with XGBoost.

- `boosting`: boosting in stages, and surrogates of other models (`fit_trees`, `fit_surrogate`).
- `classifier`: `trees`, the default kind of model (`fit`, `Hyperparameters`).
- `export`: XGBoost's trees as the arrays that are stored (`to_forest`, `to_explainer`).
- `thread_tuner`: choosing the number of threads while boosting runs (`ThreadTuner`).
"""

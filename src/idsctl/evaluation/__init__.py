"""Measuring a detector: how rows are split for validation, and the metrics of its verdicts.

- `evaluator`: verdicts against labels, by class and by controller (`Evaluator`, `Evaluation`).
- `metrics`: binary metrics and ROC curves in bounded memory (`MetricsAccumulator`, `Metrics`).
- `splits`: validation sets and folds that do not leak (`make_splitter`, `Reservation`).
"""

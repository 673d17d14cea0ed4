"""Detectors, which take flows and give scores and findings.

- `base`: the protocol that every detector follows (`Detector`, `run_detectors`).
- `model_detector`: a trained model as a detector (`ModelDetector`).
- `drift`: noticing traffic that is unlike a model's training data (`DriftMonitor`).
- `reasons`: the column that says why a model flagged a flow (`ReasonWriter`).
- `top_features`: choosing the features that a reason names (`top_features`).
"""

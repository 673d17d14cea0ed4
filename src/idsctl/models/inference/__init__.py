"""The runtimes that score stored models. None needs torch, XGBoost or scikit-learn.

- `kmeans`: anomaly scores from the distance to k-means centroids (`KMeansScorer`).
- `onnx`: neural networks, run by onnxruntime (`OnnxScorer`).
- `scaling`: the scaling of a neural network's inputs (`Scaler`).
- `trees`: boosted trees, run by a numba kernel (`TreesScorer`).
"""

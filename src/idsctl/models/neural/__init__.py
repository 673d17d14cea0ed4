"""The neural networks, which are trained with torch and stored as ONNX.

- `escnn`: the evolutionary sparse convolutional network (`fit`, `Classifier`).
- `federated`: federated averaging among controllers (`FedAvg`).
- `images`: flows and packets as grey images, for `vgg-lstm` (`FeatureImage`).
- `layers`: layers that several architectures use (`PiecewiseLinearEncoding`).
- `ocae`: the convolutional autoencoder with a classifier (`fit`, `Ocae`).
- `onnx_export`: exporting a torch module (`to_onnx`).
- `optimizer`: mini-batches and gradient steps (`BatchSampler`, `LocalOptimizer`).
- `pcnn`: the parallel convolutional network (`fit`, `Pcnn`).
- `sparse_convolution`: the decomposed convolution that `escnn` prunes (`SparseConvolution`).
- `trainer`: the training loop, with early stopping and weight averaging (`Trainer`).
- `vgg_backbone`: loading or downloading pretrained VGG weights (`Vgg`).
- `vgg_lstm`: a frozen VGG-19 under a CNN and an LSTM (`fit`, `VggLstm`).
"""

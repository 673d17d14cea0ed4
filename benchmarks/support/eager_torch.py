"""The networks as someone without idsctl would run them: eager torch, and a DataLoader loop.

python eager_torch.py keep NETWORK train ...    runs `idsctl train`, and also saves the torch module
"""

import json
import sys
import time

BEGAN = time.perf_counter()
BATCH_ROWS = 256


def keep(path, *arguments):
    import torch

    from idsctl.cli.main import main
    from idsctl.models.neural import trainer

    def save(network, width, export=trainer.to_onnx):
        if hasattr(network, "head"):
            network.head.maps = None  # Those of the training flows.
        torch.save(network, path)
        return export(network, width)

    trainer.to_onnx, sys.argv[1:] = save, arguments
    main()


def _inputs(frame, model):
    """Encoded and scaled as the model file says."""
    import joblib
    import numpy
    import torch

    stored = joblib.load(model)
    inputs = numpy.empty((len(stored["features"]), len(frame)), numpy.float32)
    scales = stored["members"][0]["predictor"]["scales"]
    for row, name, scale in zip(inputs, stored["features"], scales, strict=True):
        values = frame[name]
        if known := stored["categories"].get(name):
            values = values.astype("category").cat.set_categories(known).cat.codes + 1
        row[:] = numpy.interp(values.fillna(-numpy.inf), scale["points"], scale["places"])
    return torch.from_numpy(inputs).T


def _scores(network, inputs, batch_rows):
    import torch

    with torch.inference_mode():
        return torch.cat([network.eval()(it).softmax(1)[:, 1] for it in inputs.split(batch_rows)])


def best_batch(flows, network, model):
    """Print the batch size at which it scores fastest."""
    import pandas
    import torch

    network = torch.load(network, weights_only=False)
    inputs = _inputs(pandas.read_parquet(flows), model)[: 2048 if hasattr(network, "vgg") else None]

    def seconds(batch_rows):
        began = time.perf_counter()
        _scores(network, inputs, batch_rows)
        return time.perf_counter() - began

    sizes = (16, 16, 32, 64, 256) if hasattr(network, "vgg") else (128, 128, 256, 512, 1024, 2048)
    print(min(sizes, key=seconds))


def detect(flows, network, model, batch_rows, output):
    import pandas
    import torch

    frame, network = pandas.read_parquet(flows), torch.load(network, weights_only=False)
    score = _scores(network, _inputs(frame, model), int(batch_rows)).numpy()
    frame[["flow_id", "label"]].assign(score=score, attack=score >= 0.5).to_parquet(output)


def train(flows, tested, network, model, goal, most_seconds):
    """Train the network anew, with Adam's defaults. Print the seconds so far, less those spent on
    testing, and the accuracy after each epoch, until that meets the goal."""
    import pandas
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    def rows(path):
        frame = pandas.read_parquet(path)
        return _inputs(frame, model).contiguous(), torch.tensor(frame.label.ne("benign").to_numpy())

    torch.manual_seed(0)
    network, (inputs, classes) = torch.load(network, weights_only=False), rows(flows)
    for layer in network.modules():
        is_learned = any(each.requires_grad for each in layer.parameters(recurse=False))
        if is_learned and hasattr(layer, "reset_parameters"):
            layer.reset_parameters()
    loader = DataLoader(TensorDataset(inputs, classes.long()), BATCH_ROWS, shuffle=True)
    optimiser = torch.optim.Adam(each for each in network.parameters() if each.requires_grad)

    seconds, accuracy, testing = 0, 0, 0
    while accuracy < float(goal) and seconds < float(most_seconds):
        network.train()
        for batch, truth in loader:
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(batch), truth).backward()
            optimiser.step()
        seconds = time.perf_counter() - BEGAN - testing
        inputs, truth = rows(tested)
        accuracy = ((_scores(network, inputs, BATCH_ROWS) >= 0.5) == truth).float().mean().item()
        testing = time.perf_counter() - BEGAN - seconds
        print(json.dumps([seconds, accuracy]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

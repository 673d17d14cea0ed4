"""What is particular to each published neural network."""

import contextlib
import signal
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pyarrow.parquet as pq
import pytest
import torch
from packets import UDP, Packet, pcap
from safetensors.torch import save_file
from support.cli import idsctl, reported
from support.models import VGG_16, VGG_19, detected, small_vgg, train
from support.toy_data import toy_table
from support.traffic import NOON
from support.zeek import saved, zeek_log
from torch import nn
from torch.nn.functional import conv2d, max_pool2d

from idsctl.models.neural import trainer
from idsctl.models.neural.images import FeatureImage, packet_images
from idsctl.models.neural.onnx_export import to_onnx
from idsctl.models.neural.pcnn import BitImage
from idsctl.models.neural.sparse_convolution import SparseConvolution
from idsctl.models.neural.vgg_backbone import Vgg


@pytest.mark.parametrize(("features", "shape"), [(41, (13, 8)), (49, (14, 9)), (1, (3, 1))])
def test_the_matrix_is_the_papers_packing_of_one_hot_bins(features, shape):
    bins = np.random.default_rng(0).integers(0, 20, (50, features))
    values = (bins + 0.5) / 20
    values[0], bins[0], values[1], bins[1] = 0, 0, 1, 19
    packed = np.packbits(np.eye(20, dtype=bool)[bins].reshape(50, -1), axis=1)
    expected = np.pad(packed, [(0, 0), (0, np.prod(shape) - packed.shape[1])])
    assert (
        BitImage(features)(torch.tensor(values).float()).numpy() == expected.reshape(50, 1, *shape)
    ).all()


@pytest.mark.slow
def test_the_autoencoder_learns_to_rebuild_its_input(toy, monkeypatch):
    trained, finish = [], trainer.Trainer.finish
    monkeypatch.setattr(
        trainer.Trainer, "finish", lambda *given: trained.append(given) or finish(*given)
    )
    train("ocae", toy / "flows.parquet", "m", "--epochs", 12, "--device", "cpu")
    ((used, network),) = trained
    rebuilt = network.decode(network.encode(used.inputs))
    assert ((rebuilt - used.inputs) ** 2).mean() < 0.2 * used.inputs.var(dim=0).mean()


@pytest.mark.parametrize("seed", range(3))
def test_a_decomposed_convolution_is_the_dense_one_and_compacts_without_change(seed):
    torch.manual_seed(seed)
    dense, maps = nn.Conv2d(6, 10, 3, padding=1), torch.randn(4, 6, 5, 7)
    sparse = SparseConvolution(dense, bases=9)
    torch.testing.assert_close(sparse(maps), dense(maps), atol=1e-5, rtol=0)

    sparse.shrink(l1=0.05, group=0.05)
    sparse.prune(share=0.3)
    compact = sparse.compacted()
    torch.testing.assert_close(compact(maps), sparse(maps), atol=1e-5, rtol=0)
    run = sum(layer.weight.numel() for layer in compact)
    assert sparse.sparse_cost <= run <= 0.3 * sparse.dense_cost


def test_one_penalty_empties_weights_and_the_other_whole_bases():
    def emptied(l1, group):
        torch.manual_seed(0)
        sparse = SparseConvolution(nn.Conv2d(6, 10, 3), bases=9)
        sparse.shrink(l1, group)
        is_zero = sparse.matrix == 0
        return int(is_zero.sum()), int(is_zero.all(dim=2).sum())

    (weights, bases), (grouped_weights, grouped_bases) = emptied(0.01, 0), emptied(0, 0.2)
    assert emptied(0, 0) == (0, 0)
    assert weights > 10 * bases
    assert grouped_weights == 10 * grouped_bases > 0


class Recurrent(nn.Module):
    def __init__(self, bidirectional):
        super().__init__()
        self.lstm = nn.LSTM(3, 5, 2, batch_first=True, dropout=0.5, bidirectional=bidirectional)

    def forward(self, inputs):
        return self.lstm(inputs.unflatten(1, (-1, 3)))[0].flatten(1)


@pytest.mark.parametrize("bidirectional", [False, True])
def test_an_exported_lstm_gives_torchs_output_for_any_number_of_rows(bidirectional, capfd):
    network = Recurrent(bidirectional).eval()
    session = onnxruntime.InferenceSession(to_onnx(network, 12))
    assert capfd.readouterr() == ("", "")
    assert isinstance(network.lstm, nn.LSTM)
    for rows in (1, 2, 70):
        inputs = torch.randn(rows, 12)
        (outputs,) = session.run(None, {"features": inputs.numpy()})
        np.testing.assert_allclose(outputs, network(inputs).detach().numpy(), atol=1e-6)


@pytest.mark.slow
def test_pruned_bases_leave_the_stored_network(toy):
    def convolution_weights(model):
        graph = onnx.load_from_string(joblib.load(model)["members"][0]["predictor"]["graph"]).graph
        sizes = {each.name: np.prod(each.dims) for each in graph.initializer}
        _stem, *decomposed, _gauges = (it.input[1] for it in graph.node if it.op_type == "Conv")
        return sum(map(sizes.get, decomposed))

    pruned = train("escnn", toy / "flows.parquet", "pruned")
    dense = train("escnn", toy / "flows.parquet", "dense", "--dense", "--epochs", 1)
    history = reported(pruned)["members"]["escnn"]["history"]
    count = history["multiplications"]
    assert count["run"] * convolution_weights(dense) == count["dense"] * convolution_weights(pruned)
    assert count["run"] + count["elsewhere"] <= (count["dense"] + count["elsewhere"]) / 5
    stages = [curve["stage"] for curve in history["curves"]]
    assert stages == ["next action", "dense", "penalised", "pruned"]
    assert "of dense" in idsctl("report", pruned).stdout


def resave(original, flows, name):
    with pq.ParquetWriter(name, flows.schema) as writer:
        writer.write_table(flows, row_group_size=7)
        writer.add_key_value_metadata(original.metadata.metadata)


def ordered_log(seed):
    """A flow is an attack if its host's last flow was to port 53, which no feature shows."""
    log = zeek_log(seed, 1500).assign(ts=NOON + np.arange(1500), duration=0)
    last_port = log.groupby("id.orig_h")["id.resp_p"].shift()
    return log.assign(label=np.where(last_port == 53, "follower", "benign"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("actions")):
        idsctl("prepare", saved(ordered_log(0)), "--no-context", "-o", "plain.parquet")
        return train("escnn", "plain.parquet", "m", "--epochs", 2, "--dense")


@pytest.mark.slow
def test_escnn_learns_from_a_hosts_actions_in_any_order_and_batching(model):
    log = ordered_log(1)
    detections = detected(log, model)
    assert (detections.predicted == detections.label).mean() > 0.97

    shuffled = log.sample(frac=1, random_state=0)
    np.testing.assert_allclose(
        detected(shuffled, model).score, detections.score[shuffled.index], atol=1e-5
    )
    for context in ("--context", "--no-context"):
        idsctl("prepare", saved(log), context, "-o", "whole.parquet")
        with pq.ParquetFile("whole.parquet") as whole:
            resave(whole, whole.read(), "cut.parquet")
        idsctl("detect", "cut.parquet", "-m", model)
        np.testing.assert_allclose(
            pd.read_parquet("cut.detections.parquet").score, detections.score, atol=1e-5
        )


@pytest.mark.slow
def test_actions_are_the_same_from_overlapping_logs_raw_or_prepared(model):
    logs = [saved(ordered_log(seed)[:200], f"{seed}.csv") for seed in (1, 2)]
    idsctl("detect", *logs, "-m", model, "-o", "raw.parquet")
    idsctl("prepare", *logs, "-o", "both.parquet")
    with pq.ParquetFile("both.parquet") as both:
        flows = both.read()
        at = flows.schema.get_field_index("src_actions")
        resave(both, flows.set_column(at, "src_actions", [np.ones(400)]), "edited.parquet")
    idsctl("detect", "edited.parquet", "-m", model)
    raw, edited = (
        pd.read_parquet(name).score for name in ("raw.parquet", "edited.detections.parquet")
    )
    np.testing.assert_allclose(edited, raw, atol=1e-5)


@pytest.mark.slow
def test_escnn_without_context_reads_no_actions():
    model = train("escnn", saved(ordered_log(0)[:60]), "m", "--no-context", "--dense")
    assert joblib.load(model)["sequence"] is None


def capture_of_orders(name, seed):
    """Each flow has the same packets. Those of the attacker have the large one second."""
    random, packets = np.random.default_rng(seed), []
    for flow, is_attack in enumerate(random.random(300) < 0.4):
        client = ("10.0.0.66" if is_attack else "10.0.0.1", 1024 + flow)
        large = int(random.integers(500, 1400))
        sizes = (20, large, 20, 20) if is_attack else (20, 20, large, 20)
        packets += [
            Packet(NOON + flow + at / 8, client, ("10.0.0.2", 5000), UDP, payload=size)
            for at, size in enumerate(sizes)
        ]
    Path(name).write_bytes(pcap(packets))
    Path("rules.csv").write_text("attacker,class\n10.0.0.66,odd\n")
    return name


@pytest.mark.slow
def test_vgg_lstm_learns_from_the_order_of_packets():
    labelled = ["--labels", "rules.csv"]
    options = [*labelled, "--packets", 6, "--no-context"]
    model = train("vgg-lstm", capture_of_orders("a.pcap", 0), "m", *options)
    idsctl("detect", capture_of_orders("b.pcap", 1), "-m", model, *labelled)
    detections = pd.read_parquet("b.detections.parquet")
    assert detections.predicted.equals(detections.label)

    idsctl("prepare", "b.pcap", "--packets", 9)
    idsctl("detect", "b.flows.parquet", "-m", model, "-o", "more.parquet")
    np.testing.assert_allclose(pd.read_parquet("more.parquet").score, detections.score, atol=1e-6)
    idsctl("train", "--update", model, "b.pcap", *labelled, "-o", "updated")
    idsctl("prepare", "b.pcap", "--packets", 5)
    assert "--packets 6" in idsctl("detect", "b.flows.parquet", "-m", model, status=1).stderr


@pytest.mark.slow
def test_vgg_lstm_takes_flows_whose_packets_are_all_alike():
    packets = [
        Packet(NOON + n, (f"10.0.0.{n % 2}", 1024 + n), ("10.0.0.9", n), flags="S")
        for n in range(60)
    ]
    Path("syns.pcap").write_bytes(pcap(packets))
    Path("rules.csv").write_text("attacker,class\n10.0.0.1,odd\n")
    options = ["--labels", "rules.csv", "--packets", 1, "--block", 5, "--epochs", 1]
    assert reported(train("vgg-lstm", "syns.pcap", "m", *options))["sequence"]["length"] == 1


@pytest.mark.parametrize(("blocks", "name"), [(VGG_16, "VGG-16"), (VGG_19, "VGG-19")])
def test_the_backbone_computes_what_its_weights_say(blocks, name):
    weights, images = [*small_vgg(blocks=blocks).values()], torch.rand(3, 32, 32)
    mean, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    expected = (images[:, None].repeat(1, 3, 1, 1) - mean) / spread
    for count in blocks:
        for _ in range(count):
            expected = conv2d(expected, weights.pop(0), weights.pop(0), padding=1).relu()
        expected = max_pool2d(expected, 2)

    vgg = Vgg("vgg.safetensors", block=5)
    torch.testing.assert_close(vgg(images), expected, atol=1e-4, rtol=1e-4)
    assert sum(isinstance(layer, nn.Conv2d) for layer in vgg.layers) == 16
    assert vgg.architecture == name


def test_missing_or_wrong_weights_are_an_error(toy, monkeypatch):
    def refusal(backbone):
        line = ["train", toy / "flows.parquet", "--model", "vgg-lstm", "--backbone", backbone]
        return idsctl(*line, status=1).stderr

    weights = small_vgg()
    Path("cut").write_bytes(Path("vgg.safetensors").read_bytes()[:-9])
    save_file(weights | {"features.2.weight": torch.ones(3)}, "odd")
    save_file({"fc.weight": torch.ones(3)}, "other")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert "could not be fetched" in refusal("nobody/nothing")
    assert "no such file" in refusal("weights/vgg.safetensors")
    assert "not a whole safetensors" in refusal("cut")
    assert "not the weights" in refusal("odd")
    assert "not the weights" in refusal("other")
    assert not [*Path().glob("*.joblib")]


def test_an_image_has_a_pixel_for_each_level_and_a_bar_for_each_quantity():
    image = FeatureImage([0, 2], {1: [0.5, 1]}, size=3)(torch.tensor([[0.5, 1, 1]]))
    assert image.flatten().tolist() == pytest.approx([0, 1, 1, 0.5, 0, 1, 1, 1, 0])
    assert FeatureImage([*range(17)], {}, size=3).size == 5
    images = packet_images(8)
    assert len(images.unique(dim=0)) == len(images)


@pytest.mark.slow
def test_each_distinct_image_passes_through_the_backbone_once(monkeypatch):
    table, seen, forward = toy_table(100), [], Vgg.forward
    pd.concat([table] * 3).to_csv("copies.csv", index=False)
    monkeypatch.setattr(
        Vgg, "forward", lambda vgg, images: seen.append(images.shape[0]) or forward(vgg, images)
    )
    idsctl("partition", "--simulate", "--controllers", 2)
    train("vgg-lstm", "copies.csv", "m", "--epochs", 1, "--partition", "subnets.parquet")
    assert 90 < sum(count for count in seen if isinstance(count, int)) < 120


@pytest.mark.slow
def test_vgg_lstm_samples_flows_whose_maps_would_not_fit(toy, monkeypatch):
    monkeypatch.setattr(trainer, "_MAX_BYTES", 100 * 1024)
    toy_table(3000).to_csv("many.csv", index=False)
    assert reported(train("vgg-lstm", "many.csv", "m"))["validation"]["metrics"]["accuracy"] > 0.9
    assert "room to learn from" in idsctl("report", "m").stdout


@pytest.mark.slow
def test_long_training_shows_its_progress_and_ctrl_c_keeps_the_old_model(toy):
    Path("m").write_text("old")
    program = "from idsctl.cli import progress_bar, main; progress_bar._LINE_EVERY = 0; main.main()"
    line = [
        sys.executable,
        "-c",
        program,
        "train",
        toy / "flows.parquet",
        "--model",
        "ocae",
        "--tune",
        "-o",
        "m",
    ]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as run:
        assert run.stderr.readline().startswith("Reading: ")
        assert run.stderr.readline() == "Trial 1: autoencoder: 0 of 40 epochs\n"
        run.send_signal(signal.SIGINT)
        said = run.stderr.read()
    assert run.returncode == 128 + signal.SIGINT
    assert "m was not written" in said
    assert "Traceback" not in said
    assert [path.read_text() for path in Path().iterdir()] == ["old"]

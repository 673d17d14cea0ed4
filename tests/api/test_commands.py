"""The seven functions give what the commands give, and neither print nor exit."""

import json
import warnings
from pathlib import Path

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import cli
from support.toy_data import toy_table

import idsctl


def test_the_chain_on_frames_gives_what_the_commands_give(toy, capfd):
    flows = idsctl.prepare(toy / "train.csv")
    features = idsctl.select(flows, iterations=5, jobs=1)
    subnets = idsctl.partition(simulate=True)
    model = idsctl.train(flows, partition=subnets, jobs=1)
    detections = idsctl.detect(toy / "test.csv", model)
    verdicts = idsctl.vote(detections)

    names = "flows", "features", "subnets", "detections", "verdicts"
    for name, frame in zip(names, (flows, features, subnets, detections, verdicts), strict=True):
        assert_frame_equal(frame, pd.read_parquet(toy / f"{name}.parquet"))
    assert idsctl.report(verdicts).text.startswith("DataFrame: ")
    chosen = idsctl.train(flows, features=features).features
    assert chosen == features.feature[features.selected].tolist()
    assert capfd.readouterr() == ("", "")
    assert not [*Path().iterdir()]


def test_incidents_have_the_keys_and_values_of_the_json(site):
    detections = idsctl.detect(site / "tuesday.pcap", idsctl.load_model(site / "model.joblib"))
    report = idsctl.report(idsctl.vote(detections))
    printed = cli.reported(site / "tuesday.detections.parquet")
    assert len(printed["incidents"]) == 4
    assert_frame_equal(report.incidents, pd.DataFrame(printed["incidents"]))
    assert report.to_dict()["artifacts"][0]["totals"]["packets"] == printed["totals"]["packets"]

    nothing = idsctl.report(detections[~detections.attack]).incidents
    assert nothing.empty and [*nothing.columns] == [*report.incidents.columns]


def test_with_an_output_a_function_writes_the_file_and_returns_the_summary(toy):
    result = idsctl.detect(toy / "test.csv", toy / "model.joblib", output=Path("found.parquet"))
    line = "detect", toy / "test.csv", "-m", toy / "model.joblib", "-o", "found.parquet", "--json"
    written = pd.read_parquet("found.parquet")
    assert json.loads(json.dumps(result.to_dict())) == cli.idsctl(*line).json
    assert_frame_equal(written, pd.read_parquet("found.parquet"))

    report = idsctl.report("found.parquet", output="found.html")
    assert "<html" in Path("found.html").read_text()
    assert report.text == cli.idsctl("report", "found.parquet").stdout


def test_a_saved_model_scores_alike_in_the_command(toy):
    model = idsctl.train(toy_table())
    model.save("model.joblib")
    cli.idsctl("detect", toy / "test.csv", "-m", "model.joblib", "-o", "found.parquet")
    loaded = idsctl.load_model("model.joblib")
    assert (loaded.kind, loaded.classes) == ("trees", ["benign", "flood", "probe"])
    assert loaded.summary == model.summary
    scores = idsctl.detect(toy_table(seed=1), model).score
    assert scores.tolist() == pd.read_parquet("found.parquet").score.tolist()


@pytest.mark.slow
def test_training_leaves_the_callers_torch_as_it_was():
    import torch

    torch.manual_seed(5)
    before = torch.get_rng_state(), torch.get_num_threads()
    idsctl.train(toy_table(100), model="pcnn", epochs=1, jobs=1)
    assert torch.get_rng_state().equal(before[0]) and torch.get_num_threads() == before[1]


def test_a_model_is_recalibrated_without_a_file():
    model = idsctl.train(toy_table())
    assert len(idsctl.train(toy_table(seed=1), update=model).summary["updates"]) == 1


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: idsctl.prepare("missing.pcap"), idsctl.InputError, "missing.pcap: No such file"),
        (lambda: idsctl.load_model("missing"), idsctl.InputError, "missing: No such file"),
        (lambda: idsctl.prepare([]), idsctl.UsageError, "no input"),
        (lambda: idsctl.prepare(""), idsctl.UsageError, "empty"),
        (lambda: idsctl.prepare(toy_table().label), idsctl.UsageError, "not pandas.Series"),
        (lambda: idsctl.load_model(7), idsctl.UsageError, "not int"),
        (lambda: idsctl.detect(toy_table(), None), idsctl.UsageError, "--model is needed"),
        (lambda: idsctl.prepare(7), idsctl.UsageError, "not int"),
        (lambda: idsctl.prepare(toy_table(), packets=101), idsctl.UsageError, "more than 100"),
        (lambda: idsctl.prepare(toy_table(), packets=1.5), idsctl.UsageError, "--packets"),
        (lambda: idsctl.train(toy_table(), model="forest"), idsctl.UsageError, "one of trees"),
        (lambda: idsctl.train(toy_table(), epochs=3), idsctl.UsageError, "does not apply"),
        (lambda: idsctl.train(toy_table().drop(columns="label")), idsctl.TrainingError, "label"),
        (lambda: idsctl.detect(toy_table(), model=7), idsctl.UsageError, "load_model"),
        (lambda: idsctl.vote(toy_table()), idsctl.InputError, "not an idsctl artifact"),
        (lambda: idsctl.prepare(pd.DataFrame({"a": [1, "x"]})), idsctl.InputError, "column a"),
        (lambda: idsctl.prepare(toy_table(), cluster="a:1"), idsctl.UsageError, "shared storage"),
    ],
)
def test_mistakes_raise_our_own_errors(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_doubts_are_python_warnings_that_point_at_the_caller(toy):
    strange = toy_table().assign(size=lambda it: it["size"] * 1e9, hops=100)
    with pytest.warns(idsctl.IdsctlWarning, match="unlike the training data") as raised:
        detections = idsctl.detect(strange, toy / "model.joblib")
    assert [(each.message.type, each.filename) for each in raised] == [("drift", __file__)]

    detections[:100].to_parquet("some.parquet")
    with warnings.catch_warnings(action="ignore"):
        for later in ("some.parquet", idsctl.vote(detections[detections.score > 0])):
            assert "drift" in [each.type for each in idsctl.report(later).warnings]

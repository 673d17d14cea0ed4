"""Artifacts describe themselves, refuse what is not theirs, and survive every failure."""

import json
import os
import pickle
import shutil
import stat
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from conftest import idsctl, reported, shell, toy_table
from sklearn.dummy import DummyClassifier

from idsctl import __version__

TABLES = {
    "flows": "flow_id size label",
    "features": "feature selected",
    "subnets": "node address subnet head controller",
    "detections": "flow_id controller score threshold attack predicted reasons label",
    "verdicts": "flow_id votes attack_votes score attack predicted reasons label",
}


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def refused(line, *words):
    """Run a command that must fail in one line, and leave the directory as it was."""
    Path("out").write_text("precious")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    message = idsctl(*line.split(), "-o", "out", status=1).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
    assert len(message.splitlines()) == 1
    for word in words:
        assert word in message


@pytest.fixture
def here(toy):
    shutil.copytree(toy, ".", dirs_exist_ok=True)


@pytest.mark.parametrize("kind", TABLES)
def test_tables_are_plain_parquet_that_say_what_they_are(toy, kind):
    path = toy / f"{kind}.parquet"
    assert {*TABLES[kind].split()} <= {*pd.read_parquet(path).columns}
    header = json.loads(pq.read_metadata(path).metadata[b"idsctl"])
    assert (header["kind"], header["format_version"]) == (kind, 2)
    assert header["provenance"]["idsctl"] == __version__
    assert reported(path)["kind"] == kind


def test_the_model_is_plain_data_that_joblib_opens(toy):
    def types(value):
        inside = [*value, *value.values()] if isinstance(value, dict) else value
        return {type(value)}.union(*map(types, inside if isinstance(value, dict | list) else []))

    model = joblib.load(toy / "model.joblib")
    assert types(model) <= {dict, list, str, bytes, int, float, bool, type(None)}
    assert model["features"] == ["size", "errors", "noise", "hops", "service"]
    assert model["provenance"]["inputs"] == ["flows.parquet"]


@pytest.mark.parametrize("compress", [0, "zlib", "gzip"])
@pytest.mark.parametrize(
    "foreign", [DummyClassifier(), {"weights": [1.0]}, {"kind": "model", "members": Trap()}]
)
def test_a_foreign_joblib_file_is_refused_and_never_run(here, foreign, compress):
    joblib.dump(foreign, "foreign.joblib", compress=compress)
    refused("detect test.csv -m foreign.joblib", "foreign.joblib", "not an idsctl model")
    refused("report foreign.joblib", "foreign.joblib", "not an idsctl")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda model: model.pop("classes"),
        lambda model: model["members"].pop(),
        lambda model: model["features"].clear(),
        lambda model: model["members"][0]["predictor"]["attack_classes"].append(9),
        lambda model: model["members"][0]["predictor"]["detector"].update(leaves=b""),
        lambda model: model["partition"]["controllers"]["routes"][0][0].append(7),
    ],
)
def test_a_model_whose_parts_do_not_fit_is_refused(here, spoil):
    model = joblib.load("model.joblib")
    spoil(model)
    Path("model.joblib").write_bytes(pickle.dumps(model))
    refused("detect test.csv -m model.joblib", "model.joblib", "damaged")


@pytest.mark.parametrize(
    ("line", "found", "wanted"),
    [
        ("vote flows.parquet", "flows", "detections"),
        ("vote verdicts.parquet", "verdicts", "detections"),
        ("vote model.joblib", "model", "detections"),
        ("train detections.parquet", "detections", "flows"),
        ("train model.joblib", "model", "flows"),
        ("train flows.parquet --features subnets.parquet", "subnets", "features"),
        ("train flows.parquet --partition features.parquet", "features", "subnets"),
        ("detect test.csv -m flows.parquet", "flows", "model"),
    ],
)
def test_the_wrong_kind_is_named(here, line, found, wanted):
    refused(line, f"is a {found} artifact", f"a {wanted} artifact is needed")


def test_a_newer_format_is_refused(here):
    joblib.dump(joblib.load("model.joblib") | {"format_version": 3}, "model.joblib")
    refused("detect test.csv -m model.joblib", "newer idsctl")
    table = pq.read_table("verdicts.parquet")
    newer = table.replace_schema_metadata({"idsctl": '{"kind": "later", "format_version": 3}'})
    pq.write_table(newer, "verdicts.parquet")
    refused("report verdicts.parquet", "newer idsctl")


@pytest.mark.parametrize(
    "line",
    ["prepare nil", "select nil", "train nil", "vote nil", "report nil", "detect test.csv -m nil"],
)
def test_an_empty_or_absent_file_is_refused(here, line):
    refused(line, "nil", "No such file")
    Path("nil").touch()
    refused(line, "nil", "empty")


def test_a_missing_column_is_named_and_never_filled_in(here):
    toy_table().drop(columns="errors").to_csv("short.csv", index=False)
    refused("detect short.csv -m model.joblib", "short.csv", "missing", "errors")
    refused("detect test.csv short.csv -m model.joblib", "short.csv", "missing", "errors")
    refused("train short.csv --features features.parquet", "missing", "errors")
    refused("prepare short.csv --label-column verdict", "no column verdict")
    pq.write_table(pq.read_table("detections.parquet").drop_columns("score"), "cut.parquet")
    refused("vote cut.parquet", "lacks score")


@pytest.mark.parametrize("command", ["train", "train --model pcnn --binary", "select"])
def test_flows_that_teach_nothing_are_refused(command):
    table = toy_table()
    for name, rows, cause in [
        ("calm.csv", table[table.label == "normal"], "only one class"),
        ("stormy.csv", table[table.label != "normal"], "--benign"),
        ("unlabelled.csv", table.drop(columns="label"), "no flow has a label"),
        ("tiny.csv", table.groupby("label").head(1), "too few"),
    ]:
        rows.to_csv(name, index=False)
        refused(f"{command} {name}", name, cause)


def test_a_table_model_never_scores_a_capture(here, site):
    refused(f"detect {site}/monday.pcap -m model.joblib", "profile")
    refused(f"detect test.csv -m {site}/model.joblib", "profile")


@pytest.mark.parametrize("name", ["detections.parquet", "model.joblib"])
def test_an_artifact_cut_short_is_refused(here, name):
    Path(name).write_bytes(Path(name).read_bytes()[:-300])
    refused(f"report {name}", name, "damaged or cut short")


def test_a_flipped_bit_in_a_table_is_caught(here):
    stored = np.fromfile("detections.parquet", np.uint8)
    stored[2000] ^= 1
    stored.tofile("detections.parquet")
    refused("vote detections.parquet", "damaged")


def test_no_command_writes_over_its_input(here):
    Path("link.csv").symlink_to("train.csv")
    for line in [
        "prepare train.csv -o ./train.csv",
        "prepare train.csv -o link.csv",
        "train flows.parquet --features features.parquet -o features.parquet",
        "train flows.parquet --folds 2 --predictions flows.parquet",
        "detect test.csv -m model.joblib -o model.joblib",
        "report verdicts.parquet --format text -o verdicts.parquet",
    ]:
        assert "one of the inputs" in idsctl(*line.split(), status=2).stderr
    assert "one of the inputs" in shell("idsctl prepare - -o test.csv <test.csv", status=2).stderr


def test_replacing_a_file_keeps_its_permissions_and_links(here):
    Path("private.parquet").touch(0o600)
    Path("latest.parquet").symlink_to("private.parquet")
    idsctl("prepare", "train.csv", "-o", "latest.parquet")
    assert Path("latest.parquet").is_symlink()
    assert stat.S_IMODE(Path("private.parquet").stat().st_mode) == 0o600
    assert len(pd.read_parquet("private.parquet")) == 600


def test_a_named_pipe_is_written_to_and_not_replaced(here):
    os.mkfifo("pipe")
    assert "600 flows" in shell("idsctl report flows.parquet -o pipe & cat pipe; wait $!").stdout
    assert Path("pipe").is_fifo()


def test_a_write_that_runs_out_of_room_spares_the_old_output(here):
    before = Path("flows.parquet").read_bytes()
    result = shell("ulimit -f 4; idsctl prepare test.csv -o flows.parquet", status=1)
    assert "flows.parquet: not written" in result.stderr
    assert Path("flows.parquet").read_bytes() == before
    assert not list(Path().glob(".*"))

"""Artifacts describe themselves, and refuse what is damaged or not theirs."""

import json
import os
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.dummy import DummyClassifier
from support.cli import refused, reported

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
def test_a_foreign_joblib_file_is_refused_and_never_run(in_toy_copy, foreign, compress):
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
def test_a_model_whose_parts_do_not_fit_is_refused(in_toy_copy, spoil):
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
def test_the_wrong_kind_is_named(in_toy_copy, line, found, wanted):
    refused(line, f"is a {found} artifact", f"a {wanted} artifact is needed")


def test_a_newer_format_is_refused(in_toy_copy):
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
def test_an_empty_or_absent_file_is_refused(in_toy_copy, line):
    refused(line, "nil", "No such file")
    Path("nil").touch()
    refused(line, "nil", "empty")


@pytest.mark.parametrize("name", ["detections.parquet", "model.joblib"])
def test_an_artifact_cut_short_is_refused(in_toy_copy, name):
    Path(name).write_bytes(Path(name).read_bytes()[:-300])
    refused(f"report {name}", name, "damaged or cut short")


def test_a_flipped_bit_in_a_table_is_caught(in_toy_copy):
    stored = np.fromfile("detections.parquet", np.uint8)
    stored[2000] ^= 1
    stored.tofile("detections.parquet")
    refused("vote detections.parquet", "damaged")

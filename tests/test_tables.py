"""Reading flow tables."""

import bz2
import gzip
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from conftest import idsctl, prepared, shell, toy_table
from pandas.testing import assert_frame_equal

KDD = "flows/nsl-kdd/KDDTrain+_20Percent.txt.gz"


@pytest.mark.parametrize(
    ("file", "layout", "rows", "classes"),
    [
        (KDD, "nsl-kdd", 25_192, {"benign": 13_449, "neptune": 8282, "spy": 1}),
        ("flows/nsl-kdd/KDDTest+.txt.gz", "nsl-kdd", 22_544, {"benign": 9711, "mscan": 996}),
        (
            "flows/unsw-nb15/UNSW_NB15_training-set.csv.gz",
            "unsw-nb15",
            82_332,
            {"benign": 37_000, "Generic": 18_871, "Worms": 44},
        ),
        (
            "flows/unsw-nb15/UNSW-NB15_1_head3000.csv.gz",
            "unsw-nb15",
            3000,
            {"benign": 2902, "Exploits": 57},
        ),
        (
            "flows/cic-ids2017-mlcsv/stratified_12k.csv.gz",
            "table",
            12_001,
            {"benign": 9637, "DoS Hulk": 985},
        ),
        (
            "flows/iot-23/CTU-Malware-Capture-8-1-labeled.csv.gz",
            "table",
            10_403,
            {"benign": 2181, "C&C": 8222},
        ),
    ],
)
def test_published_tables_are_read_whole(data, file, layout, rows, classes):
    flows, summary = prepared(data / file)
    assert (summary["layout"], summary["flows"], summary["skipped"]) == (layout, rows, {})
    assert classes.items() <= flows.label.value_counts().to_dict().items()
    assert flows.flow_id.is_unique
    assert not {"id", "difficulty", "attack_cat"} & {*flows.columns}


def test_nsl_kdd_reads_alike_with_or_without_its_last_columns_or_a_header(data):
    published = pd.read_csv(data / KDD, header=None, nrows=300)
    published.to_csv("whole.csv", header=False, index=False)
    whole, _ = prepared("whole.csv")
    features = whole.drop(columns=["flow_id", "label"])
    assert (features.to_numpy() == published.iloc[:, :41].to_numpy()).all()

    for dropped, header in [([42], False), ([41], False), ([41, 42], False), ([], True)]:
        names = header and [*map(str.upper, features.columns), "class", "level"]
        published.drop(columns=dropped).to_csv("part.csv", header=names, index=False)
        part, _ = prepared("part.csv")
        assert_frame_equal(part.drop(columns=["flow_id", "label"]), features)
        assert part.label.isna().all() if 41 in dropped else part.label.equals(whole.label)

    published.assign(end=None).to_csv("part.csv", header=False, index=False)
    assert prepared("part.csv")[0].label.equals(whole.label)

    for dropped in ([7], [7, 41, 42]):
        published.drop(columns=dropped).to_csv("part.csv", header=False, index=False)
        assert "a column may be missing" in idsctl("prepare", "part.csv", status=1).stderr


def test_raw_unsw_nb15_has_addresses_times_and_hexadecimal_ports(data):
    path = data / "flows/unsw-nb15/UNSW-NB15_1_head3000.csv.gz"
    flows, _ = prepared(path)
    raw = pd.read_csv(path, header=None, dtype=str)
    assert flows.src_ip.tolist() == raw[0].tolist()
    assert flows.dst_port.tolist() == [int(port, 0) for port in raw[3]]
    assert [time.timestamp() for time in flows.start] == raw[28].astype(int).tolist()


TABLE = toy_table(80)
CLEAN = TABLE.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines()
GROUPED = TABLE.to_csv(index=False, sep="\t", float_format="{:,.3f}".format)
SAVED = {
    "byte-order mark": ("\ufeff" + CLEAN).encode(),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "tabs": TABLE.to_csv(index=False, sep="\t").encode(),
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=",").encode(),
    "points": TABLE.to_csv(index=False, sep=";").encode(),
    "thousands": GROUPED.encode(),
    "thousands by points": GROUPED.translate(str.maketrans(",.", ".,")).encode(),
    "thousands by spaces": GROUPED.translate(str.maketrans(",.", "\xa0,")).encode(),
    "padding": CLEAN.replace(",", " , ").encode(),
    "quotes": TABLE.to_csv(index=False, quoting=1).encode(),
    "title": f"Flows of March\n\n{CLEAN}".encode(),
    "padded title": f"Flows of March,,,,,\n{CLEAN}".encode(),
    "blank rows": "\n".join([HEADER, *LINES[:9], "", ",,,,,", *LINES[9:], "", ""]).encode(),
    "repeated header": "\n".join([HEADER, *LINES[:9], HEADER, *LINES[9:]]).encode(),
    "Parquet": TABLE.astype({"service": "category"}).to_parquet(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(way):
    Path("saved").write_bytes(SAVED[way])
    flows, summary = prepared("saved")
    expected = TABLE.replace({"label": {"normal": "benign"}})
    assert_frame_equal(flows.drop(columns="flow_id"), expected, check_dtype=False)
    assert summary["rows"] == summary["flows"] + sum(summary["skipped"].values())


def test_a_piped_table_reads_like_the_file():
    Path("table.gz").write_bytes(SAVED["gzip"])
    shell("cat table.gz | idsctl prepare -")
    assert_frame_equal(pd.read_parquet("stdin.flows.parquet"), prepared("table.gz")[0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "UTF-8"),
        (CLEAN.replace("http", "caf\xe9").encode("cp1252"), "UTF-8"),
        (HEADER.encode() + b"\n", "no rows"),
        (b"\n \n", "empty"),
        (gzip.compress(b""), "empty"),
        (b"PK\x03\x04" + bytes(40), "Excel"),
        (b"one column\n1\n2\n", "two or more columns"),
        ("\n".join(LINES).encode(), "no header"),
        (b'{"a": 1, "b": 2}\n', "JSON"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_is_refused_with_its_cause(content, cause):
    Path("saved").write_bytes(content)
    assert cause in idsctl("prepare", "saved", status=1).stderr


def test_bad_rows_are_counted_with_their_lines_and_the_rest_is_kept():
    lines = toy_table(120_000).to_csv(index=False).splitlines()
    lines[10] = "1,2,3"
    lines[11] = ""
    lines[100_000] = "oops" + lines[100_000]
    Path("table.csv").write_text("\n".join(lines))
    flows, summary = prepared("table.csv", "-j", 3, status=4)
    assert summary["skipped"] == {"wrong number of fields": 1, "blank row": 1, "not a number": 1}
    assert len(flows) == 119_997
    assert flows["size"].dtype == float
    assert "line 11:" in summary["damage"][0]
    assert "line 100,001: size is 'oops" in summary["damage"][1]


def test_a_column_that_begins_empty_is_typed_by_its_first_values():
    table = toy_table(120_000)
    table.loc[:110_000, ["service", "noise"]] = None
    table.to_csv("table.csv", index=False)
    flows, _ = prepared("table.csv")
    assert_frame_equal(flows[["service", "noise"]], table[["service", "noise"]])


def test_a_placeholder_among_rare_words_costs_no_row():
    toy_table().assign(state=["0"] * 595 + ["REJ"] * 5).to_csv("t.csv", index=False)
    assert prepared("t.csv")[0].state.value_counts().to_dict() == {"0": 595, "REJ": 5}


@pytest.mark.parametrize("mark", ".,")
def test_the_decimal_mark_may_show_late_in_a_file_with_semicolons(mark):
    table = pd.DataFrame({"a": ["0"] * 90 + [f"2{mark}028", f"0{mark}5"], "b": 1})
    table.to_csv("t.csv", index=False, sep=";")
    assert prepared("t.csv")[0].a.tolist()[-2:] == [2.028, 0.5]


def test_honest_columns_that_resemble_leaks_are_kept():
    table, random = toy_table(), np.random.default_rng(0)
    honest = {
        "Destination Port": random.integers(32768, 61000, len(table)),
        "volume": random.uniform(1e9, 2e9, len(table)),
        "lasted": pd.to_timedelta(random.random(len(table)), "s"),
    }
    table.assign(**honest).to_parquet("t.parquet")
    assert idsctl("train", "t.parquet", "--json").json["set_aside"] == {}


def test_a_column_of_numbers_is_never_read_as_text_in_silence():
    toy_table().astype({"hops": str}).replace({"hops": {"8": "many"}}).to_csv("t.csv", index=False)
    flows, summary = prepared("t.csv")
    assert len(flows) == 600
    assert "hops is read as text" in summary["notes"][0]


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"Label": ["BENIGN", " DoS ", "No Label"]}, [], ["benign", "DoS", None]),
        ({"label": [0.0, 1.0, None]}, [], ["benign", "attack", None]),
        ({"label": [0, 1, 1]}, ["--benign", "1"], ["0", "benign", "benign"]),
        ({"label": [0, 1, 2]}, [], ["0", "1", "2"]),
        ({"label": [0, 1, 1], "attack_cat": ["", "Worms", ""]}, [], ["benign", "Worms", "attack"]),
        ({"label": [0, 0, 1], "type": ["tcp", "udp", "tcp"]}, [], ["benign", "benign", "attack"]),
        (
            {"y": ["ok", "Fine", "bad"]},
            ["--label-column", "Y", "--benign", "OK"],
            ["benign", "Fine", "bad"],
        ),
        ({"label": [0, 1, 7], "attack_cat": ["Normal", "x", ""]}, [], ["benign", "x", None]),
        ({"label": [1, 1, 1], "type": ["tcp", "udp", "tcp"]}, [], ["attack"] * 3),
        ({"label": [0, 1, 1], "type": ["normal", "x", "y"]}, [], ["benign", "x", "y"]),
        ({"y": ["a", "b", "c"]}, [], [None] * 3),
        ({"label": ["a", "b", "c"]}, ["--label", "Normal"], ["benign"] * 3),
    ],
)
def test_labels(columns, options, expected):
    pd.DataFrame({"x": [1.5, 2.5, 3.5]} | columns).to_csv("table.csv", index=False)
    flows, _ = prepared("table.csv", *options)
    assert [None if pd.isna(label) else label for label in flows.label] == expected


def test_a_model_reads_later_labels_as_it_was_told_to_read_its_own():
    table = toy_table().replace({"label": {"normal": "fine"}}).rename(columns={"label": "verdict"})
    table.to_csv("table.csv", index=False)
    idsctl("prepare", "table.csv", "--label-column", "verdict")
    idsctl("train", "table.flows.parquet", "--benign", "fine")
    idsctl("detect", "table.csv", "-m", "table.trees.joblib")
    labels = pd.read_parquet("table.detections.parquet").label
    assert labels.tolist() == table.verdict.replace("fine", "benign").tolist()


def test_flow_ids_repeat_for_the_same_input_only():
    toy_table(100).to_csv("long.csv", index=False)
    toy_table(100).head(99).to_csv("short.csv", index=False)
    long, again, short = (
        prepared(name)[0].flow_id for name in ("long.csv", "long.csv", "short.csv")
    )
    assert long.equals(again)
    assert not {*long} & {*short}


def test_a_directory_keeps_shared_columns_and_reads_a_copy_once():
    Path("parts").mkdir()
    Path("parts/next.csv").touch()
    first, second = toy_table(50), toy_table(70, seed=1)
    for name in ("a.csv", "copy.csv", ".hidden"):
        first.to_csv(f"parts/{name}", index=False)
    second.drop(columns="noise").rename(columns=str.upper).iloc[:, ::-1].to_parquet(
        "parts/b.parquet"
    )
    flows, summary = prepared("parts")
    assert flows["size"].tolist() == [*first["size"], *second["size"]]
    assert "noise" not in flows
    assert "read once" in summary["notes"][0]
    assert "noise" in summary["notes"][1]


def test_leaky_columns_are_set_aside_by_name_and_by_value():
    table, random = toy_table(2000), np.random.default_rng(0)
    rows = len(table)
    leaks = {
        "Source IP": 7,
        "src_port": 7,
        "difficulty": 7,
        "Attempted Category": 7,
        "a": [f"10.0.0.{host}" for host in random.integers(1, 9, rows)],
        "b": [f"fe80::{host}" for host in random.integers(1, 9, rows)],
        "c": random.permutation(rows),
        "d": np.arange(rows) * 1000,
        "e": random.uniform(1.7e9, 1.71e9, rows),
        "f": [f"2026-03-0{day} 09:00:00" for day in random.integers(1, 9, rows)],
        "g": (table.label != "normal").astype(int),
        "h": table.label.str[0],
        "i": random.integers(32768, 61000, rows),
        "j": [f"C{number:x}z" for number in random.integers(0, 2**60, rows)],
    }
    table.assign(**leaks).to_csv("table.csv", index=False)
    said = idsctl("train", "table.csv").stderr
    model = joblib.load("table.trees.joblib")
    assert model["features"] == ["size", "errors", "noise", "hops", "service"]
    assert [*model["set_aside"]] == [*leaks]
    assert all(f"Set aside {name}," in said for name in leaks)

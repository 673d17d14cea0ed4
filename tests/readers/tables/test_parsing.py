"""Reading flow tables."""

import bz2
import gzip
import re
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support.cli import idsctl, prepared, shell
from support.toy_data import toy_table

from idsctl.readers.tables.parsers import lines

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
    "padded repeated header": f"{HEADER}\n{LINES[0]}\n\ufeff{HEADER.upper()}\n".encode()
    + "\n".join(LINES[1:]).encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "totals": (CLEAN + "Total,5,6,7,,\n").encode(),
    "padded quotes": TABLE.to_csv(index=False, quoting=2).replace(",", ", ").encode(),
    "Parquet with bytes": TABLE.assign(service=TABLE.service.map(str.encode)).to_parquet(),
    "index": TABLE.to_csv().encode(),
    "index twice": TABLE.reset_index(names="Unnamed: 0").to_csv().encode(),
    "row names of R": TABLE.to_csv(index_label=False).encode(),
    "separator after each row": "\n".join([HEADER, *(line + "," for line in LINES)]).encode(),
    "column twice": TABLE[["size", *TABLE.columns]].to_csv(index=False).encode(),
    "column twice, re-saved": TABLE.assign(**{"hops.1": TABLE.hops}).to_csv(index=False).encode(),
    "ARFF": "\n".join(
        ["% A remark", "@RELATION toy", *(f"@ATTRIBUTE '{name}' string" for name in TABLE), "@DATA"]
    ).encode()
    + TABLE.to_csv(index=False, header=False, quotechar="'", quoting=2)
    .join(["\n", "%\n"])
    .encode(),
    "Parquet with an index": TABLE.set_index(np.arange(80) ** 2).to_parquet(),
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
        (b"@relation r\n@attribute a real\n@attribute b real\n@data\n{1 2}\n", "sparse ARFF"),
        (b'[\n  {\n    "ts": 1\n  }\n]\n', "jq -c"),
        (
            "\n".join([HEADER, LINES[0], ",".join(HEADER.split(",")[::-1])]).encode(),
            "line 3: a header",
        ),
        (HEADER.encode() + b"\n", "no rows"),
        (b"\n \n", "empty"),
        (gzip.compress(b""), "empty"),
        (b"PK\x03\x04" + bytes(40), "Excel"),
        (b"one column\n1\n2\n", "two or more columns"),
        ("\n".join(LINES).encode(), "no header"),
        (b'{"a": 1, "b": 2}\n', "JSON"),
    ],
    ids=range(11),
)
def test_what_cannot_be_read_is_refused_with_its_cause(content, cause):
    Path("saved").write_bytes(content)
    assert cause in idsctl("prepare", "saved", status=1).stderr


def test_bad_rows_are_counted_with_their_lines_and_the_rest_is_kept():
    text = toy_table(120_000).to_csv(index=False).splitlines()
    text[10] = "1,2,3"
    text[11] = ""
    text[100_000] = "oops" + text[100_000]
    Path("table.csv").write_text("\n".join(text))
    flows, summary = prepared("table.csv", "-j", 3, status=4)
    assert summary["skipped"] == {"wrong number of fields": 1, "blank row": 1, "not a number": 1}
    assert len(flows) == 119_997
    assert flows["size"].dtype == float
    assert "line 11:" in summary["damage"][0]
    assert "line 100001: size is 'oops" in summary["damage"][1]


@pytest.mark.parametrize("seed", range(5))
def test_spoiled_lines_cost_themselves_only_wherever_the_blocks_are_cut(seed, monkeypatch):
    monkeypatch.setattr(lines, "HEAD_BYTES", 3000)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 4000 + 111 * seed)
    table, random = toy_table(1500), np.random.default_rng(seed)
    text = table.to_csv(index=False).splitlines()
    spoilers = ["{},1", "1,2", "x{}", '1,2,3,4,"open,{}', "{}{}"]
    bad = sorted(random.choice(range(100, 1500, 7), 10, replace=False))
    for line in bad:
        text[line] = random.choice(spoilers).format(text[line], text[line])
    Path("table.csv").write_text("\n".join(text))
    flows, summary = prepared("table.csv", "-j", 2, status=4)
    assert flows["size"].tolist() == table["size"].drop(np.array(bad) - 1).tolist()
    named = re.findall(r"(?:line|those at|,) (\d+)(?=[:,]|$)", "\n".join(summary["damage"]), re.M)
    assert sorted(map(int, named)) == [line + 1 for line in bad]


def test_a_short_row_and_a_long_one_do_not_cancel_out():
    Path("table.csv").write_text("\n".join([HEADER, *LINES, "1,2,3,4,5", "1,2,3,4,5,6,7"]))
    assert prepared("table.csv", status=4)[1]["skipped"] == {"wrong number of fields": 2}


def test_a_value_may_span_lines_and_later_lines_keep_their_numbers():
    text = TABLE.assign(service="two\nlines").to_csv(index=False)
    Path("table.csv").write_text(text + "1,2\n")
    flows, summary = prepared("table.csv", status=4)
    assert flows.service.tolist() == ["two\nlines"] * 80
    assert "line 162:" in summary["damage"][0]


def test_a_compressed_table_that_breaks_off_keeps_every_whole_row():
    Path("table.gz").write_bytes(gzip.compress(CLEAN.encode(), compresslevel=0)[:-12])
    assert len(prepared("table.gz", status=4)[0]) == 79


def test_spellings_of_one_class_merge_within_and_across_files():
    spellings = ["\x96", "\ufffd", "ï¿½", "\u2013", "â€“", "-"]
    labels = [f"Web Attack {dash} Sql Injection" for dash in spellings]
    labels += ["PortScan", "portscan", "port_scan", "HTTP", "HTTPS", "1.2", "12"]
    pd.DataFrame({"x": 1.5, "label": labels}).to_csv("a.csv", index=False)
    Path("b.csv").write_bytes(b"x,label\n2,Web Attack \x96 SQL Injection\n")
    _, summary = prepared("a.csv", "b.csv")
    alone = dict.fromkeys(["HTTP", "HTTPS", "1.2", "12"], 1)
    assert summary["classes"] == {"Web Attack - Sql Injection": 7, "PortScan": 3, **alone}
    assert "not UTF-8" in summary["notes"][0]


def test_class_numbers_are_not_taken_for_yes_and_no_in_some_parts():
    Path("parts").mkdir()
    for label in range(3):
        Path(f"parts/{label}").write_text(f"x,label\n1.5,{label}\n")
    assert "--benign" in idsctl("prepare", "parts", status=1).stderr
    assert prepared("parts", "--benign", "0")[0].label.tolist() == ["benign", "1", "2"]


def test_detections_spell_a_class_as_the_model_does(toy):
    toy_table().replace({"flood": "FLOOD"}).to_csv("table.csv", index=False)
    idsctl("detect", "table.csv", "-m", toy / "model.joblib")
    assert {*pd.read_parquet("table.detections.parquet").label} == {"benign", "flood", "probe"}


def test_parts_keep_the_columns_that_their_directories_hold_or_that_one_leaves_empty():
    table = toy_table()
    table.loc[table.label == "probe", "service"] = None
    table.to_parquet("parts", partition_cols="label")
    table.head(0).drop(columns="label").to_parquet("parts/label=flood/empty.parquet")
    flows, summary = prepared("parts")
    assert summary["classes"] == table.label.replace("normal", "benign").value_counts().to_dict()
    assert flows.service.count() == table.service.count()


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
    hidden, empty, copy, column = summary["notes"]
    assert ".hidden" in hidden and "as empty" in empty
    assert "read once" in copy and "noise" in column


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


def test_a_row_called_total_is_a_flow_wherever_a_block_ends(monkeypatch):
    monkeypatch.setattr(lines, "HEAD_BYTES", 4096)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 4096)
    rows = [f"total,{size},normal" for size in range(2000)]
    Path("t.csv").write_text("\n".join(["kind,size,label", *rows, "other,1,flood"]))
    assert len(prepared("t.csv")[0]) == 2001

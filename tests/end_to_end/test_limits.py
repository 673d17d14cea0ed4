"""Input past a stated limit is refused, with little memory to spare."""

import gzip
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from packets import UDP, Packet, pcap
from support.cli import idsctl, shell
from support.toy_data import toy_table
from support.traffic import CLIENT, NOON, SERVER

CAP = "ulimit -d 1000000"
"""Kilobytes. The inputs that swell would take four times as much."""
SOUND = b"a,b\n" + b"".join(b"%d,x%d\n" % (n, n * n) for n in range(30_000))


def swollen(beginning, filler):
    return gzip.compress(beginning) + gzip.compress(filler * ((1 << 24) // len(filler))) * 256


def wide(columns):
    return "\n".join(
        ",".join(f"{mark}{n}" for n in range(columns)) for mark in ("c", "", "")
    ).encode()


@pytest.mark.parametrize(
    ("content", "status", "cause"),
    [
        (lambda: b"a,b\n1,2\n" + b"x" * (9 << 20), 4, "a line is longer than 8,388,608 bytes"),
        (lambda: swollen(b"a,b\n", b"1," + b"x" * 999 + b"\n"), 1, "over 200 times its size"),
        (lambda: swollen(b"a,b\n1,2\n", b"\n"), 1, "over 200 times its size"),
        (lambda: swollen(SOUND, b"1," + b"x" * 999 + b"\n"), 4, "over 200 times its size"),
        (lambda: wide(2001), 1, "the most is 2,000"),
        (lambda: wide(400_000), 1, "the most is 2,000"),
        (
            lambda: b"a,label\n" + b"".join(b"1,class %d\n" % n for n in range(10**6)),
            1,
            "1,000 classes",
        ),
    ],
    ids="line rows blanks later wide widest classes".split(),
)
def test_a_table_past_a_limit_is_refused(content, status, cause):
    Path("input").write_bytes(content())
    assert cause in shell(f"{CAP}; idsctl prepare input -q", status=status).stderr


def test_a_table_at_the_limit_of_columns_is_read():
    Path("input").write_bytes(wide(2000))
    assert idsctl("prepare", "input", "--json").json["flows"] == 2


def test_a_model_or_parquet_that_swells_is_refused(toy):
    Path("model").write_bytes(swollen(b"\x80\x04", b"N0"))
    line = f"{CAP}; idsctl detect {toy}/test.csv -m model"
    assert "over 200 times its size" in shell(line, status=1).stderr

    text = pa.chunked_array([pa.array(["x" * 1000] * 10_000)] * 40)
    table = pa.table({"a": np.zeros(len(text)), "b": text})
    pq.write_table(table, "table", compression="zstd", use_dictionary=False)
    assert "over 200 times its size" in shell(f"{CAP}; idsctl prepare table", status=1).stderr


def test_a_flood_of_equal_packets_may_shrink_more_than_a_table():
    flood = pcap([Packet(NOON, CLIENT, SERVER, UDP, 1400)] * 40_000)
    Path("flood").write_bytes(gzip.compress(flood))
    assert idsctl("prepare", "flood", "--json").json["packets"] == 40_000


def test_a_model_takes_two_hundred_classes_at_most():
    table = toy_table(2010)
    table.assign(label=["benign", *map("class {}".format, range(200))] * 10).to_csv(
        "t.csv", index=False
    )
    assert "200 is the most" in idsctl("train", "t.csv", status=1).stderr

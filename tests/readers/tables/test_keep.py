"""`--keep` carries a table's identifiers into its flows, with their exact values."""

import json
import uuid
from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.cli import idsctl, refused

from idsctl.files.input import InputFile
from idsctl.readers.options import ReadOptions
from idsctl.readers.reader import FlowReader
from idsctl.readers.tables import biflow
from idsctl.readers.tables.parsers import lines

BIG = 2**63 - 1
NFDUMP_HEADER = "ts,td,pr,sa,sp,da,dp,ipkt,ibyt,row"


def read(path, *keep, **options):
    """Return a file's flows, and the names of the kept columns in them."""
    reader = FlowReader([InputFile(path)], ReadOptions(keep=list(keep), **options))
    return pa.Table.from_batches(reader.batches(), reader.schema), reader.origin.keep


def csv(header, rows):
    Path("table.csv").write_text("\n".join([header, *rows, ""]))
    return "table.csv"


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(lines, "HEAD_BYTES", 1000)
    monkeypatch.setattr(lines, "BLOCK_BYTES", 1000)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([BIG, -5, "", 0], [BIG, -5, None, 0]),
        (["007", 8, ""], ["007", "8", None]),
        ([BIG + 1, 1], [str(BIG + 1), "1"]),
        (["1.50", "1e3", "+4", "0x10"], ["1.50", "1e3", "+4", "0x10"]),
        (["NA", "-", "null"], ["NA", "-", "null"]),
        (["", ""], [None, None]),
    ],
)
def test_text_becomes_integers_only_if_nothing_is_lost(cells, expected):
    table = csv("Ticket No,size,label", [f"{cell},5,benign" for cell in cells])
    flows, kept = read(table, "ticket_no", "TICKET-NO")
    assert flows.column_names == ["flow_id", "size", "Ticket No", "label"]
    assert kept == ["Ticket No"]
    assert flows["Ticket No"].to_pylist() == expected


@pytest.mark.parametrize(("last", "kind"), [("500", int), ("0500", str)])
def test_the_last_row_has_a_say_in_the_type(last, kind, small_chunks):
    cells = [*range(500), last]
    flows, _ = read(csv("ticket,size", [f"{cell},5" for cell in cells]), "ticket")
    assert flows["ticket"].to_pylist() == [*map(kind, cells)]


def test_values_stay_with_their_rows_when_others_are_skipped(small_chunks):
    rows = [f"t{n},{'oops' if n % 100 == 50 else n}" for n in range(400)]
    flows, _ = read(csv("ticket,size", [*rows[:200], "ticket,size", "", *rows[200:]]), "ticket")
    assert len(flows) == 396
    assert flows["ticket"].to_pylist() == [f"t{size:.0f}" for size in flows["size"].to_pylist()]


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (pa.array([BIG, None]), [BIG, None]),
        (pa.array([2**64 - 1, 1], pa.uint64()), [2**64 - 1, 1]),
        (pa.array([3, 4], pa.int8()), [3, 4]),
        (pa.array(["12", "13"]), ["12", "13"]),
        (pa.array([" a", ""]).dictionary_encode(), [" a", ""]),
        (pa.array([Decimal(BIG), None], pa.decimal128(38)), [BIG, None]),
        (pa.array([1e15, float("nan")]), [10**15, None]),
        (pa.array([1.5, None]), ["1.5", None]),
        (pa.array([True, False]), ["true", "false"]),
        (pa.array([b"\xff\x00", None], pa.binary(2)), ["ff00", None]),
        (pa.array([uuid.UUID(int=7).bytes, None], pa.uuid()), [str(uuid.UUID(int=7)), None]),
    ],
)
def test_parquet_values_are_exact(stored, expected):
    pq.write_table(pa.table({"ticket": stored, "size": [1, 2]}), "table.parquet")
    assert read("table.parquet", "ticket")[0]["ticket"].to_pylist() == expected


@pytest.mark.parametrize("name", ["flow_id", "Score", "votes", "duration", "label"])
def test_a_name_that_is_in_use_gets_a_prefix_and_only_a_flow_column_stays(name):
    table = csv(f"size,{name}", ["5,01", "6,02", "7,03"])
    flows, kept = read(table, name)
    assert kept == [f"input_{name}"]
    assert flows[kept[0]].to_pylist() == ["01", "02", "03"]
    gone = [name] if name in ("Score", "votes") else []
    assert flows.drop_columns(kept).equals(read(table)[0].drop_columns(gone))


def test_a_prefixed_name_does_not_replace_another_column():
    flows, kept = read(csv("score,input_score", ["1,2"]), "score")
    assert kept == ["input_input_score"]
    assert flows[kept[0]].to_pylist() == [1]
    assert flows["input_score"].to_pylist() == [2]


def test_integers_beside_another_inputs_text_become_text():
    Path("a.csv").write_text(f"ticket,size\n{BIG},1\n")
    Path("b.csv").write_text("ticket,size\n007,2\n")
    idsctl("prepare", "a.csv", "b.csv", "--keep", "ticket", "-o", "flows.parquet")
    assert pq.read_table("flows.parquet")["ticket"].to_pylist() == [str(BIG), "007"]


def test_a_missing_column_is_refused_with_those_there_are():
    refused(f"prepare {csv('ticket,size', ['1,2'])} --keep tikket", "tikket", "ticket, size")


def test_a_column_of_lists_is_refused():
    pq.write_table(pa.table({"tags": [[1], [2]], "size": [1, 2]}), "table.parquet")
    refused("prepare table.parquet --keep tags", "tags", "text or numbers")


def test_a_stitched_flow_has_its_first_records_value(monkeypatch, small_chunks):
    monkeypatch.setattr(biflow, "STITCH_WINDOW_ROWS", 20)
    records = []
    for port in range(40_000, 40_100):  # Each reply is logged before its request.
        records.append(f"2024-01-01 00:00:01,0,UDP,10.0.0.2,53,10.0.0.1,{port},1,90,reply{port}")
        records.append(f"2024-01-01 00:00:00,0,UDP,10.0.0.1,{port},10.0.0.2,53,1,60,query{port}")
    flows, _ = read(csv(NFDUMP_HEADER, records), "row")
    assert len(flows) == 100
    assert flows["row"].to_pylist() == [f"query{port}" for port in flows["src_port"].to_pylist()]


def test_a_kept_feature_is_still_scored():
    classes = {"benign": 0, "scan": 50}
    rows = [
        f"{base + n % 9:03},{n % 7},{name}" for n in range(300) for name, base in classes.items()
    ]
    table = csv("size,other,label", rows)
    idsctl("train", table, "-o", "model.joblib")
    idsctl("detect", table, "-m", "model.joblib", "-o", "plain.parquet")
    idsctl("detect", table, "-m", "model.joblib", "-o", "kept.parquet", "--keep", "size")
    plain, kept = map(pd.read_parquet, ("plain.parquet", "kept.parquet"))
    assert kept.score.equals(plain.score)
    assert kept.input_size.tolist() == pd.read_csv(table, dtype=str)["size"].tolist()


@pytest.mark.parametrize(
    ("path", "column", "name"),
    [
        ("logs/zeek_conn_wikipedia_2019.log", "uid", "uid"),
        ("logs/zeek_conn_json_docs.log", "uid", "uid"),
        ("logs/suricata_eve_http_dns_flow.json", "flow_id", "input_flow_id"),
        ("logs/nfdump17_desktop_mixed_protocols.csv", "sp", "sp"),
        ("logs/aws_vpc_v2_accept_reject.log", "account_id", "account-id"),
        ("logs/argus308_desktop_mixed_protocols.csv", "state", "State"),
        ("logs/cicflowmeter_java_2019-11.csv", "flow id", "input_Flow ID"),
        ("flows/nsl-kdd/KDDTest-21.txt.gz", "service", "input_service"),
    ],
)
def test_a_known_layout_gains_the_column_and_is_otherwise_the_same(data, path, column, name):
    flows, kept = read(data / path, column)
    assert kept == [name]
    assert flows[name].null_count < len(flows)
    assert flows.column_names[-1] == "label"
    assert flows.drop_columns(kept).equals(read(data / path)[0])


def test_zeeks_uid_survives_host_context_and_unset_is_null(data):
    path = data / "logs/zeek_conn_wikipedia_2019.log"
    idsctl("prepare", path, "--keep", "uid", "--keep", "service", "-o", "flows.parquet")
    flows = pq.read_table("flows.parquet")
    rows = [line.split("\t") for line in path.read_text().splitlines() if line[0] != "#"]
    assert "src_flows_1m" in flows.column_names
    assert flows["uid"].to_pylist() == [row[1] for row in rows]
    assert flows["service"].to_pylist() == [None if row[7] == "-" else row[7] for row in rows]


def test_suricatas_flow_id_is_not_rounded(data):
    text = (data / "logs/suricata_eve_http_dns_flow.json").read_text()
    events = [json.loads(line) for line in text.splitlines() if '"event_type":"flow"' in line]
    events[0]["flow_id"] = BIG
    Path("eve.json").write_text("".join(f"{json.dumps(each)}\n" for each in events))
    flows, _ = read("eve.json", "flow_id")
    assert flows["input_flow_id"].to_pylist() == [each["flow_id"] for each in events]


def test_unsws_id_is_an_integer(data):
    flows, _ = read(data / "flows/unsw-nb15/UNSW_NB15_training-set.csv.gz", "id")
    assert flows["id"].to_pylist() == [*range(1, len(flows) + 1)]

"""Metadata columns, from detections through every kind of vote to the reports."""

import csv
import io
import json
import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.cli import idsctl, reported
from support.votes import cast, reversed_row

from idsctl.artifacts.detections import Voters
from idsctl.files import parquet
from idsctl.flows.time import Watermark
from idsctl.voting.config import VoteConfig
from idsctl.voting.join import DetectionSource
from idsctl.voting.live import LiveJoin

TEXT = pa.string()
NAMES = {"src_name": TEXT, "dst_name": TEXT}


def voted(*files):
    idsctl("vote", *files, "-o", "verdicts")
    return pq.read_table("verdicts")


def alerts(*files):
    return [*map(json.loads, idsctl("report", *files, "--format", "eve").stdout.splitlines())]


def test_one_files_metadata_reaches_the_verdicts_with_its_type():
    verdicts = voted(cast("a", [{"ID": 7}, {"ID": None}], metadata={"ID": pa.int64()}))
    assert verdicts["ID"].to_pylist() == [7, None]
    assert verdicts.column_names[verdicts.column_names.index("ID") + 1] == "votes"


def test_files_may_differ_in_their_columns_and_types():
    one = cast("a", [{"ID": 7, "site": "x"}], metadata={"ID": pa.int64(), "site": TEXT})
    other = cast(
        "b", [{"start": 99, "ID": "q", "vlan": 3}], metadata={"ID": TEXT, "vlan": pa.int8()}
    )
    verdicts = voted(one, other, cast("c", [{"start": 200}]))
    assert verdicts.select(["ID", "site", "vlan"]).to_pydict() == {
        "ID": ["7", "q", None],
        "site": ["x", None, None],
        "vlan": [None, 3, None],
    }
    assert reported("verdicts")["incidents"][0]["metadata"]["vlan"]["busiest"] == ["3"]


def test_files_of_verdicts_may_differ_in_their_columns():
    idsctl("vote", cast("a", [{}]), "-o", "one")
    idsctl("vote", cast("b", [{"ID": "x"}], metadata={"ID": TEXT}), "-o", "other")
    (summary,) = idsctl("report", "one", "other", "--json").json["artifacts"]
    assert summary["incidents"][0]["metadata"] == {"ID": {"count": 1, "busiest": ["x"]}}
    assert [alert.get("idsctl") for alert in alerts("one", "other")] == [None, {"ID": "x"}]


@pytest.mark.parametrize("packets", [1, 99], ids=["another sensor leads", "it leads"])
def test_joined_sensors_fill_in_each_others_metadata_in_the_flows_direction(packets):
    row = reversed_row({"src_name": "laptop", "dst_name": "plc", "fwd_packets": packets})
    (verdict,) = voted(
        cast("a", [{}]), cast("b", [{}]), cast("c", [row], metadata=NAMES)
    ).to_pylist()
    assert (verdict["votes"], verdict["dst_port"]) == (3, 22)
    assert (verdict["src_name"], verdict["dst_name"]) == ("laptop", "plc")


def test_a_live_join_carries_metadata():
    rows = {"a": {"src_name": "laptop"}, "b": {"dst_name": "plc"}}
    tables = [pq.read_table(cast(name, [row], metadata=NAMES)) for name, row in rows.items()]
    batches = [table.replace_schema_metadata().to_batches() for table in tables]
    join = LiveJoin(batches[0][0].schema, Voters(), VoteConfig(), [Watermark(), Watermark()])
    sources = [DetectionSource(name, 1, own) for name, own in zip(rows, batches, strict=True)]
    (verdict,) = pa.Table.from_batches(join.verdicts(sources)).to_pylist()
    assert (verdict["votes"], verdict["src_name"], verdict["dst_name"]) == (2, "laptop", "plc")


@pytest.mark.parametrize(
    ("name", "kind", "value", "text"),
    [
        ("key", pa.int64(), 2**60 + 1, "1152921504606846977"),
        ("place", pa.dictionary(pa.int8(), TEXT), "hall", "hall"),
        ("bwd_payload_bytes", pa.int64(), 5, "5"),
        ("my_protocol", pa.list_(pa.int8()), [1, 2], "[1, 2]"),
        ("^.*$", pa.binary(), b"\xff", "b'\\xff'"),
        ('a "b"', pa.large_string(), ',"c":null}', ',"c":null}'),
    ],
)
def test_a_column_of_any_name_and_type_is_reported_as_text(name, kind, value, text):
    one = cast("a", [reversed_row({}) | {name: value, "fwd_packets": 99}], metadata={name: kind})
    for files in ([one], [one, cast("b", [{}]), cast("c", [{}])]):
        voted(*files)
        assert reported("verdicts")["incidents"][0]["metadata"][name]["busiest"] == [text]
        assert alerts("verdicts")[0]["idsctl"] == {name: text}
        (row,) = csv.DictReader(io.StringIO(idsctl("report", "verdicts", "--format", "csv").stdout))
        assert row[f"metadata.{name}"] == text


def test_each_incident_has_the_commonest_values_of_a_plain_count(monkeypatch):
    draw = random.Random(0)
    rows = [
        {
            "predicted": draw.choice("ab"),
            "dst_port": draw.randrange(9),
            "score": draw.choice([0, 1]),
            "ID": str(number),
            "host": draw.choice([None, str(int(draw.paretovariate(0.5)))]),
        }
        for number in range(900)
    ]
    monkeypatch.setattr(parquet, "BATCH_ROWS", 97)
    incidents = reported(cast("a", rows, metadata={"ID": TEXT, "host": TEXT}))["incidents"]
    assert len(incidents) == 2
    for incident in incidents:
        own = [row for row in rows if row["score"] and row["predicted"] == incident["predicted"]]
        for name in ("ID", "host"):
            counts = Counter(row[name] for row in own if row[name])
            commonest = [value for value, _ in counts.most_common(5)]
            assert incident["metadata"][name] == {"count": len(counts), "busiest": commonest}


def test_text_names_a_few_values_and_eve_leaves_out_unknown_ones():
    rows = [{"src_name": name} for name in ("a", "b", "b", "c", None)]
    file = cast("a", rows, metadata=NAMES)
    assert "\n   src_name: b, a and 1 more\n" in idsctl("report", file).stdout
    assert [alert["idsctl"] for alert in alerts(file)[-2:]] == [{"src_name": "c"}, {}]


def test_metadata_cannot_drive_a_terminal_or_a_spreadsheet():
    text = "=\x1b[2J\x9b"
    file = cast("a", [{text: text}], metadata={text: TEXT})
    for format in ("text", "html", "json", "csv", "eve"):
        assert not {*"\x1b\x9b"} & {*idsctl("report", file, "--format", format).stdout}
    assert ",'=" in idsctl("report", file, "--format", "csv").stdout

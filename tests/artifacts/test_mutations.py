"""An artifact that another tool has edited either works or is refused by name."""

import json
import os
import pickle
import random
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.paths import ROOT
from typer.testing import CliRunner

from idsctl.artifacts.header import FORMAT_VERSION
from idsctl.cli.main import app

pytestmark = pytest.mark.slow

MUTANTS = int(os.environ.get("MUTANTS", 25))
ODD_VALUES = [None, True, -1, 0, 10**12, 1e300, 0.5, "", "odd", [], [0], ["odd"], {}, {"odd": 1}]
REPORTS = [f"report {{}} --format {name}" for name in ("text", "json", "csv")]
JUDGED = [
    *REPORTS,
    "report {} --format html",
    "report {} --format eve",
    "report {} --format nft --allow 10.0.0.1",
]
TRAIN = "train labelled.parquet -o out"
USES = {
    "flows.parquet": [
        *REPORTS,
        "detect {} -m trees.joblib -o out",
        "train {} --model baseline -o out",
        "prepare {} flows.parquet -o out",
        "partition {} -o out",
    ],
    "features.parquet": [*REPORTS, TRAIN + " --features {}"],
    "subnets.parquet": [*REPORTS, "report {} --format html", TRAIN + " --partition {}"],
    "baseline.detections.parquet": [*JUDGED, "vote {} trees.detections.parquet -o out"],
    "trees.detections.parquet": [*JUDGED, "vote {} -o out --rule weighted"],
    "verdicts.parquet": [*JUDGED, "report {} verdicts.parquet"],
    **{
        f"{model}.joblib": [
            "report {}",
            "report {} --format html",
            "detect flows.parquet -m {} -o out",
            "detect flows.parquet -m {} -o out --false-alarm-rate 1%",
            "train flows.parquet --update {} -o out",
        ]
        for model in ("trees", "baseline", "escnn")
    },
}


def edited(value, draw):
    """Change one thing somewhere in plain data."""
    if isinstance(value, bytes) and value and draw.random() < 0.8:
        at = draw.randrange(len(value))
        return draw.choice([value[:at], value * 2, value[:at] + b"\xff" + value[at + 1 :]])
    if not isinstance(value, dict | list) or not value or draw.random() < 0.08:
        return draw.choice(ODD_VALUES)
    copy = value.copy()
    place = draw.choice([*copy] if isinstance(copy, dict) else range(len(copy)))
    if draw.random() < 0.12:
        del copy[place]
    else:
        copy[place] = edited(copy[place], draw)
    return copy


def edited_rows(table, draw):
    at = draw.randrange(table.num_columns)
    name, values = table.column_names[at], table.column(at).to_pylist()
    kind = table.schema.field(at).type

    def replaced(values, kind=None):
        return table.set_column(at, name, pa.array(values, kind))

    def with_some(value):
        return replaced([value if draw.random() < 0.5 else each for each in values], kind)

    numbers = (
        [-1, 0, 30_000] if pa.types.is_integer(kind) else [-1.0, 9.0, float("nan"), float("inf")]
    )
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    odd = draw.choice(numbers if is_number else ["", "odd"] if kind == pa.string() else [None])
    edits = [
        lambda: table.drop_columns(name),
        lambda: table.append_column(name, table.column(at)),
        lambda: replaced([draw.choice(["odd", 1, 0.5, True, None, [1]])] * len(table)),
        lambda: with_some(None),
        lambda: with_some([] if pa.types.is_list(kind) else odd),
        lambda: table.slice(0, draw.choice([0, 1, len(table) // 2])),
        lambda: table.take(draw.choices(range(len(table)), k=len(table))),
    ]
    return draw.choice(edits)()


def write_mutant(source, target, draw):
    if source.endswith(".joblib"):
        model = pickle.loads(Path(source).read_bytes())
        Path(target).write_bytes(pickle.dumps(edited(model, draw), protocol=4))
        return
    table, stored = pq.read_table(source), pq.read_metadata(source).metadata
    metadata = {key: text for key, text in stored.items() if key.startswith(b"idsctl")}
    if draw.random() < 0.4:
        key = draw.choice(sorted(metadata))
        metadata[key] = json.dumps(edited(json.loads(metadata[key]), draw))
    else:
        table = edited_rows(table, draw)
    pq.write_table(table.replace_schema_metadata(metadata), target)


@pytest.mark.parametrize("name", USES)
def test_no_edit_gives_an_unexpected_error(name):
    shutil.copytree(ROOT / f"tests/fixtures/format-{FORMAT_VERSION}", ".", dirs_exist_ok=True)
    flows = pq.read_table("flows.parquet").slice(0, 200)
    labels = pa.array(["benign", "scan"] * 100)
    pq.write_table(flows.set_column(flows.num_columns - 1, "label", labels), "labelled.parquet")

    surprises, refusals = {}, 0
    for seed in range(MUTANTS):
        draw, mutant = random.Random(f"{name} {seed}"), f"mutant{Path(name).suffix}"
        write_mutant(name, mutant, draw)
        line = draw.choice(USES[name]).format(mutant)
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
        refusals += result.exit_code == 1
        if "unexpected" in result.stderr:
            surprises[seed] = line, result.stderr.splitlines()[-1][:170]
    assert not surprises, "\n".join(map(str, surprises.items()))
    assert refusals

"""Giveaway features, and splits that keep the future out of training."""

from pathlib import Path

import numpy as np
import pandas as pd
from support.cli import idsctl
from support.overlapping_classes import saved
from support.toy_data import toy_table

from idsctl.evaluation.splits import make_splitter
from idsctl.files.discovery import open_inputs
from idsctl.readers.options import ReadOptions
from idsctl.readers.reader import FlowReader


def test_training_names_a_giveaway_and_counts_conflicts():
    table = toy_table()
    assert idsctl("train", saved(table), "--json").json["giveaways"] == {}
    table["ttl"] = np.where(table.label == "normal", 60, 250) + table.hops
    twins = table[table.label == "flood"].head(3).assign(label="normal")
    result = idsctl("train", saved(pd.concat([table, twins])), "--json")
    assert ([*result.json["giveaways"]], result.json["conflicts"]) == (["ttl"], 6)
    assert "decides the label: ttl" in result.stderr


def test_flows_with_context_are_split_by_time_within_each_input_and_class(site):
    rules = (site / "monday.csv").read_text() + (site / "tuesday.csv").read_text().partition("\n")[
        2
    ]
    Path("rules.csv").write_text(rules)
    idsctl("prepare", *site.glob("*.pcap"), "--labels", "rules.csv", "-o", "both.parquet")
    examples = FlowReader(open_inputs(["both.parquet"]), ReadOptions()).dataset()
    split, flows = (
        make_splitter(examples, examples.classes()[1]),
        examples.flows.select(examples.flows.schema.names).to_pandas(),
    )
    flows["end"] = flows.start + pd.to_timedelta(flows.duration, "s")
    flows["held"], flows["fold"] = split.held_out(0.1, None), split.folds(3, 0)
    for _, own in flows.sort_values("end").groupby([flows.start.dt.date, "label"]):
        assert own.held.is_monotonic_increasing
        assert own.fold.is_monotonic_increasing
        assert own.held.sum() == len(own) // 10

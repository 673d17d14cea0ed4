"""The paper's formation protocol, checked node by node."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from scipy.spatial.distance import cdist

from support.cli import idsctl


def partitioned(text, *options):
    Path("site.csv").write_text(text)
    return subnets_and_site("site.csv", *options)


def subnets_and_site(*arguments):
    idsctl("partition", *arguments)
    site = json.loads(pq.read_metadata("subnets.parquet").metadata[b"idsctl.details"])
    return pd.read_parquet("subnets.parquet"), site


def in_radio_range(nodes):
    places, ranges = nodes[["x", "y"]].to_numpy(), nodes["range"].to_numpy()
    return (cdist(places, places) <= np.minimum.outer(ranges, ranges)) & ~np.eye(
        len(nodes), dtype=bool
    )


def assert_formed_by_the_protocol(nodes, hears, site):
    """`nodes` took part in one formation, and `hears` says which of them are neighbours."""
    is_head = (nodes["head"] == nodes.node).to_numpy()
    assert nodes.node.is_unique
    assert nodes.groupby("subnet")["head"].nunique().eq(1).all()
    assert nodes.subnet.nunique() == is_head.sum()
    assert not hears[is_head][:, is_head].any()
    if "time" not in nodes:
        assert nodes.neighbours.tolist() == hears.sum(axis=1).tolist()

    by_node = nodes.set_index("node")
    for head, own in zip(nodes["head"][~is_head], hears[~is_head], strict=True):
        heads = by_node[is_head & own]
        heard = heads[heads["round"] == heads["round"].min()]
        score = heard.energy / heard.energy.sum() + heard.neighbours / heard.neighbours.sum()
        assert score[head] == pytest.approx(score.max())  # Equation 1.

    if positions := site["controllers"]["positions"]:
        distances = cdist(by_node.loc[nodes["head"], ["x", "y"]], positions)
        own = [*map(site["controllers"]["names"].index, nodes.controller)]
        assert (distances[range(len(nodes)), own] == distances.min(axis=1)).all()

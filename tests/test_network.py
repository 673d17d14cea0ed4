"""Subnets, controllers and routes."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from conftest import idsctl, toy_table
from scipy.spatial.distance import cdist

from idsctl.network.routes import plan_routes


def simulated(*options):
    idsctl("partition", "--simulate", *options)
    details = json.loads(pq.read_metadata("subnets.parquet").metadata[b"idsctl.details"])
    return pd.read_parquet("subnets.parquet"), details


def test_the_default_field_is_the_papers():
    nodes, details = simulated()
    assert len(nodes) == nodes.address.nunique() == 400
    assert nodes.x.between(0, 500).all()
    assert nodes.y.max() > 490
    assert nodes.energy.between(0.5, 1).all()
    assert nodes.speed.between(0.5, 2).sum() == (nodes.speed == 0).sum() == 200
    assert {*nodes.controller} == {*details["names"]} == {"c1", "c2", "c3"}
    assert nodes.equals(simulated()[0])
    assert not nodes.equals(simulated("--seed", 1)[0])


@pytest.mark.parametrize(("seed", "count"), [(0, 400), (1, 400), (2, 900), (3, 20), (4, 1)])
def test_subnets_form_by_the_protocol(seed, count):
    nodes, details = simulated("--seed", seed, "--nodes", count, "--controllers", 5)
    places, ranges = nodes[["x", "y"]].to_numpy(), nodes["range"].to_numpy()
    hears = (cdist(places, places) <= np.minimum.outer(ranges, ranges)) & ~np.eye(count, dtype=bool)
    is_head = nodes["head"] == nodes.node
    assert nodes.neighbours.tolist() == hears.sum(axis=1).tolist()
    assert nodes.groupby("subnet")["head"].nunique().eq(1).all()
    assert nodes.subnet.nunique() == is_head.sum()
    assert not hears[is_head][:, is_head].any()

    for node in nodes[~is_head].itertuples():
        heads = nodes[is_head & hears[node.node]]
        heard = heads[heads["round"] == heads["round"].min()]
        score = heard.energy / heard.energy.sum() + heard.neighbours / heard.neighbours.sum()
        assert node.head == score.idxmax()

    nearest = cdist(places[nodes["head"]], details["positions"]).argmin(axis=1)
    assert nodes.controller.tolist() == [details["names"][index] for index in nearest]


def test_a_route_passes_the_controllers_between_its_ends_and_has_three_at_least():
    routes = plan_routes(np.array([[0, 0], [100, 5], [210, 0], [300, 5], [400, 0]]))
    assert routes[0][4] == [0, 1, 2, 3, 4]
    assert routes[3][1] == [3, 2, 1]
    assert routes[2][3] == [2, 3, 4]
    assert routes[2][2] == [2, 3, 1]
    assert plan_routes(np.array([[0, 0], [9, 9]]))[0][0] == [0, 1]


def test_flows_are_judged_by_the_controllers_on_their_route():
    nodes, details = simulated("--controllers", 7)
    toy_table().to_csv("train.csv", index=False)
    idsctl("train", "train.csv", "--binary", "--partition", "subnets.parquet")

    def judges(table):
        table.to_csv("test.csv", index=False)
        idsctl("detect", "test.csv", "-m", "train.trees.joblib")
        detections = pd.read_parquet("test.detections.parquet")
        return detections.groupby("flow_id", sort=False).controller.agg(frozenset).tolist()

    names, random = details["names"], np.random.default_rng(0)
    src, dst = (nodes.iloc[random.integers(0, 400, 600)] for _ in range(2))
    expected = [
        {names[index] for index in details["routes"][names.index(first)][names.index(last)]}
        for first, last in zip(src.controller, dst.controller, strict=True)
    ]
    table = toy_table()
    assert judges(table.assign(src_ip=[*src.address], dst_ip=[*dst.address])) == expected
    assert len({*judges(table.assign(src_ip="192.0.2.1", dst_ip="fd00::1"))}) == 1

    drawn = judges(table)
    assert drawn == judges(table)
    assert len({*drawn}) > 5
    assert min(map(len, drawn)) == 3

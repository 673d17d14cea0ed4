"""Subnets, controllers and routes."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.cli import idsctl
from support.subnet_formation import assert_formed_by_the_protocol, in_radio_range, subnets_and_site
from support.toy_data import toy_table

from idsctl.files.input import InputFile
from idsctl.topology.router import Router
from idsctl.topology.routes import direct_routes, plan_routes
from idsctl.topology.simulation import random_waypoint, simulate_field
from idsctl.topology.subnets import Partition


def simulated(*options):
    return subnets_and_site("--simulate", *options)


def test_the_default_field_is_the_papers():
    nodes, site = simulated()
    assert len(nodes) == nodes.address.nunique() == 400
    assert nodes.x.between(0, 500).all()
    assert nodes.y.max() > 490
    assert nodes.energy.between(0.5, 1).all()
    assert nodes.speed.between(0.5, 2).sum() == (nodes.speed == 0).sum() == 200
    assert {*nodes.controller} == {*site["controllers"]["names"]} == {"c1", "c2", "c3"}
    assert nodes.equals(simulated()[0])
    assert not nodes.equals(simulated("--seed", 1)[0])


@pytest.mark.parametrize(("seed", "count"), [(0, 400), (1, 400), (2, 900), (3, 20), (4, 1)])
def test_subnets_form_by_the_protocol(seed, count):
    nodes, site = simulated("--seed", seed, "--nodes", count, "--controllers", 5)
    assert nodes.node.tolist() == [*range(count)]
    assert_formed_by_the_protocol(nodes, in_radio_range(nodes), site)
    heads = nodes[nodes["head"] == nodes.node]
    counted = {name: site["messages"][name] for name in ("HELLO", "reply", "join", "report")}
    assert [*counted.values()] == [count, nodes.neighbours.sum(), count - len(heads), len(heads)]


@pytest.mark.parametrize("seed", range(2))
def test_moving_nodes_are_always_in_range_of_their_head(seed):
    rows, site = simulated("--nodes", 80, "--duration", 45, "--period", 20, "--seed", seed)
    random = np.random.default_rng(seed)
    fields = random_waypoint(simulate_field(80, 3, random), *random.spawn(1))
    nodes, lost_links, repairs = rows[:80], 0, 0
    for second, field in zip(range(45), fields, strict=False):
        moved = nodes.assign(x=field.positions[:, 0], y=field.positions[:, 1])
        assert (np.hypot(moved.x - nodes.x, moved.y - nodes.y) <= nodes.speed + 1e-9).all()
        hears = in_radio_range(moved) | np.eye(80, dtype=bool)
        broken = moved.subnet[~hears[moved.node, moved["head"]]]
        formed = rows[rows.time == second]
        if second % 20:
            assert {*formed.node} == {*moved.node[moved.subnet.isin(broken)]}
            lost_links, repairs = lost_links + len(broken), repairs + broken.nunique()
        else:
            assert len(formed) == 80
        assert_formed_by_the_protocol(formed, in_radio_range(formed), site)
        nodes = moved.copy()
        nodes.loc[formed.node] = formed.set_index(formed.node.to_numpy())
    motion = site["motion"]
    assert (motion["periodic"], motion["lost_links"], motion["repairs"]) == (2, lost_links, repairs)
    assert site["messages"]["HELLO"] == len(rows)
    assert repairs > 10


def test_a_flow_is_routed_by_the_subnets_of_its_time():
    start = pd.Timestamp("2026-03-02T09:00:00Z")
    rows, site = simulated("--nodes", 60, "--duration", 200, "--start", start.isoformat())
    random = np.random.default_rng(0)
    seconds, nodes = np.sort(random.uniform(0, 200, 500)), random.integers(0, 60, 500)
    flows = pd.DataFrame({"time": seconds, "node": nodes})
    flows = pd.merge_asof(flows, rows.astype({"time": float}), on="time", by="node")
    assert (flows.controller != rows.controller[flows.node].to_numpy()).any()

    router = Router(Partition.read(InputFile("subnets.parquet")))
    for repeat in (0, 200):
        times = start + pd.to_timedelta(seconds + repeat, "s")
        batch = pa.record_batch({"flow_id": range(500), "start": times, "src_ip": [*flows.address]})
        found = np.array(site["controllers"]["names"])[router.ends(batch)[:, 0]]
        assert found.tolist() == flows.controller.tolist()


def test_a_route_passes_the_controllers_between_its_ends_and_has_three_at_least():
    routes = plan_routes(np.array([[0, 0], [100, 5], [210, 0], [300, 5], [400, 0]]))
    assert routes[0][4] == [0, 1, 2, 3, 4]
    assert routes[3][1] == [3, 2, 1]
    assert routes[2][3] == [2, 3, 4]
    assert routes[2][2] == [2, 3, 1]
    assert plan_routes(np.array([[0, 0], [0, 0]]))[0] == [[0, 1], [0, 1]]
    assert direct_routes(5)[4] == [[4, 0, 1], [4, 1, 0], [4, 2, 0], [4, 3, 0], [4, 0, 1]]


@pytest.mark.slow
def test_flows_are_scored_by_the_controllers_on_their_route():
    nodes, site = simulated("--controllers", 7)
    details = site["controllers"]
    toy_table().to_csv("train.csv", index=False)
    idsctl("train", "train.csv", "--binary", "--partition", "subnets.parquet")

    def on_route(table):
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
    assert on_route(table.assign(src_ip=[*src.address], dst_ip=[*dst.address])) == expected
    assert len({*on_route(table.assign(src_ip="192.0.2.1", dst_ip="fd00::1"))}) == 1

    drawn = on_route(table)
    assert drawn == on_route(table)
    assert len({*drawn}) > 5
    assert min(map(len, drawn)) == 3

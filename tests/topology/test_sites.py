"""Real sites, from an inventory, an address plan or traffic."""

import random
from ipaddress import ip_address, ip_network
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from packets import UDP, Packet, pcap
from support.cli import idsctl
from support.subnet_formation import (
    assert_formed_by_the_protocol,
    in_radio_range,
    partitioned,
    subnets_and_site,
)
from support.traffic import NOON

from idsctl.files.input import InputFile
from idsctl.flows import addresses
from idsctl.topology.router import Router
from idsctl.topology.subnets import Partition

INVENTORY = """address,x,y,range,energy,controller
10.0.0.1,0,0,,,yes
10.0.0.2,10.5,0,20,0.5,
FD00::0:3,100,0,20,,no
10.0.0.4,105,0,20,1,east
"""
PLAN = """cidr,controller
10.0.0.0/8,campus
# A comment, with a comma.
10.1.0.0/16,lab
10.1.2.3,campus
2001:db8::/32,lab
0.0.0.0/0,edge
"""


def controllers_of(*sources):
    partition = Partition.read(InputFile("subnets.parquet"))
    flows = pa.record_batch({"flow_id": range(len(sources)), "src_ip": [*sources]})
    return [partition.controllers.names[number] for number in Router(partition).ends(flows)[:, 0]]


@pytest.mark.parametrize("seed", range(4))
def test_an_inventory_is_run_through_the_protocol(seed):
    draw = np.random.default_rng(seed)
    inventory = pd.DataFrame(
        {
            "address": [f"10.0.0.{n}" if n % 2 else f"fd00::{n}" for n in range(1, 251)],
            "x": draw.integers(0, 40, 250) * 10,
            "y": draw.integers(0, 40, 250) * 10,
            "range": draw.choice([0, 10, 30, 50, 80, 5000], 250),
            "energy": draw.random(250),
            "controller": np.arange(250) < 4,
        }
    )
    nodes, site = partitioned(inventory.to_csv(index=False), "--seed", seed)
    assert nodes.address.tolist() == inventory.address.tolist()
    assert site["controllers"]["addresses"] == inventory.address[:4].tolist()
    assert_formed_by_the_protocol(nodes, in_radio_range(nodes), site)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffOur nodes\r\n"
        + INVENTORY.replace(",", ";")
        .replace(".5", ",5")
        .replace("range", "Range (m)")
        .replace("\n", "\r\n"),
        'IP Address,position,range,battery,role,name\n10.0.0.1,"(0, 0)",20,1,gateway,\n'
        "10.0.0.2,10.5 0,20,0.5,camera,door\nfd00::3,100;0,20,1,,\n"
        "10.0.0.4,105 0,20,1,Controller,east",
    ],
)
def test_an_inventory_reads_alike_however_it_is_kept(text):
    clean, site = partitioned(INVENTORY)
    assert clean.controller.tolist() == ["10.0.0.1", "10.0.0.1", "east", "east"]
    assert controllers_of("fd00::3", "192.0.2.1") == ["east", "10.0.0.1"]
    nodes, other = partitioned(text)
    assert nodes.equals(clean)
    assert other == site


def test_degrees_become_metres():
    nodes, _ = partitioned(
        "ip,lat,lon,range,controller\n::2,60,179.9995,50,x\n::3,60.001,-179.9995,50,"
    )
    assert [nodes.x[1], nodes.y[1]] == pytest.approx([55.6, 111.2], abs=0.1)


def test_in_an_address_plan_the_narrowest_block_wins_and_the_rest_enters_by_the_gateway():
    partitioned(PLAN)
    hosts = "10.9.9.9", "10.1.0.0", "10.1.2.3", "2001:db8::1", "192.0.2.1", "fd00::1", "printer"
    assert controllers_of(*hosts) == ["campus", "lab", "campus", "lab", "edge", "edge", "edge"]
    partitioned(PLAN.replace("0.0.0.0/0", "172.16.0.0/12"), "--gateway", "lab")
    assert controllers_of("192.0.2.1") == ["lab"]


@pytest.mark.parametrize(
    "text",
    [
        "network,netmask,controller\n10.0.1.0,255.255.255.0,a # The office.\n10.0.2.0,/24,a",
        "network,subnet,controller\noffice,10.0.1.0/24,a\nlab,10.0.2.0/24,a",
        "subnet,prefix,range,controller\n10.0.1.0,24,10-99,a\n10.0.2.0,24,,a",
    ],
)
def test_an_address_plan_reads_alike_however_it_is_kept(text):
    nodes, site = partitioned(text)
    assert nodes.address.tolist() == ["10.0.1.0/24", "10.0.2.0/24"]
    assert site["controllers"]["names"] == ["a"]


def test_blocks_agree_with_the_standard_library():
    draw = random.Random(0)
    hosts = [ip_address(draw.getrandbits(5) << draw.choice([0, 27, 123])) for _ in range(300)]
    blocks = [*{ip_network((it, draw.randint(0, it.max_prefixlen)), False) for it in hosts[:60]}]
    found = addresses.CidrSet(blocks).find(addresses.to_bytes(pa.array(map(str, hosts))))
    for host, number in zip(hosts, found, strict=True):
        narrowest = max(
            (it for it in blocks if host in it), key=lambda it: it.prefixlen, default=None
        )
        assert [*blocks, None][number] == narrowest


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (INVENTORY.replace("10.0.0.2", "10.0.0.256"), "line 3: '10.0.0.256' is not an IPv4"),
        (INVENTORY.replace("10.0.0.4", "fd00::3"), "line 5: fd00::3 is listed twice"),
        (INVENTORY.replace("10.5", "near"), "line 3: x is 'near'"),
        (INVENTORY.replace("10.5", ""), "line 3: the node has no position"),
        (INVENTORY.replace("20,0.5", ",0.5"), "line 3: the node has no range"),
        (INVENTORY.replace("0.5,\n", "-1,\n"), "line 3: neither range nor energy"),
        (INVENTORY.replace("0.5,\n", "0.5\n"), "line 3: 5 fields"),
        (INVENTORY.replace("range", "reach"), "lacks the column range"),
        (INVENTORY.replace("yes", "").replace("east", ""), "no node is a controller"),
        (INVENTORY.replace("yes", "east"), "line 5: a second controller called east"),
        (PLAN + "10.1.0.0/255.255.0.0,edge", "line 8: 10.1.0.0/16 is listed twice"),
        (PLAN + "10.2.0.0/2,edge", "line 8: '10.2.0.0/2' is neither"),
        (PLAN + "10.2.0.0/16,Edge", "line 8: Edge is written otherwise"),
        (INVENTORY.replace("range", "range (km)"), "lacks the column range"),
        (INVENTORY.replace("10.5", "1e200"), "line 3: the position is not in metres"),
        ("ip,x,y,range,controller\n::2,10.75,59.91,20,x\n::3,10.8,59.99,20,", "degrees"),
        (PLAN + "10.2.0.0/33,edge", "line 8: '10.2.0.0/33' is neither"),
        (PLAN + "10.2.0.0/16,", "line 8: the block has no controller"),
        ("cidr,controller\n" + "".join(f"10.{n}.0.0/16,c{n}\n" for n in range(101)), "100 is the"),
        ("cidr,controller\n", "no rows"),
        ("size,label\n1,a\n", "describes no site"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_doubtful_site_is_an_error(text, cause):
    Path("site.csv").write_text(text)
    assert cause in idsctl("partition", "site.csv", status=1).stderr


def test_in_traffic_those_who_talk_are_neighbours():
    draw = random.Random(0)
    groups = [[f"{prefix}{n}" for n in range(1, 21)] for prefix in ("10.0.0.", "10.0.1.", "fd00::")]
    pairs = [
        (host, draw.choice(group[:n] or group[1:]))
        for group in groups
        for n, host in enumerate(group)
    ]
    pairs += [("10.0.1.5", "192.0.2.1"), ("10.0.0.1", "224.0.0.251"), ("10.0.1.6", "192.0.2.1")]
    Path("c").write_bytes(pcap(Packet(NOON, (a, 40000), (b, 53), UDP) for a, b in pairs))
    nodes, site = subnets_and_site("c")
    assert nodes.address.tolist() == [host for group in groups for host in group]
    hears = np.array([[(a, b) in pairs for a in nodes.address] for b in nodes.address])
    assert_formed_by_the_protocol(nodes.assign(energy=1.0), hears | hears.T, site)
    assert sorted(nodes.groupby("controller").address.agg(list)) == groups
    assert controllers_of("192.0.2.1") == controllers_of("10.0.1.5")
    assert subnets_and_site("c", "--inside", "192.0.2.0/24")[0].address.tolist() == ["192.0.2.1"]


def test_every_flow_of_a_real_capture_is_scored_by_its_own_sites_controllers(data):
    capture = data / "captures/traffic/desktop_mixed_protocols.pcap"
    idsctl("partition", capture, "--controllers", 4)
    idsctl("train", capture, "--model", "baseline", "--partition", "subnets.parquet", "-o", "m")
    flows = idsctl("detect", capture, "-m", "m", "-o", "d", "--json").json["flows"]
    assert pd.read_parquet("d").groupby("flow_id").size().tolist() == [3] * flows

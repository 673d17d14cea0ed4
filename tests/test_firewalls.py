"""The rules against nftables and Open vSwitch, in namespaces and directories of the tests' own."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from ballots import ATTACKER, LONE_SYN, VICTIM, cast
from conftest import idsctl, lack

BYSTANDER, SWEEPER, SPARED = "203.0.113.10", "203.0.113.11", "203.0.113.12"
ATTACKER_6, VICTIM_6 = "2001:db8::9", "fd00::2"
FLOODED = 8080

LISTEN = f"""
import socket, sys
both = dict(family=socket.AF_INET6, dualstack_ipv6=True)
kept = [socket.create_server(("::", port), **both) for port in (22, 23, 80, {FLOODED})]
print(flush=True)
sys.stdin.read()
"""
CONNECT = """
import socket, sys
for attempt in sys.argv[1:]:
    source, host, port = attempt.split()
    try:
        socket.create_connection((host, int(port)), 0.3, (source, 0)).close()
        print("passes")
    except TimeoutError:
        print("fails")
"""


def run(*command, **more):
    done = subprocess.run(command, capture_output=True, text=True, timeout=30, **more)
    assert done.returncode == 0, done.stderr
    return done.stdout


def require(*programs):
    if missing := [each for each in programs if not shutil.which(each)]:
        lack(f"{missing[0]} is not installed")


def rules(format, *options):
    """Rules of every shape, for both versions of IP."""
    both = [{}, {"src_ip": ATTACKER_6, "dst_ip": VICTIM_6}]
    shapes = [{}, {"protocol": 47}, {"protocol": 17, "dst_port": 53}]
    rows = [ends | shape for ends in both for shape in shapes] * 3
    rows += [
        both[0] | {"protocol": 1, "src_port": 8},
        both[1] | {"protocol": 58, "src_port": 128},
    ] * 3
    for number in range(1, 21):
        rows.append({"src_ip": SWEEPER, "dst_port": number})
        rows.append({"src_ip": f"198.51.100.{number}", "dst_port": FLOODED} | LONE_SYN)
        crowd = {"src_ip": f"2001:db8:1::{number}", "dst_ip": VICTIM_6, "dst_port": number}
        crowd["start"] = 600
        rows.append(crowd | {"protocol": 17, "src_port": 123})
        rows.append(crowd | {"protocol": 132, "src_port": number})
        rows.append(crowd | {"protocol": 58, "src_port": 128})
    spared = f"{SPARED},203.0.113.12/30,fd00:1::/64"
    return idsctl(
        "report", cast("a", rows), "--format", format, "--never-block", spared, *options
    ).stdout


class Hosts:
    """Two namespaces on one wire, with no way out of it."""

    def __init__(self, cleanup):
        self.client, self.server = (f"idsctl-{os.getpid()}-{side}" for side in "cs")
        for name in (self.client, self.server):
            if subprocess.run(["ip", "netns", "add", name], capture_output=True).returncode:
                lack("network namespaces cannot be made here")
            cleanup.callback(run, "ip", "netns", "delete", name)
        run(*f"ip -n {self.client} link add wire type veth peer wire netns {self.server}".split())
        self.give(self.client, ATTACKER, BYSTANDER, SWEEPER, SPARED, ATTACKER_6)
        self.give(self.server, VICTIM, VICTIM_6)
        listen = ["ip", "netns", "exec", self.server, sys.executable, "-c", LISTEN]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        cleanup.enter_context(subprocess.Popen(listen, **pipes)).stdout.readline()

    def give(self, host, *addresses):
        lines = [f"address add {each} dev wire {'nodad' * (':' in each)}" for each in addresses]
        lines += [
            "link set wire up",
            "route replace 0.0.0.0/0 dev wire",
            "route replace 8000::/1 dev wire",
        ]
        run(
            "ip",
            "-n",
            host,
            "-batch",
            "-",
            input="\n".join([*lines, "route replace 2000::/3 dev wire", ""]),
        )

    def nft(self, *arguments, **more):
        return run("ip", "netns", "exec", self.server, "nft", *arguments, **more)

    def connect(self, *attempts):
        words = (" ".join(map(str, each)) for each in attempts)
        return run(
            "ip", "netns", "exec", self.client, sys.executable, "-c", CONNECT, *words
        ).split()


@pytest.fixture
def hosts():
    require("ip", "nft")
    with ExitStack() as cleanup:
        yield Hosts(cleanup)


def test_nftables_cuts_the_convicted_connections_and_no_others(hosts):
    convicted = [(ATTACKER, VICTIM, 22), (ATTACKER_6, VICTIM_6, 22), (SWEEPER, VICTIM, 80)]
    others = [(ATTACKER, VICTIM, 80), (ATTACKER_6, VICTIM_6, 80), (BYSTANDER, VICTIM, 22)]
    hosts.nft("add table inet theirs")
    text = rules("nft", "--rate-limit", 1)
    for each in (rules("nft"), text, text):
        hosts.nft("-f", "-", input=each)
    assert hosts.connect(*convicted, *others) == ["fails"] * 3 + ["passes"] * 3
    assert hosts.nft("list chain inet idsctl input").count("jump") == 1

    limited = hosts.connect(*[(BYSTANDER, VICTIM, FLOODED)] * 3, (SPARED, VICTIM, FLOODED))
    assert (limited[0], *limited[2:]) == ("passes", "fails", "passes")

    hosts.nft(text.partition("# Undo:  nft ")[2].partition("\n")[0])
    assert hosts.nft("list tables") == "table inet theirs\n"
    assert hosts.connect(*convicted) == ["passes"] * 3


def test_nftables_ends_the_rules_of_a_detected_attack_when_they_expire(hosts, site):
    idsctl("detect", site / "tuesday.pcap", "-m", site / "model.joblib", "-o", "d")
    rule = next(line for line in (site / "tuesday.csv").open() if "guessing" in line).split(",")
    hosts.give(hosts.client, rule[2])
    hosts.give(hosts.server, rule[3])
    attempts = [(rule[2], rule[3], 23), (rule[2], rule[3], 80)]
    hosts.nft("-f", "-", input=idsctl("report", "d", "--format", "nft").stdout)
    assert hosts.connect(*attempts) == ["fails", "passes"]
    hosts.nft("-f", "-", input=idsctl("report", "d", "--format", "nft", "--expire", 1).stdout)
    time.sleep(1.1)
    assert hosts.connect(*attempts) == ["passes", "passes"]


@pytest.fixture
def switch(tmp_path_factory, monkeypatch):
    """A bridge `br` in user space, which sends whatever passes to its port 2."""
    require("ovsdb-tool", "ovsdb-server", "ovs-vswitchd", "ovs-vsctl", "ovs-ofctl", "ovs-appctl")
    home = tmp_path_factory.mktemp("ovs")  # A socket's path must be short.
    for name in ("RUNDIR", "LOGDIR", "DBDIR", "SYSCONFDIR"):
        monkeypatch.setenv(f"OVS_{name}", str(home))
    run("ovsdb-tool", "create")
    daemons = [
        f"ovsdb-server --remote=punix:{home}/db.sock",
        "ovs-vswitchd --enable-dummy=override --disable-system --disable-system-route --pidfile",
    ]
    with ExitStack() as cleanup:
        for command in daemons:
            daemon = subprocess.Popen(command.split(), stderr=subprocess.DEVNULL)
            cleanup.enter_context(daemon)
            cleanup.callback(daemon.terminate)
            while not Path(home, "db.sock").exists() and daemon.poll() is None:
                time.sleep(0.02)
        ports = (f"-- add-port br p{n} -- set interface p{n} ofport_request={n}" for n in (1, 2))
        run("ovs-vsctl", "add-br", "br", *" ".join(ports).split())
        run("ovs-ofctl", "add-flow", "br", "priority=1,actions=output:2")
        yield


def fate(source, destination, rest):
    ends = "ipv6,ipv6_src={},ipv6_dst={}" if ":" in source else "ip,nw_src={},nw_dst={}"
    flow = f"in_port=1,{ends.format(source, destination)},{rest}"
    return run("ovs-appctl", "ofproto/trace", "br", flow).rpartition("actions: ")[2].strip()


def test_open_vswitch_drops_the_convicted_and_meters_a_flood(switch):
    ssh, web = "nw_proto=6,tcp_dst=22", "nw_proto=6,tcp_dst=80"
    text = rules("ovs")
    for _ in range(2):
        run("ovs-ofctl", "add-flows", "br", "-", input=text)
    assert run("ovs-ofctl", "dump-flows", "br").count("hard_timeout=3600") == 9
    for convicted in [
        (ATTACKER, VICTIM, ssh),
        (ATTACKER_6, VICTIM_6, ssh),
        (SWEEPER, VICTIM, web),
        (ATTACKER, VICTIM, "nw_proto=1,icmp_type=8"),
        (ATTACKER_6, VICTIM_6, "nw_proto=58,icmpv6_type=128"),
    ]:
        assert fate(*convicted) == "drop"
    for other in [
        (ATTACKER, VICTIM, web),
        (BYSTANDER, VICTIM, ssh),
        (VICTIM, ATTACKER, ssh),
        (ATTACKER_6, VICTIM_6, "nw_proto=58,icmpv6_type=135"),
    ]:
        assert fate(*other) == "2"

    newer, text = ["ovs-ofctl", "-O", "OpenFlow13"], rules("ovs", "--meter", 1)
    run(*newer, "add-meter", "br", "meter=1,pktps,band=type=drop,rate=500")
    run(*newer, "add-flows", "br", "-", input=text)
    flooded = f"nw_proto=6,tcp_dst={FLOODED},tcp_flags="
    assert fate(BYSTANDER, VICTIM, flooded + "syn") == "meter(0),2"
    assert fate(BYSTANDER, VICTIM, flooded + "ack") == fate(SPARED, VICTIM, flooded + "syn") == "2"

    run(*text.partition("# Undo:")[2].partition("\n")[0].replace("BRIDGE", "br").split())
    assert fate(ATTACKER, VICTIM, ssh) == fate(BYSTANDER, VICTIM, flooded + "syn") == "2"

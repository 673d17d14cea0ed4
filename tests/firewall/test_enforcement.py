"""The rules against real nftables and Open vSwitch.

Attacks are in files alone. A limit is set to a packet a second, so five ordinary ones exceed it.
"""

import socket
import time
from contextlib import suppress
from pathlib import Path

import iot_site
import pytest
from packets import Packet, pcap
from support.cli import idsctl
from support.network_namespaces import Nftables, OpenVswitch, network, talks
from support.votes import ATTACKER, LONE_SYN, VICTIM, cast

pytestmark = pytest.mark.slow

BYSTANDER, SWEEPER, EXEMPT = "203.0.113.10", "203.0.113.11", "203.0.113.12"
ATTACKER_6, SWEEPER_6, BYSTANDER_6, VICTIM_6 = (
    "2001:db8::9",
    "2001:db8::b",
    "2001:db8::a",
    "fd00::2",
)
VERSIONS = [(ATTACKER, SWEEPER, BYSTANDER, VICTIM), (ATTACKER_6, SWEEPER_6, BYSTANDER_6, VICTIM_6)]


@pytest.fixture(params=[Nftables, OpenVswitch])
def net(request, tmp_path_factory):
    with network(request.param, tmp_path_factory.mktemp("ovs")) as made:  # A short path.
        outside = [EXEMPT, *(host for hosts in VERSIONS for host in hosts[:3])]
        made.add_hosts(outside, [VICTIM, VICTIM_6])
        for *_, bystander, victim in VERSIONS:  # Neighbours are to be known before any rule.
            assert any(made.pings(bystander, victim) for _ in range(10))
        yield made


def rules_of(net, rows, *options):
    return idsctl("report", cast("a", rows), "--format", net.format, *options).stdout


def ping_of(host):
    return {"protocol": 58, "src_port": 128} if ":" in host else {"protocol": 1, "src_port": 8}


def attacks():
    """They make drops of every shape, for both versions of IP."""
    rows = []
    for attacker, sweeper, _, victim in VERSIONS:
        shapes = [{}, {"protocol": 47}, {"protocol": 17, "dst_port": 123}, ping_of(victim)]
        shapes += [LONE_SYN | {"dst_port": 50_000}]
        rows += [{"src_ip": attacker, "dst_ip": victim} | shape for shape in shapes] * 3
        rows += [
            {"src_ip": sweeper, "dst_ip": victim, "dst_port": n} | LONE_SYN for n in range(1, 13)
        ]
    return rows


def tunnels(net, source, destination):
    sender, receiver = (net.bound(it, 0, socket.SOCK_RAW, 47) for it in (source, destination))
    with sender, receiver, suppress(TimeoutError):
        sender.sendto(b"\0\0\x08\0", (destination, 0))
        return bool(receiver.recv(99))
    return False


def test_drops_stop_what_the_attacker_opens_and_nothing_else(net):
    rules = rules_of(net, attacks())
    session = net.connection(ATTACKER, VICTIM, 22)
    for _ in range(2):
        net.apply(rules)
    assert not talks(session)
    for attacker, sweeper, bystander, victim in VERSIONS:
        for source, port in ((attacker, 22), (attacker, 50_000), (sweeper, 80)):
            assert not net.connects(source, victim, port)
        for source in (attacker, sweeper):
            assert not net.is_answered(source, victim, 123)
            assert not net.pings(source, victim)
        assert not tunnels(net, attacker, victim)
        assert net.connects(attacker, victim, 80) and net.connects(bystander, victim, 22)
        assert net.is_answered(attacker, victim, 53) and net.is_answered(bystander, victim, 123)

    net.undo(rules)
    assert net.connects(ATTACKER, VICTIM, 22) and net.pings(SWEEPER_6, VICTIM_6)


def test_no_drop_stops_a_reply_to_the_victim(net):
    earlier = [net.connection(victim, sweeper, 1883) for _, sweeper, _, victim in VERSIONS]
    net.apply(rules_of(net, attacks()))
    assert all(map(talks, earlier))
    for attacker, sweeper, _, victim in VERSIONS:
        for blocked in (attacker, sweeper):
            assert talks(net.connection(victim, blocked, 22))
            assert net.is_answered(victim, blocked, 123, source_port=123)
            assert net.pings(victim, blocked)
        assert tunnels(net, victim, attacker) and tunnels(net, attacker, victim)
        listener, client = net.bound(attacker, 443), net.bound(victim, 50_000)
        listener.listen()
        client.connect((attacker, 443))  # From the very port that the rule names.


def test_a_scan_forged_in_a_servers_name_leaves_its_client_working(net, site):
    day = iot_site.build(2).packets
    first = next(each for each in day if each.dst[1] == 1883)
    sensor, broker = first.src[0], first.dst[0]
    forged = [
        Packet(first.time + 60 + n / 99, (broker, 55_555), (sensor, 20 + n), flags="S")
        for n in range(60)
    ]
    Path("day.pcap").write_bytes(pcap(sorted([*day, *forged], key=lambda each: each.time)))
    Path("day.csv").write_text(
        (site / "tuesday.csv").read_text() + f",,{broker},{sensor},55555,tcp,scan\n"
    )
    idsctl("train", "day.pcap", "--labels", "day.csv", "-o", "model")
    idsctl("detect", "day.pcap", "-m", "model")
    rules = idsctl("report", "day.detections.parquet", "--format", net.format).stdout
    assert f"#   {broker} to {sensor}, everything" in rules.partition("no handshake proves")[2]

    net.add_hosts([broker], [sensor])
    earlier = net.connection(sensor, broker, 1883)
    net.apply(rules)
    assert talks(earlier) and talks(net.connection(sensor, broker, 1883))
    assert net.connects(broker, sensor, 22)


def flood(victim, shape):
    crowd = "2001:db8:1::{}" if ":" in victim else "198.51.100.{}"
    return [
        {"src_ip": crowd.format(n), "dst_ip": victim} | LONE_SYN | shape(n) for n in range(1, 41)
    ]


def syn(net, source, victim, number):
    with net.bound(source) as client:
        client.setblocking(False)
        client.connect_ex((victim, 8080))


def datagram(net, source, victim, number, source_port=0, size=9):
    with net.bound(source, source_port, socket.SOCK_DGRAM) as sender:
        sender.sendto(bytes(size), (victim, 8080 if not source_port else 3000 + number))


FLOODS = {
    "SYN": (lambda n: {"dst_port": 8080}, syn),
    "sprayed SYN": (lambda n: {"dst_port": n, "src_port": 2000 + n}, syn),
    "UDP": (lambda n: {"protocol": 17, "dst_port": 8080}, datagram),
    "sprayed UDP": (lambda n: {"protocol": 17, "dst_port": n, "src_port": 2000 + n}, datagram),
    "reflected": (
        lambda n: {"protocol": 17, "dst_port": 2000 + n, "src_port": 53},
        lambda *where: datagram(*where, source_port=53),
    ),
    "reflected in fragments": (
        lambda n: {"protocol": 17, "dst_port": 2000 + n, "src_port": 53},
        lambda *where: datagram(*where, source_port=53, size=4000),
    ),
    "ping": (None, lambda net, source, victim, number: net.ping(source, victim)),
}


@pytest.mark.parametrize("kind", FLOODS)
def test_each_flood_that_gets_a_limit_is_limited(net, kind):
    shape, send = FLOODS[kind]

    def passed(source, victim):
        return net.packets_to(victim, lambda: [send(net, source, victim, n) for n in range(5)])

    rows = [
        row
        for *_, host in VERSIONS
        for row in flood(host, shape or (lambda n, host=host: ping_of(host)))
    ]
    assert all(passed(bystander, victim) >= 5 for *_, bystander, victim in VERSIONS)
    earlier = net.connection(BYSTANDER, VICTIM, 8080)
    net.apply(rules_of(net, rows, *net.one_a_second, "--never-block", f"{EXEMPT}/30"))
    for *_, bystander, victim in VERSIONS:
        assert passed(bystander, victim) <= 2
        assert all(net.is_answered(victim, bystander, 53) for _ in range(3))
    assert passed(EXEMPT, VICTIM) >= 5
    assert all(talks(earlier) for _ in range(3))


def test_the_rules_of_a_detected_attack_end_when_they_expire(net, site):
    idsctl("detect", site / "tuesday.pcap", "-m", site / "model.joblib", "-o", "d")
    label = next(line for line in (site / "tuesday.csv").open() if "guessing" in line).split(",")
    attacker, victim = label[2:4]
    net.add_hosts([attacker], [victim])
    net.apply(idsctl("report", "d", "--format", net.format).stdout)
    assert net.connects(attacker, victim, 80) and not net.connects(attacker, victim, 23)
    net.apply(idsctl("report", "d", "--format", net.format, "--expire", 1).stdout)
    time.sleep(1.1)
    assert any(net.connects(attacker, victim, 23) for _ in range(10))


def test_nftables_keeps_to_its_own_table_and_guards_the_machine_itself(tmp_path):
    with network(Nftables, tmp_path) as net:
        net.add_hosts([ATTACKER], [VICTIM])
        net.firewall = net.inside
        net.inside.run("nft", "add table inet theirs")
        rules = rules_of(net, attacks())
        for _ in range(2):
            net.apply(rules)
        assert net.inside.run("nft", "list chain inet idsctl input").count("jump") == 1
        assert any(net.connects(ATTACKER, VICTIM, 80) for _ in range(10))
        assert not net.connects(ATTACKER, VICTIM, 22) and not net.is_answered(ATTACKER, VICTIM, 123)
        assert net.is_answered(VICTIM, ATTACKER, 123, source_port=123)
        net.undo(rules)
        assert net.inside.run("nft", "list tables") == "table inet theirs\n"


def test_open_vswitch_leaves_what_passes_to_its_own_flows(tmp_path_factory):
    with network(OpenVswitch, tmp_path_factory.mktemp("ovs")) as net:
        net.add_hosts([ATTACKER, BYSTANDER], [VICTIM])
        net.ofctl("add-flow", "br", f"priority=9,ip,nw_src={BYSTANDER},actions=drop")
        net.ofctl("add-flow", "br", "priority=9,udp,udp_src=124,actions=drop")
        rows = attacks() + flood(VICTIM, FLOODS["SYN"][0])
        net.apply(rules_of(net, rows, *net.one_a_second))
        assert any(net.is_answered(VICTIM, ATTACKER, 123, source_port=123) for _ in range(10))
        assert not net.is_answered(VICTIM, ATTACKER, 124, source_port=123)
        assert not net.connects(BYSTANDER, VICTIM, 8080)
        ours = [it for it in net.ofctl("dump-flows", "br").splitlines() if "cookie=0x6964" in it]
        assert ours and all("hard_timeout=3600" in flow for flow in ours)

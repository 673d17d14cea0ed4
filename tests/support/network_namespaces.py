"""A client and a server with a real firewall between them, in network namespaces with no way out.

Only ordinary traffic is sent: a few connections, datagrams and pings between the tests' own hosts.
"""

import ctypes
import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

from support.requirements import lack, program

PATIENCE = 0.4
_CLONE_NEWNET, _EVERY_ETHERTYPE = 0x40000000, 3


def run(*command, **more):
    done = subprocess.run(command, capture_output=True, text=True, timeout=30, **more)
    assert done.returncode == 0, done.stderr
    return done.stdout


def family_of(address):
    return socket.AF_INET6 if ":" in address else socket.AF_INET


class Namespace:
    def __init__(self, role, cleanup):
        self.name, self._cleanup = f"idsctl-{os.getpid()}-{role}", cleanup
        made = subprocess.run([program("ip"), "netns", "add", self.name], capture_output=True)
        if made.returncode:
            lack("network namespaces cannot be made here")
        cleanup.callback(run, "ip", "netns", "delete", self.name)
        self.set("ipv6/conf/default/accept_dad", 0)

    def run(self, *command, **more):
        return run("ip", "netns", "exec", self.name, *command, **more)

    def ip(self, *lines):
        run("ip", "-n", self.name, "-batch", "-", input="\n".join([*lines, ""]))

    def set(self, setting, value):
        with self._entered():
            Path("/proc/sys/net", setting).write_text(str(value))

    def give(self, *addresses):
        self.ip(*(f"address add {each} dev wire" for each in addresses))

    def socket(self, *kind):
        with self._entered():
            made = self._cleanup.enter_context(socket.socket(*kind))
        made.settimeout(PATIENCE)
        return made

    @contextmanager
    def _entered(self):
        setns = ctypes.CDLL(None).setns
        with open("/proc/thread-self/ns/net") as own, open(f"/run/netns/{self.name}") as other:  # noqa: PTH123
            assert setns(other.fileno(), _CLONE_NEWNET) == 0
            try:
                yield
            finally:
                setns(own.fileno(), _CLONE_NEWNET)


class Network:
    """Subclasses join the firewall's ports `outer` and `inner`, and have `apply` and `undo`."""

    def __init__(self, cleanup, home):
        self.outside, self.firewall, self.inside = (Namespace(it, cleanup) for it in "ofi")
        self._hosts = {}
        for side, port, own in ((self.outside, "outer", 1), (self.inside, "inner", 2)):
            self.firewall.ip(f"link add {port} up type veth peer wire netns {side.name}")
            gateway = f"fe80::{3 - own} dev wire"
            side.ip("link set wire up", f"address add fe80::{own}/64 dev wire")
            side.ip(f"route add ::/0 via {gateway}", f"route add 0.0.0.0/0 via inet6 {gateway}")
        self.join(cleanup, home)

    def add_hosts(self, outside=(), inside=()):
        for side, addresses in ((self.outside, outside), (self.inside, inside)):
            side.give(*addresses)
            self._hosts |= dict.fromkeys(addresses, side)

    def bound(self, address, port=0, kind=socket.SOCK_STREAM, protocol=0):
        made = self._hosts[address].socket(family_of(address), kind, protocol)
        made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        made.bind((address, port))
        return made

    def connection(self, source, destination, port):
        """Both ends of a new TCP connection, or None if it does not come about."""
        with self.bound(destination, port) as listener, suppress(TimeoutError):
            listener.listen()
            client = self.bound(source)
            try:
                client.connect((destination, port))
            except TimeoutError:
                client.close()  # Or it would try again.
                return None
            return client, listener.accept()[0]

    def connects(self, source, destination, port):
        return self.connection(source, destination, port) is not None

    def is_answered(self, source, destination, port, source_port=0):
        """Whether a datagram gets there, and its answer back."""
        with (
            self.bound(source, source_port, socket.SOCK_DGRAM) as client,
            self.bound(destination, port, socket.SOCK_DGRAM) as server,
            suppress(TimeoutError),
        ):
            client.sendto(b"question", (destination, port))
            server.sendto(b"answer", server.recvfrom(99)[1])
            return client.recv(99) == b"answer"
        return False

    def ping(self, source, destination):
        protocol, echo = (58, b"\x80\0\0\0") if ":" in source else (1, b"\x08\0\xf7\xff")
        sender = self.bound(source, 0, socket.SOCK_RAW, protocol)
        sender.sendto(echo + bytes(4), (destination, 0))
        return sender

    def pings(self, source, destination):
        with self.ping(source, destination) as sender, suppress(TimeoutError):
            while True:
                packet = sender.recv(99)
                if packet[0] == 129 if ":" in source else packet[20] == 0:
                    return True
        return False

    def packets_to(self, host, send):
        """How many packets reach this inside host because of `send`, each fragment by itself."""
        wire = self.inside.socket(
            socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(_EVERY_ETHERTYPE)
        )
        send()
        time.sleep(0.2)
        wire.setblocking(False)
        count, destination = 0, slice(24, 40) if ":" in host else slice(16, 20)
        with wire, suppress(BlockingIOError):
            while True:
                count += wire.recv(99)[destination] == ip_address(host).packed
        return count


def talks(connection):
    """Whether data passes both ways."""
    with suppress(TimeoutError):
        for sender, receiver in (connection, connection[::-1]):
            receiver.settimeout(PATIENCE)
            sender.send(b"!")
            receiver.recv(1)
        return True
    return False


class Nftables(Network):
    """A router, which unlike a host does not put fragments together first."""

    format = "nft"
    one_a_second = ("--rate-limit", 1)

    def join(self, cleanup, home):
        program("nft")
        self.firewall.set("ipv4/ip_forward", 1)
        self.firewall.set("ipv6/conf/all/forwarding", 1)
        self.firewall.ip(
            "address add fe80::2/64 dev outer",
            "address add fe80::1/64 dev inner",
            "route add 0.0.0.0/0 via inet6 fe80::1 dev outer",
            "route add ::/0 via fe80::1 dev outer",
        )

    def add_hosts(self, outside=(), inside=()):
        super().add_hosts(outside, inside)
        self.firewall.ip(*(f"route add {it} via inet6 fe80::2 dev inner" for it in inside))

    def apply(self, rules):
        self.firewall.run("nft", "-f", "-", input=rules)

    def undo(self, rules):
        self.firewall.run(*rules.partition("# Undo:")[2].partition("\n")[0].split())


class OpenVswitch(Network):
    """A bridge `br` in user space, with a meter 1 that passes one packet a second."""

    format = "ovs"
    one_a_second = ("--meter", 1)

    def join(self, cleanup, home):
        places = {f"OVS_{name}": str(home) for name in ("RUNDIR", "LOGDIR", "DBDIR", "SYSCONFDIR")}
        self._env = os.environ | places
        self.control(program("ovsdb-tool"), "create")
        daemons = [
            f"ovsdb-server --remote=punix:{home}/db.sock",
            "ovs-vswitchd --disable-system --disable-system-route --pidfile",
        ]
        for command in daemons:
            line = ["ip", "netns", "exec", self.firewall.name, *command.split()]
            daemon = subprocess.Popen(line, stderr=subprocess.DEVNULL, env=self._env)
            cleanup.enter_context(daemon)
            cleanup.callback(daemon.terminate)
            while not Path(home, "db.sock").exists() and daemon.poll() is None:
                time.sleep(0.02)
        for side in (self.outside, self.inside):  # The switch does not fill in checksums.
            side.run(program("ethtool"), "--offload", "wire", "tx", "off")
        bridge = "add-br br -- set bridge br datapath_type=netdev"
        self.control("ovs-vsctl", *f"{bridge} -- add-port br outer -- add-port br inner".split())
        self.ofctl("add-meter", "br", "meter=1,pktps,band=type=drop,rate=1")

    def control(self, *command, **more):
        return run(*command, env=self._env, **more)

    def ofctl(self, *arguments, **more):
        return self.control("ovs-ofctl", "-O", "OpenFlow13", *arguments, **more)

    def apply(self, rules):
        self._follow(rules, "# Apply:", input=rules)

    def undo(self, rules):
        self._follow(rules, "# Undo:")

    def _follow(self, rules, label, **more):
        command = rules.partition(label)[2].partition("\n")[0]
        self.control(*command.replace("BRIDGE", "br").replace("FILE", "-").split(), **more)
        self.control("ovs-appctl", "revalidator/purge")  # It would soon do so by itself.


@contextmanager
def network(kind, home):
    with ExitStack() as cleanup:
        yield kind(cleanup, home)

"""Write a synthetic capture of half an hour at a small IoT site, and its label rules.

    python examples/iot_site.py monday.pcap monday.labels.csv --seed 1
    python examples/iot_site.py sunday.pcap --seed 0 --no-attacks

The traffic is invented. It shows how the commands fit together, and says nothing about how
accurate a model would be on a real network. It is written to a file and never sent.
"""

import argparse
import csv
import random
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from packets import ICMP, TCP, UDP, Endpoint, Packet, pcap

FIRST_DAY = datetime(2026, 3, 1, 9, tzinfo=UTC).timestamp()
DURATION = 1800

GATEWAY, BROKER, RECORDER = "192.168.1.1", "192.168.1.10", "192.168.1.11"
SENSORS = [f"192.168.1.{100 + number}" for number in range(16)]
CAMERAS = [f"192.168.1.{50 + number}" for number in range(3)]
LAPTOPS = ["192.168.1.20", "192.168.1.21", "fd00::22"]
CAMERA_VLAN = (20,)
TIME_SERVER = ("192.0.2.123", 123)
FULL_SEGMENT = 1448


class Site:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.dawn = FIRST_DAY + seed % 3650 * 86_400
        self.packets: list[Packet] = []
        self.rules: list[list[object]] = []

    # Conversations

    def client(self, address: str) -> Endpoint:
        return address, self.random.randrange(32768, 61000)

    def exchange(self, time, client, server, turns, delay, protocol=TCP, **fields) -> float:
        """Take turns of (from the client?, flags, payload bytes), and return when they ended."""
        for from_client, flags, payload in turns:
            src, dst = (client, server) if from_client else (server, client)
            self.packets.append(Packet(time, src, dst, protocol, payload, flags, **fields))
            time += delay * self.random.uniform(0.5, 1.5)
        return time

    def connection(self, time, address, server, sizes, delay=0.002, **fields) -> float:
        """A whole TCP connection, in which client and server send `sizes` by turns."""
        turns = [(True, "S", 0), (False, "SA", 0), (True, "A", 0)]
        for turn, size in enumerate(sizes):
            from_client = turn % 2 == 0
            turns += [(from_client, "A", FULL_SEGMENT)] * (size // FULL_SEGMENT)
            turns += [(from_client, "PA", size % FULL_SEGMENT), (not from_client, "A", 0)]
        turns += [(True, "FA", 0), (False, "FA", 0), (True, "A", 0)]
        return self.exchange(time, self.client(address), server, turns, delay, **fields)

    def query(self, time, address, server, asked, answered, delay=0.01) -> float:
        turns = [(True, "", asked), (False, "", answered)]
        return self.exchange(time, self.client(address), server, turns, delay, UDP)

    def every(self, period: float, jitter: float = 0.1) -> Iterator[float]:
        time = self.random.uniform(0, period)
        while time < DURATION:
            yield self.dawn + time
            time += period * self.random.uniform(1 - jitter, 1 + jitter)

    # Ordinary life

    def sensor(self, address: str) -> None:
        size = self.random.randint
        for time in self.every(self.random.choice([20, 30, 60])):
            self.connection(time, address, (BROKER, 1883), [size(30, 50), 4, size(40, 160), 4])
        for time in self.every(256):
            self.query(time, address, TIME_SERVER, 48, 48, delay=0.02)
        for time in self.every(300):
            self.packets.append(Packet(time, (GATEWAY, 8), (address, 0), ICMP, 56))
            self.packets.append(Packet(time + 0.003, (address, 0), (GATEWAY, 0), ICMP, 56))

    def camera(self, address: str) -> None:
        for time in self.every(90, jitter=0.8):
            clip = self.random.randint(20_000, 90_000)
            self.connection(time, address, (RECORDER, 554), [180, 120, clip], vlans=CAMERA_VLAN)

    def laptop(self, address: str) -> None:
        size, is_ipv6 = self.random.randint, ":" in address
        resolver = ("fd00::1" if is_ipv6 else GATEWAY, 53)
        for time in self.every(15, jitter=0.9):
            time = self.query(time, address, resolver, size(28, 60), size(60, 220))
            host = f"2001:db8::{size(1, 40)}" if is_ipv6 else f"198.51.100.{size(1, 40)}"
            sizes = [size(300, 600), size(2000, 5000), size(100, 900), size(300, 30_000)]
            server = host, self.random.choice([443, 443, 443, 80])
            self.connection(time, address, server, sizes, self.random.uniform(0.004, 0.04))

    # Attacks

    def attack(self, label, attacker, victim, port, times) -> None:
        start, end = (datetime.fromtimestamp(time, UTC).isoformat() for time in times)
        self.rules.append([start, end, attacker, victim, port, "tcp", label])

    def onset(self) -> float:
        return self.dawn + self.random.uniform(0.1, 0.8) * DURATION

    def scan(self) -> None:
        scanner = f"192.168.1.{self.random.randint(200, 240)}"
        start = time = self.onset()
        for host in SENSORS[:8] + CAMERAS:
            for port in self.random.sample(range(1, 10_000), 40):
                turns = [(True, "S", 0), (False, "RA", 0)][: self.random.choice([1, 2, 2, 2])]
                time = self.exchange(
                    time, self.client(scanner), (host, port), turns, 0.004, window=1024
                )
        self.attack("scan", scanner, "192.168.1.0/24", "", (start - 1, time))

    def flood(self) -> None:
        start = time = self.onset()
        for _ in range(900):
            forged = self.client(f"203.0.113.{self.random.randint(1, 99)}")
            turns = [(True, "S", 0), (False, "SA", 0)][: self.random.choice([1, 1, 2])]
            time = self.exchange(time, forged, (BROKER, 1883), turns, 0.0005, window=512)
        self.attack("flood", "203.0.113.0/25", BROKER, 1883, (start - 1, time))

    def password_guessing(self) -> None:
        guesser, camera = f"203.0.113.{self.random.randint(130, 190)}", self.random.choice(CAMERAS)
        start = time = self.onset()
        for _ in range(120):
            sizes = [3, 40, self.random.randint(6, 12), 10, self.random.randint(6, 16), 17]
            time = self.connection(time, guesser, (camera, 23), sizes, 0.05, vlans=CAMERA_VLAN)
        self.attack("password guessing", guesser, camera, 23, (start - 1, time))

    def beaconing(self) -> None:
        device, master = self.random.choice(SENSORS), f"203.0.113.{self.random.randint(200, 250)}"
        for time in self.every(30, jitter=0.01):
            self.connection(time, device, (master, 443), [self.random.randint(88, 96), 24], 0.08)
        self.attack("beaconing", device, master, 443, (self.dawn, self.dawn + DURATION))


def build(seed: int, attacks: bool = True) -> Site:
    site = Site(seed)
    for live, hosts in ((site.sensor, SENSORS), (site.camera, CAMERAS), (site.laptop, LAPTOPS)):
        for address in hosts:
            live(address)
    if attacks:
        for attack in (site.scan, site.flood, site.password_guessing, site.beaconing):
            attack()
    site.packets.sort(key=lambda packet: packet.time)
    return site


def write(site: Site, capture: Path, labels: Path | None = None) -> None:
    capture.write_bytes(pcap(site.packets))
    if labels is None:
        return
    with labels.open("w", newline="") as file:
        header = ["start", "end", "attacker", "victim", "port", "protocol", "class"]
        csv.writer(file).writerows([header, *site.rules])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("capture", type=Path)
    parser.add_argument("labels", type=Path, nargs="?")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-attacks", action="store_true", help="write benign traffic only")
    arguments = parser.parse_args()
    made = build(arguments.seed, attacks=not arguments.no_attacks)
    write(made, arguments.capture, arguments.labels)
    print(f"Wrote {len(made.packets):,} synthetic packets to {arguments.capture}")

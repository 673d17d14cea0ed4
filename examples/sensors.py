"""Write what three sensors capture of one day at the synthetic site, each by its own clock.

    python examples/sensors.py DIRECTORY --seed 2

The traffic is invented, and is written to files and never sent.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import iot_site
from packets import Packet, pcap

CLOCK_ERRORS = {"core": 0.0, "edge": 1.2, "plant": -0.7}
"""Seconds."""


def sees(sensor: str, packet: Packet) -> bool:
    """The edge misses what goes to the recorder, and the plant what the laptops do."""
    unseen = {"core": [], "edge": [iot_site.RECORDER], "plant": iot_site.LAPTOPS}[sensor]
    return packet.src[0] not in unseen and packet.dst[0] not in unseen


def write(site: iot_site.Site, directory: Path) -> None:
    for sensor, error in CLOCK_ERRORS.items():
        own = (replace(each, time=each.time + error) for each in site.packets if sees(sensor, each))
        (directory / f"{sensor}.pcap").write_bytes(pcap(own))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--seed", type=int, default=2)
    arguments = parser.parse_args()
    write(iot_site.build(arguments.seed), arguments.directory)

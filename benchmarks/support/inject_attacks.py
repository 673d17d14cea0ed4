"""Mix a generated scan, flood and password-guessing run into a real Ethernet capture.

    PYTHONPATH=examples python benchmarks/support/inject_attacks.py REAL.pcap MIXED.pcap MIXED.csv

They are written to a file, and never sent.
"""

import sys
from pathlib import Path

import iot_site
from packets import Raw

from idsctl.diagnostics.stats import RunStats
from idsctl.files.input import InputFile
from idsctl.readers.capture.frames import FrameReader


class Attacked(iot_site.Site):
    def __init__(self, capture: str) -> None:
        super().__init__(seed=11)
        for data, frames in FrameReader(InputFile(capture), RunStats()):
            for time, start, end in frames[["time", "start", "end"]].tolist():
                self.packets.append(Raw(time / 1e9, data[start:end].tobytes()))
        self.period = self.packets[0].time, self.packets[-1].time

    def onset(self) -> float:
        return self.random.uniform(*self.period)


if __name__ == "__main__":
    site = Attacked(sys.argv[1])
    for attack in (site.scan, site.flood, site.password_guessing):
        attack()
    site.packets.sort(key=lambda packet: packet.time)
    iot_site.write(site, *map(Path, sys.argv[2:]))

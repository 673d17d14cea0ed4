"""The public tables as lines of text, so that idsctl and its peers can be given the same rows."""

import gzip
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from support.harness import DATA

NOT_FEATURES = """
    id attack_cat difficulty label attempted_category inbound unnamed:_0 flow_id timestamp
    src_ip src_port dst_ip source_ip source_port destination_ip simillarhttp
""".split()
KDD_COLUMNS = [*map(str, range(41)), "label", "difficulty"]


@dataclass(frozen=True)
class Sample:
    header: list[str]
    lines: np.ndarray

    @classmethod
    def read(cls, pattern: str) -> "Sample":
        header, lines = [], []
        for path in sorted((DATA / "flows").glob(pattern)):
            own = gzip.decompress(path.read_bytes()).decode("utf-8-sig").splitlines()
            header = [] if "nsl-kdd" in pattern else [own.pop(0)]
            lines += own
        return cls(header, np.array(lines, object))

    def text(self, rows=slice(None)) -> str:
        return "\n".join([*self.header, *self.lines[rows], ""])

    def write(self, name: str, rows=slice(None)) -> str:
        Path(name).write_text(self.text(rows))
        return name

    def for_peers(self) -> tuple[np.ndarray, pd.Series]:
        """Every published feature, with names ranked by frequency, and the labels in lower case."""
        names = None if self.header else KDD_COLUMNS
        table = pd.read_csv(io.StringIO(self.text()), names=names, low_memory=False)
        table = table.rename(columns=lambda name: name.strip().lower().replace(" ", "_"))
        labels = table.label.astype(str).str.lower().replace({"normal": "benign", "0": "benign"})
        features = table.drop(columns=NOT_FEATURES, errors="ignore")
        for name in features.select_dtypes("str"):
            features[name] = features[name].map(features[name].value_counts().rank(method="first"))
        return np.nan_to_num(features.to_numpy(np.float32), nan=-1, posinf=1e30, neginf=-1), labels

"""Running `detect --state` over a directory as its files arrive."""

import os
import time
from pathlib import Path

import pandas as pd
from packets import pcap
from pandas.testing import assert_frame_equal

from idsctl.files.discovery import open_inputs
from idsctl.incremental.state import State, read_state, write_state
from idsctl.readers.checkpoint import Resume
from idsctl.readers.options import ReadOptions
from idsctl.readers.reader import FlowReader
from support.cli import idsctl

LINE = "detect caps -m model --state state -o found".split()


def arrive(name, content, age=1000):
    path = Path("caps", name)
    path.write_bytes(content if isinstance(content, bytes) else pcap(content))
    os.utime(path, (time.time() - age,) * 2)
    return path


def run(*options, status=0):
    return idsctl(*LINE, "--json", *options, status=status).json


def found():
    return pd.read_parquet("found").sort_values("flow_id", ignore_index=True)


def assert_as_one_run():
    idsctl("detect", "caps", "-m", "model", "-o", "whole")
    assert_frame_equal(found(), pd.read_parquet("whole").sort_values("flow_id", ignore_index=True))


def in_runs(pieces, **how):
    """The flows of one file after another, with the state written and read in between."""
    state, frames = State(), []
    for number, piece in enumerate(pieces, start=1):
        resuming = Resume(state.carry, is_final=number == len(pieces), expects_more=False)
        flows = FlowReader(open_inputs([str(piece)]), ReadOptions(**how), resume=resuming)
        frames += (batch.to_pandas() for batch in flows.batches())
        write_state(Path("state"), state)
        state = read_state(Path("state"))
    return pd.concat(frames).sort_values("flow_id", ignore_index=True)

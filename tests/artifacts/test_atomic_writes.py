"""Writing an output never costs an input or the old output."""

import os
import stat
from pathlib import Path

import pandas as pd
from support.cli import idsctl, on_a_full_disk, shell


def test_no_command_writes_over_its_input(in_toy_copy):
    Path("link.csv").symlink_to("train.csv")
    for line in [
        "prepare train.csv -o ./train.csv",
        "prepare train.csv -o link.csv",
        "train flows.parquet --features features.parquet -o features.parquet",
        "train flows.parquet --folds 2 --predictions flows.parquet",
        "detect test.csv -m model.joblib -o model.joblib",
        "report verdicts.parquet --format text -o verdicts.parquet",
    ]:
        assert "one of the inputs" in idsctl(*line.split(), status=2).stderr
    assert "one of the inputs" in shell("idsctl prepare - -o test.csv <test.csv", status=2).stderr


def test_replacing_a_file_keeps_its_permissions_and_links(in_toy_copy):
    Path("private.parquet").touch(0o600)
    Path("latest.parquet").symlink_to("private.parquet")
    idsctl("prepare", "train.csv", "-o", "latest.parquet")
    assert Path("latest.parquet").is_symlink()
    assert stat.S_IMODE(Path("private.parquet").stat().st_mode) == 0o600
    assert len(pd.read_parquet("private.parquet")) == 600


def test_a_named_pipe_is_written_to_and_not_replaced(in_toy_copy):
    os.mkfifo("pipe")
    assert "600 flows" in shell("idsctl report flows.parquet -o pipe & cat pipe; wait $!").stdout
    assert Path("pipe").is_fifo()


def test_a_write_that_runs_out_of_room_spares_the_old_output(in_toy_copy):
    before = Path("flows.parquet").read_bytes()
    result = on_a_full_disk("idsctl prepare test.csv -o flows.parquet", kilobytes=4)
    assert "flows.parquet: not written" in result.stderr
    assert Path("flows.parquet").read_bytes() == before
    assert not list(Path().glob(".*"))

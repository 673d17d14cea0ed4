"""Every command as a whole process, on small and large input, beside its peer if it has one.

    python benchmarks/speed.py [PART...]

Needs GNU time, `pip install lightgbm nfstream`, and 20 GB of disk and of memory.
"""

import contextlib
import sys
import tempfile

import fitting
import growth
import reports
import scoring
import sensing

PARTS = {
    "startup": sensing.startup,
    "trees": scoring.trees,
    "kernel": scoring.kernel,
    "networks": fitting.networks,
    "boosting": fitting.boosting,
    "ten-million": fitting.ten_million,
    "pipeline": sensing.pipeline,
    "cluster": sensing.cluster,
    "growth": growth.tenfold,
    "reports": reports.formats,
}

if __name__ == "__main__":
    for part in sys.argv[1:] or PARTS:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            PARTS[part]()

"""The guess at the server's side is the same for integers, numpy and Polars."""

from bisect import bisect
from itertools import product

import numpy as np
import polars as pl

from idsctl.flows.server_side import is_from_server


def test_the_side_with_the_lower_class_of_port_is_the_server():
    pairs = [*product([0, 1023, 1024, 32767, 32768, 65535], repeat=2)]
    expected = [bisect([1024, 32768], src) < bisect([1024, 32768], dst) for src, dst in pairs]
    frame = pl.DataFrame(pairs, ["src", "dst"], orient="row")
    in_polars = frame.select(is_from_server(pl.col("src"), pl.col("dst"))).to_series()
    assert [is_from_server(*pair) for pair in pairs] == expected
    assert is_from_server(*np.array(pairs).T).tolist() == expected
    assert in_polars.to_list() == expected

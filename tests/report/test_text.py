"""The text reports, against the JSON that they are rendered from."""

import re

import numpy as np
import pytest
from support.helpers import gaussian, report, tool


def test_the_cache_listing_counts_every_kind_of_entry_in_aligned_columns():
    weights = gaussian(16, 256)
    weights[:, 3] *= 50
    np.save("w.npy", weights)
    for name in ("int8", "int4-g32+outliers"):
        tool(
            "gen", "w.npy", "--format", name, "--batch", 1, "--effort", "quick", "--cache-dir", "c"
        )
    listing = report("cache", "list", "--cache-dir", "c")
    table, counts = tool("cache", "list", "--cache-dir", "c").stdout.split("\n\n")
    assert sorted(map(int, re.findall(r": (\d+)\n", counts))) == sorted(
        kind["count"] for kind in listing["entries"].values()
    )
    head, *rows = table.splitlines()
    assert [row[head.index("arch") :].split()[0] for row in rows] == [
        search["arch"] for search in listing["searches"]
    ]


def test_the_probe_prints_each_measurement_beside_its_key():
    np.save("w.npy", gaussian(16, 64))
    (tensor,) = report("probe", "w.npy")["tensors"]
    printed = re.findall(r"^  (\w+) {2,}(\S+)", tool("probe", "w.npy").stdout, re.MULTILINE)
    assert len(printed) == 15
    for key, value in printed:
        assert float(value) == pytest.approx(tensor[key], rel=1e-5)

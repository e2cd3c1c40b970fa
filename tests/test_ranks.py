"""Runs the tests marked `mpi` on several ranks."""

from pathlib import Path

import pytest
from scenes import python

EVERYTHING = ["tests"]
PARALLEL = ["tests/test_decomposition.py", "tests/test_restart.py"]


@pytest.mark.parametrize(("ranks", "paths"), [(2, EVERYTHING), (3, PARALLEL), (4, PARALLEL), (8, PARALLEL)])
def test_on_ranks(ranks, paths):
    options = ["-q", "-x", "-s", "--tb=short", "-m", "mpi", "-p", "no:cacheprovider"]
    result = python("-m", "pytest", *options, *paths, ranks=ranks, cwd=Path(__file__).parents[1], timeout=900)
    assert result.returncode == 0, result.stderr[:3000] or result.stdout[-3000:]
    assert result.stdout.count(" passed") == ranks

"""Runs the tests marked `mpi` on several ranks."""

import pytest
from scenes import pytest_on

EVERYTHING = ["tests"]
PARALLEL = ["tests/test_decomposition.py", "tests/test_restart.py"]
MIXED = ["tests/test_mixed.py", "tests/test_random_scenes.py"]
FLOWING = ["tests/test_circulation.py::test_a_grain_returned_to_the_top_keeps_its_id_and_tag"]


@pytest.mark.parametrize(
    ("ranks", "paths"),
    [(2, EVERYTHING), (3, [*PARALLEL, MIXED[1]]), (4, [*PARALLEL, *FLOWING, *MIXED]), (8, PARALLEL[:1])],
)
def test_on_ranks(ranks, paths):
    pytest_on(ranks, "-m", "mpi", *paths)

"""Runs the tests marked `mpi` on several ranks."""

import pytest
from scenes import pytest_on

EVERYTHING = ["tests"]
PARALLEL = ["tests/test_decomposition.py", "tests/test_restart.py"]
RANDOM = [f"tests/test_random_scenes.py::test_nothing_is_lost_and_no_energy_is_gained[{seed}]" for seed in range(8)]
MIXED = [
    "tests/test_mixed.py::test_ranks_agree_with_one_and_resume_each_other",
    "tests/test_mixed.py::test_a_rover_pulls_and_sinks_alike_on_any_ranks",
]
FLOWING = ["tests/test_circulation.py::test_a_grain_returned_to_the_top_keeps_its_id_and_tag"]


@pytest.mark.parametrize(
    ("ranks", "paths"),
    [
        (2, EVERYTHING),
        (3, [*PARALLEL, *RANDOM[4:]]),
        (4, [*PARALLEL, *FLOWING, *MIXED, *RANDOM[1:4:2]]),
        (8, PARALLEL[:1]),
    ],
)
def test_on_ranks(ranks, paths):
    pytest_on(ranks, "-m", "mpi", *paths)

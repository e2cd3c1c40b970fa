"""Runs the tests marked `mpi` on several ranks."""

import pytest
from scenes import pytest_on

DECOMPOSITION = "tests/test_decomposition.py"
RANDOM = [f"tests/test_random_scenes.py::test_nothing_is_lost_and_no_energy_is_gained[{seed}]" for seed in range(8)]
MIXED = [
    "tests/test_mixed.py::test_ranks_agree_with_one_and_resume_each_other",
    "tests/test_mixed.py::test_a_rover_pulls_and_sinks_alike_on_any_ranks",
]
CHOSEN = {  # ranks that outnumber the cores are slow, so they get fewer and shorter tests
    2: ["tests"],
    3: [DECOMPOSITION, "tests/test_restart.py", *RANDOM[4:]],
    4: [DECOMPOSITION, *MIXED, *RANDOM[1:4:2]],
    8: [DECOMPOSITION, "-k", "not resting_stack"],
}


@pytest.mark.parametrize("ranks", CHOSEN)
def test_on_ranks(ranks):
    pytest_on(ranks, "-m", "mpi", *CHOSEN[ranks])

"""Runs the tests marked `mpi` on several ranks.

Every such test runs on two ranks, most of them among the slow tests. Ranks that outnumber the cores are slow, so larger
counts run only the tests in which the decomposition matters most.
"""

import pytest
from scenes import pytest_on

GROUPS = {  # for each, the counts of ranks and the tests
    "decomposition": ((3, 4, 8), ["test_decomposition.py"]),
    "restarts": ((3, 4, 8), ["test_restart.py"]),
    "random scenes": ((3, 4), ["test_random_scenes.py"]),
    "circulation": ((4,), ["test_circulation.py"]),
    "driven walls": ((4,), ["test_driven.py"]),
    "rover": ((4,), ["test_rover.py"]),
    "bodies among grains": ((4,), ["test_mixed.py"]),
    "mass ratios": ((4,), ["test_mass_ratios.py"]),
    "heaps and sticky pours": (
        (4,),
        [
            "test_shapes.py::test_a_heap_of_every_shape_rests_on_its_walls",
            "test_shapes.py::test_a_poured_heap_of_flat_stones_is_still",
            "test_shapes.py::test_a_deep_bed_of_plates_does_not_hop",
            "test_laws.py::test_a_pour_leaves_no_sticky_grain_on_the_walls_above_the_bed",
        ],
    ),
}


def test_the_main_tests_on_two_ranks():
    pytest_on(2, "-m", "mpi and not slow", *(f"tests/test_{name}.py" for name in ("decomposition", "restart", "mixed")))


@pytest.mark.slow
def test_all_tests_on_two_ranks():
    pytest_on(2, "-m", "mpi", "tests")


@pytest.mark.slow
@pytest.mark.parametrize(("group", "ranks"), [(name, ranks) for name in GROUPS for ranks in GROUPS[name][0]])
def test_on_more_ranks(group, ranks):
    pytest_on(ranks, "-m", "mpi", *(f"tests/{name}" for name in GROUPS[group][1]))

"""Margins cover each grain's own path, fit their subdomains, and keep the neighbour list complete."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mpi4py import MPI
from scenes import D, R, block, gas, scene, spheres

from hpcgran import Simulation
from hpcgran.grains.margins import Margins

H = 0.004


def system_of(positions, velocities=None, **keys):
    source = scene(spheres(positions, velocities), walls=(), gravity=(0, 0, 0), dt=H, **keys)
    return Simulation(source, comm=MPI.COMM_SELF)._stepper.system


def planned(system, h=H, thinnest=np.inf):
    margins = Margins(system.model, system.bodies, h)
    margins.assign(thinnest)
    return margins, system.bodies


def test_a_grain_at_rest_is_anchored_where_it_is():
    _, bodies = planned(system_of([(1, 2, 3)]))
    np.testing.assert_array_equal(bodies.anchor, [(1, 2, 3)])
    assert bodies.margin == pytest.approx([0.21 * R])


@given(st.lists(st.floats(-3, 3), min_size=3, max_size=3))
def test_a_margin_covers_twelve_steps_of_a_lone_grain_from_their_middle(velocity):
    _, bodies = planned(system_of([(0, 0, 0)], [velocity]))
    np.testing.assert_allclose(bodies.anchor[0], np.multiply(velocity, 6 * H), atol=1e-7)
    assert bodies.margin[0] == pytest.approx(6 * H * np.linalg.norm(velocity) + 0.21 * R, rel=1e-5)


def test_one_fast_grain_does_not_widen_the_margins_of_the_rest():
    points = np.vstack([block((12, 12, 12), 1.1 * D), [(-1, 0, 0)]])
    _, bodies = planned(system_of(points, np.outer(np.arange(len(points)) == len(points) - 1, (-4, 0, 0))))
    fast = bodies.id == len(points) - 1
    assert bodies.margin[fast] > 6 * H * 4 and bodies.margin[~fast] == pytest.approx(0.21 * R)


def test_a_fast_bed_gets_a_list_that_lasts_fewer_steps_and_then_none():
    points = block((25, 25, 25), 1.1 * D)
    system = system_of(points, np.tile((1.0, 0, 0), (len(points), 1)))
    margins, bodies = planned(system)
    assert margins.possible and np.mean((1 + bodies.margin / R) ** 3) <= 4.5
    np.testing.assert_allclose(bodies.anchor - bodies.position, [(3 * H, 0, 0)] * len(points), atol=1e-9)
    assert not Margins(system.model, bodies, 16 * H).possible


def test_a_reach_fits_its_subdomain_and_half_of_a_period():
    _, bodies = planned(system_of([(0, 0, 0)], [(3, 0, 0)]), thinnest=4 * D)
    assert R + bodies.margin[0] == pytest.approx(D)
    assert np.linalg.norm(bodies.anchor - bodies.position) < bodies.margin[0]
    system = system_of([(0, 0, 0)], [(3, 0, 0)], domain={"periodic": {"x": (0, 2.2 * D)}})
    assert not Margins(system.model, system.bodies, 8 * H).possible
    margins, bodies = planned(system, H / 8)
    assert margins.possible and R + bodies.margin[0] <= 1.1 * D


@pytest.mark.mpi
@pytest.mark.parametrize("seed", range(3))
def test_no_grain_ends_a_step_outside_its_margin_and_no_overlap_is_missed(seed):
    simulation = Simulation(gas(seed=seed, speed=2.0))
    for _ in range(25):
        simulation.run(steps=1)
        bodies, frame = simulation._stepper.system.bodies, simulation.frame()
        assert (np.linalg.norm(bodies.position - bodies.anchor, axis=1) <= bodies.margin + 1e-7).all()
        i, j = np.triu_indices(len(frame), 1)
        depth = frame.radius[i] + frame.radius[j] - np.linalg.norm(frame.position[i] - frame.position[j], axis=1)
        worst = (depth / (2 * np.minimum(frame.radius[i], frame.radius[j]))).max(initial=0)
        assert simulation.last["overlap.max"] == pytest.approx(worst, abs=1e-6)

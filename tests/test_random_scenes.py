"""Seeded random scenes keep every body and their momentum, gain no energy, and keep overlap within its limits."""

import numpy as np
import pytest
from scenes import D, block, body, follow, scene
from test_shapes import ALL

from hpcgran import Grains, Joint, Simulation
from hpcgran.geometry.rotations import random_rotations

ROUND_OFF = 1e-5
"""The most energy that a run may gain, as a share of its first kinetic energy. Velocities have single precision, so
each of a run's hundred steps may change the energy by about 1e-7."""
JOINT_ERROR = 5e-3
"""The share that is allowed to a run with joints, whose error in energy grows with the square of the step."""

# The solver works to the overlap tolerance on the mean, and to a multiple of it on the worst overlap. It rejects a
# step that takes either past a further multiple. These are the ratios of the step controller.
WORST_RATIO, SHAPED_WORST_RATIO, REJECT_RATIO = 20, 50, 4


def random_scene(seed):
    """Return a scene of 48 grains and jointed bodies that are about to collide, with no walls or gravity."""
    random = np.random.default_rng(seed)
    points, count = random.permutation(block((8, 3, 2), 2.1 * D)), random.integers(0, 7)
    velocity = random.normal(size=points.shape) * 0.5 - (points - points.mean(axis=0)) * 2
    shapes = [None] if random.random() < 0.3 else [[None, *ALL][k] for k in random.integers(0, len(ALL) + 1, 3)]
    tables = [
        Grains(
            material="grain",
            shape=shape,
            diameter=D * random.uniform(0.5, 1),
            positions=points[rows],
            velocities=velocity[rows],
            orientations=random_rotations(random, len(rows)),
        )
        for shape, rows in zip(shapes, np.array_split(np.arange(count, len(points)), len(shapes)), strict=True)
    ]
    bodies = [
        body(
            f"b{k}",
            tuple(points[k]),
            tuple(random.uniform(0.02, 0.1, 3)),
            velocity=tuple(velocity[k]),
            mass=10 ** random.uniform(-1.5, 1.5),
        )
        for k in range(count)
    ]
    kinds = random.choice(["revolute", "spherical", "prismatic", "cylindrical", "point_on_plane"], count)
    joints = [
        Joint(type=kinds[k], bodies=(f"b{k}", f"b{k - 1}"), point=tuple(points[k]), axis=tuple(random.normal(size=3)))
        for k in range(1, count, 2)
    ]
    law = [{}, {"restitution": 0.6}, {"rolling_friction": 0.2, "spinning_friction": 0.1}, {"yield_force": 60.0}][
        seed % 4
    ]
    domain = {"periodic": {"x": (0, 8 * 2.1 * D)}} if random.random() < 0.5 else {}
    return scene(
        *tables,
        bodies=bodies,
        joints=joints,
        walls=(),
        gravity=(0, 0, 0),
        law=law,
        friction=random.uniform(0, 1),
        domain=domain,
    )


def assert_conserves(source, allowed_gain):
    """Run a scene for 0.25 s. Its energy may never exceed its running minimum by more than `allowed_gain`."""
    simulation = Simulation(source)
    start, log = simulation.frame(), follow(simulation, 0.25)
    end, scale = simulation.frame(), start.mass @ np.linalg.norm(start.velocity, axis=1)
    np.testing.assert_array_equal(end.id, np.arange(48))
    np.testing.assert_allclose(end.mass @ end.velocity, start.mass @ start.velocity, atol=1e-5 * scale)
    assert log["contacts"].max() > 1

    limit = REJECT_RATIO * source.solver.overlap_tolerance
    assert log["overlap.mean"].max() <= limit
    assert log["overlap.max"].max() <= limit * (SHAPED_WORST_RATIO if start.shape.any() else WORST_RATIO)

    energy = np.append(1, log["energy.kinetic"] / (start.mass @ np.sum(start.velocity**2, axis=1) / 2))
    assert energy[1] <= 1.000001
    assert (energy - np.minimum.accumulate(energy)).max() < allowed_gain


@pytest.mark.mpi
@pytest.mark.parametrize("seed", range(8))
def test_nothing_is_lost_and_no_energy_is_gained(seed):
    assert_conserves(random_scene(seed), ROUND_OFF)


@pytest.mark.parametrize("seed", range(8, 48))
def test_more_scenes_gain_no_more_energy_than_the_error_of_their_joints(seed):
    source = random_scene(seed)
    assert_conserves(source, JOINT_ERROR if source.joints else ROUND_OFF)

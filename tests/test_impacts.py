"""Impacts come out right whatever the step: elastic gases, rows of balls, dashpots and sticky pairs."""

import math

import numpy as np
import pytest
from scenes import DENSITY, FLOOR, MASS, STEP, D, R, block, follow, one, poured, revolved, scene, spheres

from hpcgran import Simulation, Sphere

BALL = Sphere(diameter=D)
WEIGHTLESS = {"walls": (), "gravity": (0, 0, 0), "friction": 0}


@pytest.mark.mpi
@pytest.mark.parametrize(("restitution", "tolerance"), [(1.0, 0.02), (0.99, 0.05), (0.9, 0.05)])
def test_a_dense_gas_cools_by_haffs_law(restitution, tolerance):
    """The solid fraction is 0.3, and it runs for 60 collision times by Enskog's rate."""
    pitch, solid = D * (math.pi / 6 / 0.3) ** (1 / 3), 0.3
    velocity = np.random.default_rng(3).normal(size=(12**3, 3))
    velocity -= velocity.mean(axis=0)
    rate = 4 * math.sqrt(math.pi * np.mean(velocity**2)) * D**2 / pitch**3 * (1 - solid / 2) / (1 - solid) ** 3
    domain = {"periodic": dict.fromkeys("xyz", (0, 12 * pitch))}
    grains = spheres(block((12, 12, 12), pitch), velocity)
    simulation = Simulation(scene(grains, law={"restitution": restitution}, domain=domain, **WEIGHTLESS))
    simulation.run(60 / rate)
    haff = (1 + (1 - restitution**2) / 6 * rate * simulation.time) ** -2
    assert np.sum(simulation.frame().velocity ** 2) / np.sum(velocity**2) == pytest.approx(haff, rel=tolerance)


def test_a_blow_passes_along_a_row_of_balls_that_do_not_touch():
    row = spheres([(1.05 * D * k - D * (k == 0), 0, 0) for k in range(5)], np.outer([2, 0, 0, 0, 0], (1, 0, 0)))
    simulation = Simulation(scene(row, law={"restitution": 1.0}, **WEIGHTLESS))
    simulation.run(0.1)
    np.testing.assert_allclose(simulation.frame().velocity[:, 0], (0, 0, 0, 0, 2), atol=1e-5)


@pytest.mark.parametrize("dt", [None, 5e-4, 2e-5])
@pytest.mark.parametrize(
    ("stiffness", "ratio"), [(3e3, 0.05), (1e6, 0.3), (2e7, 0.05), (1e6, 2.0), (1e10, 0.1), (1e6, 0.0)]
)
def test_a_dashpot_rebounds_by_its_closed_form(kind, stiffness, ratio, dt):
    """The damper cannot pull, so the bodies part when the force falls to zero."""
    law = {"stiffness": stiffness, "damping": 2 * ratio * math.sqrt(stiffness * MASS)}
    simulation = Simulation(
        scene(**one(kind, BALL, (0, 0, R + 0.0021), (0, 0, -0.7)), law=law, gravity=(0, 0, 0), dt=dt)
    )
    simulation.run(0.004 + 4 * math.sqrt(MASS / stiffness))
    exact = math.exp(-2 * ratio * abs(np.arccos(ratio + 0j)) / math.sqrt(abs(1 - ratio**2)))
    assert simulation.frame().velocity[0, 2] / 0.7 == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize("dt", [None, 1e-4, 1e-5])
def test_weak_cohesion_does_not_stop_a_rebound(dt):
    pair = spheres([(0, 0, 0), (D + 0.0013, 0, 0)], [(0.6, 0, 0), (-0.6, 0, 0)])
    log = follow(scene(pair, law={"restitution": 0.7, "cohesion": 0.5}, dt=dt, **WEIGHTLESS), 0.008, frames=True)
    np.testing.assert_allclose(log["velocity"][-1, :, 0], (-0.42, 0.42), atol=0.005)


@pytest.mark.parametrize("dt", [None, 3e-4, 1e-4, 3e-5, 5e-6])
@pytest.mark.parametrize("strength", [0.3, 1.0, 4.0])
def test_cohesion_takes_its_work_from_a_rebound(kind, strength, dt):
    """The pull acts across 0.005 d, on the way in and on the way out. `strength` is its work over the ball's energy."""
    e, speed = 0.8, 2.0
    law = {"restitution": e, "cohesion": strength * MASS * speed**2 / 2 / (0.005 * D)}
    source = scene(**one(kind, BALL, (0, 0, R + 0.0071), (0, 0, -speed)), law=law, gravity=(0, 0, 0), dt=dt)
    exact = math.sqrt(max(e**2 * (1 + strength) - strength, 0))
    assert follow(source, 0.013, frames=True)["velocity"][-1, 0, 2] / speed == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize("stiffness", [1e8, 1e10, 1e12])
def test_a_cube_that_lands_flat_on_a_dashpot_rebounds_as_a_ball_does(kind, stiffness):
    ratio, mass = 0.4, DENSITY * D**3
    law = {"stiffness": stiffness, "damping": 2 * ratio * math.sqrt(stiffness * mass)}
    log = follow(
        scene(**one(kind, (D, D, D), (0, 0, R + 0.0021), (0, 0, -0.7)), law=law, gravity=(0, 0, 0)), 0.01, True
    )
    exact = math.exp(-2 * ratio * math.acos(ratio) / math.sqrt(1 - ratio**2))
    assert log["velocity"][-1, 0, 2] / 0.7 == pytest.approx(exact, abs=0.015)


@pytest.mark.mpi
def test_one_projectile_keeps_the_long_step_and_splashes_as_in_a_short_one():
    walls = [FLOOR, revolved((0.3, 0), (0.3, 3))]
    bed = spheres(Simulation(scene(poured(600), walls=walls)).frame().position)
    splash = {None: 0.0, 2e-4: 0.0}
    for dt in splash:
        for x in np.linspace(-0.15, 0.15, 12):
            simulation = Simulation(scene(bed, spheres([(x, 0, 0.75)], [(0, 0, -20)]), walls=walls, dt=dt))
            simulation.run(0.06)
            assert simulation.dt == (dt or STEP)
            splash[dt] += simulation.last["energy.kinetic"]
    assert splash[None] == pytest.approx(splash[2e-4], rel=0.3)

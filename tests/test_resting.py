"""Beds and stacks come to rest under every contact law, and bear their weight."""

import functools
import math

import numpy as np
import pytest
from scenes import FLOOR, MASS, D, G, block, body, follow, poured, revolved, scene, spheres, turn

from hpcgran import Box, Grains, Joint, Plane, Simulation

mpi = pytest.mark.mpi
WEIGHT, PERIODIC = MASS * G, {"periodic": dict.fromkeys("xy", (0, 4 * D))}
LAWS = {
    "never yields": {"yield_force": 1e9},
    "yields": {"yield_force": 30 * WEIGHT},
    "stiff": {"stiffness": 2e9, "damping": 1e4},
    "compliant": {"stiffness": 2e7, "damping": 2e3},
    "cohesive": {"cohesion": 5 * WEIGHT},
    "rolling": {"rolling_friction": 0.1},
}


@functools.cache
def bed(count):
    """Return the centres of a bed of rigid spheres, which has 17.5 of them for each diameter of depth."""
    return Simulation(scene(poured(count, fill="floor"), domain=PERIODIC)).frame().position


def assert_rests(source, settle, speed=0.003, hanging=0.0):
    simulation = Simulation(source)
    simulation.run(settle)
    log, mass = follow(simulation, 0.3), simulation.frame().mass.sum() - hanging
    np.testing.assert_allclose(-log["wall.floor.force"][:, 2], mass * G, rtol=0.005)
    assert np.sqrt(2 * log["energy.kinetic"] / mass).mean() < speed * math.sqrt(G * D)


@mpi
@pytest.mark.parametrize("law", LAWS)
def test_a_bed_40_diameters_deep_rests(law):
    assert_rests(scene(spheres(bed(700)), law=LAWS[law], domain=PERIODIC), 2.0)


@pytest.mark.slow
def test_a_compliant_bed_250_diameters_deep_bears_its_weight():
    """With no walls to lean on, it still sways a little."""
    assert_rests(scene(spheres(bed(4400)), law=LAWS["stiff"], domain=PERIODIC), 2.5, speed=0.04)


def test_a_bed_110_diameters_deep_that_is_given_without_its_forces_hardly_sinks():
    simulation = Simulation(scene(spheres(bed(2000)), domain=PERIODIC))
    simulation.run(1.0)
    assert np.mean(bed(2000) - simulation.frame().position, axis=0)[2] < 0.1 * D


@pytest.mark.slow
@pytest.mark.parametrize("law", [{}, {"cohesion": 50 * WEIGHT}], ids=["plain", "cohesive"])
def test_a_bed_250_diameters_deep_stops_bouncing_after_a_drop(law):
    assert_rests(scene(spheres(bed(4400) + (0, 0, 0.3 * D)), law=law, domain=PERIODIC), 2.7)


@pytest.mark.slow
def test_a_poured_bed_without_friction_rests():
    assert_rests(scene(poured(2400), friction=0, walls=[FLOOR, revolved((6 * D, 9), (6 * D, 0))]), 0.2)


@mpi
def test_a_shoved_bed_rests_beside_a_pendulum():
    start = bed(2000)
    pendulum = {
        "bodies": [body("bob", (0, 0, 8), (D, D, D), mass=1e-3)],
        "joints": [Joint(name="pivot", type="spherical", bodies=("bob", "world"), point=(0, 0, 8.5))],
    }
    assert_rests(
        scene(spheres(start, np.outer(start[:, 2] / start[:, 2].max(), (0.05, 0, 0))), domain=PERIODIC, **pendulum),
        2.7,
        hanging=1e-3,
    )


@mpi
def test_one_cube_does_not_disturb_a_bed_of_spheres():
    cube = Grains(material="grain", shape=Box(size=(D / 2,) * 3), positions=[(D, D, 42 * D)])
    assert_rests(scene(spheres(bed(700)), cube, domain=PERIODIC), 2.5)


@mpi
@pytest.mark.parametrize(("count", "stiffness"), [(10, 1e6), (40, 1e6), (40, 2e7), (100, 2e7)])
def test_a_compliant_column_compresses_by_the_weight_above_each_contact(count, stiffness):
    start = block((1, 1, count))
    simulation = Simulation(scene(spheres(start), law={"stiffness": stiffness, "damping": 0.002 * stiffness}))
    simulation.run(2.0)
    sunk = start[-1, 2] - simulation.frame().position[:, 2].max()
    assert sunk == pytest.approx(count * (count + 1) / 2 * WEIGHT / stiffness, rel=0.01)


@mpi
def test_a_column_too_heavy_for_its_contacts_sinks_against_the_yield_force():
    count, limit = 30, 29.5 * WEIGHT
    log = follow(scene(spheres(block((1, 1, count))), law={"yield_force": limit}), 0.2)
    np.testing.assert_allclose(-log["wall.floor.force"][5:, 2], limit, rtol=0.002)


def stack(count, load, order=None, offset=0.0, drop=0.0):
    """Return named cubes under one of `load` times their mass, which starts `drop` above them."""
    random = np.random.default_rng(1)
    cubes = [
        body(
            f"cube{k}",
            (*random.uniform(-offset, offset, 2), D * (k + 0.5) + drop * (k == count)),
            (D, D, D),
            orientation=turn(random.uniform(-offset, offset) / D, (0, 0, 1)),
            mass=load if k == count else 1.0,
        )
        for k in range(count + 1)
    ]
    return [cubes[k] for k in (range(count + 1) if order is None else order)]


@mpi
@pytest.mark.parametrize(
    "keys",
    [{}, {"offset": 0.1 * D, "order": np.random.default_rng(0).permutation(21)}, {"drop": 0.1 * D}],
    ids=["aligned", "askew and in any order", "dropped"],
)
def test_twenty_cubes_stand_under_ten_thousand_times_their_mass(keys):
    cubes = stack(20, 1e4, **keys)
    simulation = Simulation(scene(bodies=cubes))
    simulation.run(0.5)
    log, top = follow(simulation, 2.0), next(each for each in cubes if each.name == "cube20")
    np.testing.assert_allclose(-log["wall.floor.force"][:, 2], 10_020 * G, rtol=0.005)
    np.testing.assert_allclose(simulation.body("cube20").position, (*top.position[:2], 20.5 * D), atol=0.01 * D)


def test_a_loaded_stack_slides_down_a_slope_as_one_block():
    slope, friction = 0.1, 0.05
    gravity = G * math.sin(slope), 0, -G * math.cos(slope)
    simulation = Simulation(scene(bodies=stack(5, 1e4), wall_friction=friction, gravity=gravity))
    simulation.run(0.5)
    speed = (gravity[0] + friction * gravity[2]) * simulation.time
    for k in range(6):
        np.testing.assert_allclose(simulation.body(f"cube{k}").velocity, (speed, 0, 0), atol=0.002 * speed)


def test_cubes_with_too_little_room_get_no_huge_force():
    """No motion can remove this overlap, so each sweep adds a little force, and an exact solve would add any amount."""
    lid = Plane(point=(0, 0, 2.9995 * D), normal=(0, 0, -1), material="wall")
    log = follow(scene(bodies=stack(2, 100.0), walls=[FLOOR, lid]), steps=10)
    assert np.abs(log["wall.floor.force"]).max() < 1e5 * G

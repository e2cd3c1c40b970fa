"""The logged energy balance closes against closed forms, and no step creates energy."""

import numpy as np
import pytest
from scenes import FLOOR, MASS, D, G, R, block, body, follow, hopper, one, scene, spheres

from hpcgran import Box, Grains, Joint, Material, Motion, Simulation, Sphere

BALL = Sphere(diameter=D)


def balance(source, duration, prepare=lambda simulation: None):
    """Return the last input, friction, impact and error, after checking that they add up in every step."""
    prepare(simulation := Simulation(source))
    log = follow(simulation, duration)
    terms = [log[f"energy.{name}"] for name in ("input", "friction", "impact", "error")]
    energy, explained = log["energy.kinetic"] + log["energy.potential"], np.dot((1, -1, -1, 1), terms)
    assert np.ptp(energy - explained) <= 1e-9 * np.abs([energy, *terms]).max()
    return [term[-1] for term in terms]


@pytest.mark.mpi
def test_a_sliding_sphere_loses_two_sevenths_to_friction(kind):
    terms = balance(scene(**one(kind, BALL, (0, 0, R), (1, 0, 0))), 0.3)
    assert terms == pytest.approx([0, MASS / 7, 0, 0], abs=1e-6)


def test_rolling_friction_takes_all_the_energy_of_a_rolling_sphere(kind):
    source = scene(**one(kind, BALL, (0, 0, R), (0.2, 0, 0), (0, 0.2 / R, 0)), law={"rolling_friction": 0.1})
    assert balance(source, 0.5) == pytest.approx([0, 0.7 * MASS * 0.04, 0, 0], abs=1e-6)


def test_an_impact_takes_what_restitution_does_not_return(kind):
    source = scene(**one(kind, BALL, (0, 0, 0.05), (0, 0, -1)), gravity=(0, 0, 0), law={"restitution": 0.6})
    assert balance(source, 0.05) == pytest.approx([0, 0, MASS / 2 * (1 - 0.36), 0], abs=1e-6)


@pytest.mark.mpi
@pytest.mark.parametrize("mover", ["wall", "body"])
@pytest.mark.parametrize("shape", [BALL, Box(size=(D, D, D))], ids=["sphere", "box"])
def test_a_moving_floor_supplies_its_speed_times_the_momentum_that_it_gives(kind, mover, shape):
    keys, motion = one(kind, shape, (0, 0, R)), Motion(x="t / 2")
    floor = FLOOR.model_copy(update={"motion": motion})
    keys["bodies"] = keys.get("bodies", []) + [body("deck", (0, 0, -0.05), (2, 2, 0.1), motion=motion)] * (
        mover == "body"
    )
    mass, share = (MASS, 2 / 7) if shape is BALL else (MASS * 6 / np.pi, 1.0)
    terms = balance(scene(**keys, walls=[floor] * (mover == "wall")), 0.3)
    assert terms == pytest.approx([mass * share / 4, mass * share / 8, 0, 0], abs=2e-3 * mass * share / 4)


def test_a_motor_supplies_what_a_lift_gains_and_its_brake_takes():
    ram = Joint(
        type="prismatic", bodies=("car", "world"), point=(0, 0, 1), axis=(0, 0, 1), motor={"speed": 0.5}, friction=3.0
    )
    source = scene(bodies=[body("car", (0, 0, 1), (0.1,) * 3, mass=2.0, velocity=(0, 0, 0.5))], joints=[ram])
    assert balance(source, 2.0) == pytest.approx([2 * G + 3, 3, 0, 0], abs=0.04)


@pytest.mark.mpi
def test_applied_forces_and_the_fluid_count_as_input(kind):
    keys = one(kind, BALL, (0, 0, 1)) | {"gravity": (0, 0, 0)}
    pushed = balance(
        scene(**keys), 1.0, lambda simulation: simulation.apply(lambda frame: 0 * frame.position + (MASS, 0, 0))
    )
    assert pushed == pytest.approx([MASS / 2, 0, 0, 0], abs=1e-5)
    blown = balance(scene(**keys, fluid={"drag": 10 * MASS, "velocity": (2, 0, 0)}), 1.5)
    assert blown == pytest.approx([2 * MASS, 0, 0, 0], abs=1e-5)


@pytest.mark.mpi
def test_the_balance_of_a_discharge_closes():
    supplied, friction, impact, error = balance(hopper(800), 1.0)
    assert supplied < 0 < min(friction, impact) and abs(error) < 0.1 * (friction + impact)


@pytest.mark.mpi
@pytest.mark.parametrize("seed", range(12))
def test_heavy_and_light_bodies_strike_grains_without_gaining_energy(kind, seed):
    random = np.random.default_rng(seed)
    points = random.permutation(block((4, 4, 2), 1.03 * D, 0.01 * D, seed))[:14] - (2 * D, 2 * D, 0)
    size, speed = D * random.uniform(1, 10), random.uniform(1, 10)
    shape = Sphere(diameter=size) if seed % 3 else Box(size=(size,) * 3)
    keys = one(kind, shape, (*random.normal(size=2) * R, 2.2 * D + size / 2), (0, 0, -speed), material="striker")
    keys["grains"] = [Grains(material="grain", diameter=D, positions=points), *keys.get("grains", [])]
    law = {"restitution": random.choice([0.0, 0.4, 0.9])}
    source = scene(grains=[spheres(points)], gravity=(0, 0, 0), law=law, friction=random.uniform(0, 0.8))
    striker = Material(density=10 ** random.uniform(2, 4.5), friction=0.5, **law)
    simulation = Simulation(source.model_copy(update=keys | {"materials": source.materials | {"striker": striker}}))
    start = simulation.frame().mass[-1] * speed**2 / 2
    energy = np.r_[start, follow(simulation, 4 * D / speed)["energy.kinetic"]]
    assert np.abs(simulation.frame().velocity[:14]).max() > 0
    assert (energy / np.minimum.accumulate(energy)).max() < 1.005

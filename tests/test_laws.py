"""Restitution, rolling and spinning friction, cohesion, compliance, yield and applied forces, against closed forms."""

import math

import numpy as np
import pytest
from scenes import DENSITY, FLOOR, MASS, D, G, R, body, final, follow, gas, one, revolved, scene, spheres

from hpcgran import Box, Force, Grains, InputError, Material, Pair, Simulation, Sphere

mpi = pytest.mark.mpi
BALL, CUBE, CUBE_MASS = Sphere(diameter=D), (0.1, 0.1, 0.1), DENSITY * 1e-3
BRICK = Box(size=(3, 2, 1))
METHODS = ["auto", "pgs", "pgj", "apgd", "spg"]


def apexes(log):
    z = log["position"][:, 0, 2] - R
    return z[1:-1][(z[1:-1] > z[:-2]) & (z[1:-1] >= z[2:])]


@mpi
@pytest.mark.parametrize("extra", [{}, {"rolling_friction": 0.1}], ids=["plain", "general"])
def test_half_the_speed_is_a_quarter_of_the_height(kind, extra):
    log = follow(scene(**one(kind, BALL, (0, 0, 1 + R)), law={"restitution": 0.5} | extra), 2.0, frames=True)
    np.testing.assert_allclose(apexes(log)[:2], (0.25, 0.0625), rtol=0.01)
    assert log["position"][-1, 0, 2] == pytest.approx(R, abs=1e-4)
    assert abs(log["velocity"][-1, 0, 2]) < 1e-4


def test_elastic_bounces_neither_grow_nor_fade(kind):
    simulation = Simulation(scene(**one(kind, BALL, (0, 0, 0.05 + R)), law={"restitution": 1.0}))
    simulation.run(200 * 2 * math.sqrt(0.1 / G))
    np.testing.assert_allclose(apexes(follow(simulation, 0.7, frames=True)), 0.05, rtol=2e-3)


@pytest.mark.parametrize("restitution", [0.9, 1.0])
def test_a_bounce_is_right_wherever_in_a_step_it_falls(restitution):
    """Substeps shorten just before some of these impacts, which must not be taken for a gain of energy."""
    for height in np.linspace(0.05, 0.0535, 15):
        log = follow(scene(spheres([(0, 0, height + R)]), law={"restitution": restitution}), 0.25, frames=True)
        assert apexes(log)[0] == pytest.approx(restitution**2 * height, rel=0.005)


@pytest.mark.parametrize("degrees", [5, 25, 45, 65, 85])
def test_an_oblique_impact_follows_newton_and_coulomb(kind, degrees):
    along, down = 2 * math.cos(math.radians(degrees)), 2 * math.sin(math.radians(degrees))
    keys = one(kind, BALL, (0, 0, R + 0.01), (along, 0, -down))
    simulation = Simulation(scene(**keys, gravity=(0, 0, 0), law={"restitution": 1.0}, friction=0.3))
    simulation.run(0.1)
    np.testing.assert_allclose(
        simulation.frame().velocity[0], (along - min(2 / 7 * along, 0.6 * down), 0, down), atol=1e-4
    )
    assert simulation.last["energy.kinetic"] <= 2 * MASS * (1 + 1e-6)


@mpi
def test_an_elastic_gas_gains_no_energy():
    log = follow(gas(law={"restitution": 1.0}, friction=0), 0.2)
    assert np.diff(log["energy.kinetic"]).max() < 1e-3 * log["energy.kinetic"][0]
    assert log["energy.kinetic"][-1] > 0.8 * log["energy.kinetic"][0]


@pytest.mark.parametrize("method", METHODS)
def test_spinning_friction_alone_stops_a_spin_linearly(kind, method):
    log = follow(
        scene(
            **one(kind, BALL, (0, 0, R), spin=(0, 0, 20)), law={"spinning_friction": 0.05}, solver={"method": method}
        ),
        0.6,
        frames=True,
    )
    np.testing.assert_allclose(
        log["angular_velocity"][:, 0, 2], np.maximum(20 - 0.05 * G / (0.4 * R) * log["time"], 0), atol=0.02
    )


@mpi
def test_rolling_friction_slows_a_ball_and_holds_it_on_a_slope(kind):
    keys = {"law": {"rolling_friction": 0.1}, "duration": 0.5}
    rolling = final(scene(**one(kind, BALL, (0, 0, R), (1, 0, 0), (0, 1 / R, 0)), **keys))
    assert rolling.velocity[0, 0] == pytest.approx(1 - 0.5 * 0.1 * G / 1.4, rel=2e-3)
    for steepness, speed in ((0.09, 0), (0.15, 0.5 * 0.05 * G / 1.4)):
        frame = final(scene(**one(kind, BALL, (0, 0, R)), gravity=(steepness * G, 0, -G), **keys))
        assert frame.velocity[0, 0] == pytest.approx(speed, abs=5e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("share", "holds"), [(1.05, True), (0.95, False)])
def test_cohesion_bears_its_pull_and_no_more(kind, share, holds, method):
    keys = {
        "gravity": (0, 0, G),
        "law": {"cohesion": share * CUBE_MASS * G},
        "solver": {"method": method},
        "duration": 0.3,
    }
    height = final(scene(**one(kind, CUBE, (0, 0, 0.05)), **keys)).position[0, 2]
    assert height == pytest.approx(0.05, abs=1e-5) if holds else height > 0.2


@mpi
def test_a_chain_of_cohesive_spheres_hangs_and_breaks_at_its_top():
    def lowest(cohesion):
        chain = spheres([(0, 0, R + k * D) for k in range(10)])
        return final(scene(chain, gravity=(0, 0, G), law={"cohesion": cohesion * MASS * G}, duration=0.4)).position[
            :, 2
        ]

    np.testing.assert_allclose(lowest(10.5), R + D * np.arange(10), atol=2e-4)
    assert lowest(9.5)[0] > 2 * D


@mpi
@pytest.mark.parametrize(("shape", "mass", "height"), [(BALL, MASS, R), (CUBE, CUBE_MASS, 0.05)], ids=["ball", "cube"])
def test_a_compliant_contact_has_its_springs_deflection_and_period(kind, shape, mass, height):
    stiffness = mass * 50**2
    sag, keys = mass * G / stiffness, {"law": {"stiffness": stiffness}, "dt": 0.002}
    log = follow(scene(**one(kind, shape, (0, 0, height - sag / 2)), **keys), 0.7, frames=True)
    np.testing.assert_allclose(
        height - log["position"][:, 0, 2], sag * (1 - np.cos(50 * (log["time"] + 0.001)) / 2), atol=0.03 * sag
    )
    keys["law"]["damping"] = 2 * mass * 50
    assert final(scene(**one(kind, shape, (0, 0, height)), **keys, duration=0.4)).position[0, 2] == pytest.approx(
        height - sag, abs=1e-3 * sag
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_stiff_contact_is_stable_in_a_long_step(method):
    stack = spheres([(0, 0, R + k * D) for k in range(3)])
    frame = final(scene(stack, law={"stiffness": 1e6}, solver={"method": method, "sweeps": 200}, duration=0.3))
    assert 5 * R - frame.position[2, 2] == pytest.approx(6 * MASS * G / 1e6, rel=0.02)


@pytest.mark.parametrize("stiffness", [None, 2e6])
@pytest.mark.parametrize("method", ["auto", "apgd"])
def test_a_contact_that_yields_keeps_its_dent(kind, stiffness, method):
    limit, keys = 30 * MASS * G, one(kind, BALL, (0, 0, R), (0, 0, -1))
    law = {"yield_force": limit, "stiffness": stiffness, "damping": stiffness and 300.0}
    log = follow(scene(**keys, law=law, dt=5e-5, solver={"method": method}), 0.05, frames=True)
    assert -log["wall.floor.force"][:, 2].min() == pytest.approx(limit, rel=1e-3)
    assert R - log["position"][-1, 0, 2] == pytest.approx(0.5 / (29 * G), rel=0.12 if stiffness else 0.02)


def test_a_dent_is_drawn_out_again_at_the_yield_in_tension():
    law = {"yield_force": 20.0, "cohesion": 5.0}
    push = Force(body="a", force=(0, 0, [[0, -22], [0.01, -22], [0.0101, 0], [0.05, 0], [0.0501, 6]]))
    log = follow(
        scene(**one("body", BALL, (0, 0, R)), law=law, forces=[push], gravity=(0, 0, 0), dt=1e-4), 0.06, frames=True
    )
    dent = R - log["position"][450, 0, 2]
    assert dent == pytest.approx(2 / MASS * 0.01**2 / 2 * 1.1, rel=0.05)
    assert log["wall.floor.force"][-1, 2] == pytest.approx(5)
    assert log["velocity"][-1, 0, 2] == pytest.approx(0.01 / MASS, rel=0.03)


def test_a_pair_overrides_the_smaller_value(kind):
    keys = one(kind, CUBE, (0, 0, 0.05), (1, 0, 0)) | {"friction": 0.1, "wall_friction": 0.9, "duration": 0.2}
    for pairs, friction in (([], 0.1), ([Pair(materials=("wall", "grain"), friction=0.4)], 0.4)):
        assert final(scene(**keys, pairs=pairs, dt=0.005)).velocity[0, 0] == pytest.approx(
            1 - 0.2 * friction * G, rel=1e-3
        )
    with pytest.raises(InputError, match="rebounds by its stiffness"):
        Material(density=1, friction=0, stiffness=1.0, restitution=0.5)


def test_a_force_at_a_point_and_a_torque_in_the_bodys_axes():
    forces = [Force(body="a", force=(0, "2 * t", 0)), Force(body="b", force=(0, 1, 0), point=(5.5, 0, 0), axes="body")]
    bodies = [body(name, (x, 0, 0), mass=2.0, inertia=[1.0, 1.0, 1.0]) for name, x in (("a", 0), ("b", 5))]
    frame = final(scene(bodies=bodies, forces=forces, walls=(), gravity=(0, 0, 0), dt=0.001))
    np.testing.assert_allclose(frame.body("a").velocity, (0, 0.5, 0), atol=1e-3)
    np.testing.assert_allclose(frame.body("b").angular_velocity, (0, 0, 0.5), atol=1e-9)


@mpi
def test_a_function_applies_forces_and_must_be_given_again(folder):
    def springs(frame):
        return -25 * frame.mass[:, None] * frame.position * (0, 0, 1), np.tile((0, 0, 1e-4), (len(frame), 1))

    source = scene(
        spheres([(k, 0, 1) for k in range(4)]), bodies=[body("a", (9, 0, 1), BALL)], walls=(), gravity=(0, 0, 0)
    )
    simulation = Simulation(source, folder)
    simulation.apply(springs)
    simulation.run(0.2)
    simulation = Simulation.resume(folder)
    with pytest.raises(InputError, match=r"Simulation\.apply"):
        simulation.run(0.2)
    simulation.apply(springs)
    simulation.run(0.2)
    np.testing.assert_allclose(simulation.frame().velocity[:, 2], -5 * math.sin(2), rtol=1e-3)
    np.testing.assert_allclose(simulation.frame().angular_velocity[:, 2], 0.4e-4 / (0.4 * MASS * R * R), rtol=1e-3)


def test_a_body_floats_by_its_volume_and_its_own_mass():
    frame = final(scene(bodies=[body("a", (0, 0, 5), CUBE, mass=0.5)], walls=[FLOOR], fluid={"density": 1000}, dt=0.01))
    assert frame.velocity[0, 2] == pytest.approx(G)


@mpi
@pytest.mark.parametrize(("shape", "by_pair"), [(BRICK, False), (BRICK, True), (None, True)])
def test_a_pour_leaves_no_sticky_grain_on_the_walls_above_the_bed(shape, by_pair):
    sticky = {"cohesion": 3 * MASS * G}
    grains = Grains(material="grain", shape=shape, diameter=D, count=100, fill="vessel")
    keys = {"pairs": [Pair(materials=("wall", "grain"), **sticky)]} if by_pair else {"law": sticky}
    simulation = Simulation(scene(grains, walls=[revolved((0.2, 3), (0.2, 0), (0, 0))], **keys))
    simulation.run(0.2)
    heights = np.sort(simulation.frame().position[:, 2])
    assert 2 * heights.mean() < 100 * MASS / DENSITY / (math.pi * 0.2**2) / 0.25
    assert np.diff(heights).max() < D, "sticky grains may build a tower, but none may hang above the others"

"""Moving walls, buoyancy and drag, against closed forms."""

import math

import numpy as np
import pytest
from scenes import FLOOR, MASS, D, G, R, block, follow, poured, revolved, scene, spheres

from hpcgran import InputError, Motion, Simulation

pytestmark = pytest.mark.mpi

ONE = spheres([(0, 0, R)])


def moving(wall=FLOOR, **motion):
    return wall.model_copy(update={"motion": Motion(**motion)})


def test_a_lift_adds_its_acceleration_to_the_load():
    stack = spheres(block((1, 1, 5)))
    log = follow(scene(stack, walls=[moving(z="2 * t^2")], duration=0.5), frames=True)
    np.testing.assert_allclose(log["wall.floor.force"][3:, 2], -5 * MASS * (G + 4), rtol=2e-3)
    np.testing.assert_allclose(log["position"][:, 0, 2], R + 2 * log["time"] ** 2, atol=1e-3 * D)


def test_a_belt_brings_a_sphere_to_two_sevenths_of_its_speed():
    log = follow(scene(ONE, walls=[moving(x="t")], duration=0.2), frames=True)
    assert log["velocity"][2, 0, 0] == pytest.approx(0.5 * G * log["time"][2], rel=1e-4)
    assert log["velocity"][-1, 0] == pytest.approx((2 / 7, 0, 0), abs=1e-4)


def test_a_sphere_on_a_turntable_circles_at_two_sevenths_of_its_rate():
    rate, radius = 7.0, 0.1
    speed = 2 / 7 * rate * radius
    rolling = spheres([(radius, 0, R)], [(0, speed, 0)], angular_velocities=[((rate * radius - speed) / R, 0, 0)])
    log = follow(scene(rolling, walls=[moving(angle="7 * t")], duration=1.0, dt=0.001), frames=True)
    assert log["position"][-1, 0] == pytest.approx((radius * math.cos(2), radius * math.sin(2), R), abs=1e-3)


@pytest.mark.parametrize(("gamma", "leaves"), [(0.95, False), (1.3, True)])
def test_a_shaken_sphere_leaves_the_floor_above_one_g(gamma, leaves):
    pulsation = 2 * math.pi * 50
    amplitude = gamma * G / pulsation**2
    simulation = Simulation(scene(ONE, walls=[moving(z=f"-{amplitude} * cos({pulsation} * t)")], duration=0.1))
    assert simulation.dt <= 1 / 50 / 20
    assert (follow(simulation)["wall.floor.force"][:, 2].max() == 0) == leaves


def test_a_slope_that_tilts_lets_a_sphere_roll():
    log = follow(scene(ONE, walls=[moving(angle="0.1 * t", axis=(0, 1, 0))], duration=0.5, dt=0.001), frames=True)
    assert log["velocity"][-1, 0, 0] == pytest.approx(5 / 7 * G * 0.1 * 0.5**2 / 2 + 0.1 * R * 2 / 7, rel=0.02)


@pytest.mark.parametrize("motion", [{"x": "30 * t"}, {"z": "30 * t"}, {"x": "30 * min(t, 0.012)"}], ids=str)
def test_a_thin_cup_moved_two_diameters_a_step_keeps_its_pebbles(motion):
    cup = revolved((0, 0.5), (0.2, 0.5), (0.2, 0), (0, 0))
    grains = spheres(Simulation(scene(poured(60), walls=[cup])).frame().position)
    simulation = Simulation(scene(grains, walls=[moving(cup, **motion)], dt=0.004))
    simulation.run(steps=10)
    shift = [30 * (0.012 if "min" in motion.get(axis, "") else 0.04) * (axis in motion) for axis in "xyz"]
    position = simulation.frame().position - shift
    assert np.hypot(*position[:, :2].T).max() < 0.2 - 0.95 * R
    assert position[:, 2].min() > 0.95 * R and position[:, 2].max() < 0.5 - 0.95 * R


@pytest.mark.parametrize(
    "table",
    [
        "time,z\n0,0\n0.1,0.01\n0.2,0.04\n",
        "An earthquake\n\nT (ms);AZ [g]\n0;0,20394324\n100;0,20394324\n200;0,20394324\n",
        "t\tvz (cm/s)\n0\t0\n0.2\t40\n",
    ],
    ids=["shifts", "accelerations", "velocities"],
)
def test_a_table_moves_a_wall_and_goes_with_the_run(table, folder):
    path = folder.with_name("record.csv")
    path.write_text(table)
    Simulation(scene(ONE, walls=[moving(file=path)], duration=0.1), folder).run()
    path.unlink(missing_ok=True)
    simulation = Simulation.resume(folder)
    simulation.run(0.1)
    assert simulation.frame().position[0, 2] == pytest.approx(R + 0.04, abs=1e-5)
    simulation.run(0.3)
    assert simulation.frame().position[0, 2] == pytest.approx(R + 0.04, abs=1e-4), "it stands still after the last row"


@pytest.mark.parametrize("text", ["__import__('os')", "t.real", "sin(t, t)", "'a'", "x", "1 +", "[t]", "(" * 400])
def test_a_formula_is_only_arithmetic(text):
    with pytest.raises(InputError, match=r"cannot use|not a formula"):
        Motion(x=text)


def test_a_formula_that_is_not_finite_is_refused():
    with pytest.raises(InputError, match=r"walls\[0\].motion is not a finite number"):
        Simulation(scene(ONE, walls=[moving(z="sqrt(0.5 - t)")]))


@pytest.mark.parametrize("drag", [{"viscosity": 2.0}, {"drag": 3 * math.pi * 2.0 * D}])
def test_a_sphere_in_a_rising_fluid_reaches_its_terminal_speed(drag):
    log = follow(scene(ONE, walls=(), fluid={"density": 1970, "velocity": (0, 0, 0.1)} | drag, duration=3), frames=True)
    rate = 3 * math.pi * 2.0 * D / MASS
    terminal = 0.1 + G * (1970 / 1760 - 1) / rate
    assert log["velocity"][-1, 0, 2] == pytest.approx(terminal, rel=1e-5)
    np.testing.assert_allclose(
        log["velocity"][:, 0, 2], terminal * -np.expm1(-rate * log["time"]), atol=0.02 * terminal
    )


def test_buoyancy_and_flow_lighten_a_bed():
    fluid = {"density": 1000, "drag": 0.5, "velocity": (0, 0, 0.4)}
    log = follow(scene(spheres(block((1, 1, 10))), fluid=fluid, duration=0.2))
    assert log["wall.floor.force"][-1, 2] == pytest.approx(-10 * (MASS * G * 760 / 1760 - 0.2), rel=1e-4)


def test_a_step_too_long_for_the_drag_is_refused():
    with pytest.raises(InputError, match=r"run\.dt: is too long for the fluid"):
        Simulation(scene(ONE, fluid={"viscosity": 1000}, dt=0.004))

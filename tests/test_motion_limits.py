"""The step follows the motion as it is now: late spins, jumps, shaking, dead points and fast sliders."""

import math

import numpy as np
import pytest
from scenes import FLOOR, STEP, D, G, R, assert_same_bits, block, body, final, follow, one, revolved, scene, spheres
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

from hpcgran import Body, InputError, Joint, Motion, Simulation, SimulationError, Sphere
from hpcgran.cli.scenes import check_scene

ONE = spheres([(0, 0, R)])
SPACE = {"walls": (), "gravity": (0, 0, 0)}
Z = (0, 0, 1)


def moving(wall=FLOOR, **motion):
    return wall.model_copy(update={"motion": Motion(**motion)})


def hinge(name, ends, x=0.0, y=0.0, **keys):
    return Joint(name=name, type="revolute", bodies=ends, point=(x, y, 0), axis=Z, **keys)


@pytest.mark.mpi
@pytest.mark.parametrize("target", ["grain", "body"])
@pytest.mark.parametrize("drive", ["path", "motor"])
def test_a_blade_that_starts_late_strikes_a_pebble(drive, target):
    rate, angle, distance = 200, 0.4, 0.7
    keys = one(target, Sphere(diameter=D), (distance * math.cos(angle), distance * math.sin(angle), 0))
    motion = Motion(angle=f"{rate} * min(max(t - 0.02, 0), 0.004)") if drive == "path" else None
    keys["bodies"] = [*keys.get("bodies", []), body("blade", (0, 0, 0), (2, 0.01, 0.2), motion=motion)]
    if drive == "motor":
        speed = [[0.02, 0], [0.02001, rate], [0.024, rate], [0.02401, 0]]
        keys["joints"] = [hinge("m", ("blade", "world"), motor={"speed": speed})]
    simulation = Simulation(scene(**keys, **SPACE, friction=0, duration=0.032))
    assert simulation.dt == STEP
    simulation.run()
    frame = simulation.frame()
    # A bead on a turning rod, until the rod stops at 0.8 rad. The blade meets it R + 0.005 m early.
    turned = 0.8 - angle + (R + 0.005) / distance
    expected = rate * distance * math.hypot(math.cosh(turned), math.sinh(turned))
    assert np.linalg.norm(frame.velocity, axis=1).max() == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("rate", [190, 205, 1000, 20_000])
@pytest.mark.parametrize("kind", ["grain", "body"])
def test_a_box_that_spins_at_any_rate_follows_eulers_equations(kind, rate):
    size = np.array([0.01, 0.02, 0.04])
    inertia, spin = size @ size - size**2, rate * np.array([0.36, 0.48, 0.8])
    simulation = Simulation(scene(**one(kind, tuple(size), (0, 0, 0), spin=tuple(spin)), **SPACE, dt=0.0025))
    log = follow(simulation, 0.25, frames=True)
    turn = Rotation.from_quat(log["orientation"][:, 0][:, [1, 2, 3, 0]].astype(float))
    own = turn.inv().apply(log["angular_velocity"][:, 0].astype(float))
    momentum = inertia * spin
    assert np.linalg.norm(turn.apply(inertia * own) - momentum, axis=1).max() < 1e-4 * np.linalg.norm(momentum)
    np.testing.assert_allclose(own**2 @ inertia, spin @ momentum, rtol=1e-4)
    exact = solve_ivp(lambda _, w: np.cross(inertia * w, w) / inertia, (0, 0.0025), spin, rtol=1e-9).y[:, -1]
    assert kind == "body" or log["substeps"].max() == 1
    if kind == "grain" or rate <= 1000:  # A named body's substeps turn it further than the parts of a grain's step.
        np.testing.assert_allclose(own[0], exact, atol=0.03 * rate)


@pytest.mark.mpi
def test_a_floor_that_jumps_away_costs_nothing():
    simulation = Simulation(scene(ONE, walls=[moving(z="-5 * floor(min(1, 10 * t))")], duration=0.2))
    log = follow(simulation, frames=True)
    assert simulation.dt == STEP and log["substeps"].max() == 1
    assert log["velocity"][-1, 0, 2] == pytest.approx(-G * 0.1, abs=1.01 * G * STEP)


@pytest.mark.mpi
@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ({"walls": [moving(z="0.002 * floor(10 * t)")]}, "walls"),
        ({"walls": [moving(angle="floor(10 * t)", axis=(1, 0, 0))]}, "walls"),
        ({"walls": [moving(revolved((0, 0), (1, 0)), z="-floor(10 * t)")]}, "walls"),
        ({"bodies": [body("b", (1, 0, 1), (0.1, 0.1, 0.1), motion=Motion(x="floor(10 * t)"))]}, "bodies"),
    ],
)
def test_a_jump_that_cannot_be_followed_is_named(keys, key):
    simulation = Simulation(scene(ONE, **keys, duration=0.2))
    assert simulation.dt == STEP
    with pytest.raises(SimulationError, match=rf"{key}\[0\].motion jumps at t = 0\.(0999|1 )"):
        simulation.run()


def test_a_sudden_start_is_not_taken_for_a_jump():
    source = scene(ONE, walls=[moving(z="2000 * min(max(t - 0.0050021, 0), 1e-4)")], gravity=(0, 0, 0), duration=0.008)
    assert final(source).velocity[0, 2] == pytest.approx(2000, rel=1e-3)


@pytest.mark.mpi
@pytest.mark.parametrize("frequency", [60, 250, 1000])
def test_a_late_burst_of_shaking_throws_a_pebble_at_the_floors_speed(frequency):
    speed, pulsation = 0.3, 2 * math.pi * frequency
    z = f"{speed / pulsation} * (1 - cos({pulsation} * min(max(t - 0.0207, 0), {2 / frequency})))"
    simulation = Simulation(scene(ONE, walls=[moving(z=z)], gravity=(0, 0, 0), duration=0.08))
    log = follow(simulation, frames=True)
    assert simulation.dt == STEP and log["substeps"][-1] == 1
    assert log["velocity"][-1, 0, 2] == pytest.approx(speed, rel=0.05)


def test_a_motor_that_jumps_and_then_shakes_briefly_keeps_the_step():
    law = "floor(min(1, 50 * t)) + 2 * sin(2 * pi * 250 * min(max(t - 0.04, 0), 0.008))^2"
    joint = hinge("m", ("a", "world"), motor={"speed": law})
    simulation = Simulation(scene(bodies=[body("a", (0, 0, 0), Sphere(diameter=D))], joints=[joint], **SPACE))
    assert simulation.dt == STEP
    assert follow(simulation, 0.06)["joint.m.position"][-1] == pytest.approx(0.04 + 0.008, abs=0.0021)


def test_a_long_arm_among_small_grains_catches_up_with_its_motor():
    joint = hinge("m", ("arm", "world"), motor={"position": 1.0})
    source = scene(spheres([(0, 0, 1)]), bodies=[body("arm", (0, 0, 0), (4, 0.1, 0.1))], joints=[joint], **SPACE)
    log = follow(source, 0.3)
    assert log["joint.m.position"][-1] == pytest.approx(1, abs=0.01)
    assert log["substeps"].max() <= 8


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "gravity and the smallest body"),
        ({"dt": 0.001}, "run.dt"),
        ({"walls": [moving(z="1e-4 * sin(300 * t)")]}, "walls[0].motion"),
        (
            {"bodies": [body("b", (1, 0, 1), (0.1, 0.1, 0.1), angular_velocity=(0, 0, 99))]},
            "bodies[0].angular_velocity",
        ),
    ],
)
def test_check_says_what_sets_the_step(keys, cause, tmp_path, capsys):
    (tmp_path / "scene.toml").write_text(scene(ONE, **keys).to_toml())
    check_scene(str(tmp_path / "scene.toml"), [], None)
    assert f"set by     {cause}\n" in capsys.readouterr().out


@pytest.mark.parametrize("gravity", [(0, 0, 0), (0, -G, 0)], ids=["unloaded", "loaded"])
@pytest.mark.parametrize("rate", [4, 10, 30, math.pi / 2 / 0.00625 / 25])
def test_a_parallelogram_keeps_its_branch(rate, gravity):
    centres = {"a": (0, 0.1, 0), "b": (0.25, 0.2, 0), "c": (0.5, 0.1, 0)}
    bodies = [Body(name=name, position=at, mass=1, inertia=(0.01, 0.01, 0.01)) for name, at in centres.items()]
    joints = [hinge("m", ("a", "world"), motor={"speed": rate}), hinge("r", ("c", "world"), 0.5)]
    joints += [hinge("ab", ("a", "b"), 0, 0.2), hinge("bc", ("b", "c"), 0.5, 0.2)]
    log = follow(scene(bodies=bodies, joints=joints, walls=(), gravity=gravity), 20 / rate)
    np.testing.assert_allclose(log["joint.r.position"], rate * log["time"], atol=0.01)


@pytest.mark.parametrize("rate", [13, 17, 23])
def test_a_crossed_linkage_stays_crossed(rate):
    crank, base = 0.15, 0.4
    factor = (base + crank) / (base - crank)
    slope = 2 * math.atan(factor)
    b, c = np.array([0, crank]), np.array([base + crank * math.cos(slope), -crank * math.sin(slope)])
    centres = {"a": b / 2, "b": (b + c) / 2, "c": (c + np.array([base, 0])) / 2}
    bodies = [Body(name=name, position=(*at, 0), mass=1, inertia=(0.01, 0.01, 0.01)) for name, at in centres.items()]
    joints = [hinge("m", ("a", "world"), motor={"speed": rate}), hinge("r", ("c", "world"), base)]
    joints += [hinge("ab", ("a", "b"), *b), hinge("bc", ("b", "c"), *c)]
    log = follow(scene(bodies=bodies, joints=joints, walls=(), gravity=(0, -G, 0)), 40 / rate)
    half = (math.pi / 2 + rate * log["time"]) / 2
    expected = slope - 2 * np.unwrap(np.arctan2(factor * np.sin(half), np.cos(half)))
    np.testing.assert_allclose(log["joint.r.position"], expected, atol=0.01)


@pytest.mark.mpi
def test_a_run_that_is_resumed_while_it_shakes_keeps_its_bits(folder):
    wall = moving(z="2e-4 * (1 - cos(900 * min(max(t - 0.01, 0), 0.05)))")
    source = scene(spheres(block((3, 2, 2), 1.01 * D)), walls=[wall], duration=0.08)
    Simulation(source, folder).run(0.03)
    resumed = Simulation.resume(folder)
    resumed.run(0.05)
    assert_same_bits(resumed.frame(), final(source))


@pytest.mark.parametrize("kind", ["prismatic", "cylindrical", "point_on_plane"])
def test_a_slider_that_passes_the_centre_of_a_spinning_guide_keeps_its_energy(kind):
    rate, reach = 2.0, 0.2
    guide = body("guide", (0, 0, 0), (0.05, 0.04, 0.06), mass=4, angular_velocity=(0, 0, rate))
    keys = {"mass": 3, "velocity": (-6, rate * reach, 0), "angular_velocity": (0, 0, rate)}
    slider = body("slider", (reach, 0, 0), (0.04, 0.05, 0.03), **keys)
    axis = (0, 1, 0) if kind == "point_on_plane" else (1, 0, 0)
    joint = Joint(type=kind, bodies=("slider", "guide"), point=(reach, 0, 0), axis=axis)
    energy = follow(scene(bodies=[guide, slider], joints=[joint], **SPACE, dt=0.003125), 0.1)["energy.kinetic"]
    np.testing.assert_allclose(energy, energy[0], rtol=0.005)


@pytest.mark.parametrize("heading", ["ax (g", "ax g)", "ax [g", "ax/g"])
def test_a_heading_that_cannot_be_read_is_refused(heading, tmp_path):
    path = tmp_path / "record.csv"
    path.write_text(f"time,z,{heading}\n0,0,0\n1,0,1\n")
    with pytest.raises(InputError, match="cannot read the heading"):
        final(scene(ONE, walls=[moving(file=path)]))

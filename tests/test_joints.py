"""Joints, motors and springs against closed forms, and against MSC ADAMS."""

import math

import numpy as np
import pytest
from scenes import G, assert_same_bits, body, final, scene, turn
from validation.bodies import ADAMS, PENDULUMS, pendulum_errors

from hpcgran import Assembly, Cylinder, InputError, Joint, Placement, Scene, Simulation, SimulationError, Sphere, Spring

mpi = pytest.mark.mpi
X, Y, Z, ORIGIN = (1, 0, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0)


def link(name, position, mass=1.0, inertia=(0.1, 0.1, 0.1), **keys):
    return body(name, position, mass=mass, inertia=list(inertia), **keys)


def joint(kind, first, second="world", point=ORIGIN, axis=None, name=None, **keys):
    return Joint(
        name=name or first,
        type=kind,
        bodies=(first, second),
        point=None if "points" in keys else point,
        axis=axis,
        **keys,
    )


def mechanism(bodies, joints, **keys):
    return scene(bodies=bodies, joints=joints, **{"walls": ()} | keys)


def trace(source, duration, *names):
    """The log, with the positions and velocities of some bodies."""
    simulation, states = Simulation(source), []
    log = []
    simulation.run(
        duration, callback=lambda s: (log.append(s.last), states.append([s.body(name)[1:5] for name in names]))
    )
    columns = {key: np.array([row[key] for row in log]) for key in log[0]}
    fields = enumerate(("position", "orientation", "velocity", "spin"))
    return columns | {
        f"{name}.{field}": np.array([row[n][k] for row in states])
        for k, field in fields
        for n, name in enumerate(names)
    }


@pytest.mark.skipif(not ADAMS.exists(), reason="the ADAMS traces are not part of the project")
@pytest.mark.parametrize("case", PENDULUMS)
def test_a_pendulum_follows_adams(case):
    np.testing.assert_array_less(pendulum_errors(case), (1e-3, 5e-3, 0.05))


@mpi
def test_a_pendulum_keeps_its_energy_and_its_period():
    log = trace(mechanism([link("arm", (1, 0, 0))], [joint("revolute", "arm", axis=Y)]), 12, "arm")
    period = 7.4163 * math.sqrt(1.1 / G)
    heights = log["arm.position"][:, 2]
    assert heights[log["time"] > 10].max() == pytest.approx(0, abs=2e-3)
    assert log["time"][np.argmax(log["arm.position"][:, 0] * (np.abs(log["time"] - 4 * period) < 1))] == pytest.approx(
        4 * period, abs=0.03
    )
    assert log["joint.error"].max() < 1e-5
    assert np.abs(log["joint.arm.force"][:, 2]).max() == pytest.approx(G * (1 + 2 / 1.1), rel=0.01)


@mpi
def test_the_slider_crank_follows_its_closed_form():
    log = trace(Scene.load("slider-crank"), 2, "slider")
    angle = 2 * math.pi * log["time"]
    np.testing.assert_allclose(
        log["slider.position"][:, 0], 0.1 * np.cos(angle) + np.sqrt(0.09 - (0.1 * np.sin(angle)) ** 2), atol=1e-5
    )
    np.testing.assert_allclose(log["joint.drive.position"], angle, atol=1e-4)


@pytest.mark.parametrize("swing", [0, 1], ids=["hanging", "swinging"])
def test_a_long_chain_hardly_stretches_under_a_heavy_load(swing):
    down = np.array([math.sin(swing), 0, -math.cos(swing)])
    links = [
        body(f"l{k}", tuple(down * 0.1 * (k + 0.5)), (0.02, 0.02, 0.08), orientation=turn(-swing, Y), mass=1.0)
        for k in range(100)
    ]
    load = body("load", tuple(down * 10.3), Sphere(radius=0.25), mass=1000.0)
    names = ["world", *(each.name for each in links), "load"]
    joints = [joint("spherical", names[k + 1], names[k], tuple(down * 0.1 * k), log=k == 0) for k in range(101)]
    log = trace(mechanism([*links, load], joints), 3, "load")
    assert log["joint.error"].max() * 101 < 1e-3 * 10
    assert np.linalg.norm(log["load.position"], axis=1).max() < 10.3 * 1.001
    assert np.linalg.norm(log["load.velocity"], axis=1).max() == pytest.approx(
        math.sqrt(2 * G * 10.3 * (1 - math.cos(swing))), rel=0.03, abs=1e-3
    )
    assert swing or log["joint.l0.force"][-1, 2] == pytest.approx(1100 * G, rel=1e-4)
    assert log["substeps"].mean() < 3


@pytest.mark.parametrize("degrees", [90, 135, 180, 720, -400])
@pytest.mark.parametrize("limit", [None, 40.0])
def test_an_angle_is_reached_and_held(degrees, limit):
    motor = {"angle": math.radians(degrees), "limit": limit}
    simulation = Simulation(mechanism([link("arm", (1, 0, 0))], [joint("revolute", "arm", axis=Y, motor=motor)]))
    simulation.run(10 if limit else 4)
    angle, state = math.radians(degrees), simulation.joint("arm")
    assert (state.position, state.speed, state.effort) == pytest.approx((angle, 0, -G * math.cos(angle)), abs=2e-3)
    np.testing.assert_allclose(simulation.body("arm").position, (math.cos(angle), 0, -math.sin(angle)), atol=1e-4)


@mpi
def test_a_door_on_two_hinges_does_not_drift():
    door = body("door", (0.5, 0, 1), (1, 0.05, 2), mass=30.0, angular_velocity=(0, 0, 1), velocity=(0, 0.5, 0))
    hinges = [
        joint("revolute", "door", point=(0, 0, z), axis=Z, name=name) for name, z in (("low", 0.2), ("high", 1.8))
    ]
    log = trace(mechanism([door], hinges), 20, "door")
    assert np.abs(log["door.position"][:, 2] - 1).max() < 1e-6
    np.testing.assert_allclose(log["joint.low.force"][:, 2] + log["joint.high.force"][:, 2], 30 * G, rtol=1e-4)
    np.testing.assert_allclose(log["joint.low.force"][:, 2], 15 * G, rtol=0.02)
    assert log["door.spin"][-1, 2] == pytest.approx(1, rel=1e-3)


def cart():
    wheel, corners = (
        Cylinder(radius=0.1, length=0.04, orientation=turn(math.pi / 2, X)),
        [(x, y) for x in (-0.3, 0.3) for y in (-0.2, 0.2)],
    )
    bodies = [
        body("frame", (0, 0, 0.15), (0.9, 0.3, 0.1)),
        *(body(f"w{k}", (*at, 0.1), wheel) for k, at in enumerate(corners)),
    ]
    return bodies, [
        joint("revolute", f"w{k}", "frame", (*at, 0.1), Y, motor={"speed": 10} if k < 2 else None)
        for k, at in enumerate(corners)
    ]


@mpi
@pytest.mark.parametrize("method", ["auto", "pgs", "pgj", "apgd", "spg"])
def test_driven_wheels_roll_a_cart_and_slip_when_it_is_blocked(method):
    stop = {"type": "plane", "name": "stop", "point": (1.5, 0, 0), "normal": (-1, 0, 0), "material": "wall"}
    source = scene(bodies=cart()[0], joints=cart()[1], solver={"method": method}, dt=0.005)
    source.walls.append(type(source.walls[0])(**stop))
    log = trace(source, 1.8, "frame", "w0")
    assert log["frame.velocity"][170, 0] == pytest.approx(1, abs=2e-3)
    assert np.abs(log["frame.velocity"][-40:]).max() < 0.01
    assert log["w0.spin"][-1, 1] == pytest.approx(10, abs=0.01)
    assert log["wall.stop.force"][-20:, 0].mean() == pytest.approx(
        2 * log["joint.w0.effort"][-20:].mean() / 0.1, rel=0.1
    )


def test_limits_stop_a_slide_a_rope_a_hinge_and_a_ball():
    bodies = [link(name, (1, k, 0)) for k, name in enumerate(("slide", "rope", "hinge", "ball"))]
    joints = [
        joint("prismatic", "slide", point=X, axis=Z, limits=(-0.5, 1)),
        joint("distance", "rope", points=((1, 1, 0), (1, 1, 1)), limits=(0, 2)),
        joint("revolute", "hinge", point=(0, 2, 0), axis=Y, limits=(-1, 0.6)),
        joint("spherical", "ball", point=(0, 3, 0), axis=X, swing=0.4, limits=(-0.1, 0.1)),
    ]
    log = trace(mechanism(bodies, joints), 2, "slide", "rope", "hinge", "ball")
    for name, height in (("slide", -0.5), ("rope", -1), ("hinge", -math.sin(0.6)), ("ball", -math.sin(0.4))):
        assert (log[f"{name}.position"][-1, 2], log[f"{name}.position"][:, 2].min()) == pytest.approx(
            (height, height), abs=1e-4
        )
    assert log["joint.hinge.effort"][-1] == pytest.approx(-G * math.cos(0.6), rel=1e-3)


def test_points_stay_on_their_line_and_plane_and_a_weld_holds():
    bodies = [link("bead", ORIGIN), link("puck", (0, 5, 0)), link("bracket", (2, 9, 0))]
    joints = [
        joint("point_on_line", "bead", axis=(1, 0, -1)),
        joint("point_on_plane", "puck", point=(0, 5, 0), axis=(0, 1, 1)),
        joint("fixed", "bracket", point=(0, 9, 0)),
    ]
    simulation = Simulation(mechanism(bodies, joints, dt=0.01))
    simulation.run(1)
    np.testing.assert_allclose(
        simulation.frame().position, [(G / 4, 0, -G / 4), (0, 5 + G / 4, -G / 4), (2, 9, 0)], atol=1e-5
    )
    np.testing.assert_allclose(simulation.joint("bracket").torque, (0, -2 * G, 0), atol=1e-4)


def test_a_brake_holds_slips_and_can_be_released():
    simulation = Simulation(
        mechanism([link("a", ORIGIN, 2.0)], [joint("prismatic", "a", axis=Z, friction=20)], dt=0.01)
    )
    for friction, speed in ((20, 0), (10, -(G - 5)), (30, 0)):
        simulation.steer("a", friction=friction)
        simulation.run(1)
        assert simulation.joint("a").speed == pytest.approx(speed, abs=1e-6)
    ball = link("a", ORIGIN, angular_velocity=(3, 0, 0))
    assert final(mechanism([ball], [joint("spherical", "a", friction=0.2)], dt=0.002)).angular_velocity[
        0, 0
    ] == pytest.approx(1, abs=0.01)


def test_motors_by_force_by_limited_speed_and_along_a_table():
    motors = {
        "force": {"force": 4.0},
        "speed": {"speed": 100, "limit": 3},
        "table": {"position": [[0, 0], [0.5, 1], [2, 0.25]]},
    }
    motors["function"] = {"speed": lambda t: 3 * t * t}
    bodies, joints = zip(
        *(
            (link(name, (0, k, 0)), joint("prismatic", name, point=(0, k, 0), axis=X, motor=motor))
            for k, (name, motor) in enumerate(motors.items())
        ),
        strict=True,
    )
    np.testing.assert_allclose(
        final(mechanism(list(bodies), list(joints), dt=0.005)).position[:, 0], (2, 1.5, 0.75, 1), atol=1e-4
    )


def test_gears_tie_two_turns_and_a_rack():
    bodies = [link("a", ORIGIN), link("b", (1, 0, 0), inertia=(0.4,) * 3), link("rack", (2, 0, 0), 5.0)]
    joints = [
        joint("revolute", "a", axis=Z, motor={"torque": 1.0}),
        joint("revolute", "b", point=X, axis=Z),
        joint("prismatic", "rack", point=(2, 0, 0), axis=Y),
    ]
    joints += [Joint(type="gear", joints=("a", "b"), ratio=-0.5), Joint(type="gear", joints=("b", "rack"), ratio=0.2)]
    simulation = Simulation(mechanism(bodies, joints, dt=0.005))
    simulation.run(2)
    angle = 2 / (0.1 + 0.4 / 4 + 5 * 0.01)
    np.testing.assert_allclose(
        [simulation.joint(name).position for name in ("a", "b", "rack")], (angle, -angle / 2, -angle / 10), rtol=1e-3
    )


def test_springs_have_their_period_decay_and_curve():
    bodies = [
        link("free", ORIGIN),
        link("damped", Y),
        link("stiff", (0, 2, 0)),
        link("curved", (0, 3, 0)),
        link("twisted", (0, 4, 0)),
    ]
    keys = [
        {"stiffness": 100.0},
        {"stiffness": 100.0, "damping": 2},
        {"stiffness": 1e10},
        {"curve": [[0, 0], [0.1, 5], [0.2, 20]], "damping": 20},
    ]
    springs = [
        Spring(bodies=(each.name, "world"), points=(each.position, (0, k, 1)), **keys[k])
        for k, each in enumerate(bodies[:4])
    ]
    torsion = joint("revolute", "twisted", point=(0, 4, 0), axis=Z, spring={"stiffness": 10.0, "rest": 0.5})
    log = trace(mechanism(bodies, [torsion], springs=springs, dt=0.002), 2, "free", "damped", "stiff", "curved")
    t = log["time"]
    np.testing.assert_allclose(log["free.position"][:, 2], G / 100 * (np.cos(10 * t) - 1), atol=1.5e-3)
    np.testing.assert_allclose(
        log["damped.position"][:, 2],
        G / 100 * (np.exp(-t) * (np.cos(99**0.5 * t) + np.sin(99**0.5 * t) / 99**0.5) - 1),
        atol=1.5e-3,
    )
    assert log["stiff.position"][-1, 2] == pytest.approx(-G / 1e10, rel=0.02)
    assert log["curved.position"][-1, 2] == pytest.approx(-0.1 - (G - 5) / 150, rel=1e-3)
    np.testing.assert_allclose(log["joint.twisted.position"], 0.5 * (1 - np.cos(10 * t)), atol=2e-3)
    assert log["substeps"].max() == 1


def test_a_body_on_a_path_carries_a_pendulum_and_a_load():
    table = body("table", (1, 0, 0), (0.5, 0.5, 0.1), motion={"angle": "0.25 * t^2", "z": "0.1 * t"})
    bodies = [table, body("load", (1, 0, 0.1), (0.1,) * 3), link("bob", (1, 0, -1))]
    frame = final(mechanism(bodies, [joint("fixed", "bob", "table", X)], dt=0.005))
    np.testing.assert_allclose(
        frame.position, [(math.cos(0.25), math.sin(0.25), z) for z in (0.1, 0.2, -0.9)], atol=2e-4
    )


def test_jointed_bodies_touch_only_if_asked():
    def height(**keys):
        bodies = [body("base", ORIGIN, (1, 1, 0.2), fixed=True), body("ram", (0, 0, 0.3), (0.2,) * 3)]
        return final(mechanism(bodies, [joint("prismatic", "ram", "base", axis=Z, **keys)])).body("ram").position[2]

    assert height() < -4
    assert height(collide=True) == pytest.approx(0.2, abs=1e-4)


def test_placed_assemblies_move_alike():
    bodies, joints = cart()
    placements = [Placement(assembly="cart", name="turned", position=(0, -5, 0), orientation=turn(-math.pi / 2, Z))]
    placements.append(Placement(assembly="cart", copies=(1, 3, 1), spacing=(0, 2, 0)))
    frame = final(scene(assemblies={"cart": Assembly(bodies=bodies, joints=joints)}, placements=placements))
    x = frame.body("cart0.frame").position[0]
    assert x > 0.7
    np.testing.assert_allclose(frame.body("cart2.frame").position, (x, 4, 0.15), atol=1e-3)
    np.testing.assert_allclose(frame.body("turned.frame").position, (0, -5 - x, 0.15), atol=1e-3)


@mpi
def test_steering_and_functions_go_through_a_checkpoint(folder):
    def source():
        return scene(bodies=cart()[0], joints=cart()[1], forces=[{"name": "wind", "body": "frame"}])

    def first_half(simulation):
        simulation.steer("w0", angle=math.sin, limit=50)
        simulation.steer("w1", torque="3 * t")
        simulation.steer("wind", force=(0, 20, 0))
        simulation.run(steps=20)
        return simulation

    whole = first_half(Simulation(source()))
    whole.run(steps=20)
    first_half(Simulation(source(), folder))
    resumed = Simulation.resume(folder)
    with pytest.raises(InputError, match="the angle of 'w0' was a Python function"):
        resumed.run(steps=1)
    resumed.steer("w0", angle=math.sin)
    resumed.run(steps=20)
    assert_same_bits(resumed.frame(), whole.frame())
    assert resumed.joint("w0").position == pytest.approx(math.sin(resumed.time), abs=1e-3)


def test_a_joint_that_is_given_apart_is_closed():
    bodies = [link("a", (1, 0, 0)), link("b", (2.1, 0.2, 0))]
    joints = [joint("spherical", "a"), joint("spherical", "b", "a", points=((1.6, 0.2, 0), (1.5, 0, 0)))]
    simulation = Simulation(mechanism(bodies, joints))
    assert np.linalg.norm(simulation.body("a").position) == pytest.approx(1, abs=1e-6)
    simulation.run(steps=1)
    assert np.abs(simulation.frame().velocity).max() < 0.3


@pytest.mark.parametrize(
    ("joints", "words"),
    [
        ([{"bodies": ["arn", "world"]}], r"joints\[0\].bodies: no body is named 'arn'; did you mean 'arm'"),
        ([{"axis": [0, 0, 0]}], r"joints\[0\].axis: is zero"),
        ([{"axis": None}], r"joints\[0\]: a revolute joint needs axis"),
        ([{"bodies": ["arm", "arm"]}], "needs two bodies"),
        ([{"motor": {"speed": "os.system(1)"}}], r"joints\[0\].motor.speed: cannot use"),
        ([{"name": "j"}, {"name": "j"}], "'j' is used twice"),
        (
            [
                {},
                {"name": "tie", "type": "distance", "point": None, "axis": None, "points": [X, (9, 0, 0)], "length": 2},
            ],
            "cannot close at",
        ),
    ],
)
def test_a_bad_joint_is_refused_by_name(joints, words):
    usual = {"type": "revolute", "bodies": ["arm", "world"], "point": ORIGIN, "axis": Y}
    with pytest.raises(InputError, match=words):
        Simulation(mechanism([link("arm", X)], [usual | each for each in joints]))


def test_a_motor_that_forces_a_joint_stops_the_run_and_names_it():
    with pytest.raises(SimulationError, match="the motor of 'a' is blocked"):
        final(mechanism([link("a", ORIGIN)], [joint("prismatic", "a", axis=X, limits=(0, 0.5), motor={"speed": 1})]))

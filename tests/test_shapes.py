"""Bodies of any shape against closed forms, as grains and as named bodies."""

import math

import numpy as np
import pytest
from scenes import DENSITY, FLOOR, D, G, block, body, final, follow, one, revolved, scene, spheres, turn
from scipy.spatial.transform import Rotation
from validation.bodies import arch_stands, painleve, rocking

from hpcgran import (
    Box,
    Capsule,
    Clump,
    Compound,
    Cone,
    Cylinder,
    Ellipsoid,
    Grains,
    Hull,
    InputError,
    Scene,
    Simulation,
)

mpi = pytest.mark.mpi
BLOCK = (0.2, 0.2, 0.05)
STONE = Hull(points=np.random.default_rng(1).normal(size=(12, 3)))
DUMBBELL = Clump(spheres=[[-0.6, 0, 0, 1], [0.6, 0, 0, 1]])
BENT = Compound(parts=[Box(size=(2, 1, 1)), Cylinder(radius=0.4, length=1.5, position=(0.5, 0, 1))])
ALL = Box(size=(3, 2, 1)), Capsule(radius=1, length=2), Cylinder(radius=1, length=2), Cone(radius=1, length=2)
ALL += Ellipsoid(size=(3, 2, 2)), STONE, DUMBBELL, BENT


def slope(degrees):
    return G * math.sin(math.radians(degrees)), 0, -G * math.cos(math.radians(degrees))


def rotations(quaternions):
    return Rotation.from_quat(np.asarray(quaternions)[..., [1, 2, 3, 0]])


@mpi
def test_a_low_block_slides_to_rest_and_never_rises(kind):
    log = follow(scene(**one(kind, BLOCK, (0, 0, 0.025), (4, 0, 0)), friction=0.4), 1.2, frames=True)
    assert log["position"][-1, 0, 0] == pytest.approx(16 / (0.8 * G), rel=0.01)
    assert np.abs(log["position"][:, 0, 2] - 0.025).max() < 2e-5
    assert np.abs(log["velocity"][-1]).max() < 1e-5


def test_a_block_holds_within_the_cone_and_slides_beyond_it(kind):
    held = final(scene(**one(kind, BLOCK, (0, 0, 0.025)), gravity=slope(20), duration=60 if kind == "body" else 20))
    assert abs(held.position[0, 0]) < 1e-5
    sliding = final(scene(**one(kind, BLOCK, (0, 0, 0.025)), gravity=slope(30), dt=0.005))
    assert sliding.velocity[0, 0] == pytest.approx(0.657, rel=2e-3)


@pytest.mark.parametrize(("degrees", "slips"), [(16, False), (17.5, True)])
def test_a_wall_and_a_fixed_body_have_one_threshold(kind, degrees, slips):
    keys = one(kind, BLOCK, (0, 0, 0.025)) | {
        "gravity": slope(degrees),
        "friction": 0.6,
        "wall_friction": 0.3,
        "dt": 0.005,
    }
    on_wall = final(scene(**keys))
    keys["bodies"] = [*keys.get("bodies", ()), body("slab", (0, 0, -0.5), (4, 4, 1), "wall", fixed=True)]
    on_body = final(scene(**keys, walls=()))
    assert (on_wall.velocity[0, 0] > 0.05) == slips
    assert on_body.velocity[0, 0] == pytest.approx(on_wall.velocity[0, 0], abs=1e-3)


def test_a_tumbling_box_keeps_its_angular_momentum(kind):
    size, spin = np.array([0.3, 0.2, 0.1]), np.array([0.3, 6.0, 0.2])
    inertia = (size @ size - size**2) / 12
    simulation, flips = (
        Simulation(scene(**one(kind, tuple(size), (0, 0, 0), spin=tuple(spin)), walls=(), gravity=(0, 0, 0))),
        set(),
    )
    for _ in range(50):
        simulation.run(steps=200)
        frame = simulation.frame()
        own = rotations(frame.orientation[0]).apply(frame.angular_velocity[0], inverse=True)
        np.testing.assert_allclose(
            rotations(frame.orientation[0]).apply(inertia * own), inertia * spin, atol=1e-3 * inertia[1] * 6
        )
        assert simulation.last["energy.kinetic"] == pytest.approx(frame.mass[0] * inertia @ spin**2 / 2, rel=1e-3)
        flips.add(own[1] > 0)
    assert flips == {True, False}, "it turns over about its middle axis"


@pytest.mark.slow
def test_thirty_boxes_stand_for_a_minute(kind):
    random = np.random.default_rng(2)
    places = np.column_stack([random.uniform(-0.005, 0.005, (30, 2)), 0.1 + 0.2 * np.arange(30)])
    turns = [turn(angle, (0, 0, 1)) for angle in random.uniform(-0.1, 0.1, 30)]
    keys = {"grains": [Grains(material="grain", shape=Box(size=(0.2,) * 3), positions=places, orientations=turns)]}
    if kind == "body":
        keys = {"bodies": [body(f"b{k}", tuple(places[k]), (0.2,) * 3, orientation=turns[k]) for k in range(30)]}
    simulation = Simulation(scene(**keys))
    simulation.run(60)
    np.testing.assert_allclose(simulation.frame().position, places, atol=0.01)
    assert np.abs(simulation.frame().velocity).max() < 0.01
    assert simulation.last["wall.floor.force"][2] == pytest.approx(-30 * DENSITY * 0.008 * G, rel=0.01)


def test_a_rod_past_painleves_limit_has_finite_impulses_and_gains_no_energy(kind):
    impulse, gain = painleve(kind)
    assert 0.03 < impulse < 3, "it jams, in one blow of finite size"
    assert gain < 1e-3


def test_a_spinning_ellipse_lands_with_bounded_overlap(kind):
    log = follow(
        scene(**one(kind, Ellipsoid(size=(8, 4, 4)), (0, 0, 8), spin=(0, 3, 0)), friction=0.3, dt=0.05), 20, frames=True
    )
    energy = log["energy.kinetic"] + log["energy.potential"]
    assert log["overlap.max"].max() < 0.005
    assert energy.max() <= 1.001 * energy[0]
    assert log["position"][:, 0, 2].min() == pytest.approx(2, abs=0.02)


def test_a_rocking_block_loses_speed_as_housner_says(kind):
    ours, housner = rocking(kind)
    assert ours == pytest.approx(housner, abs=0.01)


def test_an_arch_needs_its_least_thickness():
    assert arch_stands(0.111)
    assert not arch_stands(0.104)


def test_the_shipped_arch_stands():
    simulation = Simulation(Scene.load("arch"))
    start = simulation.frame().position
    simulation.run(1)
    np.testing.assert_allclose(simulation.frame().position, start, atol=2e-3)


@mpi
def test_a_heap_of_every_shape_rests_on_its_walls():
    tables = [Grains(material="grain", shape=shape, diameter=D, count=12, fill="vessel") for shape in ALL]
    walls = [revolved((0.2, 1.5), (0.2, 0.05), (0.1, 0), (0, 0))]
    simulation = Simulation(scene(*tables, walls=walls, law={"rolling_friction": 0.05}))
    log, frame = follow(simulation, 0.4), simulation.frame()
    assert len(frame) == 96
    assert frame.mass.sum() == pytest.approx(96 * DENSITY * math.pi / 6 * D**3)
    np.testing.assert_allclose(
        log["wall.vessel.force"][-30:].mean(axis=0), (0, 0, -frame.mass.sum() * G), atol=0.02 * frame.mass.sum() * G
    )
    assert log["overlap.mean"][-30:].mean() < 3e-4
    assert frame.position[:, 2].min() > 0 < 0.2 - np.hypot(*frame.position[:, :2].T).max()


@mpi
@pytest.mark.slow
def test_a_poured_heap_of_flat_stones_is_still():
    """Faces that are nearly level with each other meet in more points than a patch keeps."""
    points = np.random.default_rng(2).normal(size=(24, 3))
    flake = Hull(points=points / np.linalg.norm(points, axis=1)[:, None] * (1, 0.8, 0.25))
    stones = Grains(material="grain", shape=flake, diameter=D, count=120, fill="vessel")
    simulation = Simulation(scene(stones, walls=[revolved((0.2, 1.5), (0.2, 0), (0, 0))]))
    simulation.run(0.5)
    log = follow(simulation, 0.2)
    assert log["overlap.max"].max() < 5e-4
    assert np.linalg.norm(simulation.frame().velocity, axis=1).max() < 0.002 * math.sqrt(G * D)


@mpi
@pytest.mark.slow
def test_a_deep_bed_of_plates_does_not_hop():
    plates = Grains(material="grain", shape=Box(size=(6, 5, 1)), diameter=D, count=1000, fill="floor")
    simulation = Simulation(scene(plates, domain={"periodic": {"x": (0, 6.5 * D), "y": (0, 6.5 * D)}}))
    simulation.run(0.3)
    log, frame = follow(simulation, 0.2), simulation.frame()
    np.testing.assert_allclose(log["wall.floor.force"][:, 2], -frame.mass.sum() * G, rtol=0.01)
    assert np.median(np.linalg.norm(frame.velocity, axis=1)) < 0.001 * math.sqrt(G * D)


@mpi
@pytest.mark.parametrize("method", ["auto", "pgs", "pgj", "apgd", "spg"])
def test_a_gas_of_shapes_and_named_bodies_keeps_its_momentum(method):
    random = np.random.default_rng(4)
    points, velocity = block((6, 3, 3), 2 * D), random.normal(size=(54, 3)) * 0.6
    grains = [
        Grains(material="grain", shape=shape, diameter=D, positions=points[k:50:3], velocities=velocity[k:50:3])
        for k, shape in enumerate((ALL[0], ALL[1], DUMBBELL))
    ]
    named = [body(f"b{k}", tuple(points[k]), (0.08, 0.06, 0.05), velocity=tuple(velocity[k])) for k in range(50, 54)]
    domain = {"periodic": {"x": (0, 12 * D), "y": (0, 6 * D), "z": (0, 6 * D)}}
    simulation = Simulation(
        scene(
            *grains,
            bodies=named,
            walls=(),
            gravity=(0, 0, 0),
            domain=domain,
            solver={"method": method},
            law={"spinning_friction": 0.1},
        )
    )
    start, log = simulation.frame(), follow(simulation, 0.3)
    end = simulation.frame()
    np.testing.assert_allclose(end.mass @ end.velocity, start.mass @ start.velocity, atol=2e-5)
    assert log["energy.kinetic"][-1] < 0.8 * log["energy.kinetic"][0]
    assert np.diff(log["energy.kinetic"]).max() < 2e-3 * log["energy.kinetic"][0]
    assert not np.allclose(end.velocity[50:], start.velocity[50:], atol=0.05)


@pytest.mark.parametrize("shape", [(0.1, 0.1, 0.002), Capsule(radius=0.002, length=0.2)], ids=["plate", "needle"])
def test_a_fast_thin_body_does_not_pass_a_thin_one(kind, shape):
    keys = one(kind, shape, (0, 0, 1), (0, 0, -30), orientation=turn(0.3, (1, 1, 0)))
    keys["bodies"] = [*keys.get("bodies", ()), body("sheet", (0, 0, 0), (20, 20, 0.001), fixed=True)]
    assert follow(scene(**keys, walls=(), dt=0.01), 0.3, frames=True)["position"][:, 0, 2].min() > 0


@mpi
def test_a_light_plate_carries_a_bed_and_a_heavy_one_rests_on_it():
    plates = [
        body("tray", (0.18, 0.18, 0.005), (0.5, 0.5, 0.01), mass=0.5),
        body("lid", (0.18, 0.18, 0.15), (0.4, 0.4, 0.04), mass=200.0),
    ]
    simulation = Simulation(scene(spheres(block((6, 6, 2)) + (0, 0, 0.01)), bodies=plates))
    log, frame = follow(simulation, 0.6), simulation.frame()
    assert log["wall.floor.force"][-1, 2] == pytest.approx(-frame.mass.sum() * G, rel=0.01)
    assert log["body.lid.force"][-1, 2] == pytest.approx(200 * G, rel=0.01)
    assert frame.body("lid").position[2] == pytest.approx(0.15, abs=3e-4)
    contacts = simulation.contacts()
    assert contacts.force[contacts.second == frame.body("lid").id, 2].sum() == pytest.approx(-200 * G, rel=0.01)


def test_groups_pass_through_each_other_only():
    tables = [spheres([(x, 0, 0.2)], group=group) for x, group in ((0, "fines"), (1, None))]
    sieve = body("sieve", (0.5, 0, 0.1), (2, 1, 0.02), fixed=True, group="sieves")
    ghost = body("ghost", (3, 0, 0.2), (0.1,) * 3, group="ghosts")
    floor = FLOOR.model_copy(update={"group": "ground"})
    frame = final(
        scene(
            *tables,
            bodies=[sieve, ghost],
            walls=[floor],
            collisions={"ignore": [["fines", "sieves"], ["ground", "ghosts"]]},
        )
    )
    np.testing.assert_allclose(frame.position[:, 2], (D / 2, 0.11 + D / 2, 0.1, 0.2 - G / 2), atol=0.03)


@pytest.mark.parametrize("scale", [1e-3, 1e2])
def test_there_is_no_hidden_length(kind, scale):
    def landing(s):
        keys = one(kind, Hull(points=STONE.points * 0.05 * s), (0, 0, 0.3 * s), (s, 0, 0), (0, 5, 1))
        return (
            follow(scene(**keys, gravity=(0, 0, -G * s), law={"restitution": 0.3}), 0.35, frames=True)["position"] / s
        )

    np.testing.assert_allclose(landing(scale), landing(1), atol=1e-4)


def test_bodies_that_start_deep_in_each_other_are_refused_by_name():
    with pytest.raises(InputError, match=r"bodies\[0\]: 'a' overlaps 'b' by"):
        Simulation(scene(bodies=[body("a", (0, 0, 1), (1, 1, 1)), body("b", (0.5, 0, 1), (1, 1, 1))]))
    with pytest.raises(InputError, match=r"grain 0 at .* overlaps 'a' by"):
        Simulation(scene(spheres([(0, 0, 1)]), bodies=[body("a", (0, 0, 1), (1, 1, 1))]))
    with pytest.raises(InputError, match=r"grain 0 at .* overlaps wall 'floor' by"):
        Simulation(scene(**one("grain", (1, 1, 1), (0, 0, 0.2))))
    with pytest.raises(InputError, match=r"grains\[0\].shape: has no volume"):
        Simulation(scene(**one("grain", Hull(points=block((2, 2, 1))), (0, 0, 1))))

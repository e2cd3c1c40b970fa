"""A body that passes clear of an obstacle is not deflected, and one that hits it meets the true normal."""

import math

import numpy as np
import pytest
from scenes import D, G, R, body, final, one, revolved, scene, spheres, write_obj

from hpcgran import Box, Grains, Mesh, Simulation, Sphere
from hpcgran.geometry.surfaces import Surface

DT, CLEAR = 0.004, 0.01 * D
BALL, CUBE = Sphere(diameter=D), Box(size=(D, D, D))
MOVERS = [("grain", BALL), ("body", BALL), ("grain", CUBE), ("body", CUBE)]
movers = pytest.mark.parametrize(("kind", "shape"), MOVERS, ids=["sphere", "named sphere", "cube", "named cube"])


def as_mesh(tmp_path, surface):
    return Mesh(file=write_obj(tmp_path / "wall.obj", *surface), material="wall")


def flight(kind, shape, start, velocity, duration, bodies=(), **keys):
    """Return the last position and velocity of one body, which is elastic and weightless unless the keys differ."""
    mover = one(kind, shape, tuple(start), tuple(velocity))
    mover["bodies"] = [*mover.get("bodies", ()), *bodies]
    keys = {"walls": (), "law": {"restitution": 1}, "gravity": (0, 0, 0)} | keys
    frame = final(scene(duration=duration, dt=DT, **mover, **keys))
    return frame.position[0], frame.velocity[0]


def obstacle(name, tmp_path):
    """Return the keys of an obstacle at z = 0 whose side nearest the z axis is at x = 0, and which lies beyond it."""
    plate = Surface.of_grid(np.array([[(x, y, 0) for y in (-D, 0.3 * D, D)] for x in (0, D, 2 * D)], float))
    return {
        "ball": lambda: {"bodies": [body("peg", (R, 0, 0), BALL, fixed=True)]},
        "box": lambda: {"bodies": [body("peg", (R, 0, 0), CUBE, fixed=True)]},
        "post": lambda: {"walls": [revolved((0, 0), (D, 0), (D, -D), centre=(D, 0))]},
        "tube": lambda: {"walls": [revolved((60 * D, 0), (60 * D, -D), centre=(-60 * D, 0))]},
        "plate": lambda: {"walls": [as_mesh(tmp_path, plate)]},
    }[name]()


@movers
@pytest.mark.parametrize("name", ["ball", "box", "post", "tube", "plate"])
def test_a_falling_body_that_passes_clear_is_not_deflected(kind, shape, name, tmp_path):
    for travel, phase in (0.15, 0.3), (0.7, 0.1), (0.7, 0.6), (5, 0.45):
        steps, speed = math.ceil(2 / travel), travel * D / DT
        start = (-R - CLEAR, 0, (steps + phase) * travel * D)
        keys = obstacle(name, tmp_path) | {"gravity": (0, 0, -G)}
        position, velocity = flight(kind, shape, start, (0, 0, -speed), 2 * (steps + 1) * DT, **keys)
        assert position[2] < -D
        assert velocity == pytest.approx((0, 0, -speed - 2 * (steps + 1) * DT * G), abs=1e-4 * speed)


@movers
@pytest.mark.parametrize("name", ["ball", "box", "post", "plate"])
def test_a_fast_body_that_overlaps_the_edge_is_stopped_or_deflected(kind, shape, name, tmp_path):
    """A sphere on a sharp edge, or on a ball, is reflected about the normal at the point of impact."""
    speed, sine = 3 * D / DT, 0.6
    offset = 0.3 * D if shape is CUBE else R - sine * D if name == "ball" else -sine * R
    keys = obstacle(name, tmp_path) | {"friction": 0}
    _, velocity = flight(kind, shape, (offset, 0, 5.4 * D), (0, 0, -speed), 4 * DT, **keys)
    if shape is CUBE:
        assert velocity[2] > -0.6 * speed
    else:
        normal = np.array([-sine, 0, 0.8])
        assert velocity / speed == pytest.approx(np.array([0, 0, -1]) + 1.6 * normal, abs=2e-3)


@pytest.mark.mpi
@pytest.mark.parametrize("shape", [BALL, CUBE], ids=["spheres", "cubes"])
def test_grains_pass_each_other(shape):
    k = np.arange(16)
    side, speed = 1 - 2 * (k % 2), (0.2 + k // 2 * 0.2) * D / DT
    positions = np.column_stack([-side * (1.5 + 0.07 * k) * D, k // 2 * 3 * D, side * (D + CLEAR) / 2])
    velocities = np.column_stack([side * speed, 0 * k, 0 * k])
    size = {"diameter": D} if shape is BALL else {"shape": shape, "orientations": [(1, 0, 0, 0)] * 16}
    grains = Grains(material="grain", positions=positions, velocities=velocities, **size)
    frame = final(scene(grains, walls=(), law={"restitution": 1}, gravity=(0, 0, 0), dt=DT, duration=16 * DT))
    assert frame.velocity[np.argsort(frame.id)] == pytest.approx(velocities, abs=1e-4)


@pytest.mark.mpi
def test_fast_spheres_exchange_momentum_along_the_line_of_impact():
    speed, normal = 2 * D / DT, np.array([0.6, 0.8, 0])
    grains = spheres([(-3.3 * D, -0.8 * D, 0), (0, 0, 0)], [(speed, 0, 0), (0, 0, 0)])
    keys = {"walls": (), "law": {"restitution": 1}, "friction": 0, "gravity": (0, 0, 0)}
    frame = final(scene(grains, dt=DT, duration=3 * DT, **keys))
    assert frame.velocity[np.argmax(frame.id)] / speed == pytest.approx(0.6 * normal, abs=1e-3)


@movers
def test_a_body_that_slides_on_a_mesh_passes_a_post_of_the_same_mesh(kind, shape, tmp_path):
    floor = Surface.of_grid(np.array([[(x, y, 0) for y in (-1, 0.01, 1)] for x in np.linspace(-1, 1, 12)], float))
    post = Surface.revolved([(D, 0), (D, 2 * D)], 24, (0, D + R + CLEAR))
    keys = {"walls": [as_mesh(tmp_path, Surface.joined([floor, post]))], "friction": 0, "gravity": (0, 0, -G)}
    for speed in 2, 11:
        _, velocity = flight(kind, shape, (-0.21, 0, R), (speed, 0, 0), 0.44 / speed, **keys)
        assert velocity == pytest.approx((speed, 0, 0), abs=1e-3)


def test_a_sphere_that_clears_one_side_of_an_opening_hits_the_other(kind):
    """Its path crosses the opening off the axis, and meets the plate beyond within the same step."""
    velocity = np.array([8, 0, -0.8]) * D / DT
    keys = {"walls": [revolved((2 * D, 0), (30 * D, 0))], "friction": 0}
    _, after = flight(kind, BALL, (-2.6 * D, 1.2 * D, 1.1 * D), velocity, 2 * DT, **keys)
    assert after == pytest.approx(velocity * (1, 1, -1), abs=0.01)


@pytest.mark.parametrize("wall", ["revolved", "mesh"])
def test_a_pebble_keeps_its_energy_in_a_bowl(kind, wall, tmp_path):
    """In half a swing it loses little more than the ½ |Δv|² of each step, which is 3 % in all."""
    angle = np.radians(np.arange(61) - 0.5)
    profile = np.column_stack([0.5 * np.sin(angle), -0.5 * np.cos(angle)])
    both = np.vstack([profile[:1:-1] * (-1, 1), profile])
    trough = Surface.of_grid(np.array([[(x, y, z) for y in (-0.1, 0.2)] for x, z in both]))
    walls = [as_mesh(tmp_path, trough) if wall == "mesh" else revolved((0, profile[1, 1]), *profile[1:].tolist())]
    start = 0.4699 * math.sqrt(0.5)
    simulation = Simulation(scene(walls=walls, friction=0, duration=0.7, **one(kind, BALL, (start, 0, -start))))
    simulation.run()
    frame = simulation.frame()
    energy = 0.5 * (frame.velocity[0] ** 2).sum() + G * (frame.position[0, 2] + 0.47)
    assert 0.95 < energy / (G * (0.47 - start)) < 1

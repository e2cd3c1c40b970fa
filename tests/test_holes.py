"""The edge of a hole in a revolved wall is solid, with no second wall to line it."""

import math

import numpy as np
import pytest
from scenes import D, G, R, block, final, follow, one, revolved, scene, spheres

from hpcgran import Box, Sphere

BALL, CUBE, DT = Sphere(diameter=D), Box(size=(D, D, D)), 0.004
CENTRE = np.array([0.3, 0.1])


def pierced(slope, radius, points=2, more=()):
    """A floor or a cone, z = slope r, with a hole at CENTRE."""
    holes = [{"centre": tuple(centre), "radius": radius} for centre in (CENTRE, *more)]
    return revolved(*[(r, slope * r) for r in np.linspace(0, 0.6, points).tolist()], holes=holes)


def drop(kind, shape, wall, x, y, height, speed=10):
    """Return the velocity, over its speed, of a smooth elastic body that was thrown down at (x, y) past `height`."""
    mover = one(kind, shape, (x, y, height + 0.17), (0, 0, -speed))
    keys = {"law": {"restitution": 1}, "friction": 0, "gravity": (0, 0, 0)}
    return final(scene(walls=[wall], dt=DT, duration=0.24 / speed, **mover, **keys)).velocity[0] / speed


@pytest.mark.parametrize(("slope", "points"), [(0, 2), (0.5, 2), (0.5, 14)])
def test_a_sphere_is_reflected_by_the_rim_or_passes_it(kind, slope, points):
    wall, around = pierced(slope, 0.15, points), np.linspace(0, math.tau, 100_000)
    rim = CENTRE + 0.15 * np.column_stack([np.cos(around), np.sin(around)])
    rim = np.column_stack([rim, slope * np.hypot(*rim.T)])
    for angle in 0.3, 2.0, 4.5:
        out = np.array([math.cos(angle), math.sin(angle)])
        at = CENTRE + (0.15 - 0.8 * R) * out
        rise = np.sqrt(np.maximum(R**2 - ((rim[:, :2] - at) ** 2).sum(axis=1), 0))
        first = np.where(rise > 0, rim[:, 2] + rise, -1).argmax()
        normal = np.array([*(at - rim[first, :2]), rise[first]]) / R
        reflected = 2 * normal[2] * normal - (0, 0, 1)
        assert drop(kind, BALL, wall, *at, rim[first, 2] + 0.03) == pytest.approx(reflected, abs=3e-3)
        clear = CENTRE + (0.15 - 1.02 * R) * out
        assert drop(kind, BALL, wall, *clear, rim[first, 2] - 0.03) == pytest.approx((0, 0, -1), abs=1e-4)


@pytest.mark.parametrize("slope", [0, 0.5])
def test_a_cube_is_caught_by_the_rim_or_passes_it(kind, slope):
    wall = pierced(slope, 0.15)
    for clearance in 0.01 * D, -0.1 * D:
        x = CENTRE[0] + math.sqrt((0.15 - clearance) ** 2 - R**2) - R
        change = drop(kind, CUBE, wall, x, CENTRE[1], slope * 0.45) - (0, 0, -1)
        assert np.abs(change).max() < 1e-4 if clearance > 0 else np.abs(change).max() > 0.2


def test_a_sphere_rests_in_a_hole_that_is_too_small_for_it(kind):
    start = (CENTRE[0] + 0.1 * R, CENTRE[1] - 0.05 * R, R)
    frame = final(scene(walls=[pierced(0, 0.8 * R)], friction=0, duration=0.6, **one(kind, BALL, start)))
    assert frame.position[0] == pytest.approx((*CENTRE, 0.6 * R), abs=1e-3 * D)
    assert np.abs(frame.velocity).max() < 1e-3 * math.sqrt(G * D)


def test_a_plank_rests_across_a_hole(kind):
    """Its middle is over the hole, and only its ends lie on the floor."""
    plank = one(kind, (0.24, 0.02, 0.02), (*CENTRE, 0.011))
    frame = final(scene(walls=[pierced(0, 0.1)], duration=0.2, **plank))
    assert frame.position[0] == pytest.approx((*CENTRE, 0.01), abs=1e-4)


def test_the_cusp_between_two_holes_is_solid(kind):
    wall, cusp = pierced(0, 0.1, more=[CENTRE + (0.12, 0)]), CENTRE + (0.06, 0.08)
    assert drop(kind, BALL, wall, cusp[0], cusp[1] - 0.6 * R, 0.03) == pytest.approx((0, -0.96, 0.28), abs=1e-3)
    assert drop(kind, BALL, wall, cusp[0] + 0.04, CENTRE[1], 0) == pytest.approx((0, 0, -1), abs=1e-4)


def test_the_slot_that_a_hole_cuts_in_a_cylinder_has_solid_sides(kind):
    wall = revolved((0.5, -1), (0.5, 1), holes=[{"centre": (0.5, 0), "radius": 0.1}])
    mover = one(kind, BALL, (0.3, math.sqrt(0.1**2 - 0.01**2) - 0.6 * R, 0), (10, 0, 0))
    keys = {"law": {"restitution": 1}, "friction": 0, "gravity": (0, 0, 0)}
    frame = final(scene(walls=[wall], dt=DT, duration=6 * DT, **mover, **keys))
    assert frame.velocity[0] == pytest.approx((-2.8, -9.6, 0), abs=0.01)


@pytest.mark.mpi
def test_a_bed_drains_as_it_does_through_a_hole_that_is_lined():
    vessel = revolved((0.36, 1), (0.36, 0), (0, 0), holes=[{"centre": (0.1, 0.05), "radius": 0.2}])
    lining = revolved((0.2, 0), (0.2, -0.001), centre=(0.1, 0.05), name="lining")
    bed = spheres(block((7, 7, 8), 1.1 * D, 0.04 * D) - (3.85 * D, 3.85 * D, 0))
    logs = [
        follow(scene(bed, walls=walls, duration=0.6, outlets=[{"below": -0.1}]))
        for walls in ([vessel], [vessel, lining])
    ]
    bare, lined = (392 - log["bodies"][-1] for log in logs)
    assert bare == pytest.approx(lined, rel=0.08)
    assert lined > 100

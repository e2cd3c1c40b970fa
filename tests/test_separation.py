"""Distances, normals and depths between every two shapes, against the Flexible Collision Library and by definition."""

import itertools
import math

import fcl
import numpy as np
import pytest
from scenes import body, scene
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from hpcgran import Box, Capsule, Clump, Compound, Cone, Cylinder, Ellipsoid, Hull, Sphere
from hpcgran.backend import Cpu
from hpcgran.circulation.clearance import at_rest
from hpcgran.collision import manifold_points, shapes
from hpcgran.collision.detection import CandidatePairs, Lookahead
from hpcgran.geometry.catalogue import catalogue_of
from hpcgran.geometry.solids import Solid
from hpcgran.model.model import host_tables
from hpcgran.model.scales import Scales

POINTS = np.random.default_rng(3).normal(size=(14, 3)) * (0.4, 0.3, 0.25)
CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


def polytope(points):
    hull = ConvexHull(points)
    inward = (
        np.einsum(
            "ij,ij->i", np.cross(*np.diff(points[hull.simplices], axis=1).transpose(1, 0, 2)), hull.equations[:, :3]
        )
        < 0
    )
    faces = np.where(inward[:, None], hull.simplices[:, ::-1], hull.simplices)
    return fcl.Convex(points, len(faces), np.insert(faces, 0, 3, axis=1).ravel())


def across(d):
    return np.hypot(d[..., 0], d[..., 1])


SHAPES = {  # ours, the library's, and how far it reaches along unit vectors
    "sphere": (Sphere(radius=0.4), fcl.Sphere(0.4), lambda d: 0.4 + 0 * d[..., 0]),
    "box": (Box(size=(1, 0.6, 0.4)), fcl.Box(1, 0.6, 0.4), lambda d: np.abs(d) @ (0.5, 0.3, 0.2)),
    "capsule": (Capsule(radius=0.2, length=0.8), fcl.Capsule(0.2, 0.8), lambda d: 0.2 + 0.4 * np.abs(d[..., 2])),
    "cylinder": (
        Cylinder(radius=0.3, length=0.8),
        fcl.Cylinder(0.3, 0.8),
        lambda d: 0.3 * across(d) + 0.4 * np.abs(d[..., 2]),
    ),
    "cone": (
        Cone(radius=0.4, length=0.8),
        fcl.Cone(0.4, 0.8),
        lambda d: np.maximum(0.4 * (across(d) - d[..., 2]), 0.4 * d[..., 2]),
    ),
    "ellipsoid": (
        Ellipsoid(size=(1, 0.6, 0.4)),
        fcl.Ellipsoid(0.5, 0.3, 0.2),
        lambda d: np.linalg.norm(d * (0.5, 0.3, 0.2), axis=-1),
    ),
    "hull": (Hull(points=POINTS), polytope(POINTS), lambda d: (d @ POINTS.T).max(axis=-1)),
}
PAIRS = list(itertools.combinations_with_replacement(SHAPES, 2))
SCENE = scene(bodies=[body(name, (0, 0, 0), each[0]) for name, each in SHAPES.items()], walls=())
KINDS = {table.name: catalogue_of(SCENE).number(table) for table in SCENE.bodies}
TABLES = host_tables(SCENE, Scales(0, 1.0, 1.0, 1.0, 0.0, 1.0))


def nearest(names, origins, turns):
    """For rows of two poses: each pair's least gap, its normal, and all the points of its patch."""
    kinds, count = [catalogue_of(SCENE).kinds[KINDS[name]] for name in names] * len(origins), len(origins)
    centres = origins.reshape(-1, 3) + turns.apply([kind.centre for kind in kinds])
    placed = at_rest(
        centres,
        np.array([kind.radius for kind in kinds]),
        [KINDS[name] for name in names] * count,
        turns.as_quat()[:, [3, 0, 1, 2]],
    )
    placed.places[:, shapes.ENVELOPE] = 5
    lists = (np.arange(2 * count + 1) + 1) // 2, 2 * np.arange(count) + 1, np.zeros(count)
    candidates = CandidatePairs(
        *(each.astype(np.int32) for each in lists), np.zeros((1, 3)), *np.zeros((2, 0, 6)), np.zeros(0, int), False, 0
    )
    found, _ = manifold_points.PointDetector(Cpu(), 2 * count).find(
        TABLES, placed, placed, candidates, Lookahead(0.0, 0.0), manifold_points.no_cached_points(Cpu())
    )
    for k in range(count):
        rows = found.values[found.body == 2 * k]
        assert 1 <= len(rows) <= 4
        yield (
            rows[:, manifold_points.GAP].min(),
            rows[0, manifold_points.NORMAL :][:3],
            rows[:, manifold_points.ARM :][:, :3] + centres[2 * k],
        )


def clearance(names, origins, turns, normals):
    """The gap between the two shapes' shadows on each normal. The signed distance is its greatest."""
    reaches = (
        SHAPES[names[0]][2](turns[0].apply(-normals, inverse=True)),
        SHAPES[names[1]][2](turns[1].apply(normals, inverse=True)),
    )
    return normals @ (origins[0] - origins[1]) - reaches[0] - reaches[1]


def check(names, origins, turns):
    directions, compared = Rotation.random(1500, random_state=1).apply((0, 0, 1)), 0
    for k, (gap, normal, points) in enumerate(nearest(names, origins, turns)):
        pose = origins[k], turns[2 * k : 2 * k + 2]
        slack = 2e-5 if gap > -0.02 else 0.02 * -gap  # deep in a round shape, the polytope runs out of vertices
        assert clearance(names, *pose, normal[None])[0] == pytest.approx(gap, abs=slack)
        beside = normal + 0.01 * directions[:50]
        assert (
            clearance(names, *pose, np.vstack([directions, beside / np.linalg.norm(beside, axis=1)[:, None]])).max()
            <= gap + slack
        )
        local = pose[1][0].apply(points - origins[k, 0], inverse=True)
        assert (local @ directions.T - SHAPES[names[0]][2](directions)).max() < 2e-3 + slack, (
            "the points lie on the first"
        )
        theirs = [
            fcl.CollisionObject(SHAPES[name][1], fcl.Transform(pose[1][n].as_matrix(), origins[k, n]))
            for n, name in enumerate(names)
        ]
        if gap > 1e-3:
            result = fcl.DistanceResult()
            assert fcl.distance(*theirs, fcl.DistanceRequest(), result) == pytest.approx(gap, abs=3e-3)
            compared += 1
        elif gap < -1e-3:
            assert fcl.collide(
                *theirs, fcl.CollisionRequest(enable_contact=True, num_max_contacts=8), result := fcl.CollisionResult()
            )
            if set(names) <= {"box", "sphere"}:  # where the library has closed forms; it favours a box's faces by 5 %
                assert max(each.penetration_depth for each in result.contacts) == pytest.approx(
                    -gap, rel=0.06, abs=1e-6
                ) or names == ("box", "box")
    return compared


@pytest.mark.parametrize("names", PAIRS, ids="-".join)
def test_random_pairs_far_near_and_deep(names):
    random, turns = np.random.default_rng(5), Rotation.random(80, random_state=2)
    origins = random.normal(size=(40, 2, 3)) * 0.35
    assert check(names, origins, turns) > 5
    for wanted in (1e-6, 0.0, -1e-4):
        moves = [normal * (wanted - gap) for gap, normal, _ in nearest(names, origins, turns)]
        check(names, origins + np.stack([moves, np.zeros((40, 3))], axis=1), turns)


@pytest.mark.parametrize("names", PAIRS, ids="-".join)
def test_poses_that_are_aligned_touching_or_concentric(names):
    quarter = Rotation.create_group("O")
    shifts = [
        (0, 0, 0),
        *(np.eye(3)[axis] * step for axis in range(3) for step in (0.4, 0.6, 0.8, 1.0)),
        (0.5, 0.3, 0.4),
        (1, 0.6, 0.4),
    ]
    poses = list(itertools.product(shifts, (0, 4, 13)))
    turns = Rotation.concatenate([quarter[n] for _, k in poses for n in (k, 0)])
    origins = np.array([[shift, (0, 0, 0)] for shift, _ in poses], float)
    directions = np.vstack([np.eye(3), -np.eye(3), Rotation.random(1500, random_state=1).apply((0, 0, 1))])
    for k, (gap, normal, _) in enumerate(nearest(names, origins, turns)):
        gaps, slack = (
            clearance(names, origins[k], turns[2 * k : 2 * k + 2], np.vstack([normal, directions])),
            2e-5 + 0.03 * max(-gap, 0),
        )
        assert gaps[0] == pytest.approx(gap, abs=slack)
        assert gaps.max() <= gap + slack


@pytest.mark.parametrize("name", SHAPES)
def test_mass_centre_and_inertia_agree_with_sampling(name):
    solid, points = Solid(SHAPES[name][0]), np.random.default_rng(1).uniform(-1.3, 1.3, (1_500_000, 3))
    points = points[solid.pieces[0].contains(points)]
    spread = np.cov(points.T)
    assert solid.volume == pytest.approx(len(points) / 1_500_000 * 2.6**3, rel=0.03)
    np.testing.assert_allclose(solid.centre, points.mean(axis=0), atol=0.01)
    np.testing.assert_allclose(solid.gyration, np.trace(spread) * np.eye(3) - spread, atol=0.003)
    assert solid.surface.moments()[0, 0] == pytest.approx(solid.volume, rel=0.05)


def test_parts_that_overlap_count_once():
    lens = math.pi * (4 + 1) * (2 - 1) ** 2 / 12
    assert Solid(Clump(spheres=[[0, 0, 0, 1], [1, 0, 0, 1]])).volume == pytest.approx(8 / 3 * math.pi - lens, rel=1e-3)
    parts = Solid(Compound(parts=[Box(size=(2, 1, 1), position=(x, 0, 0)) for x in (0, 1)], position=(0, 0, 2)))
    whole = Solid(Hull(points=CORNERS * (1.5, 0.5, 0.5) + (0.5, 0, 2)))
    assert (parts.volume, whole.volume) == pytest.approx((3, 3), rel=1e-3)
    np.testing.assert_allclose([parts.centre, whole.centre], [(0.5, 0, 2)] * 2, atol=1e-3)
    np.testing.assert_allclose([parts.gyration, whole.gyration], [np.diag([2, 10, 10]) / 12] * 2, atol=1e-3)

"""Spheres against planes and revolved profiles.

A wall is a run of segments: one for a plane, and one for each edge of a revolved profile. A feature is a
segment seen along one of four meridians. The first is the sphere's own. The others matter only near the
axis, where a sphere sits in a funnel or a narrow tube and touches it on several sides at once.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcgran.backend import Device, Vec3, dot, inlined, kernel, vector
from hpcgran.scene import Plane, Wall
from hpcgran.state import FAR, Array

from .poses import COSINE, POSE, in_wall_frame, turned, widened

MERIDIANS = 4
_BLOCK = 16  # segments that share a bounding box
_ROUNDING = 1e-9  # of a radius: a corner nearer than this to a plane lies in it


class Walls(NamedTuple):
    """One row a segment, wall after wall."""

    shape: Array
    """(s, 6) float64. A plane: point, normal. An edge: (r, z) of both ends, and (x, y) of the axis."""
    links: Array
    """(s, 8) int32: whether it is a plane, the segments before and after it or -1, its material, its wall, whether
    that moves, and where its holes start and stop."""
    boxes: Array
    """(blocks, 4) float64: the least and greatest r and z of a block of segments."""
    blocks: Array
    """(blocks + 1,) int32: where each block starts. A block lies within one wall."""
    holes: Array
    """(h, 3) float64: x, y and radius."""
    poses: Array
    """(walls, POSE) float64, which the engine keeps up to date. At first every wall stands as the scene gives it."""
    moving: bool


IS_PLANE, BEFORE, AFTER, MATERIAL, WALL, MOVES, FIRST_HOLE, LAST_HOLE = range(8)


def tabulate(device: Device, walls: Sequence[Wall], materials: Sequence[str]) -> Walls:
    shape: list[tuple[float, ...]] = []
    links: list[tuple[int, ...]] = []
    boxes, blocks, holes, poses = [], [], list[tuple[float, ...]](), np.zeros((len(walls), POSE))
    poses[:, COSINE] = 1
    for number, wall in enumerate(walls):
        own = [(*hole.centre, hole.radius) for hole in getattr(wall, "holes", None) or ()]
        labels = materials.index(wall.material), number, bool(wall.motion), len(holes), len(holes) + len(own)
        first, holes = len(shape), holes + own
        if isinstance(wall, Plane):
            shape.append((*wall.point, *wall.unit_normal))
            links.append((1, -1, -1, *labels))
            boxes.append((-FAR, FAR, -FAR, FAR))
            blocks.append(first)
            continue
        edges, closed = len(wall.profile) - 1, wall.profile[0] == wall.profile[-1]
        for k in range(edges):
            shape.append((*wall.profile[k], *wall.profile[k + 1], *wall.centre))
            around = [first + n % edges if closed or 0 <= n < edges else -1 for n in (k - 1, k + 1)]
            links.append((0, *around, *labels))
        for k in range(0, edges, _BLOCK):
            r, z = zip(*wall.profile[k : k + _BLOCK + 1], strict=True)
            boxes.append((min(r), max(r), min(z), max(z)))
            blocks.append(first + k)
    arrays = (
        np.array(shape, np.float64).reshape(-1, 6),
        np.array(links, np.int32).reshape(-1, 8),
        np.array(boxes, np.float64).reshape(-1, 4),
        np.array([*blocks, len(shape)], np.int32),
        np.array(holes, np.float64).reshape(-1, 3),
        poses,
    )
    return Walls._make((*map(device.xp.asarray, arrays), any(wall.motion for wall in walls)))


@inlined
def _nearest(shape: Array, edge: int, r: float, z: float) -> tuple[float, float, float]:
    """From an edge's nearest point to (r, z), and how far along the edge's line (r, z) projects."""
    along_r, along_z = shape[edge, 2] - shape[edge, 0], shape[edge, 3] - shape[edge, 1]
    r, z = r - shape[edge, 0], z - shape[edge, 1]
    along = (r * along_r + z * along_z) / (along_r * along_r + along_z * along_z)
    clamped = min(max(along, 0.0), 1.0)
    return r - clamped * along_r, z - clamped * along_z, along


@inlined
def _from_line(shape: Array, edge: int, r: float, z: float) -> tuple[float, float]:
    """From an edge's whole line to (r, z)."""
    along_r, along_z = shape[edge, 2] - shape[edge, 0], shape[edge, 3] - shape[edge, 1]
    side = (r - shape[edge, 0]) * along_z - (z - shape[edge, 1]) * along_r
    side /= along_r * along_r + along_z * along_z
    return side * along_z, -side * along_r


@inlined
def _edge_contact(walls: Walls, edge: int, r: float, z: float, radius: float) -> tuple[float, float, bool]:
    """From an edge to (r, z), and whether that counts, given what the next edge already holds back.

    Without this a seam would be a bump, and a corner would be counted by both of its edges.
    """
    shape = walls.shape
    away_r, away_z, along = _nearest(shape, edge, r, z)
    at_end = along >= 1.0
    other = walls.links[edge, AFTER] if at_end else walls.links[edge, BEFORE]
    if other < 0 or 0.0 < along < 1.0:
        return away_r, away_z, True
    other_r, other_z, other_along = _nearest(shape, other, r, z)
    if other_along <= 0.0 if at_end else other_along >= 1.0:
        return away_r, away_z, at_end  # both are nearest at the corner, and the earlier edge takes it
    far = 0 if at_end else 2
    rise = max(
        (shape[edge, far] - r + other_r) * other_r + (shape[edge, far + 1] - z + other_z) * other_z,
        (other_r - away_r) * other_r + (other_z - away_z) * other_z,
    )
    if rise <= _ROUNDING * radius * radius:
        return away_r, away_z, False  # all of this edge lies behind the other's contact plane
    if 0.0 < other_along < 1.0:
        away_r, away_z = _from_line(shape, edge, r, z)  # in a hollow, the face is what will be met
    return away_r, away_z, True


@inlined
def _meridian(shape: Array, edge: int, turn: int, centre: Vec3) -> tuple[float, float, float, float]:
    """The direction (x, y) of a meridian, the centre's distance along it, and its distance from the axis."""
    x, y = centre.x - shape[edge, 4], centre.y - shape[edge, 5]
    r = math.sqrt(x * x + y * y)
    x, y = (x / r, y / r) if r > 0.0 else (1.0, 0.0)
    if turn == 0:
        return x, y, r, r
    if turn == 1:
        return -x, -y, -r, r
    return (-y, x, 0.0, r) if turn == 2 else (y, -x, 0.0, r)


@inlined
def _standing_contact(walls: Walls, feature: int, centre: Vec3, radius: float) -> tuple[Vec3, float]:
    edge, turn = feature // MERIDIANS, feature % MERIDIANS
    if walls.links[edge, IS_PLANE]:
        normal = vector(walls.shape, edge, 3)
        return normal, dot(centre - vector(walls.shape, edge, 0), normal) - radius
    x, y, r, from_axis = _meridian(walls.shape, edge, turn, centre)
    away_r, away_z, counts = _edge_contact(walls, edge, r, centre.z, radius)
    if not counts or (turn > 0 and r - away_r <= from_axis):
        return Vec3(0.0, 0.0, 1.0), FAR
    for hole in range(walls.links[edge, FIRST_HOLE], walls.links[edge, LAST_HOLE]):
        east, north = centre.x - away_r * x - walls.holes[hole, 0], centre.y - away_r * y - walls.holes[hole, 1]
        if east * east + north * north < walls.holes[hole, 2] ** 2:
            return Vec3(0.0, 0.0, 1.0), FAR
    distance = math.sqrt(away_r * away_r + away_z * away_z)
    if distance == 0.0:
        return Vec3(0.0, 0.0, 1.0), -radius
    return Vec3(away_r * x, away_r * y, away_z) * (1.0 / distance), distance - radius


@inlined
def wall_contact(walls: Walls, feature: int, centre: Vec3, radius: float) -> tuple[Vec3, float]:
    """The normal and gap of a sphere against a feature. The gap is FAR where another feature stands for it."""
    wall, moves = walls.links[feature // MERIDIANS, WALL], walls.links[feature // MERIDIANS, MOVES]
    normal, gap = _standing_contact(
        walls, feature, in_wall_frame(walls.poses, wall, centre) if moves else centre, radius
    )
    return turned(walls.poses, wall, normal, 1.0) if moves else normal, gap


@inlined
def _features_near(walls: Walls, point: Vec3, own_reach: float, out: Array, at: int, record: bool) -> int:
    """Count from `at` the features that a sphere within `own_reach` of `point` could touch."""
    for block in range(len(walls.boxes)):
        first, centre, reach = walls.blocks[block], point, own_reach
        if walls.moving and walls.links[first, MOVES]:
            wall = walls.links[first, WALL]
            centre, reach = in_wall_frame(walls.poses, wall, point), widened(walls.poses, wall, point, reach)
        if walls.links[first, IS_PLANE]:
            if dot(centre - vector(walls.shape, first, 0), vector(walls.shape, first, 3)) < reach:
                if record:
                    out[at] = first * MERIDIANS
                at += 1
            continue
        r = math.sqrt((centre.x - walls.shape[first, 4]) ** 2 + (centre.y - walls.shape[first, 5]) ** 2)
        box = walls.boxes[block]
        if max(box[0] - r, r - box[1], box[2] - centre.z, centre.z - box[3]) >= reach:
            continue
        for edge in range(first, walls.blocks[block + 1]):
            away_r, away_z, _ = _nearest(walls.shape, edge, r, centre.z)
            if away_r * away_r + away_z * away_z < reach * reach:
                for turn in range(MERIDIANS if r < reach else 1):
                    if record:
                        out[at] = edge * MERIDIANS + turn
                    at += 1
    return at


@kernel()
def _count_features(i: int, walls: Walls, position: Array, reach: Array, counts: Array) -> None:
    counts[i] = _features_near(walls, vector(position, i, 0), reach[i], counts, 0, False)


@kernel()
def _list_features(i: int, walls: Walls, position: Array, reach: Array, ends: Array, body: Array, out: Array) -> None:
    start = ends[i - 1] if i else 0
    if ends[i] > start:
        _features_near(walls, vector(position, i, 0), reach[i], out, start, True)
        for k in range(start, ends[i]):
            body[k] = i


def find_features(device: Device, walls: Walls, position: Array, reach: Array) -> tuple[Array, Array]:
    """The bodies within reach of a wall, and the feature, for each such pair."""
    xp, count = device.xp, len(reach)
    counts = xp.empty(count, "int32")
    device.launch(_count_features, count, walls, position, reach, counts)
    ends = xp.cumsum(counts)
    body, feature = (xp.empty(int(ends[-1]) if count else 0, "int32") for _ in range(2))
    device.launch(_list_features, count, walls, position, reach, ends, body, feature)
    return body, feature

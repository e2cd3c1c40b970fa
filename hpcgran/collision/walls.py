"""Walls as tables, and spheres against planes and revolved profiles.

A wall is a run of segments: one for a plane or a mesh, and one for each edge of a revolved profile. A feature is a
segment seen along one of four meridians. The first is the sphere's own. The others matter only near the
axis, where a sphere sits in a funnel or a narrow tube and touches it on several sides at once.
"""

import math
from typing import NamedTuple

from hpcgran.backend import Device, Vec3, dot, inlined, kernel, length, vector
from hpcgran.state import FAR, Array

from .poses import COMING, PAST, in_wall_frame, surface_velocity, turned, widened

MERIDIANS = 4
_ROUNDING = 1e-9  # of a radius: a corner nearer than this to a plane lies in it
_ACROSS = 0.1  # of a conveyor's velocity: a face that takes less of it is an end, and slows to rest


class Walls(NamedTuple):
    """One row a segment, wall after wall."""

    shape: Array
    """(s, 6) float64. A plane: point, normal. An edge: (r, z) of both ends, and (x, y) of the axis. A mesh: the
    velocity of its surface."""
    links: Array
    """(s, 13) int64: its kind, the segments before and after it or -1, its material, its wall, whether that moves,
    where its holes start and stop, its group as a bit, and the tree over its block's triangles."""
    boxes: Array
    """(blocks, 4) float64: the least and greatest r and z of a block of segments."""
    blocks: Array
    """(blocks + 1,) int32: where each block starts. A block lies within one wall."""
    holes: Array
    """(h, 3) float64: x, y and radius."""
    poses: Array
    """(walls, POSE) float64, which the engine keeps up to date. At first every wall stands as the scene gives it."""
    triangles: Array
    """See `collision.triangles`."""
    nodes: Array
    meshes: Array
    """(meshes,) int64: their segments."""
    moving: bool


KIND_OF, BEFORE, AFTER, MATERIAL, WALL, MOVES, FIRST_HOLE, LAST_HOLE, GROUP, TREE = range(10)
REVOLVED, PLANE, MESH = range(3)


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
def in_a_hole(walls: Walls, segment: int, point: Vec3) -> bool:
    for hole in range(walls.links[segment, FIRST_HOLE], walls.links[segment, LAST_HOLE]):
        if (point.x - walls.holes[hole, 0]) ** 2 + (point.y - walls.holes[hole, 1]) ** 2 < walls.holes[hole, 2] ** 2:
            return True
    return False


@inlined
def standing_contact(walls: Walls, feature: int, centre: Vec3, radius: float) -> tuple[Vec3, float]:
    """As `wall_contact`, in the wall's own frame."""
    edge, turn = feature // MERIDIANS, feature % MERIDIANS
    if walls.links[edge, KIND_OF] == PLANE:
        normal = vector(walls.shape, edge, 3)
        return normal, dot(centre - vector(walls.shape, edge, 0), normal) - radius
    x, y, r, from_axis = _meridian(walls.shape, edge, turn, centre)
    away_r, away_z, counts = _edge_contact(walls, edge, r, centre.z, radius)
    if (
        not counts
        or (turn > 0 and r - away_r <= from_axis)
        or in_a_hole(walls, edge, centre - Vec3(x, y, 0.0) * away_r)
    ):
        return Vec3(0.0, 0.0, 1.0), FAR
    distance = math.sqrt(away_r * away_r + away_z * away_z)
    if distance == 0.0:
        return Vec3(0.0, 0.0, 1.0), -radius
    return Vec3(away_r * x, away_r * y, away_z) * (1.0 / distance), distance - radius


@inlined
def wall_contact(walls: Walls, feature: int, centre: Vec3, radius: float) -> tuple[Vec3, float]:
    """The normal and gap of a sphere against a feature. The gap is FAR where another feature stands for it."""
    wall, moves = walls.links[feature // MERIDIANS, WALL], walls.links[feature // MERIDIANS, MOVES]
    normal, gap = standing_contact(
        walls, feature, in_wall_frame(walls.poses, wall, centre) if moves else centre, radius
    )
    return turned(walls.poses, wall, normal, 1.0) if moves else normal, gap


@inlined
def wall_velocity(walls: Walls, segment: int, point: Vec3, normal: Vec3, when: int) -> Vec3:
    """Of the surface of a wall that moves or slides. `when` is PAST or COMING."""
    wall = walls.links[segment, WALL]
    velocity = surface_velocity(walls.poses, wall, point, when)
    if walls.links[segment, KIND_OF] != MESH:
        return velocity
    belt = turned(walls.poses, wall, vector(walls.shape, segment, 0), 1.0)
    along = belt - normal * dot(belt, normal)
    return velocity + along * (length(belt) / max(length(along), _ACROSS * length(belt)))


@inlined
def wall_speed(walls: Walls, segment: int, point: Vec3, reach: float) -> float:
    """The most that a wall's shape moves near a point, in the step that has ended or the one to come."""
    wall, poses = walls.links[segment, WALL], walls.poses
    past = length(surface_velocity(poses, wall, point, PAST)) + reach * abs(poses[wall, PAST + 3])
    return max(past, length(surface_velocity(poses, wall, point, COMING)) + reach * abs(poses[wall, COMING + 3]))


@inlined
def _from_axis(walls: Walls, segment: int, centre: Vec3) -> float:
    return math.sqrt((centre.x - walls.shape[segment, 4]) ** 2 + (centre.y - walls.shape[segment, 5]) ** 2)


@inlined
def block_distance(walls: Walls, block: int, centre: Vec3) -> float:
    """No part of a block is nearer than this to a point of the wall's own frame."""
    first = walls.blocks[block]
    if walls.links[first, KIND_OF] == PLANE:
        return dot(centre - vector(walls.shape, first, 0), vector(walls.shape, first, 3))
    r, box = _from_axis(walls, first, centre), walls.boxes[block]
    return max(box[0] - r, r - box[1], box[2] - centre.z, centre.z - box[3])


@inlined
def turns_near(walls: Walls, edge: int, centre: Vec3, reach: float) -> int:
    """How many of an edge's meridians may be within reach."""
    r = _from_axis(walls, edge, centre)
    away_r, away_z, _ = _nearest(walls.shape, edge, r, centre.z)
    return 0 if away_r * away_r + away_z * away_z >= reach * reach else MERIDIANS if r < reach else 1


@inlined
def _features_near(walls: Walls, point: Vec3, own_reach: float, out: Array, at: int, record: bool) -> int:
    """Count from `at` the features that a sphere within `own_reach` of `point` could touch. Meshes have none."""
    for block in range(len(walls.boxes)):
        first, centre, reach = walls.blocks[block], point, own_reach
        if walls.moving and walls.links[first, MOVES]:
            wall = walls.links[first, WALL]
            centre, reach = in_wall_frame(walls.poses, wall, point), widened(walls.poses, wall, point, reach)
        if walls.links[first, KIND_OF] != MESH and block_distance(walls, block, centre) < reach:
            for edge in range(first, walls.blocks[block + 1]):
                for turn in range(
                    1 if walls.links[first, KIND_OF] == PLANE else turns_near(walls, edge, centre, reach)
                ):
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

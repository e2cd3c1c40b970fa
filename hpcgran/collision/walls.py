"""The tables of walls, and the contacts of spheres with planes and revolved walls.

A wall is a run of segments: one for a plane or a mesh, and one for each edge of a revolved profile and for each arc
of the rims of its holes. A feature is a segment seen along one of four meridians, and has the number
segment * MERIDIANS + meridian. Meridian 0 passes through the sphere's centre. The others matter only near the axis,
where a sphere sits in a funnel or a narrow tube and touches it on several sides at once.
"""

import math
from typing import NamedTuple

from hpcgran.backend import Device, Vec3, dot, inlined, kernel, length, vector
from hpcgran.state import FAR, Array

from .poses import LAST_STEP, NEXT_STEP, in_wall_frame, surface_velocity, swept_reach, turned
from .rims import HOLE_X, is_near_rim, nearest_on_rim
from .triangles import FLUSH

MERIDIANS = 4
"""The number of features of a segment: along the sphere's own meridian, the opposite one, and the two between."""

_ROUNDING = 1e-9
"""The distance, as a fraction of the sphere's radius, within which a corner counts as lying in a plane."""

_BELT_END = 0.1
"""The least fraction of a conveyor's velocity that lies in a face at full speed. Faces with less are its ends.

The surface speed of such a face falls to zero with that fraction.
"""


class Walls(NamedTuple):
    """The geometry of all walls, each in its own frame, and their poses at one time. Segments are sorted by wall."""

    shape: Array
    """The geometry of each segment, (segments, SHAPE_ROW) float64.

    A plane has a point and its normal. An edge of a profile has (r, z) of both ends, and (x, y) of the axis. A mesh has
    the velocity at which its surface slides. `collision.rims` describes an arc.
    """
    links: Array
    """The indices and flags of each segment, (segments, 13) int64. See `KIND_OF`."""
    boxes: Array
    """The least and greatest r, and then z, of each block of segments, (blocks, 4) float64."""
    blocks: Array
    """The first segment of each block, (blocks + 1,) int32. A block lies within one wall."""
    holes: Array
    """The x, y and radius of each hole, (holes, 3) float64."""
    poses: Array
    """The pose of each wall, (walls, POSE_ROW) float64. See `collision.poses`.

    At first every wall stands as the scene gives it. The poses are never updated in place: the model hands out a copy
    of the tables with the poses at a given time.
    """
    triangles: Array
    """The triangles of the meshes and of faceted revolved walls. See `collision.triangles`."""
    nodes: Array
    """The nodes of the trees over the triangles. See `collision.trees`."""
    meshes: Array
    """The segment of each mesh wall, (meshes,) int64."""
    moving: bool
    """Whether any wall moves or has a sliding surface."""


KIND_OF, BEFORE, AFTER, MATERIAL, WALL, MOVES, FIRST_HOLE, END_HOLE, GROUP, TREE = range(10)
"""The columns of `Walls.links`.

KIND_OF is the kind of segment. BEFORE and AFTER are the adjacent segments of a profile or a rim, or -1. MATERIAL
and WALL index the segment's material and wall, and MOVES is 1 if that wall moves or slides. Its holes run from
FIRST_HOLE up to END_HOLE, which is excluded. GROUP is its collision group as a bit. TREE starts the four fields of the
`Tree` over the triangles of the segment's block.
"""

REVOLVED, PLANE, MESH, RIM = range(4)
"""The kinds of segment."""


@inlined
def _from_edge(shape: Array, edge: int, r: float, z: float) -> tuple[float, float, float]:
    """Return the vector to (r, z) from an edge's nearest point, and how far along the edge (r, z) projects."""
    along_r, along_z = shape[edge, 2] - shape[edge, 0], shape[edge, 3] - shape[edge, 1]
    r, z = r - shape[edge, 0], z - shape[edge, 1]
    along = (r * along_r + z * along_z) / (along_r * along_r + along_z * along_z)
    clamped = min(max(along, 0.0), 1.0)
    return r - clamped * along_r, z - clamped * along_z, along


@inlined
def _from_line(shape: Array, edge: int, r: float, z: float) -> tuple[float, float]:
    """Return the vector to (r, z) from the nearest point of the infinite line through an edge."""
    along_r, along_z = shape[edge, 2] - shape[edge, 0], shape[edge, 3] - shape[edge, 1]
    side = (r - shape[edge, 0]) * along_z - (z - shape[edge, 1]) * along_r
    side /= along_r * along_r + along_z * along_z
    return side * along_z, -side * along_r


@inlined
def _edge_contact(
    walls: Walls, edge: int, r: float, z: float, radius: float, struck: bool
) -> tuple[float, float, bool]:
    """Return the vector to (r, z) from an edge, and whether it is a contact that the adjacent edge does not cover.

    Without that test a seam would be a bump, and a corner would be counted by both of its edges.
    """
    shape = walls.shape
    away_r, away_z, along = _from_edge(shape, edge, r, z)
    at_end = along >= 1.0
    other = walls.links[edge, AFTER] if at_end else walls.links[edge, BEFORE]
    if other < 0 or 0.0 < along < 1.0:
        return away_r, away_z, True
    other_r, other_z, other_along = _from_edge(shape, other, r, z)
    if other_along <= 0.0 if at_end else other_along >= 1.0:
        return away_r, away_z, at_end  # Both edges are nearest at their corner, and the earlier one takes it.
    far = 0 if at_end else 2
    rise = max(
        (shape[edge, far] - r + other_r) * other_r + (shape[edge, far + 1] - z + other_z) * other_z,
        (other_r - away_r) * other_r + (other_z - away_z) * other_z,
    )
    if rise <= _ROUNDING * radius * radius:
        return away_r, away_z, False  # All of this edge lies behind the other's contact plane.
    if struck or 0.0 < other_along < 1.0:
        away_r, away_z = _from_line(shape, edge, r, z)  # In a concave corner the sphere meets the face, not its end.
    return away_r, away_z, True


@inlined
def _meridian(shape: Array, edge: int, meridian: int, centre: Vec3) -> tuple[float, float, float, float]:
    """Return a meridian's direction (x, y), the centre's coordinate along it, and its distance from the axis."""
    x, y = centre.x - shape[edge, 4], centre.y - shape[edge, 5]
    r = math.sqrt(x * x + y * y)
    x, y = (x / r, y / r) if r > 0.0 else (1.0, 0.0)
    if meridian == 0:
        return x, y, r, r
    if meridian == 1:
        return -x, -y, -r, r
    return (-y, x, 0.0, r) if meridian == 2 else (y, -x, 0.0, r)


@inlined
def _same_side(shape: Array, segment: int, column: int, a: Vec3, b: Vec3) -> bool:
    """Return whether two points are within a right angle about the vertical axis whose x and y start at `column`."""
    x, y = shape[segment, column], shape[segment, column + 1]
    return (a.x - x) * (b.x - x) + (a.y - y) * (b.y - y) >= 0.0


@inlined
def _in_a_hole(walls: Walls, segment: int, point: Vec3) -> bool:
    """Return whether a point of the wall's own frame lies, seen along z, within a hole of a segment's wall."""
    for hole in range(walls.links[segment, FIRST_HOLE], walls.links[segment, END_HOLE]):
        if (point.x - walls.holes[hole, 0]) ** 2 + (point.y - walls.holes[hole, 1]) ** 2 < walls.holes[hole, 2] ** 2:
            return True
    return False


@inlined
def _contact_along(away: Vec3, radius: float) -> tuple[Vec3, float]:
    """Return the normal and the gap of a sphere whose centre lies at `away` from the nearest point of a wall."""
    distance = math.sqrt(dot(away, away))
    return away * (1.0 / distance) if distance else Vec3(0.0, 0.0, 1.0), distance - radius


@inlined
def segment_contact(walls: Walls, edge: int, centre: Vec3, radius: float) -> tuple[Vec3, float]:
    """Return the normal and the gap of a sphere against one edge or arc, as if the wall had no others and no holes."""
    if walls.links[edge, KIND_OF] == RIM:
        return _contact_along(centre - nearest_on_rim(walls.shape, edge, centre), radius)
    x, y, r, _ = _meridian(walls.shape, edge, 0, centre)
    away_r, away_z, _ = _from_edge(walls.shape, edge, r, centre.z)
    return _contact_along(Vec3(away_r * x, away_r * y, away_z), radius)


@inlined
def _rim_contact(walls: Walls, arc: int, centre: Vec3, radius: float, struck: bool) -> tuple[Vec3, float]:
    """Return the normal and the gap of a sphere against an arc of a rim, as `local_contact` does.

    Unless the sphere is over a hole, the arc's own edge covers it on the sphere's side of the wall's axis. On the
    sphere's side of the hole's axis, a path that has already struck the adjacent arc does not strike this one too.
    """
    shape, point = walls.shape, nearest_on_rim(walls.shape, arc, centre)
    (normal, gap), (x, y, r, _) = _contact_along(centre - point, radius), _meridian(shape, arc, 0, centre)
    foot = centre - Vec3(x, y, 0.0) * _from_edge(shape, arc, r, centre.z)[0]
    covered = _same_side(shape, arc, 4, point, centre) and not _in_a_hole(walls, arc, foot)
    for side in range(BEFORE, AFTER + 1 if struck and _same_side(shape, arc, HOLE_X, point, centre) else BEFORE):
        other = walls.links[arc, side]
        covered = covered or (other >= 0 and segment_contact(walls, other, centre, radius)[1] < gap - FLUSH * radius)
    return normal, FAR if covered else gap


@inlined
def local_contact(walls: Walls, feature: int, centre: Vec3, radius: float, struck: bool) -> tuple[Vec3, float]:
    """Return the normal and the gap of a sphere against a plane or a revolved feature, in the wall's own frame.

    The gap is FAR if another feature covers the contact, or if the contact lies in a hole. `struck` says that `centre`
    is where a straight path meets the segment, perhaps after it has cut into the segments before it.
    """
    edge, meridian = feature // MERIDIANS, feature % MERIDIANS
    if walls.links[edge, KIND_OF] == PLANE:
        normal = vector(walls.shape, edge, 3)
        return normal, dot(centre - vector(walls.shape, edge, 0), normal) - radius
    if walls.links[edge, KIND_OF] == RIM:
        return _rim_contact(walls, edge, centre, radius, struck)
    x, y, r, from_axis = _meridian(walls.shape, edge, meridian, centre)
    away_r, away_z, counts = _edge_contact(walls, edge, r, centre.z, radius, struck)
    counts = counts and not (meridian > 0 and r - away_r <= from_axis)
    if not counts or _in_a_hole(walls, edge, centre - Vec3(x, y, 0.0) * away_r):
        return Vec3(0.0, 0.0, 1.0), FAR
    return _contact_along(Vec3(away_r * x, away_r * y, away_z), radius)


@inlined
def wall_contact(walls: Walls, feature: int, centre: Vec3, radius: float) -> tuple[Vec3, float]:
    """Return the normal and the gap of a sphere against a plane or a revolved feature, in the world frame.

    The normal points towards the sphere. The gap is FAR if another feature covers the contact, or if the contact lies
    in a hole.
    """
    wall, moves = walls.links[feature // MERIDIANS, WALL], walls.links[feature // MERIDIANS, MOVES]
    centre = in_wall_frame(walls.poses, wall, centre) if moves else centre
    normal, gap = local_contact(walls, feature, centre, radius, False)
    return turned(walls.poses, wall, normal, 1.0) if moves else normal, gap


@inlined
def wall_velocity(walls: Walls, segment: int, point: Vec3, normal: Vec3, when: int) -> Vec3:
    """Return the velocity, in m/s, of the surface of a moving or sliding wall at a point with the given normal.

    All vectors are in the world frame. `when` is LAST_STEP or NEXT_STEP.
    """
    wall = walls.links[segment, WALL]
    velocity = surface_velocity(walls.poses, wall, point, when)
    if walls.links[segment, KIND_OF] != MESH:
        return velocity
    belt = turned(walls.poses, wall, vector(walls.shape, segment, 0), 1.0)
    along = belt - normal * dot(belt, normal)
    return velocity + along * (length(belt) / max(length(along), _BELT_END * length(belt)))


@inlined
def wall_speed(walls: Walls, segment: int, point: Vec3, reach: float) -> float:
    """Return a bound on the speed of a wall's rigid motion within `reach` of a point, in the last step or the next."""
    wall, poses = walls.links[segment, WALL], walls.poses
    past = length(surface_velocity(poses, wall, point, LAST_STEP)) + reach * abs(poses[wall, LAST_STEP + 3])
    return max(past, length(surface_velocity(poses, wall, point, NEXT_STEP)) + reach * abs(poses[wall, NEXT_STEP + 3]))


@inlined
def _from_axis(walls: Walls, segment: int, centre: Vec3) -> float:
    return math.sqrt((centre.x - walls.shape[segment, 4]) ** 2 + (centre.y - walls.shape[segment, 5]) ** 2)


@inlined
def block_distance(walls: Walls, block: int, centre: Vec3) -> float:
    """Return a lower bound on the distance from a block of segments to a point of the wall's own frame."""
    first = walls.blocks[block]
    if walls.links[first, KIND_OF] == PLANE:
        return dot(centre - vector(walls.shape, first, 0), vector(walls.shape, first, 3))
    r, box = _from_axis(walls, first, centre), walls.boxes[block]
    return max(box[0] - r, r - box[1], box[2] - centre.z, centre.z - box[3])


@inlined
def meridians_near(walls: Walls, edge: int, centre: Vec3, reach: float) -> int:
    """Return how many of an edge's meridians may be within `reach` of `centre`: none, one or all."""
    if walls.links[edge, KIND_OF] == RIM:
        return 1 if is_near_rim(walls.shape, edge, centre, reach) else 0
    r = _from_axis(walls, edge, centre)
    away_r, away_z, _ = _from_edge(walls.shape, edge, r, centre.z)
    return 0 if away_r * away_r + away_z * away_z >= reach * reach else MERIDIANS if r < reach else 1


@inlined
def _features_near(walls: Walls, point: Vec3, own_reach: float, out: Array, at: int, record: bool) -> int:
    """Count, from `at` on, the features within `own_reach` of `point`, and write them to `out` if `record`.

    Return the new count. Meshes are left to `collision.sphere_meshes`.
    """
    for block in range(len(walls.boxes)):
        first, centre, reach = walls.blocks[block], point, own_reach
        if walls.moving and walls.links[first, MOVES]:
            wall = walls.links[first, WALL]
            centre, reach = in_wall_frame(walls.poses, wall, point), swept_reach(walls.poses, wall, point, reach)
        if walls.links[first, KIND_OF] != MESH and block_distance(walls, block, centre) < reach:
            for edge in range(first, walls.blocks[block + 1]):
                meridians = 1 if walls.links[first, KIND_OF] == PLANE else meridians_near(walls, edge, centre, reach)
                for meridian in range(meridians):
                    if record:
                        out[at] = edge * MERIDIANS + meridian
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
    """Return the pairs of a sphere and a plane or revolved feature that are within reach, as two (m,) int32 arrays.

    The first holds the spheres' indices, and the second the features. `position` is (n, 3) and `reach` is (n,), in m.
    """
    xp, count = device.xp, len(reach)
    counts = xp.empty(count, "int32")
    device.launch(_count_features, count, walls, position, reach, counts)
    ends = xp.cumsum(counts)
    body, feature = (xp.empty(int(ends[-1]) if count else 0, "int32") for _ in range(2))
    device.launch(_list_features, count, walls, position, reach, ends, body, feature)
    return body, feature

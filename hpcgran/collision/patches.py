"""Up to four points that stand for the area over which two pieces meet. They share one normal.

A patch is built in an array whose rows are a point of the first piece and the gap there.
"""

import math

from hpcgran.backend import Vec3, across, called, cross, dot, inlined, set_vector, stack_array, unit, unsigned, vector
from hpcgran.state import FAR, Array

from .convex import MOST_CORNERS, Convex, face_towards

MOST_POINTS = 4

_SNAP = 1 - 5e-7  # a normal this near a face's is that face's; the search leaves 1e-4 radians on curved pieces
_STEEP = 0.3  # a face that is turned further from the normal is no floor to measure heights from
_BESIDE, _ROCKING = 0.4, 0.9  # the sine and the cosine of the furthest that a second point may lie round a body
_SAME_POINT, _SAME_DEPTH = 2e-3, 1e-6  # of the smaller piece's reach
_DEPTH_WEIGHT = 300.0  # over width, in choosing the first point: a nearly level patch keeps the same corners
_LEVEL = 2e-3  # of that reach: among points whose gaps differ by less, those that span the most are kept

_polygon = stack_array(2 * MOST_CORNERS + 2, 3)
new_patch = stack_array(2 * MOST_CORNERS + MOST_POINTS + 4, 4)


@inlined
def _cut(source: Array, count: int, target: Array, point: Vec3, inwards: Vec3) -> int:
    """Keep the part of a polygon or a segment that is on one side of a plane."""
    kept, before = 0, vector(source, unsigned(count - 1), 0)
    was = dot(before - point, inwards)
    for k in range(count):
        now = vector(source, k, 0)
        height = dot(now - point, inwards)
        if (height < 0.0) != (was < 0.0) and (count > 2 or k > 0) and kept < len(target) - 1:
            set_vector(target, kept, 0, before + (now - before) * (was / (was - height)))
            kept += 1
        if height >= 0.0 and kept < len(target):
            set_vector(target, kept, 0, now)
            kept += 1
        before, was = now, height
    return kept


@inlined
def add_point(patch: Array, count: int, point: Vec3, gap: float) -> int:
    set_vector(patch, unsigned(count), 0, point)
    patch[unsigned(count), 3] = gap
    return count + 1


@called
def _overlay(
    a: Convex, b: Convex, hulls: Array, normal: Vec3, least: float, limit: float, other: int, patch: Array, count: int
) -> tuple[int, Vec3, float, float]:
    """`other` is 1 or 2 to take the next best face of a or of b. It also returns how well those would do."""
    floor, cut, spare = _polygon(), _polygon(), _polygon()
    corners, own_normal, own_next = face_towards(a, hulls, normal * -1.0, other == 1, cut)
    sides, up, other_next = face_towards(b, hulls, normal, other == 2, floor)
    if not other and sides > 2 and dot(up, normal) > _SNAP:
        normal = up
    elif not other and corners > 2 and -dot(own_normal, normal) > _SNAP:
        normal = own_normal * -1.0
    swapped = corners > 2 and (sides < 3 or -dot(own_normal, normal) > dot(up, normal) + 1e-3)
    if swapped:
        floor, cut, sides, corners, up = cut, floor, corners, sides, own_normal * -1.0
    if not (corners and sides) or dot(up, normal) < _STEEP:
        return count, normal, own_next, other_next
    origin = vector(floor, 0, 0)
    along = vector(floor, 1, 0) - origin
    turn = math.copysign(1.0, dot(cross(along, vector(floor, sides - 1, 0) - origin), normal))
    for k in range(sides):
        start, end = vector(floor, k, 0), vector(floor, k + 1 if k + 1 < sides else 0, 0)
        inwards = cross(normal, end - start) * turn if sides > 2 else end - start
        corners, cut, spare = _cut(cut, corners, spare, start, inwards), spare, cut
        if not corners:
            break
    slope, aside = 1.0 / dot(up, normal), unit(cross(along, normal)) if sides == 2 else Vec3(0.0, 0.0, 0.0)
    width = a.half.x + b.half.x if sides == 2 else 1.0
    for k in range(corners):
        point = vector(cut, k, 0)
        gap = dot(point - origin, up) * (-slope if swapped else slope)
        beside = dot(point - origin, aside) / width  # two round sides fall away from their lines
        if gap < limit and abs(beside) <= _BESIDE:
            gap_there = max(gap + width * (1.0 - math.sqrt(1.0 - beside * beside)), least)
            count = add_point(patch, count, point + normal * gap if swapped else point, gap_there)
    return count, normal, own_next, other_next


@inlined
def overlay(
    a: Convex, b: Convex, hulls: Array, normal: Vec3, least: float, limit: float, patch: Array, count: int
) -> tuple[int, Vec3]:
    """Add the corners of the area that two faces share, seen along the normal, where their gap is below `limit`.

    `least` is the gap between the two pieces. A hull may rock onto a second face within a step, so that counts too.
    Returns the new count, and the normal, which is a face's own if it nearly was.
    """
    count, normal, own_next, other_next = _overlay(a, b, hulls, normal, least, limit, 0, patch, count)
    size = min(a.reach, b.reach)
    level = max(1.0 - 2.0 * ((limit - least) / size) ** 2, _ROCKING)
    for other in range(1, 3):
        if (own_next if other == 1 else other_next) > level:
            count = prune(patch, count, normal, size) if count > MOST_POINTS else count
            count = _overlay(a, b, hulls, normal, least, limit, other, patch, count)[0]
    return count, normal


@inlined
def _swap(patch: Array, i: int, j: int) -> None:
    for column in range(4):
        patch[unsigned(i), column], patch[unsigned(j), column] = patch[unsigned(j), column], patch[unsigned(i), column]


@inlined
def _lever(patch: Array, count: int, point: Vec3, normal: Vec3) -> float:
    """How far a point lies from the first one, from the line of the first two, or outside the first three."""
    a, b, c = vector(patch, 0, 0), vector(patch, 1, 0), vector(patch, 2, 0)
    if count == 1:
        return math.sqrt(dot(point - a, point - a))
    beside = dot(point - a, unit(cross(b - a, normal)))
    if count == 2:
        return abs(beside)
    turn = math.copysign(1.0, dot(cross(b - a, c - a), normal))
    second, third = dot(point - b, unit(cross(c - b, normal))), dot(point - c, unit(cross(a - c, normal)))
    return max(beside * turn, second * turn, third * turn)


@called
def prune(patch: Array, count: int, normal: Vec3, size: float) -> int:
    """Merge points that nearly coincide. Then keep the deepest, and those that the least rocking would close."""
    kept = 0
    for k in range(count):
        twin = 0
        while twin < kept:
            apart = cross(vector(patch, k, 0) - vector(patch, twin, 0), normal)
            if dot(apart, apart) < (_SAME_POINT * size) ** 2:
                break
            twin += 1
        if twin == kept or patch[k, 3] < patch[twin, 3]:
            _swap(patch, twin, k)
        kept += twin == kept
    if kept <= MOST_POINTS:
        return kept
    u = across(normal)
    skew = u * 0.83 + cross(normal, u) * 0.56
    for place in range(MOST_POINTS):
        best, most = place, -FAR
        for k in range(place, kept):
            if place == 0:
                merit = dot(vector(patch, k, 0), skew) - _DEPTH_WEIGHT * patch[k, 3]
            else:
                rise = max(patch[k, 3] - max(patch[0, 3], 0.0), 0.0)
                merit = _lever(patch, place, vector(patch, k, 0), normal) / (rise + _LEVEL * size)
            if merit > most:
                best, most = k, merit
        _swap(patch, place, best)
    return MOST_POINTS


@inlined
def with_deepest(patch: Array, count: int, point: Vec3, gap: float, size: float) -> int:
    """Add the point at which two pieces are nearest, unless the faces have given one that is as near."""
    for k in range(count):
        if patch[k, 3] <= gap + _SAME_DEPTH * size:
            return count
    return add_point(patch, count, point, gap)


@called
def on_plane(a: Convex, hulls: Array, normal: Vec3, level: float, limit: float, patch: Array) -> int:
    """The corners of a face that are within `limit` of the plane at `level` along a normal."""
    face, count = _polygon(), 0
    for other in range(2):
        corners, _, next_best = face_towards(a, hulls, normal * -1.0, other == 1, face)
        for k in range(corners):
            gap = dot(vector(face, k, 0), normal) - level
            if gap < limit:
                count = add_point(patch, count, vector(face, k, 0), gap)
        if next_best < _ROCKING:
            break
    return count

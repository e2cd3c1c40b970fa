"""Contact patches: up to four points, with one normal, that stand for the area over which two convex pieces meet.

A patch is built in an array in which each row holds a point of the first piece and the gap there, in m.
"""

import math

from hpcgran.backend import (
    Vec3,
    called,
    cross,
    dot,
    inlined,
    perpendicular,
    set_vector,
    stack_array,
    unit,
    unsigned,
    vector,
)
from hpcgran.state import FAR, Array

from .convex import MAX_CORNERS, Convex, face_towards

MAX_POINTS = 4
"""The most points that a finished patch has."""

_SNAP = 1 - 5e-7
"""The cosine above which a normal is snapped to a face's. GJK leaves an error of 1e-4 rad on curved pieces."""

_STEEP = 0.3
"""The least cosine between the normal and a reference face. Heights cannot be measured from a steeper face."""

_BESIDE, _ROCKING = 0.4, 0.9
"""The sine and the cosine of the greatest angle by which a second point may lie round a body from the first."""

_SAME_POINT, _SAME_DEPTH = 2e-3, 1e-6
"""The distance and the difference of gap within which points are equal, as fractions of the smaller reach."""

_DEPTH_WEIGHT = 300.0
"""The weight of depth against position in choosing the first point. A nearly level patch keeps the same corners."""

_LEVEL = 2e-3
"""A fraction of the smaller reach. Among points whose gaps differ by less, those that span the most are kept."""

_polygon = stack_array(2 * MAX_CORNERS + 2, 3)

new_patch = stack_array(2 * MAX_CORNERS + MAX_POINTS + 4, 4)
"""Return an uninitialised array on the stack, with room for a patch before it is reduced."""


@inlined
def _clip_polygon(source: Array, count: int, target: Array, point: Vec3, inwards: Vec3) -> int:
    """Copy to `target` the part of a polygon or a segment on the inner side of a plane, and return its corner count."""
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
    """Append a point and its gap to a patch of `count` points, and return the new count."""
    set_vector(patch, unsigned(count), 0, point)
    patch[unsigned(count), 3] = gap
    return count + 1


@called
def _clip_face_pair(
    a: Convex, b: Convex, hulls: Array, normal: Vec3, least: float, limit: float, other: int, patch: Array, count: int
) -> tuple[int, Vec3, float, float]:
    """Clip one piece's face against the other's, and add to the patch the corners whose gap is below `limit`.

    `other` is 0 to take the best face of both pieces, 1 for the next best of a, or 2 for the next best of b. Return the
    new count, the normal, and the cosines with which the next best faces of a and of b face along it.
    """
    reference, incident, spare = _polygon(), _polygon(), _polygon()
    corners, own_normal, own_next = face_towards(a, hulls, normal * -1.0, other == 1, incident)
    sides, up, other_next = face_towards(b, hulls, normal, other == 2, reference)
    if not other and sides > 2 and dot(up, normal) > _SNAP:
        normal = up
    elif not other and corners > 2 and -dot(own_normal, normal) > _SNAP:
        normal = own_normal * -1.0
    swapped = corners > 2 and (sides < 3 or -dot(own_normal, normal) > dot(up, normal) + 1e-3)
    if swapped:
        reference, incident, sides, corners, up = incident, reference, corners, sides, own_normal * -1.0
    if not (corners and sides) or dot(up, normal) < _STEEP:
        return count, normal, own_next, other_next
    origin = vector(reference, 0, 0)
    along = vector(reference, 1, 0) - origin
    turn = math.copysign(1.0, dot(cross(along, vector(reference, sides - 1, 0) - origin), normal))
    for k in range(sides):
        start, end = vector(reference, k, 0), vector(reference, k + 1 if k + 1 < sides else 0, 0)
        inwards = cross(normal, end - start) * turn if sides > 2 else end - start
        corners, incident, spare = _clip_polygon(incident, corners, spare, start, inwards), spare, incident
        if not corners:
            break
    slope, aside = 1.0 / dot(up, normal), unit(cross(along, normal)) if sides == 2 else Vec3(0.0, 0.0, 0.0)
    width = a.half.x + b.half.x if sides == 2 else 1.0
    for k in range(corners):
        point = vector(incident, k, 0)
        gap = dot(point - origin, up) * (-slope if swapped else slope)
        beside = dot(point - origin, aside) / width  # Two round sides curve away from their lines, and widen the gap.
        if gap < limit and abs(beside) <= _BESIDE:
            gap_there = max(gap + width * (1.0 - math.sqrt(1.0 - beside * beside)), least)
            count = add_point(patch, count, point + normal * gap if swapped else point, gap_there)
    return count, normal, own_next, other_next


@inlined
def clip_faces(
    a: Convex, b: Convex, hulls: Array, normal: Vec3, least: float, limit: float, patch: Array, count: int
) -> tuple[int, Vec3]:
    """Add to a patch the corners of the area that two faces share, seen along the normal, with a gap below `limit`.

    `least` is the gap between the two pieces. A hull may rock onto a second face within a step, so that face is clipped
    too. Return the new count and the normal, which is snapped to a face's own if it is very near that.
    """
    count, normal, own_next, other_next = _clip_face_pair(a, b, hulls, normal, least, limit, 0, patch, count)
    size = min(a.reach, b.reach)
    level = max(1.0 - 2.0 * ((limit - least) / size) ** 2, _ROCKING)
    for other in range(1, 3):
        if (own_next if other == 1 else other_next) > level:
            count = reduce_patch(patch, count, normal, size) if count > MAX_POINTS else count
            count = _clip_face_pair(a, b, hulls, normal, least, limit, other, patch, count)[0]
    return count, normal


@inlined
def _swap(patch: Array, i: int, j: int) -> None:
    for column in range(4):
        patch[unsigned(i), column], patch[unsigned(j), column] = patch[unsigned(j), column], patch[unsigned(i), column]


@inlined
def _lever(patch: Array, count: int, point: Vec3, normal: Vec3) -> float:
    """Return how far a point lies outside the first `count` points of a patch: a point, a line or a triangle."""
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
def reduce_patch(patch: Array, count: int, normal: Vec3, size: float) -> int:
    """Reduce a patch in place to at most four points, and return their count. `size` is the smaller reach, in m.

    Points that nearly coincide are merged. Of the rest it keeps the deepest, and those that the least rocking would
    close.
    """
    kept = 0
    for k in range(count):
        duplicate = 0
        while duplicate < kept:
            apart = cross(vector(patch, k, 0) - vector(patch, duplicate, 0), normal)
            if dot(apart, apart) < (_SAME_POINT * size) ** 2:
                break
            duplicate += 1
        if duplicate == kept or patch[k, 3] < patch[duplicate, 3]:
            _swap(patch, duplicate, k)
        kept += duplicate == kept
    if kept <= MAX_POINTS:
        return kept
    u = perpendicular(normal)
    skew = u * 0.83 + cross(normal, u) * 0.56
    for place in range(MAX_POINTS):
        best, most = place, -FAR
        for k in range(place, kept):
            if place == 0:
                score = dot(vector(patch, k, 0), skew) - _DEPTH_WEIGHT * patch[k, 3]
            else:
                rise = max(patch[k, 3] - max(patch[0, 3], 0.0), 0.0)
                score = _lever(patch, place, vector(patch, k, 0), normal) / (rise + _LEVEL * size)
            if score > most:
                best, most = k, score
        _swap(patch, place, best)
    return MAX_POINTS


@inlined
def add_deepest(patch: Array, count: int, point: Vec3, gap: float, size: float) -> int:
    """Add the point at which two pieces are nearest, unless the patch has one that is as near. Return the new count."""
    for k in range(count):
        if patch[k, 3] <= gap + _SAME_DEPTH * size:
            return count
    return add_point(patch, count, point, gap)


@called
def corners_near_plane(a: Convex, hulls: Array, normal: Vec3, level: float, limit: float, patch: Array) -> int:
    """Fill a patch with the corners of piece a's face that are within `limit` of the plane dot(normal, x) = level.

    A hull's next best face is taken too if the hull may rock onto it. Return the number of points.
    """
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

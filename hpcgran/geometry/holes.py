"""The holes of a revolved wall: the arcs in which they cut its segments, and its triangles with the holes cut out."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hpcgran.scene import Hole, Revolved

from .surfaces import Surface

_ARC = math.pi / 3
"""The longest arc of a rim, in rad. Each has one contact, so a sphere that sits in a hole is held from all sides."""

_SAG = 0.002
"""The most by which the polygon that stands for a rim may lie outside it, as a fraction of the hole's radius."""

_ROUNDING = 1e-7
"""The fraction of a length below which a difference is taken for rounding."""


def _crossings(hole: Hole, centre: Sequence[float], radius: float) -> list[float]:
    """Return the angles about a hole's axis at which its rim crosses a circle, seen along z."""
    x, y = centre[0] - hole.centre[0], centre[1] - hole.centre[1]
    apart = math.hypot(x, y)
    cosine = (apart**2 + hole.radius**2 - radius**2) / (2 * apart * hole.radius) if apart else math.inf
    return [(math.atan2(y, x) + side * math.acos(cosine)) % math.tau for side in (-1, 1) if abs(cosine) < 1]


def _arcs(wall: Revolved, hole: Hole, edge: int) -> Iterator[tuple[float, float]]:
    """Yield the first and the last angle of each stretch of a hole's rim that lies on one edge of the profile."""
    (r0, z0), (r1, z1), holes = wall.profile[edge], wall.profile[edge + 1], wall.holes or ()
    low, high, vertical = min(r0, r1), max(r0, r1), abs(r1 - r0) <= _ROUNDING * abs(z1 - z0)
    if vertical:
        arcs = [(angle, angle) for angle in _crossings(hole, wall.centre, r0)]
    else:
        circles = [(wall.centre, r0), (wall.centre, r1), *((other.centre, other.radius) for other in holes)]
        angles = sorted({angle for circle in circles for angle in _crossings(hole, *circle)}) or [0.0]
        arcs = list(itertools.pairwise([*angles, angles[0] + math.tau]))
    for start, end in arcs:
        angle = start + (end - start) / math.e  # A circle that only touches the rim is likely to do so in the middle.
        point = hole.centre[0] + hole.radius * math.cos(angle), hole.centre[1] + hole.radius * math.sin(angle)
        on_edge = vertical or low < math.dist(point, wall.centre) * (1 - _ROUNDING**2) <= high
        if on_edge and all(math.dist(point, other.centre) > other.radius * (1 - _ROUNDING) for other in holes):
            yield from itertools.pairwise(np.linspace(start, end, max(math.ceil((end - start) / _ARC), 1) + 1).tolist())


class Arc(NamedTuple):
    """A part of a hole's rim that lies on one edge of the profile."""

    edge: int
    hole: Hole
    angles: tuple[float, float]
    """The first and the last angle about the hole's axis. They are equal if the edge is vertical."""
    adjacent: tuple[int, int]
    """The indices of the arcs in which the same rim goes on before and after this one, or -1."""


def rim_arcs(wall: Revolved) -> list[Arc]:
    """Return the arcs that make up the rims of a wall's holes."""
    r, found = np.array(wall.profile)[:, 0], list[Arc]()
    for hole in wall.holes or ():
        apart = math.dist(hole.centre, wall.centre)
        near = (np.maximum(r[:-1], r[1:]) >= apart - hole.radius) & (np.minimum(r[:-1], r[1:]) <= apart + hole.radius)
        arcs = [(edge, angles) for edge in np.flatnonzero(near).tolist() for angles in _arcs(wall, hole, edge)]
        edges, ends = np.array([edge for edge, _ in arcs]), np.reshape([angles for _, angles in arcs], (-1, 2))
        first = len(found)
        for edge, angles in arcs:
            meet = np.abs(np.sin((ends[:, ::-1] - angles) / 2)) < _ROUNDING
            meet &= ((np.abs(edges - edge) <= 1) & (ends[:, 0] < ends[:, 1]))[:, None]
            before, after = (first + int(side.argmax()) if side.any() else -1 for side in meet.T)
            found.append(Arc(edge, hole, angles, (before, after)))
    return found


def _clip(polygon: list[Any], heights: list[float]) -> list[Any]:
    """Return the part of a convex polygon in which a linear function, given at its corners, is not negative."""
    kept = []
    for (a, at_a), (b, at_b) in itertools.pairwise(zip([*polygon, polygon[0]], [*heights, heights[0]], strict=True)):
        kept += [a] * (at_a >= 0) + ([a + (b - a) * (at_a / (at_a - at_b))] if at_a * at_b < 0 else [])
    return kept


def _outside(corners: Any, hole: Hole, sag: float) -> list[Any]:
    """Return triangles for the part of one that is outside a hole. It is sliced off along tangents to the rim."""
    rest, pieces = list(corners), list[Any]()
    while len(rest) > 2:
        offsets = np.array(rest)[:, :2] - hole.centre
        distances = np.hypot(*offsets.T)
        if distances.max() <= hole.radius + sag:
            return pieces
        heights = offsets @ offsets[distances.argmax()] / distances.max() - hole.radius
        piece, rest = _clip(rest, heights.tolist()), _clip(rest, (-heights).tolist())
        pieces += [(piece[0], b, c) for b, c in itertools.pairwise(piece[1:])]
    return [corners]


def cut_holes(surface: Surface, holes: Sequence[Hole] | None, sag: float = math.inf) -> Surface:
    """Return a surface with holes cut in it. Their rims are polygons, at most `sag` outside the true ones, in m."""
    for hole in holes or ():
        corners = surface.corners
        offsets = corners[..., :2] - hole.centre
        near = ((offsets.min(axis=1) < hole.radius) & (offsets.max(axis=1) > -hole.radius)).all(axis=1)
        pieces = [piece for each in corners[near] for piece in _outside(each, hole, min(sag, _SAG * hole.radius))]
        added = np.reshape(pieces, (-1, 3))
        kept = surface._replace(triangles=surface.triangles[~near])
        surface = Surface.joined([kept, Surface(added, np.arange(len(added)).reshape(-1, 3))])
    return surface

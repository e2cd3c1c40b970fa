"""The points at which shaped bodies touch, with the forces that they remember from step to step.

A force is handed to the new point that is nearest its old one between the same two bodies. So the load between them
is kept as corners come and go, or as a patch passes from one triangle to the next.
"""

from typing import NamedTuple

from hpcgran.backend import Device, dot, inlined, kernel, set_vector, unsigned, vector
from hpcgran.state import FAR, Array, CachedForces

from . import detection, manifolds
from .detection import RAW_ROW, CandidatePairs, Lookahead, detect_points, lower_bound
from .laws import COHESION, SOFTNESS, YIELD
from .narrowphase import OverlapTotals
from .shapes import INDEX, KEY, MATERIAL, RADIUS, PlacedBodies, Shapes
from .walls import MATERIAL as WALL_MATERIAL
from .walls import WALL, Walls

FORCE, TORQUE, ARM, DENT, CACHED_ROW = 0, 3, 6, 9, 10
"""What is remembered: the force on the first body and the torque of rolling and spinning friction, in mass units; the
point, from that body's centre; and the depth of its lasting dent."""
NORMAL, GAP, SHARE, OTHER_ARM, POINT_ROW = 10, 13, 14, 15, 18
"""The gap counts from the bottom of the dent. For a wall, the other arm is the point itself."""

FIRST, SECOND, TRIANGLE = range(3)

NAMED = -(1 << 40)
"""A grain is remembered by its id, wall k by -1 - k, and named body k by NAMED - k."""

_ROOM = 8  # points for each body at first
YIELDING = 0.999  # of the force at which a contact yields


class ManifoldPoints(NamedTuple):
    """Grouped by first body. The first three fields make `CachedForces`."""

    body: Array
    partner: Array
    values: Array
    """(n, TOUCH_ROW) float64."""
    links: Array
    """(n, 3) int32: the two bodies' places, with -1 - a segment for a wall; and a mesh's triangle or -1."""

    @property
    def cached(self) -> CachedForces:
        """The points with their forces, as the warm-start cache for the next detection."""
        return CachedForces(self.body, self.partner, self.values)


class CollisionTables(NamedTuple):
    shapes: Shapes
    walls: Walls
    laws: Array
    """(materials, materials, LAW_ROW) float64."""


@inlined
def law_between(
    tables: CollisionTables, first: PlacedBodies, i: int, second: PlacedBodies, j: int
) -> tuple[Array, float]:
    """And the smaller radius."""
    own, radius = first.labels[i, MATERIAL], first.places[i, RADIUS]
    if j < 0:
        return tables.laws[own, tables.walls.links[-1 - j, WALL_MATERIAL]], radius
    return tables.laws[own, second.labels[j, MATERIAL]], min(radius, second.places[j, RADIUS])


@inlined
def _dent(values: Array, k: int, law: Array) -> float:
    """A contact that is at its limit has yielded by as much as it has moved."""
    pressure, share, dent = dot(vector(values, k, FORCE), vector(values, k, NORMAL)), values[k, SHARE], values[k, DENT]
    if pressure >= YIELDING * share * law[YIELD]:
        return max(dent, -values[k, GAP] - law[YIELD] * law[SOFTNESS])
    if dent > 0.0 and -pressure >= YIELDING * share * law[COHESION] > 0.0:
        return max(min(dent, law[COHESION] * law[SOFTNESS] - values[k, GAP]), 0.0)
    return dent


@inlined
def _hand_over(memory: CachedForces, old: int, manifold: ManifoldPoints, start: int, stop: int) -> None:
    best, least, values = -1, FAR, manifold.values
    for k in range(start, stop):
        if manifold.partner[k] == memory.partner[old]:
            apart = vector(values, k, ARM) - vector(memory.force, old, ARM)
            distance = dot(apart, apart) + max(values[k, GAP], 0.0) ** 2  # one corner may face several facets
            if distance < least:
                best, least = k, distance
            manifold.body[k] = -1  # it is known
    if best >= 0:
        for column in range(ARM):
            values[best, column] += memory.force[old, column]
        values[best, DENT] = max(values[best, DENT], memory.force[old, DENT])


@kernel(totals=("sum", "sum", "max", "max"))
def _recall(
    i: int,
    tables: CollisionTables,
    first: PlacedBodies,
    second: PlacedBodies,
    room: Array,
    raw: Array,
    ends: Array,
    memory: CachedForces,
    manifold: ManifoldPoints,
) -> tuple[float, ...]:
    """Returns all of `OverlapTotals` but the count."""
    start, stop, body, values = unsigned(ends[i] - room[i, 2]), ends[i], first.labels[i, INDEX], manifold.values
    for k in range(start, stop):
        source = unsigned(room[i, 0] + k - start)
        j = int(raw[source, detection.SECOND])
        manifold.body[k] = body
        manifold.partner[k] = second.labels[j, KEY] if j >= 0 else -1 - tables.walls.links[-1 - j, WALL]
        manifold.links[k, FIRST], manifold.links[k, SECOND] = i, j
        manifold.links[k, TRIANGLE] = int(raw[source, manifolds.TRIANGLE])
        for column in range(ARM):
            values[k, column] = 0.0
        set_vector(values, k, ARM, vector(raw, source, manifolds.ARM))
        set_vector(values, k, NORMAL, vector(raw, source, manifolds.NORMAL))
        set_vector(values, k, OTHER_ARM, vector(raw, source, detection.OTHER_ARM))
        values[k, DENT], values[k, GAP], values[k, SHARE] = (
            0.0,
            raw[source, manifolds.GAP],
            raw[source, manifolds.SHARE],
        )
    old = lower_bound(memory.body, body) if start < stop else len(memory.body)
    while old < len(memory.body) and memory.body[old] == body:
        _hand_over(memory, old, manifold, start, stop)
        old += 1
    overlapping = total = worst = missed = 0.0
    for k in range(start, stop):
        law, radius = law_between(tables, first, i, second, manifold.links[k, SECOND])
        values[k, DENT] = _dent(values, k, law)
        values[k, GAP] += values[k, DENT]
        depth = max(-values[k, GAP], 0.0) / (2 * radius)
        missed = missed if manifold.body[k] < 0 else max(missed, depth)
        depth = 0.0 if law[SOFTNESS] else depth  # a spring's deflection is no error
        overlapping, total, worst, manifold.body[k] = overlapping + (depth > 0), total + depth, max(worst, depth), body
    return overlapping, total, worst, missed


def no_cached_points(device: Device) -> CachedForces:
    return CachedForces(device.xp.empty(0, "int32"), device.xp.empty(0, "int64"), device.xp.empty((0, CACHED_ROW)))


class PointDetector:
    """For one set of first bodies, in ascending order of their rows."""

    def __init__(self, device: Device, count: int) -> None:
        self._device, xp = device, device.xp
        self._everything, self._raw = xp.arange(count), xp.empty((count * _ROOM, RAW_ROW))
        self._room = (self._everything[:, None] + xp.arange(3)) * _ROOM

    def _widen(self) -> Array:
        """Give more room to the bodies that lacked it, and return them."""
        xp, room, used = self._device.xp, self._room, len(self._raw)
        todo = xp.flatnonzero(room[:, 2] > room[:, 1] - room[:, 0])
        sizes = room[todo, 2] * 3 // 2
        ends = used + xp.cumsum(sizes)
        room[todo, 0], room[todo, 1] = ends - sizes, ends
        self._raw = xp.concatenate([self._raw, xp.empty((int(ends[-1]) - used, RAW_ROW))])
        return todo

    def find(
        self,
        tables: CollisionTables,
        first: PlacedBodies,
        second: PlacedBodies,
        candidates: CandidatePairs,
        lookahead: Lookahead,
        memory: CachedForces,
    ) -> tuple[ManifoldPoints, OverlapTotals]:
        """`memory` is in ascending order of body."""
        device, xp, todo = self._device, self._device.xp, self._everything
        arguments = tables.shapes, first, second, candidates, tables.walls, lookahead, self._room
        while device.launch(detect_points, len(todo), todo, *arguments, self._raw)[0]:
            todo = self._widen()
        ends = xp.cumsum(self._room[:, 2])
        count = int(ends[-1]) if len(ends) else 0
        manifold = ManifoldPoints(
            xp.empty(count, "int32"),
            xp.empty(count, "int64"),
            xp.empty((count, POINT_ROW)),
            xp.empty((count, 3), "int32"),
        )
        totals = device.launch(_recall, len(ends), tables, first, second, self._room, self._raw, ends, memory, manifold)
        return manifold, OverlapTotals(count, *totals)

"""The manifold points of bodies of any shape, and the warm-start cache that carries their forces between steps.

Each cached force goes to the new point that is nearest its old one, between the same two bodies. So the load between
two bodies is kept as corners come and go, or as a patch passes from one triangle to the next.
"""

from typing import NamedTuple

from hpcgran.backend import Device, dot, inlined, kernel, set_vector, unsigned, vector
from hpcgran.state import FAR, Array, CachedForces

from . import detection, manifolds
from .detection import RAW_ROW, CandidatePairs, Lookahead, detect_points, lower_bound
from .laws import COHESION, COMPLIANCE, YIELD
from .narrowphase import OverlapTotals
from .shapes import INDEX, KEY, MATERIAL, RADIUS, PlacedBodies, Shapes
from .walls import MATERIAL as WALL_MATERIAL
from .walls import WALL, Walls

FORCE, TORQUE, ARM, DENT, CACHED_ROW = 0, 3, 6, 9, 10
"""The columns of a manifold point that the warm-start cache keeps, and their count.

FORCE is the force on the first body, and TORQUE the torque of rolling and spinning friction, both in the model's mass
unit. ARM is the point, from that body's centre, and DENT the depth of its plastic indentation, both in m.
"""

NORMAL, GAP, SHARE, OTHER_ARM, POINT_ROW = 10, 13, 14, 15, 18
"""The columns of a manifold point that are found afresh in each step, and the width of the whole row.

NORMAL points towards the first body. GAP is measured from the bottom of the dent, in m. SHARE is the point's share of
its patch's stiffness and strength. OTHER_ARM is the point from the second body's centre; for a wall it is the point
itself, in the world frame.
"""

FIRST, SECOND, TRIANGLE = range(3)
"""The columns of `ManifoldPoints.links`."""

NAMED_KEY = -(1 << 40)
"""The base of the named bodies' keys. A key is a grain's id, -1 - k for wall k, or NAMED_KEY - k for body k."""

_CAPACITY = 8
"""The number of points for which each body has room at first."""

YIELDING = 0.999
"""The fraction of its yield force, or of its cohesion, at which a contact counts as being at that limit."""


class ManifoldPoints(NamedTuple):
    """The contact points of a step, grouped by first body. The first three fields make a `CachedForces`."""

    body: Array
    """The first body's row in the array of motions, (n,) int32."""
    partner: Array
    """The key of the second body or the wall, (n,) int64. See `NAMED_KEY`."""
    values: Array
    """The force and the geometry of each point, (n, POINT_ROW) float64. See `FORCE` and `NORMAL`."""
    links: Array
    """What each point lies between, (n, 3) int32.

    FIRST and SECOND are the indices of the two bodies in their `PlacedBodies`, with -1 - segment for a wall. TRIANGLE
    is the row in `Walls.triangles`, or -1.
    """

    @property
    def cached(self) -> CachedForces:
        """The points with their forces, as the warm-start cache for the next detection."""
        return CachedForces(self.body, self.partner, self.values)


class CollisionTables(NamedTuple):
    """The tables of shapes, walls and contact laws that detection reads, with the walls' poses at one time."""

    shapes: Shapes
    walls: Walls
    laws: Array
    """The contact law of each pair of materials, (materials, materials, LAW_ROW) float64."""


@inlined
def law_between(
    tables: CollisionTables, first: PlacedBodies, i: int, second: PlacedBodies, j: int
) -> tuple[Array, float]:
    """Return the row of the contact law between first body i and second body j, and the smaller radius, in m.

    A negative j stands for wall segment -1 - j, and the radius is then that of body i.
    """
    own, radius = first.labels[i, MATERIAL], first.places[i, RADIUS]
    if j < 0:
        return tables.laws[own, tables.walls.links[-1 - j, WALL_MATERIAL]], radius
    return tables.laws[own, second.labels[j, MATERIAL]], min(radius, second.places[j, RADIUS])


@inlined
def _updated_dent(values: Array, k: int, law: Array) -> float:
    """Return the new depth of the dent at point k. A contact at its limit has yielded by as much as it has moved."""
    pressure, share, dent = dot(vector(values, k, FORCE), vector(values, k, NORMAL)), values[k, SHARE], values[k, DENT]
    if pressure >= YIELDING * share * law[YIELD]:
        return max(dent, -values[k, GAP] - law[YIELD] * law[COMPLIANCE])
    if dent > 0.0 and -pressure >= YIELDING * share * law[COHESION] > 0.0:
        return max(min(dent, law[COHESION] * law[COMPLIANCE] - values[k, GAP]), 0.0)
    return dent


@inlined
def _transfer_force(cache: CachedForces, old: int, manifold: ManifoldPoints, start: int, stop: int) -> None:
    """Add cached force `old` to the nearest of the points from `start` to `stop` that have the same partner."""
    best, least, values = -1, FAR, manifold.values
    for k in range(start, stop):
        if manifold.partner[k] == cache.partner[old]:
            apart = vector(values, k, ARM) - vector(cache.force, old, ARM)
            # The gap counts too, because one corner may face several facets.
            distance = dot(apart, apart) + max(values[k, GAP], 0.0) ** 2
            if distance < least:
                best, least = k, distance
            manifold.body[k] = -1  # This marks a pair that was in the last solve. The caller restores the index.
    if best >= 0:
        for column in range(ARM):
            values[best, column] += cache.force[old, column]
        values[best, DENT] = max(values[best, DENT], cache.force[old, DENT])


@inlined
def _inherited_dent(cache: CachedForces, low: int, high: int, manifold: ManifoldPoints, k: int) -> float:
    """Return the dent of a new point k. It lies in the dent that its pair has in the cache's rows `low` to `high`."""
    deepest = 0.0
    for old in range(low, high):
        if cache.partner[old] == manifold.partner[k]:
            deepest = max(deepest, cache.force[old, DENT])
    return min(deepest, max(-manifold.values[k, GAP], 0.0))


@kernel(totals=("sum", "sum", "max", "max"))
def _make_points(
    i: int,
    tables: CollisionTables,
    first: PlacedBodies,
    second: PlacedBodies,
    ranges: Array,
    raw: Array,
    ends: Array,
    cache: CachedForces,
    manifold: ManifoldPoints,
) -> tuple[float, ...]:
    """Copy the detected points of first body i into `manifold`, and give them their cached forces and dents.

    Return the fields of `OverlapTotals` that follow the count of contacts.
    """
    start, stop, body, values = unsigned(ends[i] - ranges[i, 2]), ends[i], first.labels[i, INDEX], manifold.values
    for k in range(start, stop):
        source = unsigned(ranges[i, 0] + k - start)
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
        values[k, GAP], values[k, SHARE] = raw[source, manifolds.GAP], raw[source, manifolds.SHARE]
        values[k, DENT] = -1.0  # This marks a point that no cached point has passed to.
    old = oldest = lower_bound(cache.body, body) if start < stop else len(cache.body)
    while old < len(cache.body) and cache.body[old] == body:
        _transfer_force(cache, old, manifold, start, stop)
        old += 1
    overlapping = total = worst = missed = 0.0
    for k in range(start, stop):
        law, radius = law_between(tables, first, i, second, manifold.links[k, SECOND])
        if values[k, DENT] < 0.0:
            values[k, DENT] = _inherited_dent(cache, oldest, old, manifold, k)
        values[k, DENT] = _updated_dent(values, k, law)
        values[k, GAP] += values[k, DENT]
        depth = max(-values[k, GAP], 0.0) / (2 * radius)
        missed = missed if manifold.body[k] < 0 else max(missed, depth)
        depth = 0.0 if law[COMPLIANCE] else depth  # The deflection of a compliant contact is not an error.
        overlapping, total, worst, manifold.body[k] = overlapping + (depth > 0), total + depth, max(worst, depth), body
    return overlapping, total, worst, missed


def no_cached_points(device: Device) -> CachedForces:
    """Return an empty warm-start cache for manifold points."""
    return CachedForces(device.xp.empty(0, "int32"), device.xp.empty(0, "int64"), device.xp.empty((0, CACHED_ROW)))


class PointDetector:
    """Finds the manifold points of a fixed set of first bodies, and keeps its work arrays between calls.

    It is made for `count` first bodies on `device`. They must be in ascending order of their rows in the array of
    motions. It holds no collision tables: each call of `find` is given those for its own time.
    """

    def __init__(self, device: Device, count: int) -> None:
        self._device, xp = device, device.xp
        self._everything, self._raw = xp.arange(count), xp.empty((count * _CAPACITY, RAW_ROW))
        self._room = (self._everything[:, None] + xp.arange(3)) * _CAPACITY

    def _widen(self) -> Array:
        """Give more rows to the bodies whose points did not fit, and return those bodies' indices."""
        xp, ranges, used = self._device.xp, self._room, len(self._raw)
        todo = xp.flatnonzero(ranges[:, 2] > ranges[:, 1] - ranges[:, 0])
        sizes = ranges[todo, 2] * 3 // 2
        ends = used + xp.cumsum(sizes)
        ranges[todo, 0], ranges[todo, 1] = ends - sizes, ends
        self._raw = xp.concatenate([self._raw, xp.empty((int(ends[-1]) - used, RAW_ROW))])
        return todo

    def find(
        self,
        tables: CollisionTables,
        first: PlacedBodies,
        second: PlacedBodies,
        candidates: CandidatePairs,
        lookahead: Lookahead,
        cache: CachedForces,
    ) -> tuple[ManifoldPoints, OverlapTotals]:
        """Return the manifold points of `first` against its candidates in `second` and the walls, and their totals.

        The shapes, the laws and the walls' poses are read from `tables`. The points are warm-started from `cache`,
        which must be in ascending order of body. The totals cover this rank only.
        """
        device, xp, todo = self._device, self._device.xp, self._everything
        arguments = tables.shapes, first, second, candidates, tables.walls, lookahead, self._room
        while device.launch(detect_points, len(todo), todo, *arguments, self._raw)[0]:
            todo = self._widen()
        ends = xp.cumsum(self._room[:, 2])
        count = int(ends[-1]) if len(ends) else 0
        keys = xp.empty(count, "int32"), xp.empty(count, "int64")
        manifold = ManifoldPoints(*keys, xp.empty((count, POINT_ROW)), xp.empty((count, 3), "int32"))
        totals = device.launch(
            _make_points, len(ends), tables, first, second, self._room, self._raw, ends, cache, manifold
        )
        return manifold, OverlapTotals(count, *totals)

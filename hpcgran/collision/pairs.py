"""The neighbour list, laid out for the sweep, with forces carried over from the last list.

Pairs are put in sets once for each list, and a step only drops those that it can.
"""

from typing import Any, NamedTuple

from hpcgran.backend import (
    ROW,
    Device,
    Stride,
    Vec3,
    greatest,
    inlined,
    kernel,
    place_of,
    run_at,
    set_column,
    set_vector,
    unsigned,
    vector,
    where,
)
from hpcgran.state import EXTRA_ROWS, FAR, FIXED_ROW, PADDING_ROW, Array, CachedForces, Pairs

from .broadphase import HOME, Triple, find_pairs, image_shift
from .laws import FRICTION, RESTITUTION
from .sets import Sharing, arrange, places
from .sphere_meshes import Nearby, find_nearby, slots_for
from .walls import KIND_OF, MATERIAL, MERIDIANS, MESH, MOVES, WALL, Walls, find_features

_IMAGES = 32  # a partner key is id * _IMAGES + image for a body, and -1 - feature for a wall


class LocalBodies(NamedTuple):
    """What the list needs of owned bodies and ghosts."""

    id: Array
    material: Array
    radius: Array
    anchor: Array
    reach: Array
    free: Array
    """(n,) bool: false for a body that is held still."""
    sharing: Sharing


class Surroundings(NamedTuple):
    walls: Walls
    laws: Array
    """See `collision.laws`."""
    period: Triple
    """Of the axes that repeat within this rank; zero for the others."""


class _Candidates(NamedTuple):
    first: Array
    second: Array
    feature: Array


@inlined
def _partner(ids: Array, second: int, feature: int) -> int:
    return ids[second] * _IMAGES + feature if second < len(ids) else -1 - feature


@inlined
def _is_nearest(offset: Vec3, period: Triple) -> bool:
    x = period[0] == 0 or -period[0] < 2 * offset.x <= period[0]
    y = period[1] == 0 or -period[1] < 2 * offset.y <= period[1]
    return x and y and (period[2] == 0 or -period[2] < 2 * offset.z <= period[2])


@inlined
def smaller_first(local: LocalBodies, i: int, j: int, image: int) -> tuple[int, int, int]:
    """Or else the lower id, so that a pair is the same on every rank."""
    swap = (local.radius[j] < local.radius[i]) | (local.radius[j] == local.radius[i]) & (local.id[j] < local.id[i])
    return unsigned(i + swap * (j - i)), unsigned(j + swap * (i - j)), image + swap * 2 * (HOME - image)


@kernel()
def _fill(
    k: int,
    order: Array,
    key: Array,
    shift: Array,
    candidates: _Candidates,
    local: LocalBodies,
    around: Surroundings,
    pairs: Pairs,
) -> None:
    source = unsigned(order[k])
    pair = unsigned(k + shift[key[source]])
    i, j, feature = (
        unsigned(candidates.first[source]),
        unsigned(candidates.second[source]),
        candidates.feature[source],
    )
    if j >= len(local.id):
        material, wanted = around.walls.links[feature // MERIDIANS, MATERIAL], local.free[i]
    else:
        i, j, feature = smaller_first(local, i, j, feature)
        offset = vector(local.anchor, i, 0) - vector(local.anchor, j, 0)
        if around.period[0] + around.period[1] + around.period[2] > 0:
            x, y, z = image_shift(feature, around.period)
            offset = offset + Vec3(x, y, z)
            # The nearest image gets one key whichever way the bodies have been wrapped.
            feature = HOME if _is_nearest(offset, around.period) else 27 if feature == HOME else feature
        material, wanted = local.material[j], (i != j) & (local.free[i] | local.free[j])
        if wanted:
            set_column(pairs.offset, pair, offset)
            pairs.touch[pair] = local.radius[i] + local.radius[j]
    if wanted:
        pairs.first[pair], pairs.second[pair], pairs.feature[pair] = i, j, feature
        pairs.per_diameter[pair] = 0.5 / local.radius[i]
        pairs.friction[pair] = around.laws[unsigned(local.material[i]), unsigned(material), FRICTION]


@kernel()
def _count_slots(k: int, nearby: Nearby, counts: Array) -> None:
    counts[k] = slots_for(nearby, k)


@kernel()
def _list_slots(k: int, nearby: Nearby, starts: Array, out: Array) -> None:
    for place in range(starts[k], starts[k + 1]):
        out[0, place], out[1, place] = nearby.body[k], nearby.segment[k] * MERIDIANS + place - starts[k]


@kernel()
def _look_up(pair: int, pairs: Pairs, material: Array, around: Surroundings, restitution: Array) -> None:
    i, j = pairs.first[pair], pairs.second[pair]
    if i < len(material):
        other = material[j] if j < len(material) else around.walls.links[pairs.feature[pair] // MERIDIANS, MATERIAL]
        restitution[pair] = around.laws[material[i], other, RESTITUTION]


@kernel()
def _sort_cached(k: int, order: Array, loads: CachedForces, partners: Array, force: Array) -> None:
    partners[k] = loads.partner[unsigned(order[k])]
    set_vector(force, k + 1, 0, vector(loads.force, unsigned(order[k]), 0))


@kernel()
def _recall(pair: int, pairs: Pairs, ids: Array, starts: Array, partners: Array, force: Array, stride: Stride) -> None:
    """`force` begins with a row of zeros, for a pair that had none."""
    i = unsigned(pairs.first[pair])
    if i < len(ids):
        partner, stop, found = (_partner(ids, unsigned(pairs.second[pair]), pairs.feature[pair]), starts[i + 1], -1)
        for start in range(unsigned(starts[i]), stop, len(stride)):
            k = run_at(stride, start)
            matches = (partners[k] == partner) & (place_of(k) < stop)
            found = max(found, greatest(where(matches, place_of(k), -1)))
        set_column(pairs.force, pair, vector(force, unsigned(found + 1), 0))


@kernel()
def _record(k: int, loaded: Array, pairs: Pairs, ids: Array, loads: CachedForces) -> None:
    pair = unsigned(loaded[k])
    loads.body[k] = pairs.first[pair]
    loads.partner[k] = _partner(ids, unsigned(pairs.second[pair]), pairs.feature[pair])
    for axis in range(3):
        loads.force[k, axis] = pairs.force[axis, pair]


def sort_cached(device: Device, loads: CachedForces, bodies: int) -> tuple[Array, Array, Array]:
    """By body: where each body's start, the partners with a batch of padding, and the forces after a row of zeros."""
    order, starts = device.group(loads.body, bodies)
    partners = device.xp.zeros(len(order) + len(device.stride), "int64")
    force = device.xp.zeros((len(order) + 1, 3), loads.force.dtype)
    device.launch(_sort_cached, len(order), order, loads, partners, force)
    return starts, partners, force


def renumbered(xp: Any, partners: Array, new_ids: Array) -> Array:
    """Partner keys after each id has become `new_ids[id]`."""
    bodies = new_ids.take(xp.maximum(partners, 0) // _IMAGES) * _IMAGES + partners % _IMAGES
    return xp.where(partners < 0, partners, bodies)


def staggered(count: int) -> int:
    """A length for contact arrays that keeps their rows from competing for the same cache sets."""
    return count if count < 1024 else count + (272 - count) % 1024


class NeighbourList:
    """All pairs within reach among `local` bodies, of which the first `owned` also meet the walls."""

    def __init__(self, device: Device, local: LocalBodies, owned: int, around: Surroundings, real: type) -> None:
        self._device, self.ids = device, local.id
        self.rows = len(local.id) + EXTRA_ROWS
        xp, fixed = device.xp, len(local.id) + FIXED_ROW
        self.nearby: Nearby | None = None
        candidates = self._search(local, owned, around)
        arranged = arrange(device, candidates.first, candidates.second, local.sharing)
        self.layout, self.size = arranged.layout, arranged.layout.size
        self.pairs = self._blank(real)
        device.launch(_fill, len(arranged.key), *arranged[:3], candidates, local, around, self.pairs)
        if self.nearby:
            self.on_meshes: Array = places(device, arranged)[len(arranged.key) - int(self.mesh_starts[-1]) :]
            """The pairs of row k of `nearby` are those from mesh_starts[k]."""

        on_walls = xp.flatnonzero(self.pairs.second == fixed)
        on_walls = on_walls[self.pairs.first[on_walls] < owned]
        wall = around.walls.links[self.pairs.feature[on_walls] // MERIDIANS, WALL]
        order, starts = device.group(wall, len(around.walls.poses))
        self.on_walls = on_walls[order]
        """The places in `pairs` of the pairs with walls, wall after wall."""
        self.on_others = self.on_walls
        """Those of them that are not with meshes."""
        if self.nearby:
            self.on_others = on_walls[
                around.walls.links[:, KIND_OF].take(self.pairs.feature[on_walls] // MERIDIANS) != MESH
            ]
        self.wall_starts: list[int] = starts.tolist()
        self.driven = self._give_rows(around.walls, real)
        """(k, 8) real: for each pair with a moving wall, that wall's velocity in the coming step."""

    def _give_rows(self, walls: Walls, real: type) -> Array:
        count = 0
        if walls.moving:
            moving = self.on_walls[walls.links[self.pairs.feature[self.on_walls] // MERIDIANS, MOVES] > 0]
            count = len(moving)
            self.pairs.second[moving] = self._device.xp.arange(self.rows, self.rows + count, dtype="int32")
        self.rows += count
        return self._device.zeros((count, ROW), real)

    def _search(self, local: LocalBodies, owned: int, around: Surroundings) -> _Candidates:
        xp = self._device.xp
        found = find_pairs(self._device, local.anchor, local.reach, local.sharing.above, around.period)
        body, feature = find_features(self._device, around.walls, local.anchor[:owned], local.reach[:owned])
        if len(around.walls.meshes):
            reach = local.reach[:owned] * local.free[:owned]
            self.nearby = find_nearby(self._device, around.walls, local.anchor[:owned], reach)
            counts = xp.empty(len(self.nearby.body), "int64")
            self._device.launch(_count_slots, len(counts), self.nearby, counts)
            self.mesh_starts: Array = xp.cumsum(xp.concatenate([xp.zeros(1, "int64"), counts]))
            slots = xp.empty((2, int(self.mesh_starts[-1])), "int32")
            self._device.launch(_list_slots, len(counts), self.nearby, self.mesh_starts, slots)
            body, feature = xp.concatenate([body, slots[0]]), xp.concatenate([feature, slots[1]])
        wall_pairs = body, xp.full_like(body, len(local.id) + FIXED_ROW), feature
        return _Candidates(*(xp.concatenate(both) for both in zip(found, wall_pairs, strict=True)))

    def _blank(self, real: type) -> Pairs:
        """Pairs that are all padding: between the two extra rows, and far apart."""
        length, zeros = staggered(self.size), self._device.zeros
        first, second, feature, slot = (zeros((length,), "int32") for _ in range(4))
        touch, per_diameter, friction, gap = (zeros((length,), real) for _ in range(4))
        offset, normal, force = (zeros((3, length), real) for _ in range(3))
        first[:], second[:], touch[:] = len(self.ids) + PADDING_ROW, len(self.ids) + FIXED_ROW, -FAR
        per_diameter[:] = 1
        return Pairs(first, second, feature, offset, touch, per_diameter, friction, normal, gap, slot, force)

    def restitution(self, material: Array, around: Surroundings) -> Array:
        """Of each pair, given the local bodies' materials."""
        values = self._device.zeros(self.pairs.gap.shape, self.pairs.gap.dtype)
        self._device.launch(_look_up, self.size, self.pairs, material, around, values)
        return values

    def recall(self, loads: CachedForces) -> None:
        """Give each pair the force that `loads` holds for it."""
        device = self._device
        starts, partners, force = sort_cached(device, loads, len(self.ids))
        device.launch(_recall, self.size, self.pairs, self.ids, starts, partners, force, device.stride)

    def loaded(self) -> Array:
        """The pairs whose forces are not zero."""
        force = self.pairs.force
        return self._device.xp.flatnonzero((force[0] != 0) | (force[1] != 0) | (force[2] != 0))

    def loads(self) -> CachedForces:
        xp, force, loaded = self._device.xp, self.pairs.force, self.loaded()
        count = len(loaded)
        loads = CachedForces(xp.empty(count, "int32"), xp.empty(count, "int64"), xp.empty((count, 3), force.dtype))
        self._device.launch(_record, count, loaded, self.pairs, self.ids, loads)
        return loads

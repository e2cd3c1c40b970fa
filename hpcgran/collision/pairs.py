"""The neighbour list of spheres, laid out in colour sets for the sweep, with forces carried over from the last list.

Pairs are coloured once for each neighbour list. A step only drops the pairs that cannot touch in it.
"""

from typing import Any, NamedTuple

from hpcgran import backend
from hpcgran.backend import Device, Stride, Vec3, inlined, kernel, set_column, set_vector, unsigned, vector, where
from hpcgran.state import EXTRA_ROWS, FAR, FIXED_ROW, PADDING_ROW, Array, CachedForces, Pairs

from .broadphase import UNSHIFTED, Triple, find_pairs, image_shift
from .laws import FRICTION, RESTITUTION
from .sets import Permutation, Sharing, arrange, arranged_indices
from .sphere_meshes import NearbyTriangles, find_nearby, slots_for
from .walls import KIND_OF, MATERIAL, MERIDIANS, MESH, MOVES, WALL, Walls, find_features

IMAGES = 32
"""The base of the warm-start cache's partner keys: id * IMAGES + image for a body, and -1 - feature for a wall."""


class LocalBodies(NamedTuple):
    """What the neighbour list needs of this rank's bodies: one row each, with the owned ones before the ghosts."""

    id: Array
    material: Array
    radius: Array
    anchor: Array
    """Each body's position when the list is built, (n, 3) float64, in m."""
    reach: Array
    """The search radius about each anchor, (n,), in m. A pair is listed if it is within the sum of its reaches."""
    free: Array
    """Whether each body can move, (n,) bool."""
    sharing: Sharing


class Surroundings(NamedTuple):
    """What the neighbour list needs of the scene besides its grains: the walls, the contact laws and the periods."""

    walls: Walls
    laws: Array
    """The contact law of each pair of materials. See `collision.laws`."""
    period: Triple
    """The period, in m, of each axis that wraps round within this rank, and zero for the other axes."""


class _Candidates(NamedTuple):
    """The pairs within reach, before they are coloured. The fields are those of `Pairs`."""

    first: Array
    second: Array
    feature: Array


@inlined
def _partner_key(ids: Array, second: int, feature: int) -> int:
    """Return the key under which the warm-start cache stores a pair's second body or wall feature."""
    return ids[second] * IMAGES + feature if second < len(ids) else -1 - feature


@inlined
def _is_minimum_image(offset: Vec3, period: Triple) -> bool:
    """Return whether `offset` is the shortest among its periodic images."""
    x = period[0] == 0 or -period[0] < 2 * offset.x <= period[0]
    y = period[1] == 0 or -period[1] < 2 * offset.y <= period[1]
    return x and y and (period[2] == 0 or -period[2] < 2 * offset.z <= period[2])


@inlined
def smaller_first(local: LocalBodies, i: int, j: int, image: int) -> tuple[int, int, int]:
    """Return the pair (i, j, image) with the smaller body first, or the lower id if the radii are equal.

    A pair then has the same order on every rank. If the bodies are swapped, the periodic image is reversed.
    """
    swap = (local.radius[j] < local.radius[i]) | (local.radius[j] == local.radius[i]) & (local.id[j] < local.id[i])
    return unsigned(i + swap * (j - i)), unsigned(j + swap * (i - j)), image + swap * 2 * (UNSHIFTED - image)


@kernel()
def _fill_pair(
    k: int, permutation: Permutation, candidates: _Candidates, local: LocalBodies, around: Surroundings, pairs: Pairs
) -> None:
    """Write the k-th candidate in sorted order to `pairs`. One in which no body can move is left as padding."""
    source = unsigned(permutation.order[k])
    pair, feature = unsigned(k + permutation.shift[permutation.key[source]]), candidates.feature[source]
    i, j = unsigned(candidates.first[source]), unsigned(candidates.second[source])
    if j >= len(local.id):
        material, wanted = around.walls.links[feature // MERIDIANS, MATERIAL], local.free[i]
    else:
        i, j, feature = smaller_first(local, i, j, feature)
        offset = vector(local.anchor, i, 0) - vector(local.anchor, j, 0)
        if around.period[0] + around.period[1] + around.period[2] > 0:
            x, y, z = image_shift(feature, around.period)
            offset = offset + Vec3(x, y, z)
            # The nearest image gets one key whichever way the bodies have been wrapped.
            feature = UNSHIFTED if _is_minimum_image(offset, around.period) else 27 if feature == UNSHIFTED else feature
        material, wanted = local.material[j], (i != j) & (local.free[i] | local.free[j])
        if wanted:
            set_column(pairs.offset, pair, offset)
            pairs.touch[pair] = local.radius[i] + local.radius[j]
    if wanted:
        pairs.first[pair], pairs.second[pair], pairs.feature[pair] = i, j, feature
        pairs.per_diameter[pair] = 0.5 / local.radius[i]
        pairs.friction[pair] = around.laws[unsigned(local.material[i]), unsigned(material), FRICTION]


@kernel()
def _count_slots(k: int, nearby: NearbyTriangles, counts: Array) -> None:
    counts[k] = slots_for(nearby, k)


@kernel()
def _list_slots(k: int, nearby: NearbyTriangles, starts: Array, out: Array) -> None:
    """Write to `out` the body and the wall feature of each pair that row k of `nearby` is given."""
    for place in range(starts[k], starts[k + 1]):
        out[0, place], out[1, place] = nearby.body[k], nearby.segment[k] * MERIDIANS + place - starts[k]


@kernel()
def _look_up_restitution(pair: int, pairs: Pairs, material: Array, around: Surroundings, restitution: Array) -> None:
    i, j = pairs.first[pair], pairs.second[pair]
    if i < len(material):
        other = material[j] if j < len(material) else around.walls.links[pairs.feature[pair] // MERIDIANS, MATERIAL]
        restitution[pair] = around.laws[material[i], other, RESTITUTION]


@kernel()
def _sort_cached(k: int, order: Array, cache: CachedForces, partners: Array, force: Array) -> None:
    partners[k] = cache.partner[unsigned(order[k])]
    set_vector(force, k + 1, 0, vector(cache.force, unsigned(order[k]), 0))


@kernel()
def _load_force(
    pair: int, pairs: Pairs, ids: Array, starts: Array, partners: Array, force: Array, stride: Stride
) -> None:
    """Give a pair its cached force, or zero if it has none. The cache is in the form that `sort_cached` returns."""
    i = unsigned(pairs.first[pair])
    if i < len(ids):
        partner, stop, found = _partner_key(ids, unsigned(pairs.second[pair]), pairs.feature[pair]), starts[i + 1], -1
        for start in range(unsigned(starts[i]), stop, len(stride)):
            k = backend.batch_from(stride, start)
            index = backend.index_value(k)
            found = max(found, backend.batch_max(where((partners[k] == partner) & (index < stop), index, -1)))
        set_column(pairs.force, pair, vector(force, unsigned(found + 1), 0))


@kernel()
def _store_force(k: int, loaded: Array, pairs: Pairs, ids: Array, cache: CachedForces) -> None:
    pair = unsigned(loaded[k])
    cache.body[k] = pairs.first[pair]
    cache.partner[k] = _partner_key(ids, unsigned(pairs.second[pair]), pairs.feature[pair])
    for axis in range(3):
        cache.force[k, axis] = pairs.force[axis, pair]


def sort_cached(device: Device, cache: CachedForces, bodies: int) -> tuple[Array, Array, Array]:
    """Sort cached forces by their first body, of which there are `bodies`, for a quick look-up.

    Return the start of each body's entries; the partner keys, followed by one SIMD batch of padding; and the (m + 1, 3)
    forces, whose first row is zeros for the pairs that have no entry.
    """
    order, starts = device.group(cache.body, bodies)
    partners = device.xp.zeros(len(order) + len(device.stride), "int64")
    force = device.xp.zeros((len(order) + 1, 3), cache.force.dtype)
    device.launch(_sort_cached, len(order), order, cache, partners, force)
    return starts, partners, force


def renumbered(xp: Any, partners: Array, new_ids: Array) -> Array:
    """Return the cache's partner keys with each id replaced by `new_ids[id]`. The keys of walls are unchanged."""
    bodies = new_ids.take(xp.maximum(partners, 0) // IMAGES) * IMAGES + partners % IMAGES
    return xp.where(partners < 0, partners, bodies)


def padded_length(count: int) -> int:
    """Return a length of at least `count` for contact arrays, at which their rows do not compete for cache sets."""
    return count if count < 1024 else count + (272 - count) % 1024


class NeighbourList:
    """The Verlet list of one rank: all pairs of `local` spheres within reach of each other, in colour sets.

    The first `owned` bodies are also paired with the walls. `real` is the floating-point type of the pairs' arrays. The
    list is never changed to follow the bodies: a new one is built, and takes over the forces through the warm-start
    cache.
    """

    def __init__(self, device: Device, local: LocalBodies, owned: int, around: Surroundings, real: type) -> None:
        self._device, self.ids = device, local.id
        self.rows = len(local.id) + EXTRA_ROWS
        """The number of rows in an array of motions: the bodies, the extra rows, and the rows of moving walls."""
        xp, fixed = device.xp, len(local.id) + FIXED_ROW
        self.nearby: NearbyTriangles | None = None
        """The triangles within reach of each sphere, or None if the scene has no mesh."""
        candidates = self._search(local, owned, around)
        arranged = arrange(device, candidates.first, candidates.second, local.sharing)
        self.layout, self.size = arranged.layout, arranged.layout.size
        self.pairs = self._padding_pairs(real)
        device.launch(_fill_pair, len(candidates.first), arranged.permutation, candidates, local, around, self.pairs)
        if self.nearby:
            self.on_meshes: Array = arranged_indices(device, arranged)[
                len(candidates.first) - int(self.mesh_starts[-1]) :
            ]
            """The indices in `pairs` of the pairs with meshes. Row k of `nearby` has those from mesh_starts[k] on."""

        on_walls = xp.flatnonzero(self.pairs.second == fixed)
        """The indices in `pairs` of the pairs with walls, sorted by wall."""
        on_walls = on_walls[self.pairs.first[on_walls] < owned]
        wall = around.walls.links[self.pairs.feature[on_walls] // MERIDIANS, WALL]
        order, starts = device.group(wall, len(around.walls.poses))
        self.on_walls = on_walls[order]
        """The places in `pairs` of the pairs with walls, wall after wall."""
        self.on_analytic_walls = self.on_walls
        """The indices in `pairs` of the pairs with planes and revolved walls."""
        if self.nearby:
            kinds = around.walls.links[:, KIND_OF].take(self.pairs.feature[on_walls] // MERIDIANS)
            self.on_analytic_walls = on_walls[kinds != MESH]
        self.wall_starts: list[int] = starts.tolist()
        """The start of each wall's run in `on_walls`, and the end of the last."""
        self.wall_motion = self._add_wall_rows(around.walls, real)
        """The wall's velocity in the coming step at each pair with a moving wall, as (k, 8) rows of motion."""

    def _add_wall_rows(self, walls: Walls, real: type) -> Array:
        """Give each pair with a moving wall a row of its own as its second body, and return those rows, zeroed."""
        count = 0
        if walls.moving:
            moving = self.on_walls[walls.links[self.pairs.feature[self.on_walls] // MERIDIANS, MOVES] > 0]
            count = len(moving)
            self.pairs.second[moving] = self._device.xp.arange(self.rows, self.rows + count, dtype="int32")
        self.rows += count
        return self._device.zeros((count, backend.ROW), real)

    def _search(self, local: LocalBodies, owned: int, around: Surroundings) -> _Candidates:
        """Return the pairs within reach: first those of two bodies, then with other walls, and last with meshes."""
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

    def _padding_pairs(self, real: type) -> Pairs:
        """Return pairs that are all padding: they join the two extra rows, and are far apart."""
        length, zeros = padded_length(self.size), self._device.zeros
        first, second, feature, slot = (zeros((length,), "int32") for _ in range(4))
        touch, per_diameter, friction, gap = (zeros((length,), real) for _ in range(4))
        offset, normal, force = (zeros((3, length), real) for _ in range(3))
        first[:], second[:], touch[:] = len(self.ids) + PADDING_ROW, len(self.ids) + FIXED_ROW, -FAR
        per_diameter[:] = 1
        return Pairs(first, second, feature, offset, touch, per_diameter, friction, normal, gap, slot, force)

    def restitution(self, material: Array, around: Surroundings) -> Array:
        """Return each pair's coefficient of restitution, given the material of each local body."""
        values = self._device.zeros(self.pairs.gap.shape, self.pairs.gap.dtype)
        self._device.launch(_look_up_restitution, self.size, self.pairs, material, around, values)
        return values

    def load_cache(self, cache: CachedForces) -> None:
        """Give each pair the force that `cache` holds for it, or zero."""
        device = self._device
        starts, partners, force = sort_cached(device, cache, len(self.ids))
        device.launch(_load_force, self.size, self.pairs, self.ids, starts, partners, force, device.stride)

    def loaded(self) -> Array:
        """Return the indices of the pairs whose force is not zero."""
        force = self.pairs.force
        return self._device.xp.flatnonzero((force[0] != 0) | (force[1] != 0) | (force[2] != 0))

    def cached_forces(self) -> CachedForces:
        """Return the forces that are not zero as a warm-start cache, which outlives this list."""
        xp, force, loaded = self._device.xp, self.pairs.force, self.loaded()
        count = len(loaded)
        cache = CachedForces(xp.empty(count, "int32"), xp.empty(count, "int64"), xp.empty((count, 3), force.dtype))
        self._device.launch(_store_force, count, loaded, self.pairs, self.ids, cache)
        return cache

"""A coarse mesh that follows the bed: cubes a few grains wide, each split into six tetrahedra.

A field on its nodes is linear in each tetrahedron, so a body sees four nodes. Only occupied tetrahedra exist,
and every rank knows them all.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from hpcgran_decomposition import Periods, World, wrap

from hpcgran.backend import Device, inlined, kernel, unsigned
from hpcgran.state import Array

SPACING = 8.0
"""Diameters between nodes. Sweeps with momentum remove errors up to about twice this long."""

_CHUNK = 32  # batches that one thread sums
_MOST_CELLS = 1 << 19  # along an axis, so that a tetrahedron's number fits 64 bits
_FLOPS_PER_BODY = 400  # allowed for factoring, about 5 % of a step; beyond that the mesh is coarsened
_ORDERS = np.array(list(itertools.permutations(range(3))))


class Mesh(NamedTuple):
    low: tuple[float, ...]
    per_metre: tuple[float, ...]
    """Zero along an axis on which the bed is too thin to matter."""
    cells: tuple[int, ...]


class Hats(NamedTuple):
    """Local bodies grouped by tetrahedron, in chunks that each lie in one, with a batch of padding."""

    body: Array
    """(n,) int32."""
    arm: Array
    """(n,) real, in the order of `body`: the radius, or zero for a ghost."""
    weight: Array
    """(4, n) real, in the order of `body`: the four nodes' hat functions at the anchor."""
    starts: Array
    """(chunks + 1,) int64."""
    nodes: Array
    """(chunks, 4) int64: from a cube's lowest corner to its highest, one edge at a time."""
    slope: Array
    """(chunks, 4, 3) float64, 1/m: the gradients of those nodes' hat functions."""
    moments: Array
    """(chunks, 4, 5) float64: the means of the products of two weights, then of each weight."""


@inlined
def _split(mesh: Mesh, axis: int, value: float) -> tuple[int, float]:
    place = min(max((value - mesh.low[axis]) * mesh.per_metre[axis], 0.0), float(mesh.cells[axis]))
    cell = min(int(place), mesh.cells[axis] - 1)
    return cell, place - cell


@kernel()
def _locate(i: int, mesh: Mesh, anchor: Array, key: Array, weight: Array) -> None:
    cx, x = _split(mesh, 0, anchor[i, 0])
    cy, y = _split(mesh, 1, anchor[i, 1])
    cz, z = _split(mesh, 2, anchor[i, 2])
    # The place in _ORDERS of the axes sorted by falling fraction.
    first = (x < y) * (y >= z) + 2 * (x < z) * (y < z)
    order = 2 * first + (first == 0) * (y < z) + (first == 1) * (x < z) + (first == 2) * (x < y)
    key[i] = ((cx * mesh.cells[1] + cy) * mesh.cells[2] + cz) * 6 + order
    high, low = max(x, y, z), min(x, y, z)
    middle = x + y + z - high - low
    weight[i, 0], weight[i, 1], weight[i, 2], weight[i, 3] = 1.0 - high, high - middle, middle - low, low


@kernel()
def _fill(chunk: int, hats: Hats, weight: Array, radius: Array) -> None:
    start, stop = unsigned(hats.starts[chunk]), hats.starts[chunk + 1]
    for k in range(start, stop):
        i = unsigned(hats.body[k])
        hats.arm[k] = radius[i] if i < len(radius) else 0.0
        for a in range(4):
            hats.weight[a, k] = weight[i, a]
    share = 1.0 / (stop - start)
    for a in range(4):
        m0 = m1 = m2 = m3 = 0.0
        for k in range(start, stop):
            w = float(hats.weight[a, k])
            m0, m1 = m0 + w * hats.weight[0, k], m1 + w * hats.weight[1, k]
            m2, m3 = m2 + w * hats.weight[2, k], m3 + w * hats.weight[3, k]
        row = hats.moments[chunk, a]
        row[0], row[1], row[2], row[3] = m0 * share, m1 * share, m2 * share, m3 * share
        row[4] = (m0 + m1 + m2 + m3) * share


def distinct(values: Any) -> Any:
    """`np.unique`, which hashes, and for so few integers is several times slower."""
    values = np.sort(values, axis=None)
    return values[np.diff(values, prepend=values[:1] - 1) > 0]


def _fit(low: Any, high: Any, periods: Periods, spacing: float) -> Mesh:
    """Whole cells between the ends of the bed, or of the period."""
    axes = []
    for start, end, span in zip(low.tolist(), high.tolist(), periods, strict=True):
        start, end = span or (start, end)
        cells = round((end - start) / spacing)
        if cells > _MOST_CELLS:
            axes.append((end - _MOST_CELLS * spacing, 1 / spacing, _MOST_CELLS))
        else:
            axes.append((start, cells / (end - start), cells) if cells > bool(span) else (start, 0.0, 1))
    return Mesh(*zip(*axes, strict=True))


def _number_nodes(mesh: Mesh, keys: Any, periods: Periods) -> Any:
    """Each tetrahedron's four nodes, numbered so that the matrix has a narrow band."""
    corner = np.stack(np.unravel_index(keys // 6, mesh.cells), axis=1)
    edges = np.eye(3, dtype=int)[_ORDERS[keys % 6]] * (np.array(mesh.per_metre) > 0)
    places = corner[:, None] + np.concatenate([0 * edges[:, :1], edges.cumsum(axis=1)], axis=1)
    numbers = np.zeros(places.shape[:2], int)
    for axis in np.argsort([-np.ptp(corner[:, k]) for k in range(3)], kind="stable"):
        place, cells = places[..., axis], mesh.cells[axis]
        if periods[axis]:  # fold the ring, so that its two ends are neighbours
            place = np.minimum(2 * (place % cells), 2 * (cells - place % cells) - 1)
        numbers = numbers * (cells + 1) + place
    return np.searchsorted(distinct(numbers), numbers)


class CoarseGrid:
    """The mesh for one neighbour list. `anchor` includes the ghosts, and `radius` does not. Collective."""

    def __init__(
        self, device: Device, world: World, anchor: Array, radius: Array, diameter: float, periods: Periods, real: type
    ) -> None:
        xp, count, owned = device.xp, len(anchor), len(radius)
        self.bodies = count
        ends = [(-float(axis.min()), float(axis.max())) if owned else (-np.inf,) * 2 for axis in anchor[:owned].T]
        low, high = (world.max(ends) * (-1, 1)).T
        anchor = self._wrapped(anchor, periods)
        budget = _FLOPS_PER_BODY * max(world.sum(owned) / world.size, 10_000)
        key, weight = xp.empty(count, "int64"), xp.empty((count, 4), real)
        spacing = SPACING * diameter
        while True:
            self.mesh = _fit(low, high, periods, spacing)
            device.launch(_locate, count, self.mesh, anchor, key, weight)
            present, local = self._present(device, key)
            keys = distinct(np.concatenate(world.gather(present)))
            self.nodes = _number_nodes(self.mesh, keys, periods)
            """(tetrahedra, 4), over all ranks."""
            self.size = int(self.nodes.max()) + 1
            self.band = int(np.ptp(self.nodes, axis=1).max())
            excess = self.size * (self.band + 30) ** 2 / budget
            if excess <= 1:
                break
            spacing *= max(1.15, excess ** (1 / 7))

        body, starts = device.group(local, len(present))
        starts = device.to_host(starts).astype(np.int64)
        most, padded = _CHUNK * len(device.stride), count + len(device.stride)
        pieces = -(-np.diff(starts) // most)
        owner = np.repeat(np.arange(len(present)), pieces)
        within = np.arange(len(owner)) - (np.cumsum(pieces) - pieces)[owner]
        self.chunk_nodes = self.nodes[np.searchsorted(keys, present)[owner]]
        edges = np.diag(self.mesh.per_metre)[_ORDERS]
        slope = -np.diff(edges, axis=1, prepend=0, append=0)[present[owner] % 6]
        chunks = np.append(starts[owner] + most * within, count), self.chunk_nodes, slope
        blank = xp.zeros(padded, real), xp.zeros((4, padded), real)
        arrays = xp.pad(body, (0, padded - count)), *blank, *map(xp.asarray, chunks), xp.empty((len(owner), 4, 5))
        self.hats = Hats(*arrays)
        device.launch(_fill, len(owner), self.hats, weight, radius)

    @staticmethod
    def _wrapped(anchor: Array, periods: Periods) -> Array:
        """Ghosts from across a periodic face must see the same nodes as their owners."""
        if any(periods):
            anchor = anchor.copy()
            wrap(anchor, periods)
        return anchor

    def _present(self, device: Device, key: Array) -> tuple[Any, Array]:
        """The occupied tetrahedra, on the host, and each body's place among them."""
        xp, possible = device.xp, 6 * math.prod(self.mesh.cells)
        if possible > 4 * len(key):
            present, local = xp.unique(key, return_inverse=True)
            return device.to_host(present), local
        occupied = xp.zeros(possible, bool)
        occupied[key] = True
        return device.to_host(xp.flatnonzero(occupied)), (xp.cumsum(occupied) - 1).take(key)

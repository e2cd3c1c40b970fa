"""The mesh of the coarse correction, which follows the bed: cubes a few grains wide, each split into six tetrahedra.

A field on its nodes is linear in each tetrahedron, so a body sees four nodes. Only occupied tetrahedra exist, and every
rank knows them all.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from hpcgran_decomposition import Periods, World, wrap

from hpcgran.backend import Device, inlined, kernel, unsigned
from hpcgran.bounds import bounding_box
from hpcgran.state import Array

SPACING = 8.0
"""The distance between nodes, in diameters. Sweeps with momentum remove errors up to about twice this long."""

_BATCHES_PER_CHUNK = 32
"""The number of batches of bodies that one thread sums."""
_MAX_CELLS = 1 << 19
"""The most cells along an axis, which lets a tetrahedron's key fit in 64 bits."""
_WORK_PER_BODY = 0.5
"""The mesh is coarsened until the cost of a solve, its nodes times its cells across, is at most this for each body."""
_AXIS_ORDERS = tuple(itertools.permutations(range(3)))

AxisFlags = tuple[bool, bool, bool]


class CoarseMesh(NamedTuple):
    """The lattice of cubes, given for each axis by its lower end in m, its cells per metre and its number of cells."""

    low: tuple[float, ...]
    per_metre: tuple[float, ...]
    """The cells per metre, or zero along a collapsed axis, on which the bed is too thin to matter."""
    cells: tuple[int, ...]


class ShapeFunctions(NamedTuple):
    """The mesh's linear shape functions at the local bodies.

    The bodies are sorted into chunks that each lie in one tetrahedron, and one batch of padding follows the last.
    """

    body: Array
    """The local index of each body, in sorted order: (n,) int32."""
    radius: Array
    """The radius of each sorted body, or zero for a ghost: (n,) real."""
    weight: Array
    """The values of the four nodes' shape functions at the anchor of each sorted body: (4, n) real."""
    starts: Array
    """The index in `body` at which each chunk starts: (chunks + 1,) int64."""
    nodes: Array
    """Each chunk's nodes, from its cube's lowest corner to its highest, one edge at a time: (chunks, 4) int64."""
    gradient: Array
    """The gradients of the shape functions of each chunk's nodes: (chunks, 4, 3) float64, in 1/m."""


@inlined
def _cell_and_fraction(mesh: CoarseMesh, axis: int, value: float) -> tuple[int, float]:
    place = min(max((value - mesh.low[axis]) * mesh.per_metre[axis], 0.0), float(mesh.cells[axis]))
    cell = min(int(place), mesh.cells[axis] - 1)
    return cell, place - cell


@kernel()
def _locate(i: int, mesh: CoarseMesh, anchor: Array, key: Array, weight: Array) -> None:
    """Write the key of the tetrahedron that holds a body's anchor, and the anchor's barycentric coordinates in it."""
    cx, x = _cell_and_fraction(mesh, 0, anchor[i, 0])
    cy, y = _cell_and_fraction(mesh, 1, anchor[i, 1])
    cz, z = _cell_and_fraction(mesh, 2, anchor[i, 2])
    # `order` is the index in `_AXIS_ORDERS` of the three axes, sorted by falling fraction.
    first = (x < y) * (y >= z) + 2 * (x < z) * (y < z)
    order = 2 * first + (first == 0) * (y < z) + (first == 1) * (x < z) + (first == 2) * (x < y)
    key[i] = ((cx * mesh.cells[1] + cy) * mesh.cells[2] + cz) * 6 + order
    high, low = max(x, y, z), min(x, y, z)
    middle = x + y + z - high - low
    weight[i, 0], weight[i, 1], weight[i, 2], weight[i, 3] = 1.0 - high, high - middle, middle - low, low


@kernel()
def _fill_basis(chunk: int, basis: ShapeFunctions, weight: Array, radius: Array) -> None:
    start, stop = unsigned(basis.starts[chunk]), basis.starts[chunk + 1]
    for k in range(start, stop):
        i = unsigned(basis.body[k])
        basis.radius[k] = radius[i] if i < len(radius) else 0.0
        for a in range(4):
            basis.weight[a, k] = weight[i, a]


@kernel()
def _number_corners(t: int, mesh: CoarseMesh, keys: Array, periodic: AxisFlags, corners: Array, ids: Array) -> None:
    """Number the nodes of a tetrahedron. Along a collapsed axis, and across a period, two corners are one node."""
    cube, (nx, ny, nz) = keys[t] // 6, mesh.cells
    corner = 0
    for a in range(4):
        x = cube // (ny * nz) + (corner & 1) * (mesh.per_metre[0] > 0)
        y = cube // nz % ny + (corner >> 1 & 1) * (mesh.per_metre[1] > 0)
        z = cube % nz + (corner >> 2) * (mesh.per_metre[2] > 0)
        x, y, z = x % nx if periodic[0] else x, y % ny if periodic[1] else y, z % nz if periodic[2] else z
        corners[t, a], ids[t, a] = corner, (x * (ny + 1) + y) * (nz + 1) + z
        corner += 1 << _AXIS_ORDERS[keys[t] % 6][min(a, 2)]


def _unique(device: Device, values: Array, possible: int) -> tuple[Array, Array]:
    """Return the sorted distinct values, all of which are below `possible`, and the index of each value among them."""
    xp = device.xp
    if not len(values):
        return values, values
    if possible > 4 * len(values):
        return xp.unique(values, return_inverse=True)
    occurs = xp.zeros(possible, bool)
    occurs[values] = True
    return xp.flatnonzero(occurs), (xp.cumsum(occurs) - 1).take(values)


def _fit_mesh(low: Any, high: Any, periods: Periods, spacing: float) -> CoarseMesh:
    """Return a lattice with a whole number of cells between the ends of the bed, or of the period."""
    axes = []
    for start, end, span in zip(low.tolist(), high.tolist(), periods, strict=True):
        start, end = span or (start, end)
        cells = round((end - start) / spacing)
        if cells > _MAX_CELLS:
            axes.append((end - _MAX_CELLS * spacing, 1 / spacing, _MAX_CELLS))
        else:
            axes.append((start, cells / (end - start), cells) if cells > bool(span) else (start, 0.0, 1))
    return CoarseMesh(*zip(*axes, strict=True))


class CoarseGrid:
    """The coarse mesh for one neighbour list, with its shape functions in `basis`. Building it is collective.

    `anchor` includes the ghosts, and `radius` does not. `diameter` is that of a typical grain, in m.
    """

    def __init__(
        self, device: Device, world: World, anchor: Array, radius: Array, diameter: float, periods: Periods, real: type
    ) -> None:
        self._device, self._world, self.bodies = device, world, len(anchor)
        xp, spacing = device.xp, SPACING * diameter
        low, high = bounding_box(device, world, anchor[: len(radius)])
        if any(periods):  # Ghosts from across a periodic face must see the same nodes as their owners.
            wrap(anchor := anchor.copy(), periods)
        budget = _WORK_PER_BODY * max(world.total(len(radius)) / world.size, 10_000)
        key, weight = xp.empty(self.bodies, "int64"), xp.empty((self.bodies, 4), real)
        while True:
            self.mesh = _fit_mesh(low, high, periods, spacing)
            device.launch(_locate, self.bodies, self.mesh, anchor, key, weight)
            present, local = _unique(device, key, 6 * math.prod(self.mesh.cells))
            keys = self._number_nodes(present, periods)
            excess = self.size * min(sum(self.mesh.cells), self.size) / budget
            if excess <= 1:
                break
            spacing *= max(1.15, excess ** (1 / 4))
        self._split_into_chunks(present, local, keys, real)
        device.launch(_fill_basis, len(self.tetrahedron), self.basis, weight, radius)

    def _number_nodes(self, present: Array, periods: Periods) -> Array:
        """Number the nodes of the tetrahedra that any rank occupies, and return the keys of those tetrahedra."""
        device, xp, keys, cells = self._device, self._device.xp, present, self.mesh.cells
        if self._world.size > 1:
            keys = xp.asarray(np.concatenate(self._world.allgather(device.to_host(present))))
            keys, _ = _unique(device, keys, 6 * math.prod(cells))
        self.corners, numbers = (xp.empty((len(keys), 4), "int64") for _ in range(2))
        """The corner of its cube at which each node lies, with a bit for each axis: (tetrahedra, 4) int64."""
        periodic = tuple(map(bool, periods))
        device.launch(_number_corners, len(keys), self.mesh, keys, periodic, self.corners, numbers)
        numbers, nodes = _unique(device, numbers.ravel(), math.prod(count + 1 for count in cells))
        """The nodes of the tetrahedra of all ranks, (tetrahedra, 4) int64, and the number of distinct nodes."""
        self.nodes, self.size = nodes.reshape(-1, 4), len(numbers)
        """(tetrahedra, 4), over all ranks."""
        return keys

    def _split_into_chunks(self, present: Array, local: Array, keys: Array, real: type) -> None:
        device, xp = self._device, self._device.xp
        body, starts = device.group(local, len(present))
        per_chunk, padded = _BATCHES_PER_CHUNK * len(device.stride), self.bodies + len(device.stride)
        before = xp.cumsum(xp.concatenate([starts[:1], -(-xp.diff(starts) // per_chunk)]))
        chunk = xp.arange(int(before[-1]) + 1)  # One more than the chunks marks the end of the last.
        owner = xp.searchsorted(before, chunk, side="right") - 1
        starts, key = starts.take(owner) + per_chunk * (chunk - before.take(owner)), present.take(owner[:-1])
        self.tetrahedron = xp.searchsorted(keys, key)
        """The index of the tetrahedron in which each chunk lies."""
        edges = np.diag(self.mesh.per_metre)[np.array(_AXIS_ORDERS)]
        gradient = xp.asarray(-np.diff(edges, axis=1, prepend=0, append=0)).take(key % 6, axis=0)
        body = xp.concatenate([body, xp.zeros(padded - self.bodies, "int32")])
        blank, nodes = (xp.zeros(padded, real), xp.zeros((4, padded), real)), self.nodes.take(self.tetrahedron, axis=0)
        self.basis = ShapeFunctions(body, *blank, starts, nodes, gradient)

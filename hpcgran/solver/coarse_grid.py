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
from hpcgran.bounds import bounding_box
from hpcgran.state import Array

SPACING = 8.0
"""Diameters between nodes. Sweeps with momentum remove errors up to about twice this long."""

_CHUNK = 32  # batches that one thread sums
_MOST_CELLS = 1 << 19  # along an axis, so that a tetrahedron's number fits 64 bits
_WORK_PER_BODY = 0.5  # nodes times cells across, which a solve costs; beyond this the mesh is coarsened
_ORDERS = tuple(itertools.permutations(range(3)))

Flags = tuple[bool, bool, bool]


class CoarseMesh(NamedTuple):
    low: tuple[float, ...]
    per_metre: tuple[float, ...]
    """Zero along an axis on which the bed is too thin to matter."""
    cells: tuple[int, ...]


class ShapeFunctions(NamedTuple):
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
def _split(mesh: CoarseMesh, axis: int, value: float) -> tuple[int, float]:
    place = min(max((value - mesh.low[axis]) * mesh.per_metre[axis], 0.0), float(mesh.cells[axis]))
    cell = min(int(place), mesh.cells[axis] - 1)
    return cell, place - cell


@kernel()
def _locate(i: int, mesh: CoarseMesh, anchor: Array, key: Array, weight: Array) -> None:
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
def _fill(chunk: int, hats: ShapeFunctions, weight: Array, radius: Array) -> None:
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


@kernel()
def _number_corners(t: int, mesh: CoarseMesh, keys: Array, periodic: Flags, corners: Array, numbers: Array) -> None:
    """Along a collapsed axis, and across a period, two corners are one node."""
    cube, (nx, ny, nz) = keys[t] // 6, mesh.cells
    corner = 0
    for a in range(4):
        x = cube // (ny * nz) + (corner & 1) * (mesh.per_metre[0] > 0)
        y = cube // nz % ny + (corner >> 1 & 1) * (mesh.per_metre[1] > 0)
        z = cube % nz + (corner >> 2) * (mesh.per_metre[2] > 0)
        x, y, z = x % nx if periodic[0] else x, y % ny if periodic[1] else y, z % nz if periodic[2] else z
        corners[t, a], numbers[t, a] = corner, (x * (ny + 1) + y) * (nz + 1) + z
        corner += 1 << _ORDERS[keys[t] % 6][min(a, 2)]


def _distinct(device: Device, values: Array, possible: int) -> tuple[Array, Array]:
    """The numbers that occur among values below `possible`, and each value's place among them."""
    xp = device.xp
    if not len(values):
        return values, values
    if possible > 4 * len(values):
        return xp.unique(values, return_inverse=True)
    occurs = xp.zeros(possible, bool)
    occurs[values] = True
    return xp.flatnonzero(occurs), (xp.cumsum(occurs) - 1).take(values)


def _fit(low: Any, high: Any, periods: Periods, spacing: float) -> CoarseMesh:
    """Whole cells between the ends of the bed, or of the period."""
    axes = []
    for start, end, span in zip(low.tolist(), high.tolist(), periods, strict=True):
        start, end = span or (start, end)
        cells = round((end - start) / spacing)
        if cells > _MOST_CELLS:
            axes.append((end - _MOST_CELLS * spacing, 1 / spacing, _MOST_CELLS))
        else:
            axes.append((start, cells / (end - start), cells) if cells > bool(span) else (start, 0.0, 1))
    return CoarseMesh(*zip(*axes, strict=True))


class CoarseGrid:
    """The mesh for one neighbour list. `anchor` includes the ghosts, and `radius` does not. Collective."""

    def __init__(
        self, device: Device, world: World, anchor: Array, radius: Array, diameter: float, periods: Periods, real: type
    ) -> None:
        self._device, self._world, self.bodies = device, world, len(anchor)
        xp, spacing = device.xp, SPACING * diameter
        low, high = bounding_box(device, world, anchor[: len(radius)])
        if any(periods):  # ghosts from across a periodic face must see the same nodes as their owners
            wrap(anchor := anchor.copy(), periods)
        budget = _WORK_PER_BODY * max(world.total(len(radius)) / world.size, 10_000)
        key, weight = xp.empty(self.bodies, "int64"), xp.empty((self.bodies, 4), real)
        while True:
            self.mesh = _fit(low, high, periods, spacing)
            device.launch(_locate, self.bodies, self.mesh, anchor, key, weight)
            present, local = _distinct(device, key, 6 * math.prod(self.mesh.cells))
            keys = self._number_nodes(present, periods)
            excess = self.size * min(sum(self.mesh.cells), self.size) / budget
            if excess <= 1:
                break
            spacing *= max(1.15, excess ** (1 / 4))
        self._divide(present, local, keys, real)
        device.launch(_fill, len(self.tetrahedron), self.hats, weight, radius)

    def _number_nodes(self, present: Array, periods: Periods) -> Array:
        """Returns the tetrahedra that any rank occupies."""
        device, xp, keys, cells = self._device, self._device.xp, present, self.mesh.cells
        if self._world.size > 1:
            keys = xp.asarray(np.concatenate(self._world.allgather(device.to_host(present))))
            keys, _ = _distinct(device, keys, 6 * math.prod(cells))
        self.corners, numbers = (xp.empty((len(keys), 4), "int64") for _ in range(2))
        """(tetrahedra, 4): each node's corner of its cube, with a bit for each axis."""
        periodic = tuple(map(bool, periods))
        device.launch(_number_corners, len(keys), self.mesh, keys, periodic, self.corners, numbers)
        numbers, nodes = _distinct(device, numbers.ravel(), math.prod(count + 1 for count in cells))
        self.nodes, self.size = nodes.reshape(-1, 4), len(numbers)
        """(tetrahedra, 4), over all ranks."""
        return keys

    def _divide(self, present: Array, local: Array, keys: Array, real: type) -> None:
        device, xp = self._device, self._device.xp
        body, starts = device.group(local, len(present))
        most, padded = _CHUNK * len(device.stride), self.bodies + len(device.stride)
        before = xp.cumsum(xp.concatenate([starts[:1], -(-xp.diff(starts) // most)]))
        chunk = xp.arange(int(before[-1]) + 1)  # and one more, to close the last
        owner = xp.searchsorted(before, chunk, side="right") - 1
        starts, key = starts.take(owner) + most * (chunk - before.take(owner)), present.take(owner[:-1])
        self.tetrahedron = xp.searchsorted(keys, key)
        """Of each chunk."""
        edges = np.diag(self.mesh.per_metre)[np.array(_ORDERS)]
        slope = xp.asarray(-np.diff(edges, axis=1, prepend=0, append=0)).take(key % 6, axis=0)
        body = xp.concatenate([body, xp.zeros(padded - self.bodies, "int32")])
        blank, nodes = (xp.zeros(padded, real), xp.zeros((4, padded), real)), self.nodes.take(self.tetrahedron, axis=0)
        self.hats = ShapeFunctions(body, *blank, starts, nodes, slope, xp.empty((len(key), 4, 5)))

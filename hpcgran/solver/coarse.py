"""The coarse correction, which carries load through a deep bed in one go.

A sweep passes load about one grain, so the error that lingers is a force network too strong or too weak over a
whole region. Scaling each impulse by 1 + phi, with phi smooth, mends that: it keeps impulses in their cones
and leaves local balance intact. phi is linear on a coarse mesh, and minimises the solver's own objective:
the matrix is the kinetic energy of each node's response, and the right side is the work that the impulses do
against their residuals. The matrix is a model built from each body's stress; the correction is applied exactly.

phi is not over-relaxed, although a random bed would bear it: in a lattice, warm starting turns any overshoot
into oscillation.
"""

from typing import Any

import numpy as np
from scipy.linalg import lapack
from threadpoolctl import ThreadpoolController

from hpcgran.backend import (
    Index,
    Stride,
    Vec3,
    add_to_rows,
    batch_sum,
    column,
    dot,
    inlined,
    kernel,
    like,
    maximum,
    minimum,
    pick,
    place_of,
    read_rows,
    run_at,
    set_column,
    unsigned,
    vector,
    where,
)
from hpcgran.state import Array, Contacts

from .coarse_grid import CoarseGrid, Hats, distinct
from .law import contact_motion, push
from .spheres import SphereProblem

_ISOTROPY = 0.03  # stiffness added in every direction, as a share of the rest, for chains that carry load one way
_FLOOR = 1e-7  # added to the diagonal, relative to it
_LEAST, _MOST = -0.8, 8.0  # bounds on phi; -1 would erase the network that the next correction needs
_MOST_ROUNDS = 6
_STUCK = 0.999  # of the friction limit, squared
_SUMS = 14  # for each chunk: the upper triangle of its matrix, then its right side

_THREADS = ThreadpoolController()
_ALIKE = (1.0,) * 8
_UPPER = np.triu_indices(4)


@kernel(on_lanes=True)
def _survey(
    k: Index, rows: Array, contacts: Contacts, motion: Array, impulse: Array, bodies: int, onto_cone: bool
) -> None:
    """Add to both bodies the symmetric part of impulse ⊗ normal (xx, yy, zz, yz, xz, xy) and half of the work.

    A contact scales by the mean of its bodies' phi, or by its one body's on a wall.
    """
    n, p, friction = column(contacts.normal, k), column(impulse, k), contacts.friction[k]
    u, _ = contact_motion(motion, contacts, k, n)
    zero, half, one = like(friction, 0.0), like(friction, 0.5), like(friction, 1.0)
    pressure, work = dot(p, n), dot(p, u)
    if not onto_cone:  # Coulomb sliding dissipates even when solved, so there only the normal part is residual
        stuck = dot(p, p) < pressure * pressure * (one + friction * friction * like(one, _STUCK))
        work = where(stuck, work, pressure * dot(u, n))
    between_bodies = contacts.second[k] < bodies
    work = (work + pressure * contacts.bias[k]) * where(between_bodies, half, one)
    p = p * where(between_bodies, one, zero)
    direct = Vec3(p.x * n.x, p.y * n.y, p.z * n.z)
    shear = Vec3(p.y * n.z + p.z * n.y, p.x * n.z + p.z * n.x, p.x * n.y + p.y * n.x) * half
    sums = direct.x, direct.y, direct.z, shear.x, shear.y, shear.z, work, zero
    add_to_rows(rows, contacts.first, contacts.second, k, _ALIKE, sums, False)


@inlined
def _total(v: Vec3) -> Vec3:
    return Vec3(batch_sum(v.x), batch_sum(v.y), batch_sum(v.z))


@kernel()
def _assemble(chunk: int, hats: Hats, rows: Array, motion: Array, free: Array, stride: Stride, out: Array) -> None:
    """A body's momentum responds by phi net + stress ∇phi. Sum its energy, and the work, over a chunk."""
    zero, stop = like(hats.arm[run_at(stride, 0)], 0.0), hats.starts[chunk + 1]
    r0 = r1 = r2 = r3 = nets = zero
    squares = products = moments = Vec3(zero, zero, zero)  # of stress with itself and with net, over mass
    for start in range(unsigned(hats.starts[chunk]), stop, len(stride)):
        k = run_at(stride, start)
        s, now, then = (read_rows(rows, hats.body, k), read_rows(motion, hats.body, k), read_rows(free, hats.body, k))
        counts = (place_of(k) < stop) & (hats.arm[k] > zero) & (now[3] > zero)
        arm, work = where(counts, hats.arm[k], zero), where(counts, s[6], zero)
        r0, r1 = r0 + work * hats.weight[0, k], r1 + work * hats.weight[1, k]
        r2, r3 = r2 + work * hats.weight[2, k], r3 + work * hats.weight[3, k]
        x, y, z = Vec3(s[0], s[5], s[4]) * arm, Vec3(s[5], s[1], s[3]) * arm, Vec3(s[4], s[3], s[2]) * arm
        change = Vec3(now[0] - then[0], now[1] - then[1], now[2] - then[2])
        squares = squares + Vec3(dot(x, x), dot(y, y), dot(z, z)) * now[3]
        products = products + Vec3(dot(y, z), dot(x, z), dot(x, y)) * now[3]
        moments = moments - Vec3(dot(x, change), dot(y, change), dot(z, change))
        nets = nets + where(counts, dot(change, change) / now[3], zero)
    direct, shear, mixed, net = _total(squares), _total(products), _total(moments), batch_sum(nets)
    extra = _ISOTROPY * (direct.x + direct.y + direct.z)
    place = 0
    for a in range(4):
        for b in range(a, 4):
            s, t = vector(hats.slope[chunk], a, 0), vector(hats.slope[chunk], b, 0)
            value = dot(direct, Vec3(s.x * t.x, s.y * t.y, s.z * t.z)) + extra * dot(s, t)
            value += dot(shear, Vec3(s.y * t.z + s.z * t.y, s.x * t.z + s.z * t.x, s.x * t.y + s.y * t.x))
            value += dot(mixed, s) * hats.moments[chunk, b, 4] + dot(mixed, t) * hats.moments[chunk, a, 4]
            out[chunk, place] = value + net * hats.moments[chunk, a, b]
            place += 1
    out[chunk, 10], out[chunk, 11] = batch_sum(r0), batch_sum(r1)
    out[chunk, 12], out[chunk, 13] = batch_sum(r2), batch_sum(r3)


@kernel()
def _prolong(chunk: int, hats: Hats, phi: Array, out: Array) -> None:
    n = hats.nodes[chunk]
    p0, p1, p2, p3 = phi[n[0]], phi[n[1]], phi[n[2]], phi[n[3]]
    for k in range(unsigned(hats.starts[chunk]), hats.starts[chunk + 1]):
        value = p0 * hats.weight[0, k] + p1 * hats.weight[1, k] + p2 * hats.weight[2, k] + p3 * hats.weight[3, k]
        out[unsigned(hats.body[k])] = minimum(maximum(value, like(p0, _LEAST)), like(p0, _MOST))


@kernel(on_lanes=True)
def _rescale(k: Index, motion: Array, contacts: Contacts, impulse: Array, phi: Array, bodies: int) -> None:
    own, other = pick(phi, contacts.first, k), pick(phi, contacts.second, k)
    change = column(impulse, k) * where(contacts.second[k] < bodies, (own + other) * like(own, 0.5), own)
    set_column(impulse, k, column(impulse, k) + change)
    push(motion, contacts, k, column(contacts.normal, k), change)


class CoarseCorrection:
    """For one neighbour list."""

    def __init__(self, problem: SphereProblem, grid: CoarseGrid) -> None:
        self._problem, self._grid = problem, grid
        self._bodies, self._chunks = grid.bodies, len(grid.chunk_nodes)
        self._rows = problem.body_rows()
        self._phi = problem.device.zeros((len(self._rows),), problem.real)
        self._sums = problem.device.xp.empty((self._chunks, _SUMS))
        self._entries = distinct(self._band_places(grid.nodes))
        entry = np.searchsorted(self._entries, self._band_places(grid.chunk_nodes))
        self._targets = np.hstack([entry, len(self._entries) + grid.chunk_nodes]).ravel()
        # Along a collapsed axis two corners are one node, and both of their mixed entries fall on its diagonal.
        rows, columns = (grid.chunk_nodes[:, side] for side in _UPPER)
        self._counts = np.ones((self._chunks, _SUMS))
        self._counts[:, : len(_UPPER[0])] += (rows == columns) & (_UPPER[0] != _UPPER[1])

    def _band_places(self, nodes: Any) -> Any:
        rows, columns = (nodes[:, side] for side in _UPPER)
        return np.minimum(rows, columns) * (self._grid.band + 1) + np.abs(rows - columns)

    def _solve(self, sums: Any) -> tuple[Any, bool]:
        """phi on the nodes, or None if the matrix is not definite; and whether most of it is out of bounds."""
        grid, entries = self._grid, len(self._entries)
        values = np.bincount(self._targets, (sums * self._counts).ravel(), entries + grid.size)
        values = self._problem.world.sum(values.astype(float))
        band = np.zeros((grid.size, grid.band + 1))
        band.ravel()[self._entries] = values[:entries]
        band[:, 0] = band[:, 0] * (1 + _FLOOR) + (band[:, 0].max() * _FLOOR**2 or 1.0)
        with _THREADS.limit(limits=1):  # ranks already fill the cores
            _, phi, failed = lapack.dpbsv(band.T, -values[entries:], lower=1, overwrite_ab=1)
        if failed:
            return None, False
        gain = np.abs(phi * values[entries:])
        return phi, gain[(phi < _LEAST) | (phi > _MOST)].sum() > gain.sum() / 2

    def correct(self) -> None:
        """Scale the impulses; again if the bounds held most of it back, as they do around an impact. Collective."""
        problem, hats, device = self._problem, self._grid.hats, self._problem.device
        for _ in range(_MOST_ROUNDS):
            problem.relay.refresh(problem.motion)
            self._rows.fill(0)
            problem.run(_survey, self._rows, problem.motion, problem.impulse, self._bodies, problem.onto_cone)
            arguments = hats, self._rows, problem.motion, problem.free, device.stride, self._sums
            device.launch(_assemble, self._chunks, *arguments)
            phi, bounded = self._solve(device.to_host(self._sums))
            if phi is not None:
                device.launch(_prolong, self._chunks, hats, device.xp.asarray(phi, problem.real), self._phi)
                problem.run(_rescale, problem.motion, problem.impulse, self._phi, self._bodies)
            if not bounded:
                return

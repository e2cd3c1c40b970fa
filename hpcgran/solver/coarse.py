"""The coarse correction, which carries load through a deep bed in one go.

A sweep passes load about one grain, so the error that lingers is a force network too strong or too weak over a
whole region. Scaling each impulse by 1 + phi, with phi smooth, mends that: it keeps impulses in their cones
and leaves local balance intact. phi is linear on a coarse mesh, and minimises the solver's own objective:
the matrix is the kinetic energy of each node's response, and the right side is the work that the impulses do
against their residuals. The matrix is a model built from each body's stress; the correction is applied exactly.
"""

import functools
from typing import Any

import numpy as np

from hpcgran.backend import Index, Real, Vec3, column, dot, gather, inlined, kernel, like, pick, scatter
from hpcgran.backend import maximum, minimum, set_column, vector, where
from hpcgran.state import Array, Contacts

from .coarse_grid import CoarseGrid, Hats
from .law import contact_velocity, load_motion, push
from .spheres import SphereProblem

BOOST = 1.2
"""Over-correction, since a grain's response is noisier than the bed's and makes the matrix too stiff. In a
perfect lattice it is not, and warm starting turns an overshoot of more than 23 % into growing oscillation."""

_ISOTROPY = 0.03  # stiffness added in every direction, as a share of the rest, for chains that carry load one way
_FLOOR = 1e-7  # added to the diagonal, relative to it
_LEAST, _MOST = -0.8, 8.0  # bounds on phi; -1 would erase the network that the next correction needs
_STUCK = 0.999  # of the friction limit, squared
_SUMS = 14  # for each chunk: the upper triangle of its matrix, then its right side

_UPPER = np.triu_indices(4)


@inlined
def _add_to_row(rows: Array, indices: Array, k: Index, a: Vec3, b: Vec3, c: Real) -> None:
    r = gather(rows, indices, k)
    scatter(rows, indices, k, (r[0] + a.x, r[1] + a.y, r[2] + a.z, r[3] + b.x, r[4] + b.y, r[5] + b.z, r[6] + c, r[7]))


@kernel(on_lanes=True)
def _survey(k: Index, rows: Array, contacts: Contacts, motion: Array, impulse: Array, bodies: int, onto_cone: bool) -> None:
    """Add to both bodies the symmetric part of impulse ⊗ normal (xx, yy, zz, yz, xz, xy) and half of the work.

    A contact scales by the mean of its bodies' phi, or by its one body's on a wall.
    """
    n, p, friction = column(contacts.normal, k), column(impulse, k), contacts.friction[k]
    u = contact_velocity(load_motion(motion, contacts.first, k), load_motion(motion, contacts.second, k), n)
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
    _add_to_row(rows, contacts.first, k, direct, shear, work)
    _add_to_row(rows, contacts.second, k, direct, shear, work)


@kernel()
def _assemble(chunk: int, hats: Hats, rows: Array, motion: Array, free: Array, radius: Array, out: Array) -> None:
    """A body's momentum responds by phi net + stress ∇phi. Sum its energy, and the work, over a chunk."""
    zero = like(rows[0, 0], 0.0)
    r0 = r1 = r2 = r3 = nets = zero
    direct = shear = mixed = Vec3(zero, zero, zero)  # sums of stress² and of stress · net, over mass
    for k in range(hats.starts[chunk], hats.starts[chunk + 1]):
        i = max(hats.body[k], 0)
        if i < len(radius):
            work, mobility = rows[i, 6], motion[i, 3]
            r0, r1 = r0 + work * hats.weight[k, 0], r1 + work * hats.weight[k, 1]
            r2, r3 = r2 + work * hats.weight[k, 2], r3 + work * hats.weight[k, 3]
            arm = like(zero, radius[i])
            x, y = Vec3(rows[i, 0], rows[i, 5], rows[i, 4]), Vec3(rows[i, 5], rows[i, 1], rows[i, 3])
            z, change = Vec3(rows[i, 4], rows[i, 3], rows[i, 2]), vector(motion, i, 0) - vector(free, i, 0)
            direct = direct + Vec3(dot(x, x), dot(y, y), dot(z, z)) * (mobility * arm * arm)
            shear = shear + Vec3(dot(y, z), dot(x, z), dot(x, y)) * (mobility * arm * arm)
            mixed = mixed - Vec3(dot(x, change), dot(y, change), dot(z, change)) * arm
            nets += dot(change, change) / mobility if mobility > 0 else zero
    extra = _ISOTROPY * (direct.x + direct.y + direct.z)
    place = 0
    for a in range(4):
        for b in range(a, 4):
            s, t = vector(hats.slope[chunk], a, 0), vector(hats.slope[chunk], b, 0)
            value = dot(direct, Vec3(s.x * t.x, s.y * t.y, s.z * t.z)) + extra * dot(s, t)
            value += dot(shear, Vec3(s.y * t.z + s.z * t.y, s.x * t.z + s.z * t.x, s.x * t.y + s.y * t.x))
            value += dot(mixed, s) * hats.moments[chunk, b, 4] + dot(mixed, t) * hats.moments[chunk, a, 4]
            out[chunk, place] = value + nets * hats.moments[chunk, a, b]
            place += 1
    out[chunk, 10], out[chunk, 11], out[chunk, 12], out[chunk, 13] = r0, r1, r2, r3


@kernel()
def _prolong(chunk: int, hats: Hats, phi: Array, out: Array) -> None:
    n = hats.nodes[chunk]
    p0, p1, p2, p3 = phi[n[0]], phi[n[1]], phi[n[2]], phi[n[3]]
    for k in range(hats.starts[chunk], hats.starts[chunk + 1]):
        value = p0 * hats.weight[k, 0] + p1 * hats.weight[k, 1] + p2 * hats.weight[k, 2] + p3 * hats.weight[k, 3]
        out[max(hats.body[k], 0)] = minimum(maximum(value, like(p0, _LEAST)), like(p0, _MOST))


@kernel(on_lanes=True)
def _rescale(k: Index, motion: Array, contacts: Contacts, impulse: Array, phi: Array, bodies: int) -> None:
    own, other = pick(phi, contacts.first, k), pick(phi, contacts.second, k)
    change = column(impulse, k) * where(contacts.second[k] < bodies, (own + other) * like(own, 0.5), own)
    set_column(impulse, k, column(impulse, k) + change)
    a, b = load_motion(motion, contacts.first, k), load_motion(motion, contacts.second, k)
    push(motion, contacts, k, a, b, column(contacts.normal, k), change)


@functools.cache
def _lapack() -> tuple[Any, Any]:
    """Imported on first use, since small scenes never need it."""
    from scipy.linalg import lapack
    from threadpoolctl import ThreadpoolController

    return lapack, ThreadpoolController()


class CoarseCorrection:
    """For one neighbour list. `radius` covers the owned bodies, and the grid the ghosts too."""

    def __init__(self, problem: SphereProblem, grid: CoarseGrid, radius: Array) -> None:
        self._problem, self._grid, self._radius = problem, grid, radius
        self._bodies, self._chunks = len(grid.hats.body), len(grid.chunk_nodes)
        self._rows = problem.body_rows()
        self._phi = problem.device.zeros((len(self._rows),), problem.real)
        self._sums = problem.device.xp.empty((self._chunks, _SUMS))
        self._entries = np.unique(self._band_places(grid.nodes))
        entry = np.searchsorted(self._entries, self._band_places(grid.chunk_nodes))
        self._targets = np.hstack([entry, len(self._entries) + grid.chunk_nodes]).ravel()
        # Along a collapsed axis two corners are one node, and both of their mixed entries fall on its diagonal.
        rows, columns = (grid.chunk_nodes[:, side] for side in _UPPER)
        self._counts = np.ones((self._chunks, _SUMS))
        self._counts[:, : len(_UPPER[0])] += (rows == columns) & (_UPPER[0] != _UPPER[1])

    def _band_places(self, nodes: Any) -> Any:
        rows, columns = (nodes[:, side] for side in _UPPER)
        return np.minimum(rows, columns) * (self._grid.band + 1) + np.abs(rows - columns)

    def _solve(self, sums: Any) -> Any:
        """phi on the nodes, the same on every rank, or None if the matrix is not definite. Collective."""
        grid, entries = self._grid, len(self._entries)
        values = np.bincount(self._targets, (sums * self._counts).ravel(), entries + grid.size)
        values = self._problem.world.sum(values.astype(float))
        band = np.zeros((grid.size, grid.band + 1))
        band.ravel()[self._entries] = values[:entries]
        band[:, 0] = band[:, 0] * (1 + _FLOOR) + (band[:, 0].max() * _FLOOR**2 or 1.0)
        lapack, threads = _lapack()
        with threads.limit(limits=1):  # ranks already fill the cores
            _, phi, failed = lapack.dpbsv(band.T, values[entries:] * -BOOST, lower=1, overwrite_ab=1)
        return None if failed else phi

    def correct(self) -> None:
        """Scale the impulses. Collective."""
        problem, hats, device = self._problem, self._grid.hats, self._problem.device
        problem.relay.refresh(problem.motion)
        self._rows.fill(0)
        problem.run(_survey, self._rows, problem.motion, problem.impulse, self._bodies, problem.onto_cone)
        device.launch(_assemble, self._chunks, hats, self._rows, problem.motion, problem.free, self._radius, self._sums)
        phi = self._solve(device.to_host(self._sums))
        if phi is not None:
            device.launch(_prolong, self._chunks, hats, device.xp.asarray(phi, problem.real), self._phi)
            problem.run(_rescale, problem.motion, problem.impulse, self._phi, self._bodies)

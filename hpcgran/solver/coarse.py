"""The coarse correction, which carries load through a deep bed in one go.

A sweep passes load about one grain, so the error that lingers is a force network too strong or too weak over a
whole region. Scaling each impulse by 1 + phi, with phi smooth, mends that: it keeps impulses in their cones
and leaves local balance intact. phi is linear on a coarse mesh, and minimises the solver's own objective:
the matrix is the kinetic energy of each node's response, and the right side is the work that the impulses do
against their residuals. The matrix is a model built from each body's stress; the correction is applied exactly.

phi is not over-relaxed, although a random bed would bear it: in a lattice, warm starting turns any overshoot
into oscillation. Grains that are not round take only a share of it, since the model leaves out how they rock. With all
of it, a deep bed of flat ones hops on its floor for ever.
"""

from collections.abc import Callable
from typing import Any, Protocol

from hpcgran.backend import (
    Index,
    Real,
    Stride,
    Vec3,
    add_to_rows,
    batch_from,
    batch_sum,
    column,
    dot,
    gather,
    index_value,
    inlined,
    kernel,
    like,
    maximum,
    minimum,
    read_rows,
    set_column,
    unsigned,
    vector,
    where,
)
from hpcgran.state import Array

from .bodies import BodyProblem, contact_motion, push
from .coarse_grid import CoarseGrid, ShapeFunctions
from .coarse_system import MAX_PHI, MIN_PHI, SUMS, CoarseSystem

_ISOTROPY = 0.03  # stiffness added in every direction, as a share of the rest, for chains that carry load one way
_MOST_ROUNDS = 6
_SHAPED_SHARE = 0.5  # from 0.3 to 0.7, such beds come to rest
_UNLIKE = 500.0  # a ratio of masses: the larger grain is then as wide as a cell
_STUCK = 0.999  # of the friction limit, squared
_ALIKE = (1.0,) * 8

WORK, ENERGY = 6, 7
"""Places in a body's row of sums, after its stress. The energy is twice what its phi would give to outside bodies."""


class ExternalContacts(Protocol):
    """Contacts with bodies that the problem does not hold. Each scales by its grain's phi, as one on a wall does."""

    def accumulate(self, rows: Array) -> None:
        """Add their share to the grains' sums, and take their impulses out of the free motion."""

    def rescale(self, phi: Array) -> None:
        """And put their impulses back in the free motion."""


@inlined
def residual_work(p: Vec3, n: Vec3, u: Vec3, bias: Real, friction: Real, onto_cone: bool) -> Real:
    """Of an impulse p with the normal n, against the contact's velocity u."""
    pressure, work, one = dot(p, n), dot(p, u), like(friction, 1.0)
    if not onto_cone:  # Coulomb sliding dissipates even when solved, so there only the normal part is residual
        stuck = dot(p, p) < pressure * pressure * (one + friction * friction * like(one, _STUCK))
        work = where(stuck, work, pressure * dot(u, n))
    return work + pressure * bias


@kernel(on_lanes=True)
def _survey(
    k: Index, rows: Array, contacts: Any, motion: Array, impulse: Array, bodies: int, onto_cone: bool, pin: bool
) -> None:
    """Add to both bodies the symmetric part of impulse ⊗ normal (xx, yy, zz, yz, xz, xy) and half of the work.

    A contact scales by the mean of its bodies' phi, or by its one body's on a wall. The mesh cannot know how much
    phi differs between a grain and a far larger one, so with `pin` their contact holds both near zero.
    """
    n, p, friction = column(contacts.normal, k), column(impulse, k), contacts.friction[k]
    u, _ = contact_motion(motion, contacts, k, n)
    zero, half, one = like(friction, 0.0), like(friction, 0.5), like(friction, 1.0)
    between_bodies = contacts.second[k] < bodies
    work = residual_work(p, n, u, contacts.bias[k], friction, onto_cone) * where(between_bodies, half, one)
    p = p * where(between_bodies, one, zero)
    direct = Vec3(p.x * n.x, p.y * n.y, p.z * n.z)
    shear = Vec3(p.y * n.z + p.z * n.y, p.x * n.z + p.z * n.x, p.x * n.y + p.y * n.x) * half
    energy = zero
    if pin:
        a, b = read_rows(motion, contacts.first, k)[3], read_rows(motion, contacts.second, k)[3]
        energy = where(minimum(a, b) * like(a, _UNLIKE) < maximum(a, b), dot(p, p) * maximum(a, b) * half * half, zero)
    sums = direct.x, direct.y, direct.z, shear.x, shear.y, shear.z, work, energy
    add_to_rows(rows, contacts.first, contacts.second, k, _ALIKE, sums, False)


@inlined
def _total(v: Vec3) -> Vec3:
    return Vec3(batch_sum(v.x), batch_sum(v.y), batch_sum(v.z))


@kernel()
def _assemble(
    chunk: int, hats: ShapeFunctions, rows: Array, motion: Array, free: Array, stride: Stride, out: Array
) -> None:
    """A body's momentum responds by phi net + stress ∇phi. Sum its energy, and the work, over a chunk."""
    zero, stop = like(hats.arm[batch_from(stride, 0)], 0.0), hats.starts[chunk + 1]
    r0 = r1 = r2 = r3 = nets = zero
    squares = products = moments = Vec3(zero, zero, zero)  # of stress with itself and with net, over mass
    for start in range(unsigned(hats.starts[chunk]), stop, len(stride)):
        k = batch_from(stride, start)
        s, now, then = (read_rows(rows, hats.body, k), read_rows(motion, hats.body, k), read_rows(free, hats.body, k))
        counts = (index_value(k) < stop) & (hats.arm[k] > zero) & (now[3] > zero)
        arm, work = where(counts, hats.arm[k], zero), where(counts, s[WORK], zero)
        r0, r1 = r0 + work * hats.weight[0, k], r1 + work * hats.weight[1, k]
        r2, r3 = r2 + work * hats.weight[2, k], r3 + work * hats.weight[3, k]
        x, y, z = Vec3(s[0], s[5], s[4]) * arm, Vec3(s[5], s[1], s[3]) * arm, Vec3(s[4], s[3], s[2]) * arm
        change = Vec3(now[0] - then[0], now[1] - then[1], now[2] - then[2])
        squares = squares + Vec3(dot(x, x), dot(y, y), dot(z, z)) * now[3]
        products = products + Vec3(dot(y, z), dot(x, z), dot(x, y)) * now[3]
        moments = moments - Vec3(dot(x, change), dot(y, change), dot(z, change))
        nets = nets + where(counts, dot(change, change) / now[3] + s[ENERGY], zero)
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
def _prolong(chunk: int, hats: ShapeFunctions, phi: Array, out: Array) -> None:
    n, real = hats.nodes[chunk], hats.arm[0]
    p0, p1, p2, p3 = like(real, phi[n[0]]), like(real, phi[n[1]]), like(real, phi[n[2]]), like(real, phi[n[3]])
    for k in range(unsigned(hats.starts[chunk]), hats.starts[chunk + 1]):
        value = p0 * hats.weight[0, k] + p1 * hats.weight[1, k] + p2 * hats.weight[2, k] + p3 * hats.weight[3, k]
        out[unsigned(hats.body[k])] = minimum(maximum(value, like(p0, MIN_PHI)), like(p0, MAX_PHI))


@kernel(on_lanes=True)
def _rescale(k: Index, motion: Array, contacts: Any, impulse: Array, phi: Array, bodies: int) -> None:
    own, other = gather(phi, contacts.first, k), gather(phi, contacts.second, k)
    change = column(impulse, k) * where(contacts.second[k] < bodies, (own + other) * like(own, 0.5), own)
    set_column(impulse, k, column(impulse, k) + change)
    push(motion, contacts, k, column(contacts.normal, k), change)


@kernel(totals=("sum", "sum"))
def _total_work(i: int, rows: Array, motion: Array, free: Array) -> tuple[float, float]:
    """And twice the energy that the impulses give."""
    if motion[i, 3] == 0:
        return float(rows[i, WORK]), 0.0
    moving, turning = vector(motion, i, 0) - vector(free, i, 0), vector(motion, i, 4) - vector(free, i, 4)
    energy = dot(moving, moving) / motion[i, 3] + dot(turning, turning) / motion[i, 7] + rows[i, ENERGY]
    return float(rows[i, WORK]), float(energy)


class CoarseCorrection:
    """For one neighbour list. Collective.

    Where grains are of `mixed` sizes, a large one's centre lies in other cells than the small ones that bear it. So one
    phi for all comes first, whose effect is known exactly.
    """

    def __init__(self, problem: BodyProblem, grid: CoarseGrid, owned: int, *, shaped: bool, mixed: bool) -> None:
        self._problem, self._hats, self._bodies, self._owned = problem, grid.hats, grid.bodies, owned
        self._shaped, self._mixed = shaped, mixed
        self._system = CoarseSystem(problem.device, problem.world, grid)
        self._rows = problem.body_rows()
        self._phi = problem.device.zeros((len(self._rows),), problem.real)
        self._sums = problem.device.xp.empty((len(grid.tetrahedron), SUMS))

    def _one_for_all(self) -> bool:
        """Set phi, and return whether its bounds held it back."""
        problem = self._problem
        totals = problem.device.launch(_total_work, self._owned, self._rows, problem.motion, problem.free)
        (work, energy), _ = problem.world.sum_and_max(totals, ())
        wanted = -work / energy if energy else 0.0
        self._phi.fill(min(max(wanted, MIN_PHI), MAX_PHI))
        return wanted > MAX_PHI

    def _on_the_mesh(self) -> bool:
        """Likewise."""
        problem, hats, device, chunks = self._problem, self._hats, self._problem.device, len(self._sums)
        device.launch(_assemble, chunks, hats, self._rows, problem.motion, problem.free, device.stride, self._sums)
        bounded = self._system.solve(self._sums)
        if self._shaped:
            self._system.phi *= _SHAPED_SHARE
        device.launch(_prolong, chunks, hats, self._system.phi, self._phi)
        return bounded

    def _scale(self, find_phi: Callable[[], bool], outside: ExternalContacts | None, pin: bool) -> None:
        """Again if the bounds held most of it back, as they do around an impact."""
        problem = self._problem
        for _ in range(_MOST_ROUNDS):
            problem.relay.update_ghosts(problem.motion)
            self._rows.fill(0)
            problem.run(_survey, self._rows, problem.motion, problem.impulse, self._bodies, problem.onto_cone, pin)
            if outside:
                outside.accumulate(self._rows)
            bounded = find_phi()
            problem.run(_rescale, problem.motion, problem.impulse, self._phi, self._bodies)
            if outside:
                outside.rescale(self._phi)
            if not bounded:
                return

    def correct(self, outside: ExternalContacts | None = None) -> None:
        """Scale the impulses."""
        if self._mixed:
            self._scale(self._one_for_all, outside, False)
        self._scale(self._on_the_mesh, outside, self._mixed)

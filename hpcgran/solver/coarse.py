"""The coarse correction, which carries load through a deep bed in one go.

A sweep passes load on by about one grain, so the error that lingers is a force network that is too strong or too weak
over a whole region. Scaling each impulse by 1 + phi, with phi smooth, mends that. It keeps the impulses in their cones
and leaves the local balance of forces intact. phi is linear on a coarse mesh, and minimises the solver's own objective:
the matrix is the kinetic energy of each node's response, and the right side is the work that the impulses do against
their residuals. Compliance adds the energy of its springs. The matrix is a model, which `coarse_response` describes,
but the correction is applied exactly.

phi is not over-relaxed, although a random bed would bear it, because in a lattice the warm start turns any overshoot
into oscillation.
"""

from collections.abc import Callable
from typing import Any, Protocol

from hpcgran.backend import (
    Index,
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
    unsigned,
    vector,
    where,
)
from hpcgran.state import Array

from .bodies import BodyProblem
from .coarse_grid import CoarseGrid, ShapeFunctions
from .coarse_response import (
    GradientResponse,
    accumulate_response,
    apply_unscaled,
    contact_terms,
    gradient_products,
    scale_contact,
)
from .coarse_system import MAX_PHI, MIN_PHI, SUMS, CoarseSystem

_ISOTROPY = 0.03
"""The stiffness added in every direction, as a share of the rest, for force chains that carry load one way only."""
_MAX_ROUNDS = 6
_PINNING_MASS_RATIO = 500.0
"""The ratio of two grains' masses at which the larger is as wide as a cell of the mesh."""
_SAME_SIGNS = (1.0,) * 8

WORK, ENERGY = 6, 7
"""The columns that follow the six of stress in a body's row of sums.

WORK is the residual work of its impulses. ENERGY is twice the energy that a phi of 1 would give to compliant contacts
and to external bodies.
"""


class ExternalContacts(Protocol):
    """Contacts with bodies that the problem does not hold. Each scales by its grain's phi, as one on a wall does."""

    def accumulate(self, rows: Array) -> None:
        """Add the contacts to their grains' rows of sums, and take their impulses out of the free motion."""

    def rescale(self, phi: Array) -> None:
        """Scale each impulse by one plus its grain's `phi`, and put the impulses back in the free motion."""


@kernel(on_lanes=True)
def _accumulate_stress(
    k: Index, rows: Array, contacts: Any, motion: Array, impulse: Array, bodies: int, onto_cone: bool, pin: bool
) -> None:
    """Add to both bodies the symmetric part of impulse ⊗ normal (xx, yy, zz, yz, xz, xy), and half of the rest.

    A contact scales by the mean phi of its two bodies, or on a wall by that of its one body. The mesh cannot tell how
    much phi differs between a grain and a far larger one, so with `pin` their contact holds both values near zero.
    """
    n, (p, work, energy) = column(contacts.normal, k), contact_terms(motion, contacts, k, impulse, onto_cone)
    zero, half, one = like(work, 0.0), like(work, 0.5), like(work, 1.0)
    between_bodies = contacts.second[k] < bodies
    work, energy = work * where(between_bodies, half, one), energy * where(between_bodies, half, one)
    p = p * where(between_bodies, one, zero)
    direct = Vec3(p.x * n.x, p.y * n.y, p.z * n.z)
    shear = Vec3(p.y * n.z + p.z * n.y, p.x * n.z + p.z * n.x, p.x * n.y + p.y * n.x) * half
    if pin:
        a, b = read_rows(motion, contacts.first, k)[3], read_rows(motion, contacts.second, k)[3]
        unequal = minimum(a, b) * like(a, _PINNING_MASS_RATIO) < maximum(a, b)
        energy = energy + where(unequal, dot(p, p) * maximum(a, b) * half * half, zero)
    sums = direct.x, direct.y, direct.z, shear.x, shear.y, shear.z, work, energy
    add_to_rows(rows, contacts.first, contacts.second, k, _SAME_SIGNS, sums, False)


@inlined
def _sum_lanes(v: Vec3) -> Vec3:
    return Vec3(batch_sum(v.x), batch_sum(v.y), batch_sum(v.z))


@kernel()
def _assemble(
    chunk: int,
    basis: ShapeFunctions,
    rows: Array,
    response: Any,
    motion: Array,
    free: Array,
    stride: Stride,
    out: Array,
) -> None:
    """Write one chunk's element matrix and right side to `out`, in the order that `SUMS` describes.

    The matrix sums the kinetic energy of the response to phi over the chunk's bodies, and the right side sums their
    residual work. `response` is a `GradientResponse`, or the contacts of spheres, which need none.
    """
    zero, stop = like(basis.radius[batch_from(stride, 0)], 0.0), basis.starts[chunk + 1]
    r0 = r1 = r2 = r3 = n00 = zero
    # These sum the results of `gradient_products`, and the energy of the net impulse, by the weights of the nodes.
    squares = products = m0 = m1 = m2 = m3 = n0 = n1 = n2 = Vec3(zero, zero, zero)
    for start in range(unsigned(basis.starts[chunk]), stop, len(stride)):
        k = batch_from(stride, start)
        s, now = read_rows(rows, basis.body, k), read_rows(motion, basis.body, k)
        unloaded = read_rows(free, basis.body, k)
        included = (index_value(k) < stop) & (basis.radius[k] > zero) & (now[3] > zero)
        radius, work = where(included, basis.radius[k], zero), where(included, s[WORK], zero)
        w0, w = basis.weight[0, k], Vec3(basis.weight[1, k], basis.weight[2, k], basis.weight[3, k])
        r0, r1, r2, r3 = r0 + work * w0, r1 + work * w.x, r2 + work * w.y, r3 + work * w.z
        change = Vec3(now[0] - unloaded[0], now[1] - unloaded[1], now[2] - unloaded[2])
        square, product, moment = gradient_products(s, response, basis.body, k, radius, now[3], change)
        squares, products = squares + square, products + product
        # An impact puts the net impulse on very few bodies, so each must meet its own weights and not a chunk's mean.
        net = where(included, dot(change, change) / now[3] + s[ENERGY], zero)
        m0, m1, m2, m3 = m0 + moment * w0, m1 + moment * w.x, m2 + moment * w.y, m3 + moment * w.z
        n00, n0, n1 = n00 + net * w0 * w0, n0 + w * (net * w0), n1 + w * (net * w.x)
        n2 = n2 + Vec3(w.y * w.y, w.y * w.z, w.z * w.z) * net
    direct, shear = _sum_lanes(squares), _sum_lanes(products)
    mixed = _sum_lanes(m0), _sum_lanes(m1), _sum_lanes(m2), _sum_lanes(m3)
    first, second, third = _sum_lanes(n0), _sum_lanes(n1), _sum_lanes(n2)
    nets = batch_sum(n00), first.x, first.y, first.z, second.x, second.y, second.z, third.x, third.y, third.z
    extra = _ISOTROPY * (direct.x + direct.y + direct.z)
    place = 0
    for a in range(4):
        for b in range(a, 4):
            s, t = vector(basis.gradient[chunk], a, 0), vector(basis.gradient[chunk], b, 0)
            value = dot(direct, Vec3(s.x * t.x, s.y * t.y, s.z * t.z)) + extra * dot(s, t)
            value += dot(shear, Vec3(s.y * t.z + s.z * t.y, s.x * t.z + s.z * t.x, s.x * t.y + s.y * t.x))
            out[chunk, place] = value + dot(mixed[b], s) + dot(mixed[a], t) + nets[place]
            place += 1
    out[chunk, 10], out[chunk, 11] = batch_sum(r0), batch_sum(r1)
    out[chunk, 12], out[chunk, 13] = batch_sum(r2), batch_sum(r3)


@kernel()
def _prolong(chunk: int, basis: ShapeFunctions, phi: Array, out: Array) -> None:
    """Interpolate phi from the nodes to the bodies of one chunk, and clip it to its bounds."""
    n, real = basis.nodes[chunk], basis.radius[0]
    p0, p1, p2, p3 = like(real, phi[n[0]]), like(real, phi[n[1]]), like(real, phi[n[2]]), like(real, phi[n[3]])
    for k in range(unsigned(basis.starts[chunk]), basis.starts[chunk + 1]):
        value = p0 * basis.weight[0, k] + p1 * basis.weight[1, k] + p2 * basis.weight[2, k] + p3 * basis.weight[3, k]
        out[unsigned(basis.body[k])] = minimum(maximum(value, like(p0, MIN_PHI)), like(p0, MAX_PHI))


@kernel(on_lanes=True)
def _rescale(k: Index, motion: Array, contacts: Any, impulse: Array, phi: Array, bodies: int) -> None:
    """Scale one contact's impulse by 1 + phi, and apply the change to its bodies."""
    own, other = gather(phi, contacts.first, k), gather(phi, contacts.second, k)
    mean = where(contacts.second[k] < bodies, (own + other) * like(own, 0.5), own)
    scale_contact(motion, contacts, k, impulse, mean)


@kernel(totals=("sum", "sum"))
def _total_work(i: int, rows: Array, motion: Array, free: Array) -> tuple[float, float]:
    """Return a body's residual work, and twice the kinetic energy of the motion that its impulses give it."""
    if motion[i, 3] == 0:
        return float(rows[i, WORK]), 0.0
    moving, turning = vector(motion, i, 0) - vector(free, i, 0), vector(motion, i, 4) - vector(free, i, 4)
    energy = dot(moving, moving) / motion[i, 3] + dot(turning, turning) / motion[i, 7] + rows[i, ENERGY]
    return float(rows[i, WORK]), float(energy)


class CoarseCorrection:
    """The coarse correction of a problem, for one neighbour list. Building and applying it are collective.

    `owned` counts this rank's own bodies. Manifold points need the `radius` of each local body, in m, and the contacts
    of spheres take None. Where grains are of `mixed` sizes, the centre of a large one lies in other cells than the
    small ones that bear it. A uniform phi, whose effect is known exactly, is then applied first.
    """

    def __init__(
        self, problem: BodyProblem, grid: CoarseGrid, owned: int, radius: Array | None, *, mixed: bool
    ) -> None:
        self._problem, self._basis, self._bodies, self._owned = problem, grid.basis, grid.bodies, owned
        self._mixed = mixed
        self._system = CoarseSystem(problem.device, problem.world, grid)
        self._rows = problem.body_rows()
        self._phi = problem.device.zeros((len(self._rows),), problem.real)
        self._sums = problem.device.xp.empty((len(grid.tetrahedron), SUMS))
        self._response: GradientResponse | None = None
        self._unscaled = problem.free
        """The motion that the bodies would have without the impulses that scale."""
        if radius is not None:
            self._response = GradientResponse(
                problem.body_rows(), problem.body_rows(), problem.body_rows(), problem.contacts.mobility
            )
            self._unscaled, self._radius = problem.body_rows(), problem.device.zeros(self._phi.shape, problem.real)
            self._radius[: len(radius)] = radius

    def _sum_point_responses(self, response: GradientResponse) -> None:
        """Find how the bodies of manifold points respond to phi and to its gradient."""
        problem = self._problem
        self._unscaled[:] = problem.free
        problem.run(apply_unscaled, self._unscaled, problem.impulse)
        for axis, rows in enumerate(response[:3]):
            rows.fill(0)
            problem.run(accumulate_response, rows, problem.impulse, self._radius, self._bodies, axis)

    def _find_uniform_phi(self) -> bool:
        """Set the best phi that is the same for all bodies. Return whether its upper bound clipped it."""
        problem = self._problem
        totals = problem.device.launch(_total_work, self._owned, self._rows, problem.motion, self._unscaled)
        (work, energy), _ = problem.world.sum_and_max(totals, ())
        best = -work / energy if energy else 0.0
        self._phi.fill(min(max(best, MIN_PHI), MAX_PHI))
        return best > MAX_PHI

    def _find_mesh_phi(self) -> bool:
        """Solve for phi on the coarse mesh. Return whether its bounds clipped most of it."""
        problem, basis, device, chunks = self._problem, self._basis, self._problem.device, len(self._sums)
        sums, motions = (self._rows, self._response or problem.contacts), (problem.motion, self._unscaled)
        device.launch(_assemble, chunks, basis, *sums, *motions, device.stride, self._sums)
        clipped = self._system.solve(self._sums)
        device.launch(_prolong, chunks, basis, self._system.phi, self._phi)
        return clipped

    def _scale(self, find_phi: Callable[[], bool], external: ExternalContacts | None, pin: bool) -> None:
        """Find phi and scale the impulses. Repeat while the bounds clip phi, as they do around an impact."""
        problem = self._problem
        for _ in range(_MAX_ROUNDS):
            problem.relay.update_ghosts(problem.motion)
            self._rows.fill(0)
            arguments = problem.motion, problem.impulse, self._bodies, problem.onto_cone, pin
            problem.run(_accumulate_stress, self._rows, *arguments)
            if external:
                external.accumulate(self._rows)
            if self._response:
                self._sum_point_responses(self._response)
            clipped = find_phi()
            problem.run(_rescale, problem.motion, problem.impulse, self._phi, self._bodies)
            if external:
                external.rescale(self._phi)
            if not clipped:
                return

    def correct(self, external: ExternalContacts | None = None) -> None:
        """Scale the problem's impulses, and those of any `external` contacts, by 1 + phi. Collective."""
        if self._mixed:
            self._scale(self._find_uniform_phi, external, False)
        self._scale(self._find_mesh_phi, external, self._mixed)

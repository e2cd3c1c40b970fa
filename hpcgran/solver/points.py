"""The contact problem for grains of any shape. Its manifold points are sorted into colour sets afresh in each step."""

from collections.abc import Sequence
from typing import Any

from hpcgran_decomposition import Relay, World

from hpcgran.backend import Device, Index, Real, column, dot, inlined, kernel, like, set_column, unsigned, where
from hpcgran.collision.manifold_points import SECOND
from hpcgran.collision.pairs import padded_length
from hpcgran.collision.sets import Sharing, arrange, arranged_indices
from hpcgran.state import EXTRA_ROWS, FAR, FIXED_ROW, PADDING_ROW, Array

from . import point_law as law
from .assembly import AssemblyInput, assemble_point, store_force
from .bodies import BodyProblem
from .law import Relaxation
from .point_law import BodyPair, Points, get_vector, put_vector, read_pair, write_pair
from .problem import Changes
from .work import Resolution, manifold_work

_HEADROOM = 1.15
"""The arrays hold this many times the points that they need to, so that few steps allocate."""


def allocate_points(device: Device, count: int, real: Any, rolling: bool, mobility: Array) -> tuple[Points, Array]:
    """Return zeroed arrays for `count` points, and a (3, count) array for their impulses."""
    rows = device.zeros((8 + (law.ROLLING_ROWS if rolling else law.PLAIN_ROWS), count), real)
    ends = device.zeros((2, count), "int32")
    return Points(ends[0], ends[1], rows[3:6], rows[6], rows[7], rows[8:], mobility), rows[:3]


@inlined
def relax_point(
    points: Points, k: Index, impulse: Array, pair: BodyPair, momentum: Real, how: Relaxation
) -> tuple[BodyPair, Real]:
    """Update one point's impulse and twist, after extrapolating them by `momentum`.

    Return the pair with the change applied, and the square of the change in the point's velocity.
    """
    normal, start = column(points.normal, k), law.extrapolated(points, law.PREVIOUS, k, column(impulse, k), momentum)
    end = law.update_impulse(points, k, start, normal, pair, how)
    set_column(impulse, k, end)
    points.bias[k] = where(dot(end, normal) > 0, points.data[law.STRUCK_BIAS, k], points.bias[k])
    change = (end - start) * (points.data[law.NORMAL_RESPONSE, k] - points.data[law.COMPLIANCE, k])
    pair, square = law.apply_impulse(points, k, pair, end - start), dot(change, change)
    if law.has_rolling(points):
        start = law.extrapolated(points, law.PREVIOUS_TWIST, k, get_vector(points, law.TWIST, k), momentum)
        twist = law.update_twist(points, k, start, normal, dot(end, normal), pair, how)
        put_vector(points, law.TWIST, k, twist)
        change = (twist - start) * points.data[law.TWIST_RESPONSE, k]
        pair, square = law.apply_twist(points, k, pair, twist - start), square + dot(change, change)
    return pair, square


@kernel(on_lanes=True, totals=("sum",))
def sweep_point(
    k: Index, motion: Array, points: Points, impulse: Array, momentum: Real, how: Relaxation
) -> tuple[Real]:
    """Update one point and the motion of its bodies. The total is the square of the change in its velocity."""
    pair, square = relax_point(points, k, impulse, read_pair(motion, points, k), momentum, how)
    write_pair(motion, points, k, pair)
    return (square,)


@kernel(on_lanes=True)
def _apply_twist_or_cohesion(k: Index, motion: Array, points: Points, twists: bool) -> None:
    """Apply a point's twist to its bodies if `twists` is true, and otherwise the full attraction of its cohesion."""
    pair = read_pair(motion, points, k)
    if twists:
        pair = law.apply_twist(points, k, pair, get_vector(points, law.TWIST, k))
    else:
        pair = law.apply_impulse(points, k, pair, column(points.normal, k) * -points.data[law.COHESION, k])
    write_pair(motion, points, k, pair)


@kernel(on_lanes=True)
def _add_compliance(k: Index, points: Points, impulse: Array, velocity: Array) -> None:
    normal = column(points.normal, k)
    deflection = points.data[law.COMPLIANCE, k] * dot(column(impulse, k), normal)
    set_column(velocity, k, column(velocity, k) + normal * deflection)


@kernel()
def _pack(slot: int, source: Array, inputs: AssemblyInput, free: Array, points: Points, impulse: Array) -> None:
    """Assemble the manifold point that `source` names for this slot, or else padding that never takes an impulse."""
    bodies, k = len(inputs.first.places), source[slot]
    if k >= 0:
        j = inputs.manifold.links[unsigned(k), SECOND]
        points.first[slot], points.second[slot] = inputs.manifold.body[unsigned(k)], j if j >= 0 else bodies + FIXED_ROW
        assemble_point(points, slot, impulse, inputs, unsigned(k), read_pair(free, points, slot))
        return
    points.first[slot], points.second[slot] = bodies + PADDING_ROW, bodies + FIXED_ROW
    for row in range(len(points.data)):
        points.data[row, slot] = row in (law.NORMAL_RESPONSE, law.SHEAR_RESPONSE, law.TWIST_RESPONSE)
    for axis in range(3):
        points.normal[axis, slot], impulse[axis, slot] = axis == 0, 0.0
    points.bias[slot], points.friction[slot] = like(points.bias[slot], FAR), 0.0


@kernel(totals=("sum",))
def _unpack(k: int, slots: Array, inputs: AssemblyInput, points: Points, impulse: Array) -> tuple[float]:
    return (store_force(points, unsigned(slots[k]), impulse, inputs, k),)


class PointProblem(BodyProblem):
    """The contact problem of grains that need lever arms and inertia tensors, for one neighbour list.

    `rolling` is true if any contact may have rolling or spinning friction, and `cohesive` if any may have cohesion.
    """

    def __init__(
        self,
        device: Device,
        world: World,
        relay: Relay,
        sharing: Sharing,
        real: Any,
        onto_cone: bool,
        rolling: bool,
        cohesive: bool,
    ) -> None:
        local = len(sharing.shared)
        super().__init__(device, world, relay, local, local + EXTRA_ROWS, real, onto_cone)
        self._sharing, self._rolling, self._cohesive, self._capacity = sharing, rolling, cohesive, -1
        self.mobility = self.body_rows()
        self.cone_problem = self if rolling else None

    def assemble(self, count: int, inputs: AssemblyInput) -> None:
        """Set up the problem for the motion `free`, which ghosts must have too. Collective.

        All ranks together have `count` points.
        """
        device, xp, manifold = self.device, self.device.xp, inputs.manifold
        second = manifold.links[:, SECOND]
        arranged = arrange(device, manifold.body, xp.where(second < 0, self._local, second), self._sharing)
        if (size := arranged.layout.size) > self._capacity:
            self._capacity = padded_length(-(-int(_HEADROOM * size) // device.width) * device.width)
            self.contacts, self.impulse = allocate_points(
                device, self._capacity, self.real, self._rolling, self.mobility
            )
            self.normal, self.friction = self.contacts.normal, self.contacts.friction
            self.yield_limit = self.contacts.data[law.YIELD_LIMIT]
        self.count, self._inputs, self._slots = count, inputs, arranged_indices(device, arranged)
        self._source, self.all_contacts.bounds[1:] = xp.full(size, -1, "int32"), size
        self._source[self._slots] = xp.arange(len(self._slots), dtype="int32")
        self._set_colour_sets(arranged.layout.bounds, arranged.layout.parts)
        self._free_without_cohesion = self.free.copy() if self._cohesive else self.free
        self.restart()

    def restart(self) -> None:
        arguments = self._source, self._inputs, self._free_without_cohesion, self.contacts, self.impulse
        self.device.launch(_pack, len(self._source), *arguments)
        if self._gpu_schedule:
            self._gpu_schedule.update()
        if self._cohesive:
            self.free[:] = self._free_without_cohesion
            self.run(_apply_twist_or_cohesion, self.free, False)
        self.set_impulses(self.impulse)

    def store_forces(self) -> Sequence[float]:
        return self.device.launch(_unpack, len(self._slots), self._slots, self._inputs, self.contacts, self.impulse)

    def _contact_work(self, mean: Array, scale: Resolution) -> Sequence[float]:
        return self.device.launch(manifold_work, self.all_contacts, mean, self.contacts, self.impulse, scale)

    def set_impulses(self, impulse: Array) -> None:
        super().set_impulses(impulse)
        if self._rolling:
            self.run(_apply_twist_or_cohesion, self.motion, True)

    def evaluate(self, velocity: Array, response: Array) -> None:
        super().evaluate(velocity, response)
        self.device.launch(_add_compliance, self.all_contacts, self.contacts, self.impulse, velocity)

    def sweep(self, how: Relaxation, momentum: float | None = None, backward: bool = False) -> Changes:
        if momentum is not None:
            self._extrapolate(self.real(momentum))
        return self.run(sweep_point, self.motion, self.impulse, self.real(momentum or 0), how, backward=backward)

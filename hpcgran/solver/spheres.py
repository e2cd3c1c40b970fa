"""The contact problem for spheres with friction and restitution alone, which needs no lever arms or tensors."""

from collections.abc import Sequence

from hpcgran_decomposition import Relay, World

from hpcgran.backend import (
    Device,
    Index,
    Real,
    Vec3,
    column,
    combine_rows,
    dot,
    kernel,
    like,
    put,
    put_column,
    set_column,
    sqrt,
    take,
    take_column,
    was_flagged,
    where,
)
from hpcgran.state import EXTRA_ROWS, FAR, Array, Contacts, Pairs, SetLayout

from .bias import Stabilisation, gap_bias, with_rebound
from .bodies import BodyProblem
from .law import Relaxation, update_impulse
from .problem import Changes
from .sphere_law import contact_motion, push
from .work import Resolution, sphere_work

_DIFFERENCE = (-1.0,) * 8


@kernel(on_lanes=True)
def _pack(
    pair: Index, pairs: Pairs, contacts: Contacts, impulse: Array, stabilisation: Stabilisation, positions_only: bool
) -> None:
    """Copy a pair to its slot among the contacts, with its bias, and with its last force as the warm start."""
    slot, gap = pairs.slot[pair], pairs.gap[pair]
    # The unflagged pairs that pad a batch depend on how the ranks divide the bed, so they must have no effect.
    force = column(pairs.force, pair) * where(was_flagged(slot), like(gap, 1.0), like(gap, 0.0))
    friction = pairs.friction[pair]
    if positions_only:
        force, friction = force * like(gap, 0.0), like(gap, 0.0)
    gap = where(was_flagged(slot), gap, like(gap, FAR))
    put(contacts.first, slot, pairs.first[pair])
    put(contacts.second, slot, pairs.second[pair])
    put(contacts.bias, slot, gap_bias(gap, like(gap, 1.0) / pairs.per_diameter[pair], dot(force, force), stabilisation))
    put(contacts.friction, slot, friction)
    put_column(contacts.normal, slot, column(pairs.normal, pair))
    put_column(impulse, slot, force * stabilisation.force_time)


@kernel(on_lanes=True, totals=("sum",))
def _unpack(pair: Index, pairs: Pairs, impulse: Array, per_second: Real) -> tuple[Real]:
    """Store a pair's solved force. The total is its magnitude."""
    force = take_column(impulse, pairs.slot[pair]) * per_second
    set_column(pairs.force, pair, force)
    return (sqrt(dot(force, force)),)


@kernel(on_lanes=True)
def _add_rebound(
    pair: Index,
    pairs: Pairs,
    restitution: Array,
    last: Array,
    free: Array,
    contacts: Contacts,
    stabilisation: Stabilisation,
) -> None:
    """Add restitution to a pair's bias. Columns 4 to 6 of `last` hold the bodies' velocities in the last step."""
    slot, normal = pairs.slot[pair], column(pairs.normal, pair)
    then = combine_rows(last, pairs.first, pairs.second, pair, _DIFFERENCE)
    now = combine_rows(free, pairs.first, pairs.second, pair, _DIFFERENCE)
    past, coming = dot(Vec3(then[4], then[5], then[6]), normal), dot(Vec3(now[0], now[1], now[2]), normal)
    gap = where(was_flagged(slot), pairs.gap[pair], like(past, FAR))
    force, bias = column(pairs.force, pair), take(contacts.bias, slot)
    bias, struck = with_rebound(bias, gap, dot(force, force), past, coming, restitution[pair], stabilisation)
    put(contacts.bias, slot, bias)
    put(contacts.struck_bias, slot, struck)


def _push_change(
    k: Index,
    change: Vec3,
    motion: Array,
    contacts: Contacts,
    impulse: Array,
    other: Array,
    momentum: Real,
    how: Relaxation,
) -> None:
    """Apply the change that `sweep_contact` returned to the contact's two bodies."""
    push(motion, contacts, k, column(contacts.normal, k), change)


@kernel(on_lanes=True, totals=("sum",), then=_push_change)
def sweep_contact(
    k: Index, motion: Array, contacts: Contacts, impulse: Array, other: Array, momentum: Real, how: Relaxation
) -> tuple[Vec3, tuple[Real]]:
    """Update one impulse, after extrapolating it from its previous value in `other`, and write the result to `other`.

    Return the change in the impulse, and as a total the square of the change in the contact's velocity.
    """
    normal, start = column(contacts.normal, k), column(impulse, k)
    start = start + (start - column(other, k)) * momentum
    velocity, response = contact_motion(motion, contacts, k, normal)
    end = update_impulse(start, velocity, normal, contacts.bias[k], contacts.friction[k], response, how)
    set_column(other, k, end)
    if len(contacts.struck_bias):
        contacts.bias[k] = where(dot(end, normal) > 0, contacts.struck_bias[k], contacts.bias[k])
    change = end - start
    return change, (dot(change, change) * (response[0] * response[0]),)


class SphereProblem(BodyProblem):
    """The contact problem of spheres, for one neighbour list.

    `local` counts the bodies with their ghosts, and `rows` also counts the extra rows that follow them. `restitution`
    has each pair's coefficient, or is None if nothing rebounds.
    """

    def __init__(
        self,
        device: Device,
        world: World,
        relay: Relay,
        pairs: Pairs,
        layout: SetLayout,
        local: int,
        rows: int,
        onto_cone: bool,
        restitution: Array,
    ) -> None:
        super().__init__(device, world, relay, local, rows, pairs.gap.dtype.type, onto_cone)
        self._pairs, self._layout, length, zeros = pairs, layout, len(pairs.gap), device.zeros
        reals = zeros((3, length), self.real), zeros((length,), self.real), zeros((length,), self.real)
        struck = zeros((0 if restitution is None else length,), self.real)
        self.contacts = Contacts(zeros((length,), "int32"), zeros((length,), "int32"), *reals, struck)
        self.normal, self.friction = self.contacts.normal, self.contacts.friction
        self.impulse, self.previous = self.contact_vectors(), self.contact_vectors()
        self._restitution, self._walls_move = restitution, rows > local + EXTRA_ROWS
        self._bounds = device.xp.zeros_like(layout.bounds)
        self._set_colour_sets(self._bounds, layout.parts)

    def assemble(self, count: int, stabilisation: Stabilisation, positions_only: bool, kinematics: Array) -> None:
        """Set up the problem for the motion `free` and the flagged pairs, of which all ranks have `count`. Collective.

        It starts from the pairs' last forces or, with `positions_only`, from zero and without friction.
        """
        self.device.compact(self._pairs.slot, self._layout.bounds, self._bounds)
        self.all_contacts.bounds[1:] = self._bounds[-1:]
        self.count, self._positions_only, self._kinematics = count, positions_only, kinematics
        self._stabilisation = Stabilisation(*map(self.real, stabilisation))
        self._per_second = self.real(1 / stabilisation.force_time)
        if self._restitution is not None:
            self.relay.update_ghosts(self.free)
        self.restart()

    def restart(self) -> None:
        launch, size, stabilisation = self.device.launch, self._layout.size, self._stabilisation
        launch(_pack, size, self._pairs, self.contacts, self.impulse, stabilisation, self._positions_only)
        if self._restitution is not None and self._positions_only:
            self.contacts.struck_bias[:] = self.contacts.bias
        elif self._restitution is not None:
            arguments = self._restitution, self._kinematics, self.free, self.contacts, stabilisation
            launch(_add_rebound, size, self._pairs, *arguments)
        if self._gpu_schedule:
            self._gpu_schedule.update()
        self.set_impulses(self.impulse)

    def store_forces(self) -> Sequence[float]:
        return self.device.launch(_unpack, self._layout.size, self._pairs, self.impulse, self._per_second)

    def _contact_work(self, mean: Array, scale: Resolution) -> Sequence[float]:
        arguments = mean, self.contacts, self.impulse, scale, self._walls_move
        return self.device.launch(sphere_work, self.all_contacts, *arguments)

    def sweep(self, how: Relaxation, momentum: float | None = None, backward: bool = False) -> Changes:
        if momentum is None:
            arguments = self.impulse, self.impulse, self.real(0), how
            return self.run(sweep_contact, self.motion, *arguments, backward=backward)
        self._extrapolate(factor := self.real(momentum))
        self.impulse, self.previous = self.previous, self.impulse
        return self.run(sweep_contact, self.motion, self.previous, self.impulse, factor, how)

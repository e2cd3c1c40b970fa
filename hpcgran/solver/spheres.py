"""One step's contact problem for spheres, spread over ranks, with no matrix formed.

The unknowns are the impulses. `motion` always equals the free motion plus M⁻¹ D times them, so momentum is
conserved wherever a solver stops.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from hpcgran_decomposition import Relay, World

from hpcgran.backend import (
    ROW,
    Device,
    Index,
    Kernel,
    Real,
    Sets,
    Vec3,
    column,
    dot,
    kernel,
    like,
    minimum,
    positive,
    put,
    put_column,
    set_column,
    sqrt,
    take_column,
    was_flagged,
    where,
)
from hpcgran.state import FAR, PADDING_ROW, Array, Contacts, Layout, Pairs

from .law import Relaxation, contact_motion, push, update
from .problem import Changes, Problem, extrapolate


class Recovery(NamedTuple):
    """How a gap becomes a bias on the normal velocity."""

    h: Real
    feedback: Real
    """The share of an overlap to remove in this step."""
    slack: Real
    """The depth that feedback leaves alone, in diameters."""
    hover: Real
    """The gap that a loaded contact ignores, in diameters."""
    speed: Real
    """The fastest that overlap is removed, in m/s."""


@kernel(on_lanes=True)
def _pack(pair: Index, pairs: Pairs, contacts: Contacts, impulse: Array, recovery: Recovery, keep: Real) -> None:
    slot, gap = pairs.slot[pair], pairs.gap[pair]
    # Which pairs fill a batch depends on the ranks, so they must do nothing.
    force = column(pairs.force, pair) * where(was_flagged(slot), like(gap, keep), like(gap, 0.0))
    gap = where(was_flagged(slot), gap, like(gap, FAR))
    diameter = like(gap, 1.0) / pairs.per_diameter[pair]
    closing = positive(gap - where(dot(force, force) > 0, diameter * recovery.hover, like(gap, 0.0)))
    pushing = minimum(positive(-gap - diameter * recovery.slack) * (recovery.feedback / recovery.h), recovery.speed)
    put(contacts.first, slot, pairs.first[pair])
    put(contacts.second, slot, pairs.second[pair])
    put(contacts.bias, slot, closing / recovery.h - pushing)
    put(contacts.friction, slot, pairs.friction[pair] * keep)
    put_column(contacts.normal, slot, column(pairs.normal, pair))
    put_column(impulse, slot, force * recovery.h)


@kernel(on_lanes=True, totals=("sum",))
def _unpack(pair: Index, pairs: Pairs, impulse: Array, per_second: Real) -> tuple[Real]:
    force = take_column(impulse, pairs.slot[pair]) * per_second
    set_column(pairs.force, pair, force)
    return (sqrt(dot(force, force)),)


@kernel(on_lanes=True)
def _apply(k: Index, motion: Array, contacts: Contacts, impulse: Array) -> None:
    push(motion, contacts, k, column(contacts.normal, k), column(impulse, k))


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
    push(motion, contacts, k, column(contacts.normal, k), change)


@kernel(on_lanes=True, totals=("sum",), then=_push_change)
def sweep_contact(
    k: Index, motion: Array, contacts: Contacts, impulse: Array, other: Array, momentum: Real, how: Relaxation
) -> tuple[Vec3, tuple[Real]]:
    """Update one impulse, extrapolated from its previous value in `other`, and write it over that."""
    normal, start = column(contacts.normal, k), column(impulse, k)
    start = start + (start - column(other, k)) * momentum
    velocity, response = contact_motion(motion, contacts, k, normal)
    end = update(start, velocity, normal, contacts.bias[k], contacts.friction[k], response, how)
    set_column(other, k, end)
    change = end - start
    return change, (dot(change, change) * (response[0] * response[0]),)


@kernel(on_lanes=True)
def _evaluate(k: Index, motion: Array, contacts: Contacts, velocity: Array, response: Array) -> None:
    normal = column(contacts.normal, k)
    relative, (response[0, k], response[1, k]) = contact_motion(motion, contacts, k, normal)
    set_column(velocity, k, relative + normal * contacts.bias[k])


class SphereProblem(Problem):
    """Holds the arrays for one neighbour list, and is packed afresh in each step. Passes are collective."""

    def __init__(
        self,
        device: Device,
        world: World,
        relay: Relay,
        pairs: Pairs,
        layout: Layout,
        local: int,
        rows: int,
        onto_cone: bool,
    ) -> None:
        self.device, self.world, self.relay, self.onto_cone = device, world, relay, onto_cone
        self._pairs, self._layout = pairs, layout
        self.real = pairs.gap.dtype.type
        length, zeros = len(pairs.gap), device.zeros
        indices = zeros((length,), "int32"), zeros((length,), "int32")
        self.contacts = Contacts(
            *indices, zeros((3, length), self.real), zeros((length,), self.real), zeros((length,), self.real)
        )
        self._rows = -(-rows // 4) * 4  # whole batches when flattened
        self.normal, self.friction = self.contacts.normal, self.contacts.friction
        self.impulse, self.previous = self.vectors(), self.vectors()
        self.free, self.motion, self._previous_motion = self.body_rows(), self.body_rows(), self.body_rows()
        self.free[local + PADDING_ROW, 3] = 1
        self._flat = self.motion.reshape(-1), self._previous_motion.reshape(-1)
        self._bounds = device.xp.zeros_like(layout.bounds)
        parts = layout.parts
        self._schedule = device.schedule(self._bounds, parts, *indices, local)
        self._sets, self.everything = (
            Sets(self._bounds, 0, parts[-1], schedule=self._schedule),
            Sets(device.xp.zeros(2, "int64"), 0, 1),
        )
        sets = [self._sets._replace(start=start, stop=stop) for start, stop in itertools.pairwise(parts)]
        self._forward = list(zip(sets[::2], sets[1::2], relay.onward, strict=False))
        turned = [each._replace(backward=True) for each in sets]
        self._backward = list(zip(turned[::2], turned[1::2], relay.back[-1:] + relay.back[:-1], strict=False))
        self._backward = self._backward[:1] + self._backward[:0:-1]

    def body_rows(self) -> Array:
        """Zeros, one row for each local body."""
        return self.device.zeros((self._rows, ROW), self.real)

    def pack(self, count: int, recovery: Recovery, positions_only: bool = False) -> None:
        """Pose the problem for `free` and the flagged pairs, of which all ranks have `count`.

        It starts from the pairs' last forces; or cold and without friction, to correct positions.
        """
        self.device.compact(self._pairs.slot, self._layout.bounds, self._bounds)
        self.everything.bounds[1:] = self._bounds[-1:]
        self.count, self._posed = count, (recovery, self.real(not positions_only))
        self.restart()

    def restart(self) -> None:
        self.device.launch(_pack, self._layout.size, self._pairs, self.contacts, self.impulse, *self._posed)
        if self._schedule:
            self._schedule.update()
        self.adopt(self.impulse)

    def unpack(self, h: float) -> Sequence[float]:
        """Give the pairs their new forces. Its one total is the sum of their sizes on this rank."""
        return self.device.launch(_unpack, self._layout.size, self._pairs, self.impulse, self.real(1 / h))

    def run(self, pass_kernel: Kernel, motion: Array, *arguments: Any, backward: bool = False) -> Changes:
        """Launch a kernel that changes `motion` over every contact. Returns the totals of each launch."""
        launch, contacts = self.device.launch, self.contacts
        if not self._forward:
            return [launch(pass_kernel, self._sets._replace(backward=backward), motion, contacts, *arguments)]
        totals = []
        for shared, interior, transfer in self._backward if backward else self._forward:
            if shared.start < shared.stop:
                totals.append(launch(pass_kernel, shared, motion, contacts, *arguments))
            transfer.start(motion)
            totals.append(launch(pass_kernel, interior, motion, contacts, *arguments))
            transfer.finish(motion)
        return totals

    def adopt(self, impulse: Array) -> None:
        self.impulse = impulse
        self.motion[:] = self.free
        self.run(_apply, self.motion, impulse)

    def evaluate(self, velocity: Array, response: Array) -> None:
        self.relay.refresh(self.motion)
        self.device.launch(_evaluate, self.everything, self.motion, self.contacts, velocity, response)

    def sweep(self, how: Relaxation, momentum: float | None = None, backward: bool = False) -> Changes:
        if momentum is None:
            return self.run(
                sweep_contact, self.motion, self.impulse, self.impulse, self.real(0), how, backward=backward
            )
        factor = self.real(momentum)
        self.device.launch(extrapolate, len(self._flat[0]), *self._flat, factor)
        self.impulse, self.previous = self.previous, self.impulse
        return self.run(sweep_contact, self.motion, self.previous, self.impulse, factor, how)

"""A step's contact problem between bodies that are spread over ranks, with no matrix formed.

The unknowns are the impulses. `motion` always equals the free motion plus M⁻¹ D times them, so momentum is
conserved wherever a solver stops.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from hpcgran_decomposition import Relay, World

from hpcgran.backend import ROW, Device, Index, Kernel, Sets, column, dispatch_on_class, kernel, set_column
from hpcgran.state import PADDING_ROW, Array

from . import law, point_law
from .problem import Changes, Problem, extrapolate

contact_motion = dispatch_on_class(point_law.Points, point_law.contact_motion, law.contact_motion)
push = dispatch_on_class(point_law.Points, point_law.push, law.push)


@kernel(on_lanes=True)
def apply(k: Index, motion: Array, contacts: Any, impulse: Array) -> None:
    push(motion, contacts, k, column(contacts.normal, k), column(impulse, k))


@kernel(on_lanes=True)
def _evaluate(k: Index, motion: Array, contacts: Any, velocity: Array, response: Array) -> None:
    normal = column(contacts.normal, k)
    relative, (response[0, k], response[1, k]) = contact_motion(motion, contacts, k, normal)
    set_column(velocity, k, relative + normal * contacts.bias[k])


class BodyProblem(Problem):
    """Holds the arrays for one neighbour list, and is packed afresh in each step. Passes are collective."""

    contacts: Any
    """`Contacts` or `Points`."""

    def __init__(
        self, device: Device, world: World, relay: Relay, local: int, rows: int, real: Any, onto_cone: bool
    ) -> None:
        self.device, self.world, self.relay, self.real, self.onto_cone = device, world, relay, real, onto_cone
        self._local, self._rows = local, -(-rows // 4) * 4  # whole batches when flattened
        self.free, self.motion, self._previous_motion = self.body_rows(), self.body_rows(), self.body_rows()
        self.free[local + PADDING_ROW, 3] = 1
        self._flat = self.motion.reshape(-1), self._previous_motion.reshape(-1)
        self.everything = Sets(device.xp.zeros(2, "int64"), 0, 1)

    def body_rows(self) -> Array:
        """Zeros, one row for each local body."""
        return self.device.zeros((self._rows, ROW), self.real)

    def _divide(self, bounds: Array, parts: list[int]) -> None:
        """Into sets, as `SetLayout` describes them."""
        relay, contacts = self.relay, self.contacts
        self._schedule = self.device.schedule(bounds, parts, contacts.first, contacts.second, self._local)
        self._sets = Sets(bounds, 0, parts[-1], schedule=self._schedule)
        sets = [self._sets._replace(start=start, stop=stop) for start, stop in itertools.pairwise(parts)]
        self._forward = list(zip(sets[::2], sets[1::2], relay.forward, strict=False))
        turned = [each._replace(backward=True) for each in sets]
        self._backward = list(zip(turned[::2], turned[1::2], relay.backward[-1:] + relay.backward[:-1], strict=False))
        self._backward = self._backward[:1] + self._backward[:0:-1]

    def run(self, pass_kernel: Kernel, motion: Array, *arguments: Any, backward: bool = False) -> Changes:
        """Launch a kernel that changes `motion` over every contact. Returns the totals of each launch."""
        launch, contacts = self.device.launch, self.contacts
        if not self._forward:
            sets = self._sets._replace(backward=True) if backward else self._sets
            return [launch(pass_kernel, sets, motion, contacts, *arguments)]
        totals = []
        for shared, interior, transfer in self._backward if backward else self._forward:
            if shared.start < shared.stop:
                totals.append(launch(pass_kernel, shared, motion, contacts, *arguments))
            transfer.start(motion)
            totals.append(launch(pass_kernel, interior, motion, contacts, *arguments))
            transfer.finish(motion)
        return totals

    def store_forces(self) -> Sequence[float]:
        """Keep the solved forces for the next step. The one total is the sum of their magnitudes on this rank."""
        raise NotImplementedError

    def set_free_motion(self, rows: Array, motion: Array) -> None:
        """Replace some bodies' rows of the motion that they would have without this problem's contacts."""
        self.free[rows] = motion

    def adopt(self, impulse: Array) -> None:
        self.impulse = impulse
        self.motion[:] = self.free
        self.run(apply, self.motion, impulse)

    def evaluate(self, velocity: Array, response: Array) -> None:
        self.relay.update_ghosts(self.motion)
        self.device.launch(_evaluate, self.everything, self.motion, self.contacts, velocity, response)

    def _extrapolate(self, momentum: Any) -> None:
        self.device.launch(extrapolate, len(self._flat[0]), *self._flat, momentum)

"""The contact problem of one step between bodies that are spread over ranks. No matrix is formed.

The unknowns are the impulses. `motion` always equals the free motion plus M⁻¹ D times them, so momentum is conserved
wherever a solver stops.
"""

import itertools
from collections.abc import Sequence
from typing import Any

from hpcgran_decomposition import Relay, World

from hpcgran.backend import ROW, Device, Index, Kernel, Sets, column, dispatch_on_class, kernel, set_column
from hpcgran.state import PADDING_ROW, Array

from . import point_law, sphere_law
from .problem import Changes, Problem, extrapolate
from .work import Resolution, Work, average_motion

contact_motion = dispatch_on_class(point_law.Points, point_law.contact_motion, sphere_law.contact_motion)
"""Return a contact's relative velocity and response, from `point_law` for `Points` and otherwise from `sphere_law`."""
push = dispatch_on_class(point_law.Points, point_law.push, sphere_law.push)
"""Apply an impulse to a contact's bodies, by `point_law` for `Points` and otherwise by `sphere_law`."""


@kernel(on_lanes=True)
def _apply_impulse(k: Index, motion: Array, contacts: Any, impulse: Array) -> None:
    push(motion, contacts, k, column(contacts.normal, k), column(impulse, k))


@kernel(on_lanes=True)
def _evaluate(k: Index, motion: Array, contacts: Any, velocity: Array, response: Array) -> None:
    normal = column(contacts.normal, k)
    relative, (response[0, k], response[1, k]) = contact_motion(motion, contacts, k, normal)
    set_column(velocity, k, relative + normal * contacts.bias[k])


class BodyProblem(Problem):
    """The arrays of a contact problem, allocated for one neighbour list and filled afresh in each step.

    `free` is the motion that the bodies would have without contacts, and `motion` is that of the present iterate. Both
    have a row for each local body, laid out as `Bodies.motion` is. Every pass over the contacts is collective.
    """

    contacts: Any
    """The constraints, as `Contacts` for spheres or as `Points` for bodies of any shape."""

    def __init__(
        self, device: Device, world: World, relay: Relay, local: int, rows: int, real: Any, onto_cone: bool
    ) -> None:
        self.device, self.world, self.relay, self.real, self.onto_cone = device, world, relay, real, onto_cone
        self._local, self._rows = local, -(-rows // 4) * 4  # The flattened rows then fill whole batches.
        self.free, self.motion, self._previous_motion = self.body_rows(), self.body_rows(), self.body_rows()
        self.free[local + PADDING_ROW, 3] = 1
        self._flat = self.motion.reshape(-1), self._previous_motion.reshape(-1)
        self.all_contacts = Sets(device.xp.zeros(2, "int64"), 0, 1)

    def body_rows(self) -> Array:
        """Return a new array of zeros with a row of eight reals for each local body."""
        return self.device.zeros((self._rows, ROW), self.real)

    def _set_colour_sets(self, bounds: Array, phases: list[int]) -> None:
        """Plan the forward and backward passes. `bounds` and `phases` are the first two fields of a `SetLayout`."""
        relay, contacts = self.relay, self.contacts
        self._gpu_schedule = self.device.schedule(bounds, phases, contacts.first, contacts.second, self._local)
        self._sets = Sets(bounds, 0, phases[-1], schedule=self._gpu_schedule)
        sets = [self._sets._replace(start=start, stop=stop) for start, stop in itertools.pairwise(phases)]
        self._forward = list(zip(sets[::2], sets[1::2], relay.forward, strict=False))
        flipped, transfers = [each._replace(backward=True) for each in sets], relay.backward[-1:] + relay.backward[:-1]
        backward = list(zip(flipped[::2], flipped[1::2], transfers, strict=False))
        self._backward = backward[:1] + backward[:0:-1]

    def run(self, pass_kernel: Kernel, motion: Array, *arguments: Any, backward: bool = False) -> Changes:
        """Launch a kernel that changes `motion` over every contact, and return the totals of each launch. Collective.

        In each phase, the rows of shared bodies travel to the next rank while the interior contacts are processed.
        """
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
        """Keep the solved forces for the warm start. The one total returned is this rank's sum of their magnitudes."""
        raise NotImplementedError

    def measure_work(self, before: Array, scale: Resolution) -> Work:
        """Return this rank's work of the solved impulses. Collective.

        `before` is the owned bodies' motion at the start of the substep. Their mean motion is left in `mean_motion`.
        """
        mean = self.mean_motion
        energy = self.device.launch(average_motion, len(before), before, self.motion, mean)
        self.relay.update_ghosts(mean)
        mean[self._local :] = self.free[self._local :]
        return Work(*self._contact_work(mean, Resolution(*map(self.real, scale))))._replace(kinetic_energy=energy[0])

    @property
    def mean_motion(self) -> Array:
        """The rows that `measure_work` fills. They share memory with an array that only a solve uses."""
        return self._previous_motion

    def _contact_work(self, mean: Array, scale: Resolution) -> Sequence[float]:
        raise NotImplementedError

    def set_free_motion(self, rows: Array, motion: Array) -> None:
        """Replace some bodies' rows of the motion that they would have without this problem's contacts."""
        self.free[rows] = motion

    def set_impulses(self, impulse: Array) -> None:
        self.impulse = impulse
        self.motion[:] = self.free
        self.run(_apply_impulse, self.motion, impulse)

    def evaluate(self, velocity: Array, response: Array) -> None:
        self.relay.update_ghosts(self.motion)
        self.device.launch(_evaluate, self.all_contacts, self.motion, self.contacts, velocity, response)

    def _extrapolate(self, momentum: Any) -> None:
        self.device.launch(extrapolate, len(self._flat[0]), *self._flat, momentum)

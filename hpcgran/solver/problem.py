"""What every iterative method needs of a contact problem.

With u = N impulse + r the contact velocities, bias included, find impulses in their friction cones that
satisfy Coulomb's law or its convex relaxation. Vectors over contacts are (3, n) arrays.
"""

import math
from collections.abc import Sequence
from typing import Any

from hpcgran_decomposition import World

from hpcgran.backend import Device, Index, Real, Sets, kernel
from hpcgran.state import Array

from .law import Relaxation

Changes = Sequence[Sequence[float]]
"""The totals of some launches, which add up to this rank's sum of squared changes in contact velocity. They are
left unread unless a residual is wanted, since reading waits for the device."""


@kernel(on_lanes=True)
def extrapolate(k: Index, values: Array, previous: Array, momentum: Real) -> None:
    value = values[k]
    values[k] = value + (value - previous[k]) * momentum
    previous[k] = value


class Problem:
    """Holds the present iterate, `impulse`. One with `cones` needs no `adopt` or `evaluate`. All is collective."""

    device: Device
    world: World
    real: Any
    onto_cone: bool
    """True for the convex law."""
    count = 0
    """Contacts on all ranks."""
    everything: Sets
    """This rank's contacts, padding included, for kernels that change no body."""
    normal: Array
    friction: Array
    impulse: Array
    ceiling: Array = None
    """The pressure at which each contact yields, if any does."""
    cones: "Problem | None" = None
    """Where a sweep has unknowns besides impulses in cones: the problem of those impulses alone."""

    def vectors(self) -> Array:
        """Zeros, one vector for each contact."""
        return self.device.zeros(self.normal.shape, self.real)

    def residual(self, changes: Changes) -> float:
        """The root mean square over all contacts. Collective."""
        return math.sqrt(self.world.total(sum(part[0] for part in changes)) / max(self.count, 1))

    def restart(self) -> None:
        """Go back to the first iterate."""
        raise NotImplementedError

    def adopt(self, impulse: Array) -> None:
        """Make this array the present iterate."""
        raise NotImplementedError

    def evaluate(self, velocity: Array, response: Array) -> None:
        """Write u for the present iterate, and in the first two rows of `response` the normal and tangential
        diagonal of N."""
        raise NotImplementedError

    def sweep(self, how: Relaxation, momentum: float | None = None, backward: bool = False) -> Changes:
        """One Gauss-Seidel sweep.

        With a `momentum`, even of zero, it starts that far beyond the last iterate and remembers the iterate.
        """
        raise NotImplementedError

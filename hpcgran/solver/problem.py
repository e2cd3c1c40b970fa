"""The interface through which every iterative method sees a contact problem.

The contact velocities, bias included, are u = N γ + r. The problem is to find impulses γ in their friction cones that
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
"""The totals of some launches, which add up to this rank's sum of squared changes in contact velocity.

They are left unread unless a residual is wanted, since reading them waits for the device.
"""


@kernel(on_lanes=True)
def extrapolate(k: Index, values: Array, previous: Array, momentum: Real) -> None:
    """Move a value beyond its last change by the factor `momentum`, and keep the unmoved value in `previous`."""
    value = values[k]
    values[k] = value + (value - previous[k]) * momentum
    previous[k] = value


class Problem:
    """A contact problem, with its present iterate in `impulse`.

    A problem that sets `cone_problem` needs no `set_impulses` or `evaluate` of its own. All methods but
    `contact_vectors` are collective.
    """

    device: Device
    world: World
    real: Any
    """The NumPy floating-point type of the arrays."""
    onto_cone: bool
    """True for the convex law, and false for Coulomb's law."""
    count = 0
    """The number of contacts on all ranks."""
    all_contacts: Sets
    """All of this rank's contacts as one set, padding included, for kernels that change no body."""
    normal: Array
    friction: Array
    impulse: Array
    yield_limit: Array = None
    """The normal impulse at which each contact yields, or None if the problem has no such limit."""
    cone_problem: "Problem | None" = None
    """The problem of the impulses in friction cones alone, if a sweep also updates other unknowns."""

    def contact_vectors(self) -> Array:
        """Return a new (3, n) array of zeros, with a vector for each contact."""
        return self.device.zeros(self.normal.shape, self.real)

    def residual(self, changes: Changes) -> float:
        """Return the root mean square change in contact velocity over the contacts of all ranks, in m/s."""
        return math.sqrt(self.world.total(sum(part[0] for part in changes)) / max(self.count, 1))

    def restart(self) -> None:
        """Go back to the first iterate."""
        raise NotImplementedError

    def set_impulses(self, impulse: Array) -> None:
        """Make this array the present iterate, without copying it, and update the motion to match."""
        raise NotImplementedError

    def evaluate(self, velocity: Array, response: Array) -> None:
        """Write u to `velocity`, and the normal and tangential diagonal of N to the first two rows of `response`."""
        raise NotImplementedError

    def sweep(self, how: Relaxation, momentum: float | None = None, backward: bool = False) -> Changes:
        """Make one Gauss-Seidel sweep, which updates each contact once, and return the changes that it made.

        If a `momentum` is given, even of zero, the sweep first extrapolates from the last iterate by that factor, and
        remembers the iterate for the next extrapolation.
        """
        raise NotImplementedError

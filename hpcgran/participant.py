"""The interface through which a system steps its grains, its named bodies, and the contacts between the two."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from hpcgran.collision.narrowphase import OverlapTotals
from hpcgran.dynamics.integration import Move
from hpcgran.dynamics.totals import BodyTotals, MarginCheck
from hpcgran.model.model import Instant
from hpcgran.solver.bias import Stabilisation
from hpcgran.solver.law import Relaxation
from hpcgran.solver.problem import Changes
from hpcgran.solver.stopping import StoppingRule
from hpcgran.solver.work import Work
from hpcgran.state import Array


class Detection(NamedTuple):
    """What collision detection found for one participant, on this rank."""

    overlaps: OverlapTotals
    margins: MarginCheck = MarginCheck()
    work: Work = Work()
    """The work of the substep that was tried, if this detection follows one."""


class AppliedForces(NamedTuple):
    """The forces that a user's function gives: a force and a torque in each row, in mass units, or None for none."""

    grains: Array = None
    named_bodies: Any = None


class Substep(NamedTuple):
    """The problem that the participants are asked to assemble."""

    start: float
    end: float
    stabilisation: Stabilisation
    positions_only: bool = False
    """True for a projection, which moves bodies out of overlap. It starts from no forces and no motion, and has no
    friction, restitution, cohesion or motors."""
    applied: AppliedForces = AppliedForces()


class LoadedContacts(NamedTuple):
    """The contacts that carry a force, as arrays on the host."""

    first: Any
    """The id of a grain, or the key of a named body as `collision.manifold_points` makes it."""
    second: Any
    """The id or key of the other body, or -1 - k for wall k."""
    point: Any
    normal: Any
    force: Any
    """The force on the first body, in mass units."""
    triangle: Any
    """The index of the triangle in its mesh file, if only the contacts with mesh walls were asked for."""


class Participant(ABC):
    """A group of contacts, with any bodies that it owns, that takes part in every stage of a step.

    A substep calls `assemble`, solves, and calls `try_move`. It then calls either `commit`, or `reject` and `detect`.
    All methods are collective unless they say otherwise. Totals are this rank's share, so a participant that every
    rank holds whole reports them on rank 0 alone. The stages that a participant does not need do nothing by default.
    """

    @abstractmethod
    def detect(self, now: Instant) -> Detection:
        """Find the normals and gaps of the contacts, for the bodies as they stand."""

    @abstractmethod
    def assemble(self, substep: Substep, contacts: int) -> None:
        """Set up the problem for the contacts that were last detected, of which all ranks have `contacts`."""

    def solve_alone(self, rule: StoppingRule) -> None:
        """Solve the problem with no regard to the other participants, and add the outcome to `rule`."""

    def begin_sweeps(self) -> None:
        """Prepare for a solve in which all participants take turns to sweep."""

    @abstractmethod
    def sweep(self, how: Relaxation, momentum: float | None, backward: bool) -> Changes:
        """Update each contact once, as `Problem.sweep` does."""

    def undo_sweeps(self) -> None:
        """Discard the sweeps so far. The participants are called in reverse order, and `begin_sweeps` follows."""

    def end_sweeps(self) -> None:
        """Finish a solve that `begin_sweeps` began."""

    @abstractmethod
    def try_move(self, move: Move, after: Instant) -> Detection:
        """Keep the solved forces, and detect the contacts at the poses to which the solved motion leads."""

    @abstractmethod
    def commit(self, move: Move) -> BodyTotals:
        """Accept the move that was tried."""

    def reject(self, h: float) -> None:
        """Discard the move that was tried, and widen the envelopes to cover the impacts that it revealed."""

    def halve_envelopes(self) -> None:
        """Shrink the bodies' envelopes to suit a substep of half the length."""

    def displace(self, h: float) -> float:
        """Move the bodies by the solved motion for a time `h`, but not their velocities. Return the energy gained."""
        return 0.0

    def wall_forces(self) -> Any:
        """Return the force of each wall on the bodies in the last substep: (walls, 3) on the host, in mass units."""
        return 0.0

    @abstractmethod
    def loaded_contacts(self, only_meshes: bool) -> LoadedContacts:
        """Return the contacts that carried a force in the last substep, or those with mesh walls. Not collective."""

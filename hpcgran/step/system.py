"""The bodies with their neighbour list, and the stages of a step. Every method is collective."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from hpcgran.collision.narrowphase import OverlapTotals
from hpcgran.dynamics import integration
from hpcgran.grains.margins import Margins
from hpcgran.grains.pipeline import Listing, LoadedContacts, Pipeline
from hpcgran.grains.redistribution import anchor
from hpcgran.grains.shape_pipeline import ShapePipeline
from hpcgran.grains.sphere_pipeline import SpherePipeline
from hpcgran.grains.table import empty_cache
from hpcgran.model.model import Model
from hpcgran.solver.bias import Stabilisation
from hpcgran.solver.coarse import ExternalContacts
from hpcgran.solver.methods import solve
from hpcgran.solver.stopping import StoppingRule
from hpcgran.state import Array, Bodies, WarmStartCache

from .controller import MOST_HALVINGS, Depths

SLACK = 0.2
"""In overlap tolerances: the depth that the default feedback leaves alone. It removes all of the rest."""

HOVER = 3.0
"""In overlap tolerances: the gap across which a loaded contact keeps its load. With SLACK this makes a band in
which a bed at rest feels no feedback, since feedback on the solver's own noise would keep it trembling."""

RECOVERY = 0.005
"""The default for the most overlap that feedback removes in a whole step, in smallest diameters."""

GENTLE = 2.0
"""An impact rebounds only if it is faster than the speed that gravity gives in this many steps."""


class DetectionSummary(NamedTuple):
    """What detection found, over all ranks."""

    contacts: int
    depths: Depths
    missed: float
    """The depth reached by a pair that the solve left out."""
    escaped: bool
    """A body is outside its margin, so the list may have missed a pair."""
    stale: bool
    """A body may leave its margin in the next step."""
    finite: bool
    strain: float
    """The worst error of a joint, as a share of its scale."""

    @classmethod
    def of(cls, found: OverlapTotals, escaped: bool, stale: bool, finite: bool, strain: float) -> "DetectionSummary":
        depths = Depths(found.total / max(found.overlapping, 1), found.worst)
        return cls(
            int(found.contacts), depths, found.missed, escaped, stale, finite and math.isfinite(found.total), strain
        )


class Totals(NamedTuple):
    """Over the bodies that stay, after a move, in mass units."""

    bodies: float
    leavers: float
    mass: float
    moving: float
    """Kinetic energy of translation."""
    turning: float
    potential: float
    power: float
    """Of gravity, buoyancy and the fluid's flow."""
    bustle: float
    """The sum of mass times speed."""
    restless: float
    """The count of bodies that are far from rest."""
    load: float
    """The sum of the sizes of the contact forces on grains."""
    named_mass: float = 0.0
    """The part of `mass` that is not the grains'."""
    named_load: float = 0.0
    """As `load`, of the other contacts."""


class System:
    """Of grains alone. Between calls, the contacts describe the bodies as they stand."""

    machine: Any = None
    near: Pipeline | None = None
    """None in a scene that can have no grains."""
    outside: Callable[["System"], tuple[Array, Any]] | None = None
    """Gives a force and a torque for each owned grain and for each named body, in mass units."""

    def __init__(
        self,
        model: Model,
        bodies: Bodies,
        forces: WarmStartCache,
        h: float,
        time: float = 0.0,
        listing: Listing | None = None,
    ) -> None:
        """With a `listing`, the bodies are already anchored. Otherwise they may start on any rank."""
        self.model, self.bodies, self.time = model, bodies, time
        self._load: list[Sequence[float]] = []
        self.set_step(h)
        if model.scene.has_grains and listing is None:
            self._list(self._possible_margins(), forces, model.device.xp.ones(bodies.size, "int64"))
            if model.world.size > 1:  # now that the work is known
                self._list(self._possible_margins(), *self._unlist())
            return
        if model.scene.has_grains and listing:
            self._surround(forces, listing)
        self.look()

    def set_step(self, h: float) -> None:
        """Follow this with `look` or `relist`."""
        model, settings = self.model, self.model.scene.solver
        self.h, restless = h, integration.RESTLESS * math.sqrt(model.gravity * model.scales.mean)
        self._move = integration.Move(h, model.gravity * h * h, restless, model.medium, model.outlets)
        feedback, slack, gap_dead_band = settings.feedback or 0.0, 0.0, 0.0
        if settings.feedback is None:
            feedback, slack = 1.0, SLACK * settings.overlap_tolerance
            gap_dead_band = HOVER * settings.overlap_tolerance * (settings.friction_law == "coulomb")
        usual = RECOVERY * model.scales.smallest / model.dt
        speed = usual if settings.recovery_speed is None else settings.recovery_speed
        self._stabilisation = Stabilisation(
            h, feedback * h / model.dt, slack, gap_dead_band, speed, GENTLE * model.gravity * h or usual / 100
        )

    def _possible_margins(self) -> Margins:
        """For steps of h, or else of the longest that allow a list. The next step will then shorten itself."""
        for halvings in range(MOST_HALVINGS + 1):
            if (margins := Margins(self.model, self.bodies, self.h / 2**halvings)).possible:
                break
        return margins

    def _surround(self, forces: WarmStartCache, listing: Listing) -> None:
        self.near = (SpherePipeline if self.model.plain else ShapePipeline)(self.model, self.bodies, forces, listing)

    def _list(self, margins: Margins, forces: WarmStartCache, work: Array) -> None:
        model = self.model
        self.bodies, forces, grid = anchor(model, self.bodies, forces, margins, work)
        self._surround(forces, Listing(grid, model.drives.allow(self.time, self.h, model.scales.mean)))
        self.look()

    def forces(self) -> WarmStartCache:
        """Of the grains' contacts, on the ranks that own them."""
        return self.near.forces() if self.near else empty_cache(self.model)

    def _unlist(self) -> tuple[WarmStartCache, Array]:
        assert self.near
        forces, work, self.near = self.forces(), self.near.work(), None  # or two lists would be in memory at once
        return forces, work

    def relist(self) -> bool:
        """Migrate, sort and renew the neighbour list. Does nothing if steps of h move bodies too far for one."""
        margins = Margins(self.model, self.bodies, self.h)
        if margins.possible:
            self._list(margins, *self._unlist())
        return margins.possible

    def add(self, bodies: Bodies) -> None:
        """Take in new bodies, from any rank."""
        xp, (forces, work) = self.model.device.xp, self._unlist()
        self.bodies = self.bodies.joined(bodies, xp)
        self._list(self._possible_margins(), forces, xp.concatenate([work, xp.ones(bodies.size, "int64")]))

    @property
    def stale(self) -> bool:
        """Whether the coming step needs a new list."""
        drives, near = self.model.drives, self.model.plain and self.near
        return self.survey.stale or bool(
            drives and near and not drives.stay_within(near.listing.walls, self.time + self.h)
        )

    @property
    def driven(self) -> bool:
        """Whether anything but gravity and the fluid has moved the bodies in the last step."""
        model = self.model
        return bool(self.outside) or model.slides or model.drives.moved(self.time, model.dt)

    def _reduce(
        self, found: OverlapTotals, past: float, soon: float, motion: float, *more: float
    ) -> tuple[DetectionSummary, Sequence[float]]:
        """And the sums of `more`."""
        sums, peaks = self.model.world.sum_and_max((*found[:3], motion, *more), (*found[3:], past, soon))
        return DetectionSummary.of(
            OverlapTotals(*sums[:3], *peaks[:2]), peaks[2] > 0, peaks[3] > 0, math.isfinite(sums[3]), 0.0
        ), sums[4:]

    def _detect(self, past: float, soon: float, motion: float = 0.0) -> DetectionSummary:
        assert self.near
        return self._reduce(self.near.detect(self.h), past, soon, motion)[0]

    def look(self) -> None:
        """Detect contacts for the bodies as they stand."""
        assert self.near
        self.model.place_walls(self.time, self.h)
        self.survey = self._detect(*self.near.look(self.h))

    def _how(self, positions_only: bool) -> tuple[Stabilisation, float]:
        if not positions_only:
            return self._stabilisation, 1.0
        speed = self.model.scales.smallest * 0.02 / self.h  # keeps the linearised gaps meaningful
        return Stabilisation(self.h, 1.0, 0.0, 0.0, speed, 0.0), 0.0

    def pose(self, end: float, positions_only: bool = False) -> None:
        """Set up the problem of the step up to `end`, or the one that takes positions out of overlap."""
        assert self.near
        applied = self.outside(self)[0] if self.outside and not positions_only else None
        self.near.pose(self.survey.contacts, *self._how(positions_only), applied)

    def _correction(self, outside: ExternalContacts | None = None) -> Callable[[], None] | None:
        """Where contacts give way, a load is not free to grow."""
        near = self.near
        return None if self.model.yields or not near else lambda: near.coarse.correct(outside)

    def solve(self, stop: StoppingRule) -> None:
        if self.near and self.survey.contacts:
            solve(self.near.problem, self.model.scene.solver, stop, self._correction())
        else:
            stop.residual = 0.0

    def try_move(self, end: float) -> DetectionSummary:
        """Detect contacts where the solved motion takes the bodies by `end`. Follow with `commit` or `withdraw`."""
        assert self.near
        self._load = [self.near.unpack(self.h)]
        self.model.place_walls(end, self.h)
        return self._detect(*self.near.try_move(self._move))

    def commit(self, survey: DetectionSummary, end: float) -> Totals:
        assert self.near
        self.survey, self.time = survey, end
        return Totals(*(*self.near.commit(self._move), sum(part[0] for part in self._load)))

    def withdraw(self) -> None:
        """Give up the move, and be ready for the knocks that it revealed."""
        if self.near:
            self.near.widen(self.h)
        self.look()

    def narrow(self) -> None:
        """Halve the envelopes, for a step of half the length."""
        bodies = self.bodies
        bodies.envelope[:] = self.model.device.xp.maximum(bodies.envelope / 2, integration.ENVELOPE * bodies.radius)

    def shift(self, way: float = 1.0) -> None:
        """Move the bodies by the solved motion, or with -1 back again, and leave their velocities alone."""
        if self.near:
            self.near.shift(way * self.h)
        self.look()

    def depth(self) -> float:
        """Along gravity, in mean diameters, of the grains that could be standing on each other."""
        model, (x, y, z) = self.model, self.model.pull
        heights = (self.bodies.position * model.device.xp.asarray([x, y, z])).sum(axis=1) / (math.hypot(x, y, z) or 1)
        ends = model.world.max([float(heights.max()), -float(heights.min())] if len(heights) else [-math.inf] * 2)
        return min(max(float(ends.sum()) / model.scales.mean, 0.0), self.survey.contacts)

    def wall_forces(self) -> list[float]:
        """This rank's share of the force of each wall on the bodies, in mass units: x, y, z, x, ..."""
        assert self.near
        return self.near.wall_forces()

    def touching(self, only_meshes: bool = False) -> list[LoadedContacts]:
        """This rank's contacts that carried a force in the last substep, in at least one part. Not collective."""
        return [self.near.touching(only_meshes)] if self.near else []

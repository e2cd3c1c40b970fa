"""The system: all bodies of a run, and the stages of a substep, which it passes on to its participants."""

import functools
import math
import operator
from typing import Any, NamedTuple

from hpcgran.circulation.clearance import Obstacles
from hpcgran.dynamics.integration import Move
from hpcgran.dynamics.totals import BodyTotals
from hpcgran.grains.margins import Margins
from hpcgran.grains.pipeline import ListLayout, Pipeline
from hpcgran.grains.redistribution import redistribute
from hpcgran.grains.shape_pipeline import ShapePipeline
from hpcgran.grains.sphere_pipeline import SpherePipeline
from hpcgran.grains.table import empty_cache
from hpcgran.model.model import Model
from hpcgran.multibody.coupling import Coupling
from hpcgran.multibody.system import MultibodySystem
from hpcgran.participant import Detection, Participant, Substep
from hpcgran.solver.methods import solve
from hpcgran.solver.stopping import StoppingRule
from hpcgran.solver.work import Work
from hpcgran.state import Array, Bodies, CachedForces, WarmStartCache

from .combined_problem import CombinedProblem
from .controller import MAX_HALVINGS, OverlapDepths


class DetectionSummary(NamedTuple):
    """What collision detection found, over all participants and all ranks."""

    counts: list[int]
    """The number of contacts of each participant."""
    depths: OverlapDepths
    missed_depth: float
    """The depth, in diameters, that was reached by a pair which the last solve left out."""
    outside_margin: bool
    """True if a grain is outside its margin, so that the neighbour list may have missed a pair."""
    near_margin: bool
    """True if a grain may leave its margin in the next step."""
    finite: bool
    """False if any velocity or gap is not a finite number."""
    work: Work
    """The work of the substep that led here, if one was tried."""

    @property
    def contacts(self) -> int:
        """The number of contacts of all participants."""
        return sum(self.counts)


class System:
    """The bodies of a run with their contacts. Every method is collective unless it says otherwise.

    Its participants are the grains, the multibody system, and the coupling between the two, as far as the scene has
    them. Between calls, `detected` describes the bodies as they stand. `bodies` may start on any rank, unless a
    `layout` says for which subdomains they are already anchored and sorted.
    """

    grains: Pipeline | None = None
    _coupling: Coupling | None = None

    def __init__(
        self,
        model: Model,
        multibody: MultibodySystem | None,
        bodies: Bodies,
        cache: WarmStartCache,
        h: float,
        time: float = 0.0,
        layout: ListLayout | None = None,
    ) -> None:
        self.model, self.multibody, self.bodies, self.time = model, multibody, bodies, time
        self.participants: list[Participant] = [multibody] if multibody else []
        self._move = Move.of(model, h)
        if not model.scene.has_grains:
            self.detect()
        elif layout:
            self._build_participants(cache, layout)
        else:
            self._build_list(self._possible_margins(), cache, model.device.xp.ones(bodies.size, "int64"))
            if model.world.size > 1:  # The cost of each grain is known only now, so the cuts can be balanced.
                self._build_list(self._possible_margins(), *self._drop_list())

    @property
    def h(self) -> float:
        """The length of a substep, in s."""
        return self._move.h

    def set_substep(self, h: float) -> None:
        """Change the length of a substep, on which it depends which pairs count as contacts."""
        self._move = Move.of(self.model, h)
        self.detect()

    def wait_until(self, time: float) -> None:
        """Let time pass while nothing moves. Not collective."""
        self.time = time

    def _possible_margins(self) -> Margins:
        """Plan margins for substeps of h, or else for the longest that allow a list. The next step shortens itself."""
        for halvings in range(MAX_HALVINGS + 1):
            if (margins := Margins(self.model, self.bodies, self.h / 2**halvings)).possible:
                break
        return margins

    def _build_participants(self, cache: WarmStartCache, layout: ListLayout) -> None:
        model, multibody = self.model, self.multibody
        self.grains = (SpherePipeline if model.sphere_pipeline else ShapePipeline)(model, self.bodies, cache, layout)
        self._coupling = Coupling(model, multibody, self.grains, cache.points) if multibody else None
        self.participants = [each for each in (self.grains, multibody, self._coupling) if each]
        self.detect()

    def _build_list(self, margins: Margins, cache: WarmStartCache, costs: Array) -> None:
        self.bodies, cache, grid = redistribute(self.model, self.bodies, cache, margins, costs)
        allowance = self.model.wall_motions.margins(self.time, self.h, self.model.scales.mean)
        self._build_participants(cache, ListLayout(grid, allowance))

    def _drop_list(self) -> tuple[WarmStartCache, Array]:
        """Free the neighbour list, so that two are never in memory at once. Return what the next is built from."""
        assert self.grains
        kept = self.cache(), self.grains.costs()
        self.grains, self._coupling, self.participants = None, None, []
        return kept

    def cache(self) -> WarmStartCache:
        """Return the last forces of all contacts of grains, each on the rank that owns its first grain."""
        cache = self.grains.cache() if self.grains else empty_cache(self.model)
        if not self._coupling:
            return cache
        columns = zip(cache.points, self._coupling.cache(), strict=True)
        return cache._replace(points=CachedForces(*map(self.model.device.xp.concatenate, columns)))

    def rebuild_list(self) -> bool:
        """Migrate and sort the grains, and rebuild their list. Return false if a substep moves them too far for one."""
        margins = Margins(self.model, self.bodies, self.h)
        if margins.possible:
            self._build_list(margins, *self._drop_list())
        return margins.possible

    def add_grains(self, bodies: Bodies) -> None:
        """Take in new grains, which any rank may bring, and rebuild the neighbour list."""
        xp, (cache, costs) = self.model.device.xp, self._drop_list()
        self.bodies = self.bodies.joined(bodies, xp)
        self._build_list(self._possible_margins(), cache, xp.concatenate([costs, xp.ones(bodies.size, "int64")]))

    @property
    def list_is_stale(self) -> bool:
        """Whether a grain or a wall could leave its margin in the coming substep."""
        motions, grains = self.model.wall_motions, self.grains
        if (
            motions
            and isinstance(grains, SpherePipeline)
            and not motions.stay_within(grains.layout.walls, self.time + self.h)
        ):
            return True
        return self.detected.near_margin

    @property
    def driven(self) -> bool:
        """Whether walls, joints or applied loads may have moved the bodies in the last step."""
        model, by_multibody = self.model, bool(self.multibody and self.multibody.driven)
        return by_multibody or model.has_conveyors or model.wall_motions.moved(self.time, model.dt)

    @property
    def obstacles(self) -> Obstacles:
        """The walls and named bodies as they stand now."""
        return Obstacles(self.model.at(self.time, self.h).host_tables.walls, self.multibody)

    def _summarise(self, found: list[Detection]) -> DetectionSummary:
        overlaps, margins, work, counts = *found[0][:3], [each.overlaps.contacts for each in found]
        for each in found[1:]:
            overlaps, margins = overlaps.joined(each.overlaps), margins.joined(each.margins)
            work = Work._make(map(operator.add, work, each.work))
        sums = overlaps.overlapping, overlaps.total, margins.motion, *counts, *work
        peaks = overlaps.worst, overlaps.missed, margins.excess, margins.coming_excess
        (overlapping, total, motion, *rest), (worst, missed, excess, coming) = self.model.world.sum_and_max(sums, peaks)
        depths, finite = OverlapDepths(total / max(overlapping, 1), worst), math.isfinite(motion + total)
        contacts, work = list(map(int, rest[: len(found)])), Work(*rest[len(found) :])
        return DetectionSummary(contacts, depths, missed, excess > 0, coming > 0, finite, work)

    def detect(self) -> None:
        """Detect the contacts of the bodies as they stand."""
        now = self.model.at(self.time, self.h)
        self.detected = self._summarise([each.detect(now) for each in self.participants])

    def assemble(self, substep: Substep) -> None:
        """Set up the contact problem of a substep, or of a projection."""
        for participant, contacts in zip(self.participants, self.detected.counts, strict=True):
            participant.assemble(substep, contacts)

    def solve(self, rule: StoppingRule) -> None:
        """Solve the assembled problem until the rule is met, and leave the outcome in the rule."""
        settings, coupling = (
            self.model.scene.solver,
            self._coupling if self._coupling and self._coupling.active else None,
        )
        # Islands can be solved in one launch only by the default method, and they then record no history.
        if coupling or (self.multibody and (settings.method != "auto" or rule.history is not None)):
            problem = CombinedProblem(self.model, self.participants, self.detected.contacts, self.grains)
            solve(problem, settings, rule, functools.partial(self.grains.correct, coupling) if self.grains else None)
            problem.finish()
        else:
            for participant in self.participants:
                participant.solve_alone(rule)

    def try_move(self, end: float) -> DetectionSummary:
        """Detect the contacts where the solved motion takes the bodies by time `end`. `commit` or `reject` follows."""
        after = self.model.at(end, self.h)
        return self._summarise([each.try_move(self._move, after) for each in self.participants])

    def commit(self, detected: DetectionSummary, end: float) -> BodyTotals:
        """Accept the move that was tried, with what it detected. Return this rank's totals."""
        self.detected, self.time = detected, end
        first, *others = [each.commit(self._move) for each in self.participants]
        return BodyTotals._make(map(sum, zip(first, *others, strict=True))) if others else first

    def reject(self) -> None:
        """Discard the move that was tried, so that the next attempt allows for the impacts that it revealed."""
        for participant in self.participants:
            participant.reject(self.h)
        self.detect()

    def halve_envelopes(self) -> None:
        """Shrink all envelopes to suit a substep of half the length. Not collective."""
        for participant in self.participants:
            participant.halve_envelopes()

    def displace(self, backward: bool = False) -> float:
        """Move the bodies by the solved motion, or back, but not their velocities. Return this rank's energy gain."""
        gain = sum(each.displace(-self.h if backward else self.h) for each in self.participants)
        self.detect()
        return gain

    def bed_depth(self) -> float:
        """Return how deep along gravity, in mean diameters, grains could be standing on each other."""
        model, (x, y, z) = self.model, self.model.acceleration
        heights = (self.bodies.position * model.device.xp.asarray([x, y, z])).sum(axis=1) / (math.hypot(x, y, z) or 1)
        ends = model.world.max([float(heights.max()), -float(heights.min())] if len(heights) else [-math.inf] * 2)
        return min(max(float(ends.sum()) / model.scales.mean, 0.0), self.detected.contacts)

    def sum_over_ranks(self, totals: BodyTotals, forces: list[float]) -> tuple[BodyTotals, list[float]]:
        """Add up every rank's totals and wall forces, in one reduction."""
        sums, _ = self.model.world.sum_and_max((*totals, *forces), ())
        return BodyTotals._make(sums[: len(totals)]), list(sums[len(totals) :])

    def wall_forces(self) -> list[float]:
        """Return this rank's share of each wall's force on the bodies, in mass units: x, y, z, x, and so on."""
        forces: Any = functools.reduce(operator.add, [each.wall_forces() for each in self.participants])
        return forces.ravel().tolist()

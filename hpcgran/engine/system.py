"""The bodies with their neighbour list, and the stages of a step. Every method is collective."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from hpcgran.backend import column, kernel
from hpcgran.solver.methods import solve
from hpcgran.solver.spheres import Recovery
from hpcgran.solver.stopping import Stop
from hpcgran.state import Array, Bodies, Loads

from . import integration
from .effort import MOST_HALVINGS, Depths
from .margins import Margins
from .model import Model
from .neighbourhood import Listing, Neighbourhood, anchor

SLACK = 0.2
"""In overlap tolerances: the depth that the default feedback leaves alone. It removes all of the rest."""

HOVER = 3.0
"""In overlap tolerances: the gap across which a loaded contact keeps its load. With SLACK this makes a band in
which a bed at rest feels no feedback, since feedback on the solver's own noise would keep it trembling."""

RECOVERY = 0.005
"""The default for the most overlap that feedback removes in a whole step, in smallest diameters."""


class Survey(NamedTuple):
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
    """The sum of the sizes of all contact forces."""


@kernel(totals=("sum",) * 3)
def _total_force(k: int, pairs: Array, start: int, force: Array) -> tuple[float, float, float]:
    f = column(force, pairs[start + k])
    return f.x, f.y, f.z


class System:
    """Between calls, the pairs' normals, gaps and flags describe the bodies as they stand."""

    def __init__(
        self, model: Model, bodies: Bodies, loads: Loads, h: float, time: float = 0.0, listing: Listing | None = None
    ) -> None:
        """With a `listing`, the bodies are already anchored. Otherwise they may start on any rank."""
        self.model, self.bodies, self.time = model, bodies, time
        self._load: Sequence[float] = (0.0,)
        self.set_step(h)
        if listing is None:
            self._list(self._possible_margins(), loads, model.device.xp.ones(bodies.size, "int64"))
            if model.world.size > 1:  # now that the work is known
                self._list(self._possible_margins(), *self._unlist())
        else:
            self.near = Neighbourhood(model, bodies, loads, listing)
            self.look()

    def set_step(self, h: float) -> None:
        """Follow this with `look` or `relist`."""
        model, settings, real = self.model, self.model.scene.solver, self.model.real
        self.h, restless = h, integration.RESTLESS * math.sqrt(model.gravity * model.scales.mean)
        self._move = integration.Move(h, model.gravity * h * h, restless, model.medium, model.outlets)
        feedback, slack, hover = settings.feedback or 0.0, 0.0, 0.0
        if settings.feedback is None:
            feedback, slack = 1.0, SLACK * settings.overlap_tolerance
            hover = HOVER * settings.overlap_tolerance * (settings.friction_law == "coulomb")
        speed = settings.recovery_speed
        speed = RECOVERY * model.scales.smallest / model.dt if speed is None else speed
        self._recovery = Recovery(*map(real, (h, feedback * h / model.dt, slack, hover, speed)))

    def _possible_margins(self) -> Margins:
        """For steps of h, or else of the longest that allow a list. The next step will then shorten itself."""
        for halvings in range(MOST_HALVINGS + 1):
            if (margins := Margins(self.model, self.bodies, self.h / 2**halvings)).possible:
                break
        return margins

    def _list(self, margins: Margins, loads: Loads, work: Array) -> None:
        model = self.model
        self.bodies, loads, grid = anchor(model, self.bodies, loads, margins, work)
        listing = Listing(grid, model.drives.allow(self.time, self.h, model.scales.mean))
        self.near = Neighbourhood(model, self.bodies, loads, listing)
        self.look()

    def _unlist(self) -> tuple[Loads, Array]:
        loads, work = self.near.loads(), self.near.work()
        del self.near  # or two lists would be in memory at once
        return loads, work

    def relist(self) -> bool:
        """Migrate, sort and renew the neighbour list. Does nothing if steps of h move bodies too far for one."""
        margins = Margins(self.model, self.bodies, self.h)
        if margins.possible:
            self._list(margins, *self._unlist())
        return margins.possible

    def add(self, bodies: Bodies) -> None:
        """Take in new bodies, from any rank."""
        xp, (loads, work) = self.model.device.xp, self._unlist()
        self.bodies = self.bodies.joined(bodies, xp)
        self._list(self._possible_margins(), loads, xp.concatenate([work, xp.ones(bodies.size, "int64")]))

    @property
    def stale(self) -> bool:
        """Whether the coming step needs a new list."""
        drives = self.model.drives
        return self.survey.stale or bool(drives and not drives.stay_within(self.near.listing.walls, self.time + self.h))

    def _detect(self, time: float, past: float, soon: float, motion: float = 0.0) -> Survey:
        world, found = self.model.world, self.near.detect(time, self.h)
        sums, peaks = (
            (found.contacts, found.overlapping, found.total, motion),
            (found.worst, found.missed, past, soon),
        )
        (contacts, overlapping, total, motion), (worst, missed, past, soon) = world.sum_and_max(sums, peaks)
        depths = Depths(total / max(overlapping, 1), worst)
        return Survey(int(contacts), depths, missed, past > 0, soon > 0, math.isfinite(motion + total))

    def look(self) -> None:
        """Detect contacts for the bodies as they stand."""
        travel = self.model.device.launch(integration.probe, self.bodies.size, self.bodies, self.h, self.near.probes)
        self.survey = self._detect(self.time, *travel)

    def pose(self, positions_only: bool = False) -> None:
        """Set up the step's problem, or the one that takes positions out of overlap."""
        problem, real = self.near.problem, self.model.real
        recovery, keep = self._recovery, float(not positions_only)
        if positions_only:
            speed = real(self.model.scales.smallest * 0.02 / self.h)  # keeps the linearised gaps meaningful
            recovery = Recovery(recovery.h, real(1), real(0), real(0), speed)
        arguments = self.bodies, self.model.medium, self.h, keep, problem.free
        self.model.device.launch(integration.free_motion, self.bodies.size, *arguments)
        self.near.drive_rows(keep)
        problem.pack(self.survey.contacts, recovery, positions_only)

    def solve(self, stop: Stop) -> None:
        if self.survey.contacts:
            solve(self.near.problem, self.model.scene.solver, stop, lambda: self.near.coarse.correct())
        else:
            stop.residual = 0.0

    def try_move(self, end: float) -> Survey:
        """Detect contacts where the solved motion takes the bodies by `end`. Follow with `commit` or `withdraw`."""
        near, bodies = self.near, self.bodies
        self._load = near.problem.unpack(self.h)
        arguments = bodies, near.problem.motion, self._move, near.probes
        return self._detect(end, *self.model.device.launch(integration.try_move, bodies.size, *arguments))

    def commit(self, survey: Survey, end: float) -> Totals:
        self.survey, self.time = survey, end
        arguments = self.bodies, self.near.problem.motion, self._move, self.near.probes
        return Totals._make(
            (*self.model.device.launch(integration.commit_move, self.bodies.size, *arguments), *self._load)
        )

    def withdraw(self) -> None:
        """Give up the move, and be ready for the knocks that it revealed."""
        arguments = self.bodies, self.near.problem.motion, self.h
        self.model.device.launch(integration.widen_envelope, self.bodies.size, *arguments)
        self.look()

    def shift(self) -> None:
        """Move the bodies by the solved motion, and leave their velocities alone."""
        self.model.device.launch(integration.shift, self.bodies.size, self.bodies, self.near.problem.motion, self.h)
        self.look()

    def depth(self) -> float:
        """Along gravity, in mean diameters, of the bodies that could be standing on each other."""
        model, (x, y, z) = self.model, self.model.pull
        heights = (self.bodies.position * model.device.xp.asarray([x, y, z])).sum(axis=1) / (math.hypot(x, y, z) or 1)
        ends = model.world.max([float(heights.max()), -float(heights.min())] if len(heights) else [-math.inf] * 2)
        return min(max(float(ends.sum()) / model.scales.mean, 0.0), self.survey.contacts)

    def wall_forces(self) -> list[float]:
        """This rank's share of the force of each wall on the bodies, in mass units: x, y, z, x, ..."""
        near, launch = self.near.near, self.model.device.launch
        spans = itertools.pairwise(near.wall_starts)
        forces = [launch(_total_force, stop - start, near.on_walls, start, near.pairs.force) for start, stop in spans]
        return list(itertools.chain(*forces))

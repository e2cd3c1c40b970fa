"""The time step, and what is done when one is not good enough."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hpcgran.circulation.exchange import Circulation, Ledger, Passage
from hpcgran.errors import SimulationError
from hpcgran.multibody.gauges import Gauges
from hpcgran.solver.stopping import StoppingRule

from .acceptance import AcceptanceCriteria
from .clock import Clock
from .controller import MOST_HALVINGS, REJECT_RATIO, Depths, StepController
from .oscillation import Condition, OscillationDetector
from .system import DetectionSummary, System, Totals
from .timing import Stopwatch

TICKS = 1 << MOST_HALVINGS
"""In a step."""

_LEAP = 0.5  # diameters: a curved wall that moves further in a step could pass a body sideways
_BLOCKED = 1e100  # a joint's error that stands for a blocked motor
_MOST_TURN = 0.7  # radians in a substep, beyond which a joint could lose count of its turns
_MOST_ATTEMPTS = 8  # at one substep, before it is halved
_COLD_SWEEPS = 2.0  # for each diameter of depth
_SEPARATION_ROUNDS, _RESCUE_ROUNDS, _SEPARATION_SWEEPS = 60, 2, 64


class NotFinite(SimulationError):
    """The state is beyond saving."""


class Report(NamedTuple):
    """One step, over all ranks, in SI units."""

    bodies: int
    contacts: int
    substeps: int
    sweeps: int
    residual: float
    depths: Depths
    kinetic: float
    potential: float
    wall_forces: list[float]
    """Of the bodies on each wall and gate, averaged over the step: x, y, z, x, ..."""
    counts: list[int]
    """Of the outlets and inlets."""
    passages: list[Passage]
    readings: Sequence[float] = ()
    """Of the named bodies and the joints that are logged."""


@dataclasses.dataclass
class StepperState:
    """What a step remembers of earlier ones, besides bodies and forces."""

    ledger: Ledger
    effort: StepController = dataclasses.field(default_factory=StepController)
    ticks: int = 0
    """How much of a step was done when the run had to stop."""
    stuck: bool = False
    """The last step ended too deep in overlap, with all the effort that there is."""
    disturbed: bool = True
    """Bodies have been placed, not moved by a step, so they may overlap."""
    rest: Report | None = None
    """Of the last step, if all was at rest."""
    skipped: int = 0
    """Steps."""
    applied: bool = False
    """A program's function gives forces."""

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "StepperState":
        effort = StepController(**values["effort"] | {"sway": OscillationDetector(**values["effort"]["sway"])})
        rest = values["rest"] and Report(*values["rest"])
        rest = rest and rest._replace(depths=Depths(*rest.depths))
        return dataclasses.replace(cls(**values), ledger=Ledger.from_dict(values["ledger"]), effort=effort, rest=rest)


class _TooLong(Exception):
    """A substep has been given up, with the bodies as they were. The message says why."""


class Stepper:
    """Advances a system and its clock. Collective."""

    def __init__(self, system: System, memory: StepperState, clock: Clock) -> None:
        self.system, self.memory, self.clock = system, memory, clock
        self.watch = Stopwatch(system.model.device)
        self.last_solve = StoppingRule(0, 0.0)
        """Of the last substep. It holds the convergence history if the scene asks for one."""
        self._standards = AcceptanceCriteria(system.model)
        self._gauges = system.machine and Gauges(system.machine, system.model)
        self._circulation, self._sweeps = Circulation(system, memory.ledger, clock), 0

    @classmethod
    def starting(cls, system: System) -> "Stepper":
        model = system.model
        return cls(
            system,
            StepperState(
                Ledger.empty(model.scene, model.scales.bodies + (system.machine.count if system.machine else 0))
            ),
            Clock(model.dt),
        )

    def advance(self, most: float) -> Report:
        """Take a step; or, while all is at rest and nothing is due, skip up to `most` of them."""
        if not self.memory.rest or not (steps := int(min(self._circulation.idle_steps(), most))):
            return self.step()
        self.clock.step += steps
        self.memory.skipped += steps
        self.system.time, self.last_solve = self.clock.at(0), StoppingRule(0, 0.0)
        return self.memory.rest

    def wake(self) -> None:
        """Something has changed from outside, so the bed may no longer be at rest."""
        self.memory.rest, self.memory.ledger.still = None, 0

    def step(self) -> Report:
        """Advance by dt, in as many substeps as the overlap tolerance needs."""
        system, memory = self.system, self.memory
        self._sweeps, forces, shares = 0, [], []
        if memory.stuck and self._standards.adaptive:
            memory.stuck = False  # so that a resume tries again
            raise SimulationError(
                f"even in steps of {system.h:.3g} s, {self._standards.too_deep(system.survey.depths)}"
            )
        if memory.disturbed:
            self._separate(_SEPARATION_ROUNDS)
        before = system.survey.depths
        while memory.ticks < TICKS:
            share = TICKS >> memory.effort.halvings
            try:
                totals = self._substep(self.clock.at((memory.ticks + share) / TICKS))
            except _TooLong as trouble:
                self._shorten(str(trouble))
                continue
            memory.ticks += share
            shares.append(share)
            forces.append(system.wall_forces())
        memory.ticks, self.clock.step = 0, self.clock.step + 1
        mean = forces[0] if len(forces) == 1 else np.average(forces, axis=0, weights=shares).tolist()
        sums, _ = system.model.world.sum_and_max((*totals, *mean), ())
        totals = Totals(*sums[: len(totals)])
        self._adapt(before, totals)
        self.watch.lap("integration")
        return self._report(totals, sums[len(totals) :], len(shares))

    def _substep(self, end: float) -> Totals:
        """Advance by the system's h, to the time `end`."""
        system, lap = self.system, self.watch.lap
        if system.model.drives.curved_travel(system.time, system.h) > _LEAP * system.model.scales.smallest:
            raise _TooLong("a wall moves too far in a step")
        stale = system.stale
        for _ in range(_MOST_ATTEMPTS):
            if stale and not system.relist():
                raise _TooLong("bodies move too far in a step for the neighbour list or a periodic axis")
            lap("neighbour list")
            system.pose(end)
            lap("contacts")
            self.last_solve = self._solve(self._cold_sweeps())
            lap("solver")
            before, after = system.survey.depths, system.try_move(end)
            lap("contacts")
            if not after.finite:
                raise NotFinite("a velocity is no longer a finite number")
            complete = not after.escaped and after.missed <= self._standards.least_miss(self.last_solve)
            trouble = self._strained(after) if system.machine else None
            if complete and not trouble and self._standards.shallow(before, after.depths):
                return self._commit(after, end)
            system.withdraw()
            if trouble:
                raise _TooLong(trouble)
            stale = after.escaped or system.survey.stale
            if complete and (self.last_solve.converged or not self.memory.effort.double(after.contacts)):
                raise _TooLong(self._standards.too_deep(after.depths))
        raise _TooLong("knocks keep reaching bodies that were out of range")

    def _commit(self, survey: DetectionSummary, end: float) -> Totals:
        totals = self.system.commit(survey, end)
        self._circulation.note_leavers(totals)
        self.memory.disturbed = False
        self.watch.lap("integration")
        if self.system.model.scene.solver.post_stabilisation and survey.depths.worst > 0:
            self.project()
        return totals

    def _cold_sweeps(self) -> int | None:
        """With no forces to start from, load must climb from the floor to the top, or the bed would fall."""
        if not self.memory.disturbed:
            return None
        return self.memory.effort.budget(self.system.survey.contacts) + round(_COLD_SWEEPS * self.system.depth())

    def _solve(self, sweeps: int | None) -> StoppingRule:
        stop = self._standards.stop(sweeps or self.memory.effort.budget(self.system.survey.contacts))
        self.system.solve(stop)
        self._sweeps += stop.iterations
        return stop

    def _strained(self, after: DetectionSummary) -> str | None:
        """Why the joints need a shorter step, if they do."""
        system = self.system
        if after.strain > _BLOCKED:
            name = system.machine.worst_joint().name
            system.machine.relax()
            system.withdraw()
            raise SimulationError(
                f"the motor of '{name}' is blocked by a limit, a joint or another motor; give it a limit"
            )
        if system.machine.turn > _MOST_TURN:
            return "a jointed body turns too fast"
        if after.strain > max(REJECT_RATIO * system.model.scene.solver.overlap_tolerance, system.survey.strain):
            return f"the joint '{system.machine.worst_joint().name}' cannot hold; a motor or a path may be forcing it"
        return None

    def _adapt(self, before: Depths, totals: Totals) -> None:
        system, memory, halvings = self.system, self.memory, self.memory.effort.halvings
        excess = system.survey.depths.excess(self._standards.limits, before)
        if self._standards.adaptive:
            memory.stuck = not memory.effort.adapt(
                excess, self._standards.condition(totals, self.last_solve, system.driven)
            )
        else:
            memory.effort.adapt(0.0, Condition(0.0, 0.0, 0.0, 0.0, 0.0))
        if memory.effort.halvings != halvings:
            self._fit_step()

    def project(self, sweeps: int | None = None, undo_if_worse: bool = False) -> None:
        """Post-stabilisation: move bodies out of overlap, by the same solver, and add no velocity.

        It has no friction, so it can squeeze a grain out of a narrow wedge and into another.
        `undo_if_worse` undoes that.
        """
        system, before = self.system, self.system.survey.depths.worst
        system.pose(system.time, positions_only=True)
        self._solve(sweeps)
        system.shift()
        if undo_if_worse and (system.survey.escaped or system.survey.depths.worst > before):
            system.shift(-1.0)
        if system.survey.escaped:
            system.relist()
        self.watch.lap("solver")

    def _separate(self, rounds: int, undo_if_worse: bool = False) -> None:
        """Project away the overlap that feedback would turn into speed, or is too slow for."""
        system, nothing = self.system, Depths(0.0, 0.0)
        for _ in range(rounds):
            if system.survey.depths.excess(self._standards.limits, nothing) <= 1:
                break
            self.project(_SEPARATION_SWEEPS, undo_if_worse)

    def _shorten(self, trouble: str) -> None:
        if not self.memory.effort.shorten():
            raise SimulationError(f"even in steps of {self.system.h:.3g} s, {trouble}")
        self.system.narrow()
        self._fit_step()
        # Fast sliding along a curved wall makes overlap in steps of any length. Far deeper overlap has no room to go.
        excess = self.system.survey.depths.excess(self._standards.limits, Depths(0.0, 0.0))
        if self._standards.adaptive and excess < 2 * REJECT_RATIO:
            self._separate(_RESCUE_ROUNDS, undo_if_worse=True)

    def _fit_step(self) -> None:
        self.system.set_step(self.system.model.dt / 2**self.memory.effort.halvings)
        self.system.look()

    def _report(self, totals: Totals, forces: Sequence[float], substeps: int) -> Report:
        """It begins with what passes through inlets and outlets."""
        survey, unit, circulation = self.system.survey, self.system.model.scales.mass_unit, self._circulation
        passages, change = circulation.follow_step(totals)
        report = Report(
            int(totals.bodies) + change,
            survey.contacts,
            substeps,
            self._sweeps,
            self.last_solve.residual,
            survey.depths,
            (totals.moving + totals.turning) * unit,
            totals.potential * unit,
            [0.0 - force * unit for force in forces],
            circulation.counts(),
            passages,
            self._gauges.read() if self._gauges else (),
        )
        self.memory.rest = report._replace(substeps=0, sweeps=0, passages=[]) if self.memory.ledger.resting else None
        self.watch.lap("inlets and outlets" if circulation.exchanges else "integration")
        return report

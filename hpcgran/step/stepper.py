"""The time step: its substeps, and what is done when one of them is not good enough."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcgran.circulation.exchange import Circulation, CirculationState
from hpcgran.dynamics.totals import BodyTotals
from hpcgran.errors import SimulationError
from hpcgran.multibody.readout import Readout
from hpcgran.participant import AppliedForces, Substep
from hpcgran.solver.stopping import StoppingRule
from hpcgran.solver.work import Work

from . import motion_limits, stabilisation
from .acceptance import AcceptanceCriteria
from .clock import Clock
from .controller import MAX_HALVINGS, REJECT_RATIO, OverlapDepths
from .records import StepperState, StepReport
from .sweep_floor import BedCondition, bed_condition
from .system import DetectionSummary, System
from .timing import Stopwatch

TICKS = 1 << MAX_HALVINGS
"""The number of the shortest possible substeps in a step."""

_RESTITUTION_SHARES = 1.0, 0.7, 0.0  # Restitution is scaled by these in turn while a substep creates energy.
_FEEDBACK_CUT = 0.25  # So is feedback by this each time, since it turns the overlaps under a heavy body into speed.
_MAX_ATTEMPTS = 8  # A substep is halved after this many attempts.
_COLD_SWEEPS = 2.0  # A solve with no forces to start from gets this many more sweeps for each diameter of depth.
_INITIAL_PROJECTIONS, _RESCUE_PROJECTIONS, _PROJECTION_SWEEPS = 60, 2, 64
_NO_OVERLAP = OverlapDepths(0.0, 0.0)


class NotFinite(SimulationError):
    """A velocity is no longer a finite number, so the state is not worth a checkpoint."""


class _SubstepTooLong(Exception):
    """A substep has been given up, with the bodies as they were before it. The message says why."""


class _ImpactUnresolved(Exception):
    """A substep has been given up, with the bodies as they were before it, because it mistimed their impacts."""


class _Outcome(NamedTuple):
    """One substep that was accepted. Its work and depths are those of all ranks, and the rest is this rank's share."""

    ticks: int
    totals: BodyTotals
    work: Work
    wall_forces: list[float]
    depths: OverlapDepths
    cut_short: bool


class Stepper:
    """Advances a system and its clock, from time 0 unless a state and a clock are given. Every method is collective."""

    def __init__(self, system: System, state: StepperState | None = None, clock: Clock | None = None) -> None:
        model, multibody = system.model, system.multibody
        next_id = model.scales.bodies + (multibody.bodies.count if multibody else 0)
        self.system, self.clock = system, clock or Clock(model.dt)
        self.state = state or StepperState(CirculationState.empty(model.scene, next_id))
        self.stopwatch, self.readout = Stopwatch(model.device), multibody and Readout(multibody, model)
        self.last_solve = StoppingRule(0, 0.0)
        """The outcome of the last solve. It holds the convergence history if the scene asks for one."""
        self._circulation, self._sweeps, self._retries, self._lift = (
            Circulation(system, self.state.circulation),
            0,
            0,
            0.0,
        )
        self._applied: Callable[[System], AppliedForces] | None = None
        self.set_tolerance(model.scene.solver.overlap_tolerance)

    def set_tolerance(self, tolerance: float) -> None:
        """Work to this tolerance on the mean overlap from now on. Not collective."""
        self._criteria = AcceptanceCriteria(self.system.model, tolerance)

    def apply(self, function: Callable[[System], AppliedForces] | None) -> None:
        """Add the forces that a function gives before each substep or, given None, stop doing so."""
        self._applied, self.state.has_applied_forces = function, function is not None
        self.wake()

    @property
    def lacks_applied_forces(self) -> bool:
        """Whether the run was stored with a function that applied forces, and has not been given one again."""
        return self.state.has_applied_forces and not self._applied

    def wake(self) -> None:
        """Stop skipping steps, because something was changed from outside and the bed may no longer be at rest."""
        self.state.rest_report = None
        self._circulation.rest.wake()

    def record_intervention(self) -> None:
        """Record that a program has changed the run from outside."""
        if not self.state.interventions:
            self.state.first_intervention = self.clock.step
        self.state.interventions += 1

    def advance(self, most: float) -> StepReport:
        """Take one step or, while all is at rest and no inlet or outlet is due, skip up to `most` of them."""
        if rest := self.state.rest_report:
            due = self._circulation.next_due()
            if steps := int(min(max(self.clock.steps_until(due) - 1, 0) if due < math.inf else math.inf, most)):
                self.clock.advance(steps)
                self.system.wait_until(self.clock.at(0))
                self.state.skipped_steps += steps
                self.last_solve = StoppingRule(0, 0.0)
                return rest
        return self.step()

    def step(self) -> StepReport:
        """Advance by dt, in as many substeps as the overlap tolerance needs."""
        system, state = self.system, self.state
        self._sweeps = self._retries = 0
        if state.stuck and self._criteria.adaptive:
            state.stuck = False  # A resumed run then tries again.
            raise self._failure(self._criteria.overlap_objection(system.detected.depths))
        if state.newly_placed:
            self._separate(_INITIAL_PROJECTIONS)
        before, self._lift, substeps = system.detected.depths, 0.0, list[_Outcome]()
        while state.ticks < TICKS:
            ticks = TICKS >> self._fit_substep()
            try:
                totals, work = self._substep(self.clock.at((state.ticks + ticks) / TICKS))
            except _ImpactUnresolved:
                state.passing_halvings = state.halvings + 1
                continue
            except _SubstepTooLong as objection:
                self._shorten(str(objection))
                continue
            state.ticks += ticks
            substeps.append(
                _Outcome(ticks, totals, work, system.wall_forces(), system.detected.depths, self.last_solve.cut_short)
            )
        state.ticks = 0
        self.clock.advance(1)
        totals, forces = system.sum_over_ranks(*self._combine(substeps))
        state.balance.add_step([each.work for each in substeps], totals)
        self._adapt(before, substeps, totals)
        self.stopwatch.lap("integration")
        return self._finish(totals, forces, len(substeps))

    def _combine(self, substeps: list[_Outcome]) -> tuple[BodyTotals, list[float]]:
        """Return this rank's totals at the end of a step, with the changes over all of it, and its mean wall forces."""
        lengths, totals, _, forces, *_ = zip(*substeps, strict=True)
        if len(substeps) == 1 and not self._lift:
            return totals[0], forces[0]
        change, drag = sum(each.energy_change for each in totals) + self._lift, sum(each.drag_work for each in totals)
        whole = totals[-1]._replace(energy_before=totals[0].energy_before, energy_change=change, drag_work=drag)
        return whole, np.average(forces, axis=0, weights=lengths).tolist()

    def _fit_substep(self) -> int:
        """Choose the longest substep that the controller and the motion allow from now, and return its halvings."""
        state = self.state
        aligned = MAX_HALVINGS + 1 - (state.ticks & -state.ticks or TICKS).bit_length()
        halvings = max(state.controller.halvings, state.passing_halvings, aligned)
        while reason := motion_limits.objection(self.system, self.clock.dt / 2**halvings):
            if halvings == MAX_HALVINGS:
                self._set_halvings(halvings)
                raise self._failure(reason)
            halvings += 1
        self._set_halvings(halvings)
        return halvings

    def _set_halvings(self, halvings: int) -> None:
        if halvings != self.state.halvings:
            self.state.halvings = halvings
            self.system.set_substep(self.clock.dt / 2**halvings)

    def _substep(self, end: float) -> tuple[BodyTotals, Work]:
        """Advance by one substep, to the time `end`, and return this rank's totals and the work of all ranks."""
        system, criteria, lap = self.system, self._criteria, self.stopwatch.lap
        stale, shares = system.list_is_stale, list(_RESTITUTION_SHARES if system.model.has_restitution else (1.0,))
        feedback_share = 1.0
        for _ in range(_MAX_ATTEMPTS):
            if stale and not system.rebuild_list():
                raise _SubstepTooLong("bodies move too far in a step for the neighbour list or a periodic axis")
            lap("neighbour list")
            self.assemble(end, shares[0], feedback_share)
            lap("contacts")
            self.last_solve = self._solve(self._cold_sweeps())
            lap("solver")
            before, after = system.detected.depths, system.try_move(end)
            lap("contacts")
            if not after.finite:
                raise NotFinite("a velocity is no longer a finite number")
            complete = not after.outside_margin and after.missed_depth <= criteria.allowed_miss(self.last_solve)
            objection = self._check_joints() or motion_limits.solved_objection(system)
            sound = complete and not objection and criteria.accepts_overlap(before, after.depths)
            mistimed = complete and criteria.timing_error(after) > 1 and self.state.halvings < MAX_HALVINGS
            if sound and not mistimed:
                if criteria.accepts_energy(after, self._lasting_load(), system.h - self._last_h) or not self._curb_gain(
                    after, shares
                ):
                    return self._commit(after, end), after.work
                feedback_share *= _FEEDBACK_CUT
            system.reject()
            self._retries += 1
            if mistimed:
                raise _ImpactUnresolved
            if objection:
                raise _SubstepTooLong(objection)
            stale = after.outside_margin or system.detected.near_margin
            if complete and not sound and not self._add_sweeps(after):
                raise _SubstepTooLong(criteria.overlap_objection(after.depths))
        raise _SubstepTooLong("impacts keep reaching pairs that were not in the solve")

    def _add_sweeps(self, tried: DetectionSummary) -> bool:
        """Give the next attempt twice the sweeps. Return false if they are not allowed, or would change nothing."""
        return self.last_solve.cut_short and self.state.controller.double_sweeps(tried.contacts)

    def _curb_gain(self, tried: DetectionSummary, shares: list[float]) -> bool:
        """Prepare another attempt at a substep that created energy, and return false if nothing is left to try.

        The solve may not have converged. If it has, Newton's law of restitution is the cause, since among several
        contacts with friction it can create energy. The first of the `shares` of restitution is then dropped.
        """
        return self._add_sweeps(tried) or (len(shares) > 1 and bool(shares.pop(0)))

    def _lasting_load(self) -> float:
        """Return the sum of the contact forces that outlast an impact or, at first, a bound for a bed at rest."""
        if self.state.balance.loads:
            return min(self.state.balance.loads)
        return self.system.model.gravity * self.system.model.scales.bodies * self.system.bed_depth()

    @property
    def _last_h(self) -> float:
        """The length of the last substep that was accepted or, before the first, of the present one."""
        last = self.state.last_halvings
        return self.system.h if last is None else self.clock.dt / 2**last

    def assemble(self, end: float, restitution_share: float = 1.0, feedback_share: float = 1.0) -> None:
        """Set up the contact problem of the substep that ends at the time `end`."""
        system = self.system
        usual = self.state.controller.feedback(self._excess())
        feedback = stabilisation.feedback(system.model, system.h, self._last_h, self._criteria.limits.mean, usual)
        if self.state.newly_placed:
            feedback = feedback._replace(newly_placed=1.0)
        if min(restitution_share, feedback_share) < 1:
            gain, speed = feedback.feedback * feedback_share, feedback.recovery_speed * feedback_share
            feedback = feedback._replace(restitution_share=restitution_share, feedback=gain, recovery_speed=speed)
        system.assemble(
            Substep(system.time, end, feedback, False, self._applied(system) if self._applied else AppliedForces())
        )

    def _cold_sweeps(self) -> int | None:
        """Return the sweeps for a solve with no forces to start from, in which load must climb from floor to top."""
        if not self.state.newly_placed:
            return None
        return self.state.controller.budget(self.system.detected.contacts) + round(
            _COLD_SWEEPS * self.system.bed_depth()
        )

    def _solve(self, sweeps: int | None) -> StoppingRule:
        rule = self._criteria.stopping_rule(sweeps or self.state.controller.budget(self.system.detected.contacts))
        self.system.solve(rule)
        self._sweeps += rule.iterations
        self._retries += rule.restarts
        return rule

    def _check_joints(self) -> str | None:
        """Return why the joints need a shorter substep, if they do. No substep can help a motor that is blocked."""
        multibody = self.system.multibody
        if multibody and multibody.tried.blocked_row:
            name = multibody.joints.owner(int(multibody.tried.blocked_row) - 1).name
            self.system.reject()
            raise SimulationError(
                f"the motor of '{name}' is blocked by a limit, a joint or another motor; give it a limit"
            )
        return self._criteria.joint_objection(multibody) if multibody else None

    def _commit(self, detected: DetectionSummary, end: float) -> BodyTotals:
        totals = self.system.commit(detected, end)
        self._circulation.record_leavers(totals)
        self.state.newly_placed, self.state.last_halvings = False, self.state.halvings
        if self._criteria.timing_error(detected) < 0.4:  # A substep of twice the length is then likely to pass.
            self.state.passing_halvings = max(self.state.passing_halvings - 1, 0)
        self.stopwatch.lap("integration")
        if self.system.model.scene.solver.post_stabilisation and detected.depths.worst > 0:
            self.project()
        return totals

    def project(self, sweeps: int | None = None, undo_if_worse: bool = False) -> None:
        """Move the bodies out of overlap by the same solver, and add no velocity. This is post-stabilisation.

        A projection has no friction, so it can squeeze a grain out of one narrow wedge and into another.
        """
        system, before = self.system, self.system.detected.depths.worst
        system.assemble(Substep(system.time, system.time, stabilisation.projection(system.model, system.h), True))
        self._solve(sweeps)
        self._lift += system.displace()
        if undo_if_worse and (system.detected.outside_margin or system.detected.depths.worst > before):
            self._lift += system.displace(backward=True)
        if system.detected.outside_margin:
            system.rebuild_list()
        self.stopwatch.lap("solver")

    def _excess(self, before: OverlapDepths = _NO_OVERLAP) -> float:
        """Return the present overlap over its limit, which is at most 1 if it has receded since `before`."""
        return self.system.detected.depths.excess(self._criteria.limits, before)

    def _separate(self, rounds: int, undo_if_worse: bool = False) -> None:
        """Project away the overlap that feedback would turn into speed, or would be too slow to remove."""
        for _ in range(rounds):
            if self._excess() <= 1:
                break
            self.project(_PROJECTION_SWEEPS, undo_if_worse)

    def _failure(self, reason: str) -> SimulationError:
        return SimulationError(f"even in steps of {self.system.h:.3g} s, {reason}")

    def _shorten(self, reason: str) -> None:
        """Halve the substep after one was given up for a reason, which ends the run if it cannot be halved."""
        state = self.state
        if state.halvings == MAX_HALVINGS:
            raise self._failure(reason)
        if state.halvings > state.controller.halvings:
            state.passing_halvings = state.halvings + 1
        else:
            state.controller.halve_substep()
        self.system.halve_envelopes()
        self._set_halvings(state.halvings + 1)
        # Fast sliding along a curved wall makes overlap in steps of any length. Far deeper overlap has no room to go.
        if self._criteria.adaptive and self._excess() < 2 * REJECT_RATIO:
            self._separate(_RESCUE_PROJECTIONS, undo_if_worse=True)

    def _adapt(self, before: OverlapDepths, substeps: list[_Outcome], totals: BodyTotals) -> None:
        """Let the controller choose the sweeps and substeps of the next step, given the overlap of this one."""
        controller, halvings = self.state.controller, self.state.controller.halvings
        if self._criteria.adaptive:
            bed = bed_condition(self.system.model, totals, [each.work for each in substeps if each.cut_short])
            deepest = OverlapDepths(*map(max, before, *(each.depths for each in substeps)))
            self.state.stuck = not controller.adapt(self._excess(before), bed) and self._excess(deepest) > 1
        else:
            controller.adapt(0.0, BedCondition())  # Substeps that fast motion forced are lengthened again.
        if controller.halvings != halvings:
            self._set_halvings(controller.halvings)

    def _finish(self, totals: BodyTotals, forces: list[float], substeps: int) -> StepReport:
        """Let grains pass through the inlets and outlets, and report the step."""
        detected, unit, circulation = self.system.detected, self.system.model.scales.mass_unit, self._circulation
        driven = bool(self._applied) or self.system.driven
        passages, added = circulation.follow_step(totals, self.clock.step, self.clock.time, driven)
        report = StepReport(
            bodies=int(totals.bodies) + added,
            contacts=detected.contacts,
            substeps=substeps,
            sweeps=self._sweeps,
            residual=self.last_solve.residual,
            depths=detected.depths,
            kinetic_energy=(totals.translational_energy + totals.rotational_energy) * unit,
            potential_energy=totals.potential_energy * unit,
            wall_forces=[0.0 - force * unit for force in forces],
            counts=circulation.counts(),
            passages=passages,
            multibody_values=self.readout.log_values() if self.readout else (),
            rms_speed=totals.rms_speed,
            energy_balance=self.state.balance.terms(unit),
            retries=self._retries,
        )
        self.state.rest_report = (
            report._replace(substeps=0, sweeps=0, retries=0, passages=[]) if circulation.rest.may_skip else None
        )
        self.stopwatch.lap("inlets and outlets" if circulation.exchanges else "integration")
        return report

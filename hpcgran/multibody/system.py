"""The multibody system: the participant that owns the named bodies, their joints, and the contacts among them."""

import math
from typing import Any

import numpy as np

from hpcgran.backend import Cpu
from hpcgran.collision.manifold_points import ManifoldPoints
from hpcgran.collision.narrowphase import OverlapTotals
from hpcgran.dynamics.integration import Move, halve_envelopes
from hpcgran.dynamics.totals import BodyTotals, MarginCheck
from hpcgran.grains.shape_pipeline import loaded_points
from hpcgran.model.model import Instant, Model
from hpcgran.participant import Detection, LoadedContacts, Participant, Substep
from hpcgran.solver.assembly import AssemblyInput
from hpcgran.solver.bias import Stabilisation
from hpcgran.solver.law import Relaxation
from hpcgran.solver.problem import Changes
from hpcgran.solver.stopping import StoppingRule

from .applied_loads import AppliedLoads
from .bodies import NamedBodies
from .controls import Controls
from .detection import BodyDetector
from .island_problem import IslandTotals
from .joints.building import Joints
from .joints.time_laws import TimeLaws
from .solver import IslandSolver

_NO_OVERLAPS = OverlapTotals(0.0, 0.0, 0.0, 0.0, 0.0)
_CHEAP_UPDATES, _MAX_CHEAP_SWEEPS = 40_000, 400  # An island that has converged stops early, so few use them all.
_MAX_CLOSING_ROUNDS, _CLOSING_SWEEPS = 300, 20
_CLOSED = 1e-7  # A joint is closed when its error is below this share of its size.


class MultibodySystem(Participant):
    """Every rank holds all named bodies and solves them on its CPU, so nothing here sends a message."""

    def __init__(self, model: Model) -> None:
        self._model, self._cpu, self._laws = model, Cpu(lanes=False), TimeLaws()
        self.bodies = bodies = NamedBodies(model, self._cpu)
        poses, joints = (bodies.state.position, bodies.state.orientation), model.scene.instances("joints", "springs")
        self.joints = Joints(joints, bodies.rows_by_name, *poses, 2 * bodies.radius, bodies.free, self._laws)
        bodies.mark_jointed(self.joints.held_bodies())
        self._loads = AppliedLoads(model, self._cpu, bodies, self._laws)
        self.controls = Controls(self.joints, self._loads)
        self.detector = BodyDetector(model, self._cpu, bodies, self.joints.exempt_pairs())
        self.solver = IslandSolver(model, self._cpu, bodies, self.joints, self.detector.unwrapped)
        self.driven = bool(bodies.paths or self._loads.names or joints)
        """Whether anything but gravity and the fluid may be moving the bodies."""
        self.accepted = self.tried = IslandTotals()
        """The outcomes of the last solve whose motion was kept, and of the very last solve."""
        self._started, self._reports = False, model.world.rank == 0

    def detect(self, now: Instant) -> Detection:
        if not self._started:
            self.bodies.follow_paths(now.time, now.h)
        found = self.detector.detect(self.bodies.state, now)
        return Detection(found if self._reports else _NO_OVERLAPS)

    def assemble(self, substep: Substep, contacts: int) -> None:
        self._assemble(substep, self.detector.manifold)

    def _assemble(self, substep: Substep, manifold: ManifoldPoints) -> None:
        detector, mode = self.detector, (substep.stabilisation, substep.positions_only, self._model.isotropic_steps)
        if self.driven and not substep.positions_only:
            self._laws.update(substep.start, substep.end)
        self._inputs = AssemblyInput(detector.tables, detector.placed, detector.placed, manifold, *mode)
        applied = self._loads.totals(detector.unwrapped, substep.applied.named_bodies)
        self.solver.assemble(self._inputs, substep.start, applied, first=not self._started)

    def solve_alone(self, rule: StoppingRule) -> None:
        settings, most, count = self._model.scene.solver, rule.max_iterations, max(len(self.detector.manifold.body), 1)
        if settings.sweeps is None:
            most = max(most, min(int(_CHEAP_UPDATES / count), _MAX_CHEAP_SWEEPS))
        self.tried = self.solver.solve(most, rule.tolerance, settings.friction_law == "convex")
        if self.tried.sweeps > most:
            rule.record_restart()
        rule.include(int(self.tried.sweeps), math.sqrt(self.tried.squared_change / count))

    def begin_sweeps(self) -> None:
        self.solver.start()

    def sweep(self, how: Relaxation, momentum: float | None, backward: bool) -> Changes:
        squared_change = self.solver.sweep(how, momentum or 0.0)
        return [(squared_change,)] if self._reports else []

    def end_sweeps(self) -> None:
        self.tried = self.solver.finish()

    def try_move(self, move: Move, after: Instant) -> Detection:
        self.detector.cache_forces()
        motion = self.bodies.try_move(self.solver.work.motion, move)
        found = self.detector.detect(self.bodies.trial, after) if math.isfinite(motion) else _NO_OVERLAPS
        detection = Detection(found, MarginCheck(motion=motion), self.solver.measure_work(move.resolution))
        return detection if self._reports else Detection(_NO_OVERLAPS)

    def commit(self, move: Move) -> BodyTotals:
        self.joints.commit()
        self.accepted, self._started, totals = self.tried, True, self.bodies.commit(move)
        return totals._replace(named_mass=totals.mass, named_load=self.tried.load) if self._reports else BodyTotals()

    def reject(self, h: float) -> None:
        self.bodies.widen_envelopes(self.solver.work.motion, h)
        if self.tried.blocked_row:
            self.solver.forget_joint_forces()

    def halve_envelopes(self) -> None:
        halve_envelopes(np, self.bodies.state)

    def displace(self, h: float) -> float:
        self.joints.commit()
        self.accepted = self.tried
        return self.bodies.displace(self.solver.work.motion, h) * self._reports

    def wall_forces(self) -> Any:
        return self.solver.work.loads[self.bodies.count + 1 :, :3] * self._reports

    def loaded_contacts(self, only_meshes: bool) -> LoadedContacts:
        detector = self.detector
        found = loaded_points(self._cpu, detector.tables.walls, detector.placed, detector.manifold, only_meshes)
        return found if self._reports else LoadedContacts(*(column[:0] for column in found))

    def close_joints(self, now: Instant) -> bool:
        """Move the bodies by Newton's method until their joints hold, ignoring contacts. Return whether they do."""
        substep = Substep(now.time, now.time, Stabilisation(now.h, now.h, 0.0, 0.0, 0.0, 0.0, 0.0), positions_only=True)
        for _ in range(_MAX_CLOSING_ROUNDS):
            self.detect(now)
            self._assemble(substep, ManifoldPoints(*(column[:0] for column in self.detector.manifold)))
            self.tried = self.solver.solve(_CLOSING_SWEEPS, 0.0, False)
            if not np.isfinite(self.solver.work.motion).all():
                break
            self.displace(now.h)
            if self.accepted.relative_error < _CLOSED:
                return True
        return False

    def freeze(self) -> None:
        """Fix every body where it stands for good, as a pour needs."""
        self.bodies.freeze()
        self.solver.freeze()
        self.driven = False
        self.detect(self._model.at(0.0, self._model.dt))

    def missing_function(self) -> str | None:
        """Return what a Python function drove before the run was stored, if no law has taken its place since."""
        if not self._laws.missing:
            return None
        used = np.r_[self.joints.laws_in_use(), self._loads.laws_in_use()]
        return next((what for slot, what in self._laws.missing.items() if slot in used), None)

    def arrays(self) -> dict[str, Any]:
        """Return all that the next step depends on, for a checkpoint."""
        errors = np.array([self.accepted.relative_error, self.accepted.length_error])
        own = {"started": np.array([self._started], float), "joint_errors": errors}
        return self.bodies.arrays() | self.joints.arrays() | self.detector.arrays() | self.solver.arrays() | own

    def restore(self, arrays: dict[str, Any]) -> None:
        """Take the state from the arrays of a checkpoint."""
        for part in (self.bodies, self.joints, self.detector, self.solver):
            part.restore(arrays)
        self._started, (relative, length) = bool(arrays["started"][0]), arrays["joint_errors"].tolist()
        self.accepted = IslandTotals(relative_error=relative, length_error=length)

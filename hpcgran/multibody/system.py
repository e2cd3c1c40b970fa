"""The named bodies' share of each stage of a step. Nothing here is collective."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcgran.backend import ROW, Cpu, Vec3
from hpcgran.collision import shapes
from hpcgran.collision.detection import CandidatePairs, Lookahead
from hpcgran.collision.manifold_points import CACHED_ROW, PointDetector, no_cached_points
from hpcgran.collision.narrowphase import OverlapTotals
from hpcgran.collision.shapes import PlacedBodies
from hpcgran.collision.trees import grow, leaves_for
from hpcgran.dynamics.integration import ENVELOPE
from hpcgran.model.model import Model
from hpcgran.model.prescribed_motion import Path
from hpcgran.solver.assembly import AssemblyInput
from hpcgran.solver.bias import Stabilisation
from hpcgran.solver.law import Relaxation
from hpcgran.solver.points import blank_points
from hpcgran.state import CachedForces

from . import island_kernels, motion
from .bodies import JOINTED, RADIUS, Parts, State
from .island_kernels import FINISH, START, SWEEP, Orders
from .islands import Islands, find_islands, gather_forces
from .joints import rows as r
from .joints.building import Joints
from .joints.rows import JointHistory
from .joints.time_laws import TimeLaws
from .motion import Pushing
from .reactions import COORDINATE, READING_ROW, Work

PLAINLY = Relaxation(1.0, 1.0, False)
_PROBE = 0.02  # of an impulse: too little to take a motor or a stop past its limit


def _mechanisms(count: int, ties: Any, free: Any) -> Any:
    """The least body that joints tie each free body to, and -1 for the others."""
    least, (a, b) = np.arange(count), ties[free[ties].all(axis=1)].T
    while (least[a] != least[b]).any():
        np.minimum.at(least, np.r_[least[a], least[b]], np.r_[least[b], least[a]])
        while (least != least[least]).any():
            least = least[least]
    return np.where(free, least, -1)


class MultibodySystem:
    """Between calls, `manifold` describes the bodies as they stand, or as they would after a trial move."""

    def __init__(self, model: Model) -> None:
        self._model, self.cpu, scene = model, Cpu(lanes=False), model.scene
        self._launch, self.tables, self.schedule = self.cpu.launch, model.host_tables, TimeLaws()
        self.parts = parts = Parts(scene, model.catalogue, model.scales.mass_unit)
        self.count, self.now = len(parts.placed), parts.start
        self.now.envelope[:] += model.gravity * model.dt**2
        free, links = parts.labels[:, shapes.FREE] > 0, scene.placed("joints", "springs")
        self.joints = Joints(links, parts.numbers, *self.now[:2], 2 * parts.constants[:, RADIUS], free, self.schedule)
        self.forces = scene.placed("forces")
        self.force_table, self._force_points = parts.forces(self.forces, self.schedule)
        self.link = link = self.joints.linkage._replace(laws=self.schedule.values)
        self.strain = JointHistory(np.zeros(len(link.terms)), np.zeros(len(link.rows)))
        self._paths = {
            k: Path(scene, part.table.motion, f"{part.key}.motion")
            for k, part in enumerate(parts.placed)
            if part.table.motion
        }
        self._pivots = self.now.position.copy()
        self.steered: dict[str, dict[str, Any]] = {}
        """The laws that a program has set since time 0."""
        self.started, self.memory = False, no_cached_points(self.cpu)
        self.errors: Sequence[float] = (0.0, 0.0)
        """The worst of any joint: as a share of its scale, and in m."""
        self._allocate(free)
        self.driven = bool(self._paths or self.forces or links)

    def _allocate(self, free: Any) -> None:
        model, rows, link, parts = self._model, self.count + 1, self.link, self.parts
        ends = link.ends[link.terms[:, r.JOINT]]
        leading = np.where(free[ends[:, 0]], ends[:, 0], ends[:, 1])
        firsts, lasts = link.rows[:, r.FIRST_TERM], link.rows[:, r.LAST_TERM] - 1
        self._mechanism = _mechanisms(rows, np.vstack([ends, np.column_stack([leading[firsts], leading[lasts]])]), free)
        self._leaders = leading[firsts[link.groups[:-1]]]
        parts.constants[ends[np.repeat(link.rows[:, r.MODE] != r.SPRING, lasts + 1 - firsts)], JOINTED] = 1
        true, self._trial = np.zeros((rows, shapes.PLACE_ROW)), State(*map(np.copy, self.now))
        true[:, shapes.RADIUS], true[-1, shapes.AXES : shapes.AXES + 9] = parts.constants[:, RADIUS], np.eye(3).ravel()
        self.placed = PlacedBodies(true[:-1].copy(), parts.labels[:-1])
        solved, previous, self.mobility = (self.cpu.zeros((rows, ROW), float) for _ in range(3))
        solved[:] = previous[:] = self.now.motion
        loads, readings = (np.zeros((rows + len(self.tables.walls.poses), 6)), np.zeros((len(link.ends), READING_ROW)))
        self.work = Work(self.now, true, true.copy(), solved, previous, loads, readings)
        self._pushing = Pushing(
            parts.constants, Vec3(*model.scene.fluid.velocity), 1 / model.scales.mass_unit, *np.zeros((2, rows, 6))
        )
        self._spans = np.array([(span[0], span[1] - span[0]) if span else (0, 0) for span in model.periods], float)
        shifts = np.array(
            list(itertools.product(*((0, -length, length) if length else (0,) for length in self._spans[:, 1]))), float
        )
        apart = [
            k
            for k, part in enumerate(self.joints.parts)
            if not getattr(part.table, "collide", True) and part.table.bodies
        ]
        pairs = np.sort(link.ends[apart], axis=1)
        exempt, index = np.unique((pairs @ (self.count, 1))[pairs[:, 1] < self.count]), np.zeros(0, np.int32)
        tree = np.zeros((2 * leaves_for(self.count), 6)), np.zeros((self.count, 6))
        self.candidates = CandidatePairs(
            index, np.zeros(self.count, np.int32), index, shifts, *tree, exempt, True, self.count
        )
        self._detector, self._room = PointDetector(self.cpu, self.tables, self.count), -1

    def hold(self) -> None:
        """From now on no body moves, as while grains are poured."""
        for rows in (self.now.motion, self._trial.motion, self.work.motion, self.mobility):
            rows[:] = 0
        self.parts.labels[:, shapes.FREE], self._mechanism[:] = 0, -1
        self._paths, self._leaders, self.forces, self.driven, self.schedule = (
            {},
            self._leaders[:0],
            [],
            False,
            TimeLaws(),
        )

    def _detect(self, state: State, h: float) -> OverlapTotals:
        lookahead, candidates, launch = Lookahead(h, self._model.attraction), self.candidates, self._launch
        launch(
            motion.place,
            self.count,
            state,
            self.tables.shapes,
            self._spans,
            lookahead,
            self.work.true,
            self.placed,
            candidates.boxes,
        )
        launch(grow, 1, candidates.boxes, candidates.listed, candidates.nodes)
        self.manifold, found = self._detector.find(self.placed, self.placed, candidates, lookahead, self.memory)
        return found

    def look(self, time: float, h: float) -> OverlapTotals:
        if self._paths and not self.started:
            self._follow_paths(time, h, self.now.motion)
        return self._detect(self.now, h)

    def _follow_paths(self, time: float, h: float, out: Any) -> None:
        for k, path in self._paths.items():
            rows = path.at([time, time + h])
            out[k, :3] = (path.carried(self._pivots[k], rows[1]) - self.now.position[k]) / h
            out[k, 4:7] = np.multiply(path.axis, (rows[1, 3] - rows[0, 3]) / h * self.parts.constants[k, RADIUS])

    def pose(self, time: float, end: float, stabilisation: Stabilisation, keep: float, applied: Any) -> None:
        """`applied` is None, or a force and a torque for each body, in mass units."""
        work, h, count = self.work, stabilisation.h, len(self.manifold.body)
        if count > self._room:
            self._room = max(2 * count, self.count + 1, len(self._leaders))
            self._points, self._impulse = blank_points(
                self.cpu, self._room, np.float64, self._model.rolls, self.mobility
            )
            shape = (self.count + 1,), (3, self.count + 3), (3, self._room)
            self._islands = Islands(*(np.zeros(each, np.int64) for each in shape))
            self._still = np.flatnonzero(self._mechanism[:-1] < 0)
        if keep:
            self.schedule.update(time, end)
            work.loads.fill(0)
        if keep and (self.forces or applied is not None or self._pushing.applied[-1, 0]):
            self._pushing.applied[:-1], self._pushing.applied[-1] = (
                0 if applied is None else applied,
                applied is not None,
            )
            arguments = self.force_table, self._force_points, self.link, work.true, self._pushing.per_newton
            self._launch(gather_forces, bool(self.forces), *arguments, self._pushing.applied)
        if len(self._still):
            work.motion[self._still] = 0
            if keep:
                self._follow_paths(time, h, work.motion)
            self._launch(island_kernels.look_ahead, 1, self._still, work, h)
        self._count = int(
            self._launch(find_islands, 1, self._mechanism, self._leaders, self.manifold.links, self._islands)[0]
        )
        self.inputs = AssemblyInput(
            self.tables, self.placed, self.placed, self.manifold, stabilisation, keep, self._model.one_step
        )

    def advance(
        self, stages: int, count: int = 0, momentum: float = 0.0, tolerance: float = 0.0, how: Relaxation = PLAINLY
    ) -> Sequence[float]:
        """Some stages of the solve. Returns the sum of squared changes in the last sweep, and the most sweeps."""
        orders = Orders(
            stages, not self.started, count, momentum, tolerance, self._model.scene.solver.residual is None, how
        )
        arguments = self.work, self._pushing, self.link, self.strain, self.inputs, self._points, self._impulse
        totals = self._launch(island_kernels.advance, self._count, self._islands, *arguments, orders)
        if stages & FINISH:
            self.load, self.errors = totals[2], totals[3:]
            self.memory = CachedForces(*self.manifold[:3]) if self.inputs.keep else self.memory
        return totals

    def solve(self, count: int, tolerance: float, convex: bool) -> Sequence[float]:
        """Alone, in one launch."""
        return self.advance(START | SWEEP | FINISH, count, -1.0, tolerance, Relaxation(1.0, 1.0, convex))

    def mobilities(self, bodies: Any, impulses: Any) -> Any:
        """The inverse masses with which some bodies would meet more of these impulses, given their joints.

        A light wheel that carries a frame is as hard to push up as the frame is. It leaves the joints solved.
        """
        moving, groups = self.work.motion, len(self._leaders)
        own = moving[bodies, 3]
        if not groups:
            return own
        kick, mechanism = _PROBE * impulses * own[:, None], np.unique(self._mechanism[bodies], return_inverse=True)[1]
        self._launch(island_kernels.solve_joints, groups, self.link, moving)
        before = moving[bodies, :3]
        moving[bodies, :3] += kick
        self._launch(island_kernels.solve_joints, groups, self.link, moving)
        changes = moving[bodies, :3] - before, kick
        held, free = (np.bincount(mechanism, (change * impulses).sum(axis=1)) for change in changes)
        moving[bodies, :3] -= kick
        self._launch(island_kernels.solve_joints, groups, self.link, moving)
        return own * np.minimum(np.divide(np.abs(held), free, np.ones_like(free), where=free > 0), 1)[mechanism]

    def _move(self, h: float, keep: bool) -> Sequence[float]:
        arguments = self.now, self.work.motion, self.parts.labels, self.parts.constants, self.tables.shapes.kinds
        return self._launch(motion.move, self.count, *arguments, h, self._model.gravity * h * h, keep, self._trial)

    def try_move(self, h: float) -> tuple[OverlapTotals, bool]:
        """And whether all motion is finite."""
        *self.totals, knocks, self.turn = self._move(h, True)
        finite = math.isfinite(knocks)
        return self._detect(self._trial, h) if finite else OverlapTotals(0, 0, 0, 0, 0), finite

    def _accept(self) -> None:
        self.now, self._trial = self._trial, self.now
        self.work = Work(self.now, *self.work[1:])
        self.strain.turn[:] = self.link.entries[:, r.TRIAL_TURN]

    def commit(self) -> None:
        self._accept()
        self.started = True

    def shift(self, h: float) -> None:
        """Move the bodies by the solved motion, and leave their velocities alone."""
        self._move(h, False)
        self._accept()

    def widen(self) -> None:
        """After a failed step, prepare each body for the knock that it got."""
        np.maximum(
            self.now.envelope,
            3 * self._trial.envelope - 2 * ENVELOPE * self.parts.constants[:, RADIUS],
            out=self.now.envelope,
        )

    def relax(self) -> None:
        """Forget efforts that no step should start from."""
        self.strain.effort.fill(0)
        self.work.readings[:, :COORDINATE] = 0

    def narrow(self) -> None:
        np.maximum(self.now.envelope / 2, ENVELOPE * self.parts.constants[:, RADIUS], out=self.now.envelope)

    def worst_joint(self) -> Any:
        """The one that was furthest from holding in the last solve."""
        row = self.link.work[:, r.STEP].argmax()
        return self.joints.parts[self.link.rows[row, r.OWNER]]

    def arrays(self) -> dict[str, Any]:
        """All that the next step depends on."""
        memory = {
            "body": self.memory.body,
            "partner": self.memory.partner,
            "trace": self.memory.force[:, :CACHED_ROW].copy(),
        }
        own = {
            "readings": self.work.readings,
            "loads": self.work.loads,
            "others": np.array([self.started, *self.errors], float),
        }
        return self.now._asdict() | self.joints.by_joint(self.strain) | memory | own

    def restore(self, arrays: dict[str, Any]) -> None:
        for name, array in (self.now._asdict() | {"readings": self.work.readings, "loads": self.work.loads}).items():
            array[:] = arrays[name]
        self.joints.restore(self.strain, arrays)
        self.memory, self.started = (
            CachedForces(arrays["body"], arrays["partner"], arrays["trace"]),
            bool(arrays["others"][0]),
        )
        self.errors = arrays["others"][1:].tolist()

"""The coupling: the participant that owns the contacts between grains and named bodies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcgran.backend import ROW, Vec3, kernel, length, unsigned, vector
from hpcgran.collision import manifold_points, shapes
from hpcgran.collision.detection import CandidatePairs, Lookahead
from hpcgran.collision.manifold_points import CACHED_ROW, NAMED_KEY, PointDetector
from hpcgran.collision.narrowphase import SPEED_FACTOR
from hpcgran.collision.shapes import PlacedBodies
from hpcgran.collision.trees import Tree, box_overlaps, next_leaf
from hpcgran.dynamics.integration import Move
from hpcgran.dynamics.rotation import wide
from hpcgran.dynamics.totals import BodyTotals
from hpcgran.grains.pipeline import Pipeline
from hpcgran.grains.shape_pipeline import loaded_points, select_cached
from hpcgran.model.model import Instant, Model
from hpcgran.participant import Detection, LoadedContacts, Participant, Substep
from hpcgran.segmented_sum import SegmentedSum
from hpcgran.solver.assembly import AssemblyInput
from hpcgran.solver.law import Relaxation
from hpcgran.solver.points import allocate_points
from hpcgran.solver.problem import Changes
from hpcgran.solver.work import Work
from hpcgran.state import Array, Bodies, CachedForces

from . import coupling_kernels as kernels
from .system import MultibodySystem

_WITHOUT_MASS = np.array([1, 1, 1, 0, 1, 1, 1, 0.0])  # This factor leaves only the velocities in a row of motion.


@kernel()
def _near_bodies(
    i: int,
    bodies: Bodies,
    kinds: Array,
    kinematics: Array,
    rotations: Array,
    candidates: CandidatePairs,
    lookahead: Lookahead,
    flags: Array,
) -> None:
    """Flag a grain if it could reach the bounding box of a named body within the step."""
    kind, tree, near = unsigned(bodies.shape[i]), Tree(0, len(candidates.nodes) // 2, 0, len(candidates.listed)), False
    speed = length(wide(kinematics, i, 4)) + (
        kinds[kind, shapes.TURNING_REACH] * length(wide(rotations, i, 4)) if len(rotations) else 0.0
    )
    reach = bodies.radius[i] * (kinds[kind, shapes.REACH] + lookahead.cohesion_reach) + kinematics[i, 3]
    reach += SPEED_FACTOR * lookahead.h * speed
    for image in range(len(candidates.shifts)):
        centre, node = vector(bodies.anchor, i, 0) + vector(kinematics, i, 0) + vector(candidates.shifts, image, 0), 1
        low, high = centre - Vec3(reach, reach, reach), centre + Vec3(reach, reach, reach)
        # The test against the root's box spares most grains the search.
        while node and not near and box_overlaps(candidates.nodes, 1, low, high):
            node, start, stop = next_leaf(candidates.nodes, tree, node, low, high)
            for k in range(start, stop):
                near = near or box_overlaps(candidates.boxes, candidates.listed[k], low, high)
    flags[i] = near


class Coupling(Participant):
    """Finds and solves the contacts between this rank's grains and the named bodies, for one neighbour list.

    It comes after the other two participants in every stage, since it reads the poses and motions that they leave.
    To the grains' own problem its impulses are part of the free motion. See `coupling_kernels` for the method.
    """

    def __init__(self, model: Model, multibody: MultibodySystem, grains: Pipeline, cached: CachedForces) -> None:
        self._model, self._multibody, self._grains, self._device = model, multibody, grains, model.device
        self._cached = select_cached(model.device, cached, cached.partner <= NAMED_KEY, grains.bodies.size)
        self._named_rows = model.device.zeros((multibody.bodies.count + 1, ROW), model.real)
        self._shares: Any = np.ones(multibody.bodies.count, model.real)
        self.active = False
        """Whether any rank has a contact in the problem that was last assembled."""

    def detect(self, now: Instant) -> Detection:
        device, xp, grains, named = self._device, self._device.xp, self._grains, self._multibody.detector
        tree = CandidatePairs._make(
            xp.asarray(each) if isinstance(each, np.ndarray) else each for each in named.for_grains
        )
        lookahead, flags = Lookahead(now.h, self._model.cohesion_reach), xp.empty(grains.bodies.size, bool)
        arguments = now.tables.shapes.kinds, grains.kinematics, grains.rotations, tree, lookahead, flags
        device.launch(_near_bodies, len(flags), grains.bodies, *arguments)
        self._near, self._tables = xp.flatnonzero(flags), now.tables
        self._placed, self._named = grains.placed(self._near), PlacedBodies(*map(xp.asarray, named.placed))
        detector = PointDetector(device, len(self._near))
        self._manifold, found = detector.find(now.tables, self._placed, self._named, tree, lookahead, self._cached)
        return Detection(found)

    def assemble(self, substep: Substep, contacts: int) -> None:
        self.active = contacts > 0
        if not self.active:
            return
        device, model, xp, links = self._device, self._model, self._device.xp, self._manifold.links
        mode = substep.stabilisation, substep.positions_only, model.isotropic_steps
        self._inputs = AssemblyInput(self._tables, self._placed, self._named, self._manifold, *mode)
        grains = xp.arange(len(self._near) + 1, dtype="int32")
        self._starts = xp.searchsorted(links[:, manifold_points.FIRST].copy(), grains)
        self._uncoupled, mobility = (device.zeros((len(self._near), ROW), model.real) for _ in range(2))
        self._uncoupled[:] = self._grains.problem.free.take(self._near, axis=0)
        self._points = allocate_points(device, len(links), model.real, model.has_rolling_friction, mobility)
        self._changes, touched = xp.empty((len(links), kernels.CHANGE_ROW)), np.zeros(len(self._shares), np.uint8)
        self._by_body = SegmentedSum(device, links[:, manifold_points.SECOND].copy(), len(touched))
        touched[self._by_body.present] = 1
        self._touched = np.flatnonzero(model.world.max(touched))
        self._touched_here = np.searchsorted(self._touched, self._by_body.present)

    def _on_device(self, motion: Any) -> Array:
        """Return the named bodies' motion on the device, as that of bodies which no impulse can move."""
        self._named_rows[:] = self._device.xp.asarray(motion * _WITHOUT_MASS)
        return self._named_rows

    def _sum_changes(self) -> Any:
        """Return what the contacts on all ranks propose to give to each touched named body."""
        sums = np.zeros((len(self._touched), kernels.CHANGE_ROW - kernels.ON_BODY))
        sums[self._touched_here] = self._by_body.totals(self._changes, kernels.ON_BODY, sums.shape[1])
        return self._model.world.sum(sums)

    def _apply_changes(self, whole: bool) -> None:
        """Give the proposed changes to both sides: all of them if `whole`, and otherwise the best share."""
        self._multibody.solver.take_impulses(self._touched, self._sum_changes(), whole, self._shares)
        problem, shares = self._grains.problem, self._device.xp.asarray(self._shares)
        arguments = self._changes, self._named_rows, *self._points, self._uncoupled, problem.motion, problem.free
        self._device.launch(kernels.apply_to_grains, len(self._near), self._starts, shares, *arguments)

    def begin_sweeps(self) -> None:
        if self.active:
            motion = self._multibody.bodies.state.motion
            named = self._on_device(np.zeros_like(motion) if self._inputs.positions_only else motion)
            arguments = self._inputs, self._uncoupled, named, *self._points, self._changes
            self._device.launch(kernels.assemble_points, len(self._near), self._starts, *arguments)
            self._apply_changes(whole=True)

    def sweep(self, how: Relaxation, momentum: float | None, backward: bool) -> Changes:
        if not self.active:
            return []
        motions = self._grains.problem.motion, self._on_device(self._multibody.solver.work.motion)
        arguments = *motions, *self._points, self._model.real(momentum or 0.0), how, self._changes
        totals = self._device.launch(kernels.sweep, len(self._near), self._starts, *arguments)
        self._apply_changes(whole=False)
        return [totals]

    def undo_sweeps(self) -> None:
        if self.active:
            self._grains.problem.set_free_motion(self._near, self._uncoupled)

    def accumulate(self, rows: Array) -> None:
        """Add these contacts to the grains' sums for the coarse correction, as `ExternalContacts` describes."""
        device, problem, solver = self._device, self._grains.problem, self._multibody.solver
        problem.set_free_motion(self._near, self._uncoupled)
        device.launch(kernels.weigh_impulses, len(self._changes), *self._points, self._changes)
        weights, sums = np.zeros(len(self._shares)), self._sum_changes()
        weights[self._touched] = sums[:, -1] * solver.effective_inverse_masses(self._touched, sums[:, :3])
        arguments = self._on_device(solver.work.motion), *self._points, device.xp.asarray(weights), problem.onto_cone
        device.launch(kernels.accumulate, len(self._near), self._starts, problem.motion, *arguments, rows)

    def rescale(self, phi: Array) -> None:
        """Scale each contact's impulse by one plus its grain's `phi`, as `ExternalContacts` describes."""
        self._device.launch(kernels.rescale, len(self._changes), *self._points, phi, self._changes)
        self._apply_changes(whole=True)

    def try_move(self, move: Move, after: Instant) -> Detection:
        self._load: Sequence[float] = (0.0,)
        work = Work()
        if self.active:
            self._load = self._device.launch(
                kernels.store_forces, len(self._changes), self._inputs, *self._points, self._changes
            )
            loads = self._sum_changes()[:, :6] / self._inputs.stabilisation.force_time
            loads[:, 3:] *= self._multibody.bodies.radius[self._touched, None]
            self._multibody.solver.add_loads(self._touched, loads)
            self._named_rows[:] = self._device.xp.asarray(self._multibody.solver.mean_motion)
            means = self._grains.problem.mean_motion, self._named_rows
            work = Work(
                *self._device.launch(kernels.measure_work, len(self._changes), *means, *self._points, move.resolution)
            )
        self._cached = self._manifold.cached
        return self.detect(after)._replace(work=work)

    def commit(self, move: Move) -> BodyTotals:
        return BodyTotals(grain_load=self._load[0])

    def loaded_contacts(self, only_meshes: bool) -> LoadedContacts:
        return loaded_points(self._device, self._tables.walls, self._placed, self._manifold, only_meshes)

    def cache(self) -> CachedForces:
        """Return the last forces of the contacts, attached to their grains."""
        return self._cached._replace(force=self._cached.force[:, :CACHED_ROW].copy())

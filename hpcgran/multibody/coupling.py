"""Finds the contacts between grains and named bodies, and passes their impulses between the two."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcgran.backend import ROW, Vec3, kernel, length, unsigned, vector
from hpcgran.collision import manifold_points, shapes
from hpcgran.collision.detection import CandidatePairs, Lookahead
from hpcgran.collision.manifold_points import NAMED, PointDetector
from hpcgran.collision.narrowphase import SPEED_FACTOR, OverlapTotals
from hpcgran.collision.shapes import PlacedBodies
from hpcgran.collision.trees import Tree, meets, next_leaf
from hpcgran.dynamics.rotation import wide
from hpcgran.grains.pipeline import Pipeline
from hpcgran.grains.shape_pipeline import select_cached
from hpcgran.model.model import Model
from hpcgran.segmented_sum import SegmentedSum
from hpcgran.solver.assembly import AssemblyInput
from hpcgran.solver.bias import Stabilisation
from hpcgran.solver.law import Relaxation
from hpcgran.solver.points import blank_points
from hpcgran.state import Array, Bodies, CachedForces

from . import coupling_kernels
from .system import MultibodySystem

_WEIGHTLESS = np.array([1, 1, 1, 0, 1, 1, 1, 0.0])


@kernel()
def _near_bodies(
    i: int,
    bodies: Bodies,
    kinds: Array,
    kinematics: Array,
    turns: Array,
    candidates: CandidatePairs,
    lookahead: Lookahead,
    flags: Array,
) -> None:
    kind, tree, near = unsigned(bodies.shape[i]), Tree(0, len(candidates.nodes) // 2, 0, len(candidates.listed)), False
    speed = length(wide(kinematics, i, 4)) + (
        kinds[kind, shapes.TURNING_REACH] * length(wide(turns, i, 4)) if len(turns) else 0.0
    )
    reach = bodies.radius[i] * (kinds[kind, shapes.REACH] + lookahead.attraction) + kinematics[i, 3]
    reach += SPEED_FACTOR * lookahead.h * speed
    for image in range(len(candidates.shifts)):
        centre, node = vector(bodies.anchor, i, 0) + vector(kinematics, i, 0) + vector(candidates.shifts, image, 0), 1
        low, high = centre - Vec3(reach, reach, reach), centre + Vec3(reach, reach, reach)
        while node and not near and meets(candidates.nodes, 1, low, high):  # which spares most grains the search
            node, start, stop = next_leaf(candidates.nodes, tree, node, low, high)
            for k in range(start, stop):
                near = near or meets(candidates.boxes, candidates.listed[k], low, high)
    flags[i] = near


class Coupling:
    """For one neighbour list. Collective, and its totals are this rank's."""

    def __init__(
        self, model: Model, machine: MultibodySystem, near: Pipeline, bodies: Bodies, traces: CachedForces
    ) -> None:
        self._model, self._machine, self._near, self._bodies, self._device = model, machine, near, bodies, model.device
        self._memory = select_cached(model.device, traces, traces.partner <= NAMED, bodies.size)
        self._named_rows = model.device.zeros((machine.count + 1, ROW), model.real)
        self._share: Any = np.ones(machine.count, model.real)

    def detect(self, h: float) -> OverlapTotals:
        """After the grains' and the machine's own."""
        device, model, near, xp = self._device, self._model, self._near, self._device.xp
        own, lookahead, flags = (
            self._machine.candidates,
            Lookahead(h, model.attraction),
            xp.empty(self._bodies.size, bool),
        )
        candidates = CandidatePairs._make((*map(xp.asarray, (*own[:6], own.exempt[:0])), False, 0))
        device.launch(
            _near_bodies,
            len(flags),
            self._bodies,
            model.tables.shapes.kinds,
            near.kinematics,
            near.turns,
            candidates,
            lookahead,
            flags,
        )
        self._index = xp.flatnonzero(flags)
        self.placed, self._named = near.placed(self._index), PlacedBodies(*map(xp.asarray, self._machine.placed))
        detector = PointDetector(device, model.tables, len(self._index))
        self.manifold, found = detector.find(self.placed, self._named, candidates, lookahead, self._memory)
        return found

    def pose(self, stabilisation: Stabilisation, keep: float) -> None:
        """After the grains' own."""
        device, model, xp, links = self._device, self._model, self._device.xp, self.manifold.links
        self._inputs = AssemblyInput(
            model.tables, self.placed, self._named, self.manifold, stabilisation, keep, model.one_step
        )
        self._starts = xp.searchsorted(
            links[:, manifold_points.FIRST].copy(), xp.arange(len(self._index) + 1, dtype="int32")
        )
        self._base, self._changes = (
            device.zeros((len(self._index), ROW), model.real),
            xp.empty((len(links), coupling_kernels.CHANGE_ROW)),
        )
        self._base[:] = self._near.problem.free.take(self._index, axis=0)
        self._points, self._impulse = blank_points(
            device, len(links), model.real, model.rolls, device.zeros(self._base.shape, model.real)
        )
        self._tally, flags = (
            SegmentedSum(device, links[:, manifold_points.SECOND].copy(), self._machine.count),
            np.zeros(self._machine.count, np.uint8),
        )
        flags[self._tally.present] = 1
        self._touched = np.flatnonzero(model.world.max(flags))
        self._places = np.searchsorted(self._touched, self._tally.present)

    def _rows(self, motion: Any) -> Array:
        self._named_rows[:] = self._device.xp.asarray(motion * _WEIGHTLESS)
        return self._named_rows

    def _sums(self) -> Any:
        sums = np.zeros((len(self._touched), coupling_kernels.CHANGE_ROW - coupling_kernels.ON_BODY))
        sums[self._places] = self._tally.totals(self._changes, coupling_kernels.ON_BODY, sums.shape[1])
        return self._model.world.sum(sums)

    def _exchange(self, named: Array, whole: bool) -> None:
        machine, problem = self._machine, self._near.problem
        machine.cpu.launch(
            coupling_kernels.respond,
            len(self._touched),
            self._touched,
            self._sums(),
            whole,
            machine.work.motion,
            machine.mobility,
            self._share,
        )
        arguments = self._changes, named, self._points, self._impulse, self._base, problem.motion, problem.free
        self._device.launch(
            coupling_kernels.take, len(self._index), self._starts, self._device.xp.asarray(self._share), *arguments
        )

    def release(self) -> None:
        """Take its impulses out of the grains' free motion."""
        self._near.problem.free[self._index] = self._base

    def start(self) -> None:
        """From the last step's forces, after the grains and the machine have started."""
        named = self._rows(self._machine.now.motion * self._inputs.keep)
        self._device.launch(
            coupling_kernels.pack,
            len(self._index),
            self._starts,
            self._inputs,
            self._base,
            named,
            self._points,
            self._impulse,
            self._changes,
        )
        self._exchange(named, True)

    def sweep(self, how: Relaxation, momentum: float) -> Sequence[float]:
        named, arguments = (
            self._rows(self._machine.work.motion),
            (self._points, self._impulse, self._model.real(momentum), how),
        )
        totals = self._device.launch(
            coupling_kernels.sweep,
            len(self._index),
            self._starts,
            self._near.problem.motion,
            named,
            *arguments,
            self._changes,
        )
        self._exchange(named, False)
        return totals

    def survey(self, rows: Array) -> None:
        """See `coarse.ExternalContacts`, as for `rescale`."""
        device, problem, motion = self._device, self._near.problem, self._machine.work.motion
        self.release()
        device.launch(coupling_kernels.weigh, len(self._changes), self._points, self._impulse, self._changes)
        heft, sums = np.zeros(self._machine.count), self._sums()
        heft[self._touched] = sums[:, -1] * self._machine.mobilities(self._touched, sums[:, :3])
        arguments = self._rows(motion), self._points, self._impulse, device.xp.asarray(heft), problem.onto_cone, rows
        device.launch(coupling_kernels.survey, len(self._index), self._starts, problem.motion, *arguments)

    def rescale(self, phi: Array) -> None:
        self._device.launch(
            coupling_kernels.rescale, len(self._changes), self._points, self._impulse, phi, self._changes
        )
        self._exchange(self._named_rows, True)

    def unpack(self, h: float) -> Sequence[float]:
        """Keep the solved forces, and add them to the bodies' loads. Gives the sum of their sizes."""
        totals = self._device.launch(
            coupling_kernels.unpack, len(self._changes), self._inputs, self._points, self._impulse, self._changes
        )
        loads = self._sums()[:, :6] / h
        loads[:, 3:] *= self._machine.placed.places[self._touched, shapes.RADIUS, None]
        self._machine.work.loads[self._touched] += loads
        self._memory = CachedForces(*self.manifold[:3])
        return totals

    def forget(self) -> None:
        """After a step in which no grain touched a body."""
        self._memory = CachedForces(*self.manifold[:3])

    def traces(self) -> CachedForces:
        return self._memory._replace(force=self._memory.force[:, : manifold_points.CACHED_ROW].copy())

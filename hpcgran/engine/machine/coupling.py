"""Finds the contacts between grains and named bodies, and passes their impulses between the two."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcgran.backend import ROW, Vec3, kernel, length, unsigned, vector
from hpcgran.collision import shapes, touches
from hpcgran.collision.detection import Pace, Partners
from hpcgran.collision.narrowphase import SPEED_FACTOR, Overlaps
from hpcgran.collision.shapes import Placed
from hpcgran.collision.touches import NAMED, Detector
from hpcgran.collision.trees import Tree, meets, next_leaf
from hpcgran.solver.bias import Recovery
from hpcgran.solver.law import Relaxation
from hpcgran.solver.points import blank_points
from hpcgran.solver.posing import Posing
from hpcgran.state import Array, Bodies, Loads

from ..among_shapes import chosen_traces
from ..model import Model
from ..neighbourhood import Neighbourhood
from ..tally import Tally
from ..turning import wide
from . import proposals
from .machine import Machine

_WEIGHTLESS = np.array([1, 1, 1, 0, 1, 1, 1, 0.0])


@kernel()
def _near_bodies(
    i: int, bodies: Bodies, kinds: Array, probes: Array, turns: Array, partners: Partners, pace: Pace, flags: Array
) -> None:
    kind, tree, near = unsigned(bodies.shape[i]), Tree(0, len(partners.nodes) // 2, 0, len(partners.listed)), False
    speed = length(wide(probes, i, 4)) + (kinds[kind, shapes.SWING] * length(wide(turns, i, 4)) if len(turns) else 0.0)
    reach = bodies.radius[i] * (kinds[kind, shapes.REACH] + pace.attraction) + probes[i, 3]
    reach += SPEED_FACTOR * pace.h * speed
    for image in range(len(partners.shifts)):
        centre, node = vector(bodies.anchor, i, 0) + vector(probes, i, 0) + vector(partners.shifts, image, 0), 1
        low, high = centre - Vec3(reach, reach, reach), centre + Vec3(reach, reach, reach)
        while node and not near and meets(partners.nodes, 1, low, high):  # which spares most grains the search
            node, start, stop = next_leaf(partners.nodes, tree, node, low, high)
            for k in range(start, stop):
                near = near or meets(partners.boxes, partners.listed[k], low, high)
    flags[i] = near


class Coupling:
    """For one neighbour list. Collective, and its totals are this rank's."""

    def __init__(self, model: Model, machine: Machine, near: Neighbourhood, bodies: Bodies, traces: Loads) -> None:
        self._model, self._machine, self._near, self._bodies, self._device = model, machine, near, bodies, model.device
        self._memory = chosen_traces(model.device, traces, traces.partner <= NAMED, bodies.size)
        self._named_rows = model.device.zeros((machine.count + 1, ROW), model.real)
        self._share: Any = np.ones(machine.count, model.real)

    def detect(self, h: float) -> Overlaps:
        """After the grains' and the machine's own."""
        device, model, near, xp = self._device, self._model, self._near, self._device.xp
        own, pace, flags = self._machine.partners, Pace(h, model.attraction), xp.empty(self._bodies.size, bool)
        partners = Partners._make((*map(xp.asarray, (*own[:6], own.exempt[:0])), False, 0))
        device.launch(
            _near_bodies,
            len(flags),
            self._bodies,
            model.setting.shapes.kinds,
            near.probes,
            near.turns,
            partners,
            pace,
            flags,
        )
        self._index = xp.flatnonzero(flags)
        self.placed, self._named = near.placed(self._index), Placed(*map(xp.asarray, self._machine.placed))
        detector = Detector(device, model.setting, len(self._index))
        self.touches, found = detector.find(self.placed, self._named, partners, pace, self._memory)
        return found

    def pose(self, recovery: Recovery, keep: float) -> None:
        """After the grains' own."""
        device, model, xp, links = self._device, self._model, self._device.xp, self.touches.links
        self._posing = Posing(model.setting, self.placed, self._named, self.touches, recovery, keep, model.one_step)
        self._starts = xp.searchsorted(links[:, touches.FIRST].copy(), xp.arange(len(self._index) + 1, dtype="int32"))
        self._base, self._changes = (
            device.zeros((len(self._index), ROW), model.real),
            xp.empty((len(links), proposals.CHANGE_ROW)),
        )
        self._base[:] = self._near.problem.free.take(self._index, axis=0)
        self._points, self._impulse = blank_points(
            device, len(links), model.real, model.rolls, device.zeros(self._base.shape, model.real)
        )
        self._tally, flags = (
            Tally(device, links[:, touches.SECOND].copy(), self._machine.count),
            np.zeros(self._machine.count, np.uint8),
        )
        flags[self._tally.present] = 1
        self._touched = np.flatnonzero(model.world.max(flags))
        self._places = np.searchsorted(self._touched, self._tally.present)

    def _rows(self, motion: Any) -> Array:
        self._named_rows[:] = self._device.xp.asarray(motion * _WEIGHTLESS)
        return self._named_rows

    def _sums(self) -> Any:
        sums = np.zeros((len(self._touched), proposals.CHANGE_ROW - proposals.ON_BODY))
        sums[self._places] = self._tally.totals(self._changes, proposals.ON_BODY, sums.shape[1])
        return self._model.world.sum(sums)

    def _exchange(self, named: Array, whole: bool) -> None:
        machine, problem = self._machine, self._near.problem
        machine.cpu.launch(
            proposals.respond,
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
            proposals.take, len(self._index), self._starts, self._device.xp.asarray(self._share), *arguments
        )

    def release(self) -> None:
        """Take its impulses out of the grains' free motion."""
        self._near.problem.free[self._index] = self._base

    def start(self) -> None:
        """From the last step's forces, after the grains and the machine have started."""
        named = self._rows(self._machine.now.motion * self._posing.keep)
        self._device.launch(
            proposals.pack,
            len(self._index),
            self._starts,
            self._posing,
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
            proposals.sweep, len(self._index), self._starts, self._near.problem.motion, named, *arguments, self._changes
        )
        self._exchange(named, False)
        return totals

    def survey(self, rows: Array) -> None:
        """See `coarse.Outside`, as for `rescale`."""
        device, problem, motion = self._device, self._near.problem, self._machine.work.motion
        self.release()
        device.launch(proposals.weigh, len(self._changes), self._points, self._impulse, self._changes)
        heft, sums = np.zeros(self._machine.count), self._sums()
        heft[self._touched] = sums[:, -1] * self._machine.mobilities(self._touched, sums[:, :3])
        arguments = self._rows(motion), self._points, self._impulse, device.xp.asarray(heft), problem.onto_cone, rows
        device.launch(proposals.survey, len(self._index), self._starts, problem.motion, *arguments)

    def rescale(self, phi: Array) -> None:
        self._device.launch(proposals.rescale, len(self._changes), self._points, self._impulse, phi, self._changes)
        self._exchange(self._named_rows, True)

    def unpack(self, h: float) -> Sequence[float]:
        """Keep the solved forces, and add them to the bodies' loads. Gives the sum of their sizes."""
        totals = self._device.launch(
            proposals.unpack, len(self._changes), self._posing, self._points, self._impulse, self._changes
        )
        loads = self._sums()[:, :6] / h
        loads[:, 3:] *= self._machine.placed.places[self._touched, shapes.RADIUS, None]
        self._machine.work.loads[self._touched] += loads
        self._memory = Loads(*self.touches[:3])
        return totals

    def forget(self) -> None:
        """After a step in which no grain touched a body."""
        self._memory = Loads(*self.touches[:3])

    def traces(self) -> Loads:
        return self._memory._replace(force=self._memory.force[:, : touches.TRACE_ROW].copy())

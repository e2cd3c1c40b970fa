"""The contacts between grains and named bodies.

One body may touch thousands of grains on many ranks, so these contacts cannot take turns. In each sweep they are all
updated against the body's present motion, their changes are summed over ranks in a fixed order, and the body takes
the share of that step which lowers the solver's objective most. The grains take the same share, so momentum is kept.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcgran.backend import (
    ROW,
    Row,
    Vec3,
    column,
    cross,
    dot,
    inlined,
    kernel,
    length,
    like,
    load_row,
    set_column,
    set_vector,
    store_row,
    unsigned,
    vector,
)
from hpcgran.collision import shapes, touches
from hpcgran.collision.convex import axes_at
from hpcgran.collision.detection import Pace, Partners
from hpcgran.collision.narrowphase import SPEED_FACTOR, Overlaps
from hpcgran.collision.shapes import Placed
from hpcgran.collision.touches import NAMED, Detector
from hpcgran.collision.trees import Tree, meets, next_leaf
from hpcgran.solver import point_law as law
from hpcgran.solver.bias import Recovery
from hpcgran.solver.law import Relaxation
from hpcgran.solver.point_law import Points, Two, at, kicked, times
from hpcgran.solver.points import blank_points, relax_point
from hpcgran.solver.posing import Posing, pose_point, remember_point, true_impulse
from hpcgran.state import Array, Bodies, Loads

from ..among_shapes import chosen_traces
from ..model import Model
from ..neighbourhood import Neighbourhood
from ..tally import Tally
from ..turning import in_world, set_row, tensor_at, wide
from .machine import Machine

_IMPULSE, _TWIST, _ON_BODY, _ENERGY, _CHANGE_ROW = 0, 3, 6, 12, 13
"""A point's proposed change; what that gives the named body; and twice the energy that it gives the grain."""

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


@inlined
def _two(grain: Row, points: Points, g: int, named: Array, k: int) -> Two:
    """The last row of `named` is zeros, and no row of it has an inverse mass."""
    return Two(grain, load_row(named, points.second[k]), load_row(points.mobility, g), load_row(named, len(named) - 1))


@inlined
def _twist(points: Points, k: int) -> Vec3:
    return at(points, law.TWIST, k) if law.rolls(points) else column(points.normal, k) * like(points.bias[k], 0.0)


@inlined
def _moved(points: Points, k: int, two: Two, impulse: Vec3, twist: Vec3) -> Row:
    two = law.pushed(points, k, two, impulse)
    return law.twisted(points, k, two, twist).a if law.rolls(points) else two.a


@inlined
def _propose(changes: Array, points: Points, k: int, impulse: Vec3, twist: Vec3) -> None:
    pressure, moment = dot(impulse, column(points.normal, k)), cross(impulse, at(points, law.OTHER_ARM, k))
    energy = pressure * pressure * points.data[law.NORMAL_RESPONSE, k]
    energy += (dot(impulse, impulse) - pressure * pressure) * points.data[law.SHEAR_RESPONSE, k]
    if law.rolls(points):
        moment, energy = (
            moment - twist * points.data[law.OTHER_SHARE, k],
            energy + dot(twist, twist) * points.data[law.TWIST_RESPONSE, k],
        )
    set_vector(changes, k, _IMPULSE, impulse)
    set_vector(changes, k, _TWIST, twist)
    set_vector(changes, k, _ON_BODY, impulse * -1.0)
    set_vector(changes, k, _ON_BODY + 3, moment)
    changes[k, _ENERGY] = energy


@kernel()
def _pack(
    g: int, starts: Array, posing: Posing, base: Array, named: Array, points: Points, impulse: Array, changes: Array
) -> None:
    """The first change is the whole of the last step's impulse."""
    tensor = tensor_at(posing.setting.shapes.kinds, posing.first.labels[g, shapes.KIND], shapes.MOBILITY)
    set_row(points.mobility, g, in_world(tensor, axes_at(posing.first.places, g, shapes.AXES), float(base[g, 7])))
    for k in range(unsigned(starts[g]), starts[g + 1]):
        points.first[k], points.second[k] = posing.touches.body[k], posing.touches.links[k, touches.SECOND]
        pose_point(points, k, impulse, posing, k, _two(load_row(base, g), points, g, named, k))
        _propose(changes, points, k, true_impulse(points, k, impulse), _twist(points, k))


@kernel(totals=("sum",))
def _sweep(
    g: int,
    starts: Array,
    motion: Array,
    named: Array,
    points: Points,
    impulse: Array,
    momentum: Any,
    how: Relaxation,
    changes: Array,
) -> tuple[float]:
    """All of one grain's points in turn, on a copy of its motion."""
    if starts[g] == starts[g + 1]:
        return (0.0,)
    grain, total = load_row(motion, points.first[starts[g]]), 0.0
    for k in range(unsigned(starts[g]), starts[g + 1]):
        start, twist = column(impulse, k), _twist(points, k)
        start = start + (start - at(points, law.PREVIOUS, k)) * momentum
        if law.rolls(points):
            twist = twist + (twist - at(points, law.PREVIOUS_TWIST, k)) * momentum
        two, square = relax_point(points, k, impulse, _two(grain, points, g, named, k), momentum, how)
        grain, total = two.a, total + square
        _propose(changes, points, k, column(impulse, k) - start, _twist(points, k) - twist)
    return (total,)


@kernel()
def _respond(k: int, touched: Array, sums: Array, whole: bool, motion: Array, mobility: Array, share: Array) -> None:
    i, impulse, moment = touched[k], vector(sums, k, 0), vector(sums, k, 3)
    own = motion[i, 3] * dot(impulse, impulse) + dot(moment, times(load_row(mobility, i), moment))
    share[i] = 1.0 if whole or own == 0.0 else sums[k, 6] / (sums[k, 6] + own)
    store_row(
        motion,
        i,
        kicked(load_row(motion, i), load_row(mobility, i), impulse * float(share[i]), moment * float(share[i])),
    )


@inlined
def _as(model: Any, v: Vec3) -> Vec3:
    return Vec3(like(model, v.x), like(model, v.y), like(model, v.z))


@kernel()
def _take(
    g: int,
    starts: Array,
    share: Array,
    changes: Array,
    named: Array,
    points: Points,
    impulse: Array,
    base: Array,
    motion: Array,
    free: Array,
) -> None:
    """To the grains' own problem these impulses are part of the free motion."""
    if starts[g] == starts[g + 1]:
        return
    i = points.first[starts[g]]
    moving, pushed = load_row(motion, i), load_row(base, g)
    for k in range(unsigned(starts[g]), starts[g + 1]):
        kept = share[points.second[k]]
        change, twist = _as(kept, vector(changes, k, _IMPULSE)), _as(kept, vector(changes, k, _TWIST))
        set_column(impulse, k, column(impulse, k) - change * (like(kept, 1.0) - kept))
        if law.rolls(points):
            law.set_at(points, law.TWIST, k, at(points, law.TWIST, k) - twist * (like(kept, 1.0) - kept))
        moving = _moved(points, k, _two(moving, points, g, named, k), change * kept, twist * kept)
        pushed = _moved(
            points, k, _two(pushed, points, g, named, k), true_impulse(points, k, impulse), _twist(points, k)
        )
    store_row(motion, i, moving)
    store_row(free, i, pushed)


@kernel(totals=("sum",))
def _unpack(k: int, posing: Posing, points: Points, impulse: Array, changes: Array) -> tuple[float]:
    _propose(changes, points, k, true_impulse(points, k, impulse), _twist(points, k))
    return (remember_point(points, k, impulse, posing, k),)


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
            xp.empty((len(links), _CHANGE_ROW)),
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
        sums = np.zeros((len(self._touched), _CHANGE_ROW - _ON_BODY))
        sums[self._places] = self._tally.totals(self._changes, _ON_BODY, sums.shape[1])
        return self._model.world.sum(sums)

    def _exchange(self, named: Array, whole: bool) -> None:
        machine, problem = self._machine, self._near.problem
        machine.cpu.launch(
            _respond,
            len(self._touched),
            self._touched,
            self._sums(),
            whole,
            machine.work.motion,
            machine.mobility,
            self._share,
        )
        arguments = self._changes, named, self._points, self._impulse, self._base, problem.motion, problem.free
        self._device.launch(_take, len(self._index), self._starts, self._device.xp.asarray(self._share), *arguments)

    def release(self) -> None:
        """Take its impulses out of the grains' free motion."""
        self._near.problem.free[self._index] = self._base

    def start(self) -> None:
        """From the last step's forces, after the grains and the machine have started."""
        named = self._rows(self._machine.now.motion * self._posing.keep)
        self._device.launch(
            _pack,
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
            _sweep, len(self._index), self._starts, self._near.problem.motion, named, *arguments, self._changes
        )
        self._exchange(named, False)
        return totals

    def unpack(self, h: float) -> Sequence[float]:
        """Keep the solved forces, and add them to the bodies' loads. Gives the sum of their sizes."""
        totals = self._device.launch(
            _unpack, len(self._changes), self._posing, self._points, self._impulse, self._changes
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

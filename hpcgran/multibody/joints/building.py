"""From a scene's joints and springs to their rows, in an order that keeps the factors narrow."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hpcgran.geometry.rotations import inverse, normalised, rotate
from hpcgran.scene import Elastic, Joint, Spring
from hpcgran.scene.assemblies import Instance
from hpcgran.scene.joints import MOTOR_MODES

from . import rows as r
from .rows import JointHistory, JointTables
from .time_laws import TimeLaws

_MODES = {"position": r.POSITION, "speed": r.SPEED, "force": r.FORCE}

_WIDEST = 400  # rows that one row may reach back over; beyond this a group is cut, and its parts take turns

Term = tuple[int, int, int]
_X, _Y, _Z = ((r.OFFSET, 0, j) for j in range(3))
_ZX, _ZY, _XY = (r.ALIGNMENT, 2, 0), (r.ALIGNMENT, 2, 1), (r.ALIGNMENT, 0, 1)
_LENGTH, _ANGLE, _TILT = (r.DISTANCE, 0, 0), (r.TWIST, 0, 0), (r.SWING, 0, 0)
_LOCKS: dict[str, tuple[Term, ...]] = {
    "spherical": (_X, _Y, _Z),
    "revolute": (_X, _Y, _Z, _ZX, _ZY),
    "prismatic": (_X, _Y, _ZX, _ZY, _XY),
    "cylindrical": (_X, _Y, _ZX, _ZY),
    "universal": (_X, _Y, _Z, _ZX),
    "fixed": (_X, _Y, _Z, _ZX, _ZY, _XY),
    "point_on_line": (_X, _Y),
    "point_on_plane": (_Z,),
}


class _Row(NamedTuple):
    term: Term
    mode: int
    low: float = 0.0
    high: float = 0.0
    law: Any = None
    most: Any = None


def _coordinate(table: Joint | Spring) -> Term | None:
    if isinstance(table, Spring) or table.type == "distance":
        return _LENGTH
    if table.is_angular:
        return _ANGLE
    return _Z if table.has_coordinate else None


def _start_value(table: Joint | Spring) -> float:
    if _coordinate(table) != _LENGTH or not table.points:
        return 0.0
    return getattr(table, "length", None) or math.dist(*table.points)


def _spring_row(term: Term, spring: Elastic, start: float) -> _Row:
    elastic = spring.curve or [[0.0, 0.0], [1.0, spring.stiffness or 0.0]]
    viscous = spring.damping_curve or [[0.0, 0.0], [1.0, spring.damping or 0.0]]
    return _Row(term, r.SPRING, start if spring.rest is None else spring.rest, 0.0, elastic, viscous)


def _rows_of(table: Joint | Spring) -> list[_Row]:
    """The last is on the coordinate, if there is one. A gear's is made with the joints that it ties."""
    term, start = _coordinate(table), _start_value(table)
    if isinstance(table, Spring):
        return [_spring_row(_LENGTH, table, start)]
    rows = [_Row(each, r.LOCK) for each in _LOCKS.get(table.type, ())]
    if term is None:
        return rows
    if table.type == "distance" and not (table.limits or table.motor or table.spring or table.friction is not None):
        rows.append(_Row(term, r.LOCK, start, start))
    if table.limits:
        rows.append(_Row(term, r.LIMIT if table.limits[0] < table.limits[1] else r.LOCK, *table.limits))
    if table.swing:
        rows.append(_Row(_TILT, r.LIMIT, -table.swing, table.swing))
    if table.friction is not None:
        terms = [(r.TURNING, 0, j) for j in range(3)] if table.type == "spherical" else [term]
        rows += [_Row(each, r.FRICTION, most=table.friction) for each in terms]
    if table.spring:
        rows.append(_spring_row(term, table.spring, start))
    if table.motor:
        rows.append(
            _Row(term, _MODES[table.motor.mode_and_law[0]], law=table.motor.mode_and_law[1], most=table.motor.limit)
        )
    return (
        rows if not table.has_coordinate or (rows and rows[-1].term == term) else [*rows, _Row(term, r.FORCE, law=0.0)]
    )


def _geometry(table: Joint | Spring) -> Any:
    """(4, 3): the two points, and the x and z axes. NaN for the point of a joint that needs none."""
    points = table.points or [getattr(table, "point", None) or (math.nan,) * 3] * 2
    z = normalised(getattr(table, "axis", None) or (0, 0, 1))
    x = np.array(getattr(table, "second_axis", None) or np.eye(3)[np.abs(z).argmin()])
    return np.array([*points, normalised(x - z * (x @ z)), z])


def _frames(parts: Sequence[Instance], ends: Any, position: Any, orientation: Any) -> Any:
    known = {key: _geometry(table) for key, table in {id(part.table): part.table for part in parts}.items()}
    given = np.reshape([known[id(part.table)] for part in parts], (-1, 4, 3))
    given = rotate(np.reshape([part.orientation for part in parts], (-1, 1, 4)), given)
    points = given[:, :2] + np.reshape([part.position for part in parts], (-1, 1, 3))
    points = np.where(np.isnan(points), position[ends.min(axis=1), None], points) - position[ends]
    vectors = np.stack([points, *(np.broadcast_to(given[:, k, None], points.shape) for k in (2, 3))], axis=2)
    return rotate(inverse(orientation[ends])[:, :, None], vectors).reshape(-1, 18)


def _in_order(bodies_of: list[list[int]], bodies: int) -> list[int]:
    """Joints that share a body come near each other, and those of one mechanism come together."""
    if len(bodies_of) < 3:
        return list(range(len(bodies_of)))
    from scipy import sparse
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    joint, body = (
        np.array([(bodies + k, body) for k, each in enumerate(bodies_of) for body in each], int).reshape(-1, 2).T
    )
    graph = sparse.csr_matrix((np.ones(len(joint)), (joint, body)), shape=(bodies + len(bodies_of),) * 2)
    order = reverse_cuthill_mckee(graph)
    return (order[order >= bodies] - bodies).tolist()


class Joints:
    """`numbers` gives each body's row by name. The arrays of bodies end with the world's row."""

    def __init__(
        self,
        parts: Sequence[Instance],
        numbers: dict[str, int],
        position: Any,
        orientation: Any,
        size: Any,
        free: Any,
        laws: TimeLaws,
    ) -> None:
        self.instances, self._laws = parts, laws
        self.numbers = {part.name: k for k, part in enumerate(parts)}
        tied = [
            [self.numbers[part.full_name(name)] for name in getattr(part.table, "joints", None) or ()] or [k]
            for k, part in enumerate(parts)
        ]
        pairs = [
            [numbers[parts[joints[0]].full_name(name)] for name in parts[joints[0]].table.bodies] for joints in tied
        ]
        ends, moves, sizes = np.array(pairs, np.int64).reshape(-1, 2), free.tolist(), size.tolist()
        bodies_of = [[body for joint in joints for body in pairs[joint] if moves[body]] for joints in tied]
        self._terms: list[tuple[float, ...]] = []
        self._rows: list[tuple[float, ...]] = []
        self._curves: list[Any] = [(0, 0)]
        self._known: dict[Any, Any] = {}
        earliest, cut = dict[int, int](), 0
        for k in _in_order(bodies_of, len(size)):
            here = len(self._rows)
            first = min((earliest.setdefault(body, here) for body in bodies_of[k]), default=here)
            cut = here if here - max(first, cut) > _WIDEST else cut
            self._add(k, tied[k], max(first, cut), min((sizes[body] for body in bodies_of[k]), default=1.0))
        self._tables = self._tabulate(ends, _frames(parts, ends, position, orientation))
        self.history = JointHistory(np.zeros(len(self._terms)), np.zeros(len(self._rows)))

    @property
    def tables(self) -> JointTables:
        """The rows of all joints, with the present array of the laws of time."""
        if self._tables.laws is not self._laws.values:
            self._tables = self._tables._replace(laws=self._laws.values)
        return self._tables

    def _curve(self, points: list[list[float]]) -> int:
        if (key := repr(points)) not in self._known:
            self._known[key] = len(self._curves)
            self._curves += [(len(points), 0), *points]
        return self._known[key]

    def _add(self, number: int, tied: list[int], first: int, size: float) -> None:
        part = self.instances[number]
        if id(part.table) not in self._known:
            self._known[id(part.table)] = _rows_of(part.table)
        rows = self._known[id(part.table)]
        if len(tied) > 1:
            tables, weights = [self.instances[joint].table for joint in tied], (-part.table.ratio, 1.0)
            terms = [_coordinate(table) or _ANGLE for table in tables]
            value, start = (
                sum(w * _start_value(table) for w, table in zip(weights, tables, strict=True)),
                len(self._terms),
            )
            self._terms += [(joint, *term, weight) for joint, term, weight in zip(tied, terms, weights, strict=True)]
            self._rows.append(
                (
                    start,
                    start + 2,
                    r.LOCK,
                    0,
                    0,
                    first,
                    0,
                    number,
                    terms[1] != _ANGLE,
                    1,
                    value,
                    value,
                    1.0 if terms[1] == _ANGLE else size,
                )
            )
        gauge = len(rows) - 1 if getattr(part.table, "has_coordinate", True) else -1
        for place, (term, mode, low, high, law, most) in enumerate(rows):
            if mode == r.SPRING:
                law, most = self._curve(law), self._curve(most)
            elif mode > r.LIMIT:
                law = self._laws.slot(law, f"the motor of '{part.name}'")
                most = self._laws.slot(most, f"the {'friction' if mode == r.FRICTION else 'limit'} of '{part.name}'")
            start, straight = len(self._terms), term[0] in (r.OFFSET, r.DISTANCE)
            self._terms.append((number, *term, 1.0))
            self._rows.append(
                (
                    start,
                    start + 1,
                    mode,
                    law or 0,
                    most or 0,
                    first,
                    0,
                    number,
                    straight,
                    place == gauge,
                    low,
                    high,
                    size if straight else 1.0,
                )
            )

    def _tabulate(self, ends: Any, frames: Any) -> JointTables:
        terms, table = np.reshape(self._terms, (-1, 5)), np.reshape(self._rows, (-1, r.LINK_ROW + 3))
        rows, index = table[:, : r.LINK_ROW].astype(np.int64), np.arange(len(table))
        entries, work = np.zeros((len(terms), r.ENTRY_ROW)), np.zeros((len(rows), r.WORK_ROW))
        entries[:, r.WEIGHT], work[:, :3] = terms[:, 4], table[:, r.LINK_ROW :]
        widths = index + 1 - rows[:, r.SKY_START]
        rows[:, r.SKY_PLACE] = np.cumsum(widths) - 1 - index
        groups = np.append(np.flatnonzero(np.minimum.accumulate(rows[::-1, r.SKY_START])[::-1] == index), len(rows))
        arrays = terms[:, :4].astype(np.int64), entries, rows, work, groups, np.zeros(widths.sum())
        return JointTables(ends, frames, *arrays, self._laws.values, np.array(self._curves, float))

    def held_bodies(self) -> Any:
        """Return the bodies that a row other than a spring acts on."""
        ends, rows = self.tables.ends[self.tables.terms[:, r.JOINT]], self.tables.rows
        return ends[np.repeat(rows[:, r.MODE] != r.SPRING, rows[:, r.LAST_TERM] - rows[:, r.FIRST_TERM])]

    def exempt_pairs(self) -> Any:
        """Return the pairs of bodies that do not collide with each other, because a joint says so."""
        tables = (part.table for part in self.instances)
        return self.tables.ends[
            [k for k, each in enumerate(tables) if not getattr(each, "collide", True) and each.bodies]
        ]

    def owner(self, row: int) -> Instance:
        """Return the joint or spring that a row belongs to."""
        return self.instances[self.tables.rows[row, r.OWNER]]

    def worst(self) -> Instance:
        """Return the joint that was furthest from holding after the last solve."""
        return self.owner(self.tables.work[:, r.STEP].argmax())

    def set_law(self, name: str, key: str, law: Any) -> None:
        """Replace the law of a joint's "friction", of its motor's "limit", or of its motor, whose kind `key` names."""
        rows, column = self.tables.rows, r.LAW if key in MOTOR_MODES else r.MOST
        own = np.flatnonzero(rows[:, r.OWNER] == self.numbers[name])
        own = own[rows[own, r.MODE] == r.FRICTION] if key == "friction" else own[-1:]
        rows[own, column] = self._laws.slot(law, f"the {key} of '{name}'", own=(name, key == "friction", column))
        if key in MOTOR_MODES:
            rows[own, r.MODE] = _MODES[MOTOR_MODES[key]]

    def laws_in_use(self) -> Any:
        """Return the rows of `TimeLaws.values` that motors and friction read."""
        rows = self.tables.rows
        return rows[(rows[:, r.MODE] > r.LIMIT) & (rows[:, r.MODE] != r.SPRING)][:, [r.LAW, r.MOST]].ravel()

    def commit(self) -> None:
        """Accept the angles, with their whole turns, that the last solve measured at the bodies' new poses."""
        self.history.turn[:] = self._tables.entries[:, r.TRIAL_TURN]

    def _stored_order(self) -> tuple[Any, Any]:
        """Of the terms and the rows: by joint, so that a checkpoint does not depend on how they were ordered."""
        rows = self.tables.rows
        owners = np.repeat(rows[:, r.OWNER], rows[:, r.LAST_TERM] - rows[:, r.FIRST_TERM]), rows[:, r.OWNER]
        return np.argsort(owners[0], kind="stable"), np.argsort(owners[1], kind="stable")

    def arrays(self) -> dict[str, Any]:
        """Return the joints' history, for a checkpoint."""
        columns = zip(JointHistory._fields, self.history, self._stored_order(), strict=True)
        return {name: array[order] for name, array, order in columns}

    def restore(self, arrays: dict[str, Any]) -> None:
        for name, array, order in zip(JointHistory._fields, self.history, self._stored_order(), strict=True):
            array[order] = arrays[name]

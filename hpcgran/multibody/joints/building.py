"""Builds the tables of constraint rows for a scene's joints and springs, in an order that keeps the skyline narrow."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcgran.scene.assemblies import Instance
from hpcgran.scene.joints import MOTOR_MODES

from . import rows as r
from .joint_types import MOTOR_ROW_MODES, RowSpec, body_frames, gear_row, joint_rows
from .rows import JointHistory, JointTables
from .time_laws import TimeLaws

_MAX_SKYLINE_WIDTH = 400
"""The most earlier rows to which a row may be coupled. A wider group is cut into groups that are solved in turn."""


def _narrow_order(bodies_of: list[list[int]], bodies: int) -> list[int]:
    """Return an order of the joints in which those that share a body are close, and each mechanism is contiguous."""
    if len(bodies_of) < 3:
        return list(range(len(bodies_of)))
    from scipy import sparse  # SciPy is imported late, to keep start-up fast.
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    links = [(bodies + k, body) for k, each in enumerate(bodies_of) for body in each]
    joint, body = np.array(links, int).reshape(-1, 2).T
    graph = sparse.csr_matrix((np.ones(len(joint)), (joint, body)), shape=(bodies + len(bodies_of),) * 2)
    order = reverse_cuthill_mckee(graph)
    return (order[order >= bodies] - bodies).tolist()


class Joints:
    """The joints and springs of a multibody system, with their constraint rows and what they remember between steps.

    `body_rows` gives each body's row by name. The arrays of bodies end with the world's row: `size` has their
    diameters, and `free` is true for those that forces can move.
    """

    def __init__(
        self,
        instances: Sequence[Instance],
        body_rows: dict[str, int],
        position: Any,
        orientation: Any,
        size: Any,
        free: Any,
        laws: TimeLaws,
    ) -> None:
        self.instances, self._laws = instances, laws
        self.index_by_name = {joint.name: k for k, joint in enumerate(instances)}
        """The index of each joint in `instances`, by its full name."""
        tied = [self._measured_joints(k) for k in range(len(instances))]
        leading = [instances[joints[0]] for joints in tied]
        pairs = [[body_rows[joint.full_name(name)] for name in joint.table.bodies] for joint in leading]
        ends, is_free, sizes = np.array(pairs, np.int64).reshape(-1, 2), free.tolist(), size.tolist()
        bodies_of = [[body for joint in joints for body in pairs[joint] if is_free[body]] for joints in tied]
        self._terms: list[tuple[float, ...]] = []
        self._rows: list[tuple[float, ...]] = []
        self._curves: list[Any] = [(0, 0)]
        self._curve_starts, self._specs = dict[str, int](), dict[int, list[RowSpec]]()
        earliest, cut = dict[int, int](), 0
        for k in _narrow_order(bodies_of, len(size)):
            row = len(self._rows)
            first = min((earliest.setdefault(body, row) for body in bodies_of[k]), default=row)
            cut = row if row - max(first, cut) > _MAX_SKYLINE_WIDTH else cut
            self._add(k, tied[k], max(first, cut), min((sizes[body] for body in bodies_of[k]), default=1.0))
        self._tables = self._tabulate(ends, body_frames(instances, ends, position, orientation))
        self.history = JointHistory(np.zeros(len(self._terms)), np.zeros(len(self._rows)))
        rows = self._tables.rows
        terms, owners = self._tables.terms[rows[:, r.FIRST_TERM]], rows[:, r.OWNER]
        slides = (terms[:, r.MEASURE] == r.OFFSET) & (terms[:, r.AXIS_I] != r.PINNED) & (rows[:, r.MODE] == r.LOCK)
        self.sliders = np.flatnonzero(slides & (terms[:, r.JOINT] == owners) & (ends[owners, 1] < len(size) - 1))
        """The rows that hold a sliding point to a guide other than the world."""

    @property
    def tables(self) -> JointTables:
        """The rows of all joints, with the present array of the laws of time."""
        if self._tables.laws is not self._laws.values:
            self._tables = self._tables._replace(laws=self._laws.values)
        return self._tables

    def _measured_joints(self, number: int) -> list[int]:
        """Return the two joints that a gear ties, or else the joint itself."""
        joint = self.instances[number]
        return [self.index_by_name[joint.full_name(name)] for name in getattr(joint.table, "joints", None) or ()] or [
            number
        ]

    def _curve(self, points: list[list[float]]) -> int:
        """Return the row at which a spring's curve starts in `JointTables.curves`. Equal curves are stored once."""
        if (key := repr(points)) not in self._curve_starts:
            self._curve_starts[key] = len(self._curves)
            self._curves += [(len(points), 0), *points]
        return self._curve_starts[key]

    def _add(self, number: int, tied: list[int], skyline_start: int, size: float) -> None:
        """Append the rows and terms of one joint. `size` is that of its smallest free body, in m."""
        joint = self.instances[number]

        def append(terms: list[tuple[float, ...]], spec: RowSpec, is_coordinate: bool) -> None:
            start, is_length = len(self._terms), spec.term[0] in (r.OFFSET, r.DISTANCE)
            self._terms += terms
            links = start, len(self._terms), spec.mode, *self._law_rows(spec, joint.name), skyline_start, 0, number
            self._rows.append((*links, is_length, is_coordinate, spec.low, spec.high, size if is_length else 1.0))

        if len(tied) > 1:
            spec, terms, weights = gear_row(joint.table.ratio, [self.instances[k].table for k in tied])
            append([(k, *term, weight) for k, term, weight in zip(tied, terms, weights, strict=True)], spec, True)
        if id(joint.table) not in self._specs:
            self._specs[id(joint.table)] = joint_rows(joint.table)
        specs, has_coordinate = self._specs[id(joint.table)], getattr(joint.table, "has_coordinate", True)
        for k, spec in enumerate(specs):
            append([(number, *spec.term, 1.0)], spec, has_coordinate and k == len(specs) - 1)

    def _law_rows(self, spec: RowSpec, name: str) -> tuple[int, int]:
        """Return the values of a row's LAW and MAX_EFFORT columns. `name` is that of its joint, for messages."""
        if spec.mode == r.SPRING:
            return self._curve(spec.law), self._curve(spec.max_effort)
        what = "friction" if spec.mode == r.FRICTION else "limit"
        law = self._laws.slot(spec.law, f"the motor of '{name}'")
        return law, self._laws.slot(spec.max_effort, f"the {what} of '{name}'")

    def _tabulate(self, ends: Any, frames: Any) -> JointTables:
        terms, table = np.reshape(self._terms, (-1, 5)), np.reshape(self._rows, (-1, r.LINK_ROW + 3))
        rows, index = table[:, : r.LINK_ROW].astype(np.int64), np.arange(len(table))
        entries, work = np.zeros((len(terms), r.ENTRY_ROW)), np.zeros((len(rows), r.WORK_ROW))
        entries[:, r.WEIGHT], work[:, :3] = terms[:, 4], table[:, r.LINK_ROW :]
        widths = index + 1 - rows[:, r.SKYLINE_START]
        rows[:, r.SKYLINE_BASE] = np.cumsum(widths) - 1 - index
        groups = np.append(np.flatnonzero(np.minimum.accumulate(rows[::-1, r.SKYLINE_START])[::-1] == index), len(rows))
        arrays = terms[:, :4].astype(np.int64), entries, rows, work, groups, np.zeros(widths.sum())
        return JointTables(ends, frames, *arrays, self._laws.values, np.array(self._curves, float))

    def held_bodies(self) -> Any:
        """Return the bodies that a row other than a spring acts on."""
        ends, rows = self.tables.bodies[self.tables.terms[:, r.JOINT]], self.tables.rows
        return ends[np.repeat(rows[:, r.MODE] != r.SPRING, rows[:, r.END_TERM] - rows[:, r.FIRST_TERM])]

    def exempt_pairs(self) -> Any:
        """Return the pairs of bodies that do not collide with each other, because a joint says so."""
        tables = enumerate(joint.table for joint in self.instances)
        return self.tables.bodies[[k for k, table in tables if not getattr(table, "collide", True) and table.bodies]]

    def owner(self, row: int) -> Instance:
        """Return the joint or spring that a row belongs to."""
        return self.instances[self.tables.rows[row, r.OWNER]]

    def worst(self) -> Instance:
        """Return the joint that was furthest from holding after the last solve."""
        return self.owner(self.tables.work[:, r.SCRATCH].argmax())

    def set_law(self, name: str, key: str, law: Any) -> None:
        """Replace the law of a joint's "friction", of its motor's "limit", or of its motor, whose kind `key` names."""
        rows, column = self.tables.rows, r.LAW if key in MOTOR_MODES else r.MAX_EFFORT
        own = np.flatnonzero(rows[:, r.OWNER] == self.index_by_name[name])
        own = own[rows[own, r.MODE] == r.FRICTION] if key == "friction" else own[-1:]
        rows[own, column] = self._laws.slot(law, f"the {key} of '{name}'", own=(name, key == "friction", column))
        if key in MOTOR_MODES:
            rows[own, r.MODE] = MOTOR_ROW_MODES[MOTOR_MODES[key]]

    def laws_in_use(self) -> Any:
        """Return the rows of `TimeLaws.values` that motors and friction read."""
        rows = self.tables.rows
        return rows[(rows[:, r.MODE] > r.LIMIT) & (rows[:, r.MODE] != r.SPRING)][:, [r.LAW, r.MAX_EFFORT]].ravel()

    @property
    def has_formulas(self) -> bool:
        """Whether any motor, friction or applied load follows a formula."""
        return bool(self._laws.formulas)

    def formulas_at(self, times: Any) -> Any:
        """Return a column of values at these times for each law that is a formula. They need not be finite."""
        values = np.empty((len(times), len(self._laws.formulas)))
        with np.errstate(all="ignore"):
            for column, function in enumerate(self._laws.formulas.values()):
                values[:, column] = function(times)
        return values

    def commit(self) -> None:
        """Accept the angles, with their whole turns, that the last solve measured at the bodies' new poses."""
        self.history.turn[:] = self._tables.entries[:, r.TRIAL_ANGLE]

    def _checkpoint_order(self) -> tuple[Any, Any]:
        """Return the orders that sort the terms and the rows by joint, whatever order the solver gave them."""
        rows = self.tables.rows
        owners = np.repeat(rows[:, r.OWNER], rows[:, r.END_TERM] - rows[:, r.FIRST_TERM]), rows[:, r.OWNER]
        return np.argsort(owners[0], kind="stable"), np.argsort(owners[1], kind="stable")

    def arrays(self) -> dict[str, Any]:
        """Return the joints' history, for a checkpoint."""
        columns = zip(JointHistory._fields, self.history, self._checkpoint_order(), strict=True)
        return {name: array[order] for name, array, order in columns}

    def restore(self, arrays: dict[str, Any]) -> None:
        """Take the joints' history from the arrays of a checkpoint."""
        for name, array, order in zip(JointHistory._fields, self.history, self._checkpoint_order(), strict=True):
            array[order] = arrays[name]

"""What each type of joint or spring in a scene is made of: its constraint rows, and its frame on each of its bodies."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hpcgran.geometry.rotations import inverse, normalised, rotate
from hpcgran.scene import Elastic, Joint, Spring
from hpcgran.scene.assemblies import Instance

from . import rows as r

MOTOR_ROW_MODES = {"position": r.POSITION, "speed": r.SPEED, "force": r.FORCE}
"""The mode of a motor's row, for each kind of motor."""

Term = tuple[int, int, int]
"""A measure from `rows`, with the axes i and j of the two frames that it uses."""
_X, _Y, _Z = ((r.OFFSET, 0, j) for j in range(3))
_POINT = tuple((r.OFFSET, r.PINNED, j) for j in range(3))
_ZX, _ZY, _XY = (r.ALIGNMENT, 2, 0), (r.ALIGNMENT, 2, 1), (r.ALIGNMENT, 0, 1)
_LENGTH, _ANGLE, _SWING = (r.DISTANCE, 0, 0), (r.TWIST, 0, 0), (r.SWING, 0, 0)
_LOCKS: dict[str, tuple[Term, ...]] = {
    "spherical": _POINT,
    "revolute": (*_POINT, _ZX, _ZY),
    "prismatic": (_X, _Y, _ZX, _ZY, _XY),
    "cylindrical": (_X, _Y, _ZX, _ZY),
    "universal": (*_POINT, _ZX),
    "fixed": (*_POINT, _ZX, _ZY, _XY),
    "point_on_line": (_X, _Y),
    "point_on_plane": (_Z,),
}
"""The terms that each type of joint holds at zero."""


class RowSpec(NamedTuple):
    """One constraint row of a joint, before it has a place in the tables."""

    term: Term
    mode: int
    low: float = 0.0
    """The lower limit, a lock's value, or a spring's rest value. `high` is the upper limit, or the lock's value again.
    """
    high: float = 0.0
    law: Any = None
    """A motor's law of time, or a spring's curve of force against stretch."""
    max_effort: Any = None
    """The law of time for a motor's limit or for friction, or a spring's curve of force against speed."""


def _coordinate(table: Joint | Spring) -> Term | None:
    """Return the term that measures a joint's free coordinate, or None if it has no such coordinate."""
    if isinstance(table, Spring) or table.type == "distance":
        return _LENGTH
    if table.is_angular:
        return _ANGLE
    return _Z if table.has_coordinate else None


def _start_value(table: Joint | Spring) -> float:
    """Return the length of a spring or a distance joint as the scene gives it, or zero for any other coordinate."""
    if _coordinate(table) != _LENGTH or not table.points:
        return 0.0
    return getattr(table, "length", None) or math.dist(*table.points)


def _spring_row(term: Term, spring: Elastic, start: float) -> RowSpec:
    elastic = spring.curve or [[0.0, 0.0], [1.0, spring.stiffness or 0.0]]
    viscous = spring.damping_curve or [[0.0, 0.0], [1.0, spring.damping or 0.0]]
    return RowSpec(term, r.SPRING, start if spring.rest is None else spring.rest, 0.0, elastic, viscous)


def joint_rows(table: Joint | Spring) -> list[RowSpec]:
    """Return the rows of a joint or spring, of which the last acts on its coordinate, if it has one.

    A gear has no rows here, since `gear_row` makes its row from the joints that it ties.
    """
    term, start = _coordinate(table), _start_value(table)
    if isinstance(table, Spring):
        return [_spring_row(_LENGTH, table, start)]
    rows = [RowSpec(each, r.LOCK) for each in _LOCKS.get(table.type, ())]
    if term is None:
        return rows
    if table.type == "distance" and not (table.limits or table.motor or table.spring or table.friction is not None):
        rows.append(RowSpec(term, r.LOCK, start, start))
    if table.limits:
        rows.append(RowSpec(term, r.LIMIT if table.limits[0] < table.limits[1] else r.LOCK, *table.limits))
    if table.swing:
        rows.append(RowSpec(_SWING, r.LIMIT, -table.swing, table.swing))
    if table.friction is not None:
        terms = [(r.ANGULAR_RATE, 0, j) for j in range(3)] if table.type == "spherical" else [term]
        rows += [RowSpec(each, r.FRICTION, max_effort=table.friction) for each in terms]
    if table.spring:
        rows.append(_spring_row(term, table.spring, start))
    if table.motor:
        mode, law = table.motor.mode_and_law
        rows.append(RowSpec(term, MOTOR_ROW_MODES[mode], law=law, max_effort=table.motor.limit))
    if table.has_coordinate and not (rows and rows[-1].term == term):
        rows.append(RowSpec(term, r.FORCE, law=0.0))  # This row does nothing but report the coordinate.
    return rows


def gear_row(ratio: float, tables: Sequence[Joint]) -> tuple[RowSpec, list[Term], tuple[float, float]]:
    """Return the row that locks a gear at its first value, and the terms and weights of its two joints' coordinates."""
    terms, weights = [_coordinate(table) or _ANGLE for table in tables], (-ratio, 1.0)
    value = sum(weight * _start_value(table) for weight, table in zip(weights, tables, strict=True))
    return RowSpec(terms[1], r.LOCK, value, value), terms, weights


def _geometry(table: Joint | Spring) -> Any:
    """Return a joint's two points and its x and z axes as a (4, 3) array. A joint that needs no point has NaN."""
    points = table.points or [getattr(table, "point", None) or (math.nan,) * 3] * 2
    z = normalised(getattr(table, "axis", None) or (0, 0, 1))
    x = np.array(getattr(table, "second_axis", None) or np.eye(3)[np.abs(z).argmin()])
    return np.array([*points, normalised(x - z * (x @ z)), z])


def body_frames(instances: Sequence[Instance], ends: Any, position: Any, orientation: Any) -> Any:
    """Return `JointTables.frames`: each joint's point and axes in the axes of both of its bodies, as they now stand."""
    known = {key: _geometry(table) for key, table in {id(joint.table): joint.table for joint in instances}.items()}
    given = np.reshape([known[id(joint.table)] for joint in instances], (-1, 4, 3))
    given = rotate(np.reshape([joint.orientation for joint in instances], (-1, 1, 4)), given)
    points = given[:, :2] + np.reshape([joint.position for joint in instances], (-1, 1, 3))
    points = np.where(np.isnan(points), position[ends.min(axis=1), None], points) - position[ends]
    vectors = np.stack([points, *(np.broadcast_to(given[:, k, None], points.shape) for k in (2, 3))], axis=2)
    return rotate(inverse(orientation[ends])[:, :, None], vectors).reshape(-1, 18)

"""The arrays that the solve of an island works in, and the reactions and loads that it leaves there."""

from typing import NamedTuple

from hpcgran.backend import Vec3, cross, inlined, set_vector, unsigned, vector
from hpcgran.collision import manifold_points, shapes
from hpcgran.collision.walls import WALL
from hpcgran.dynamics.named_bodies import NamedState
from hpcgran.solver.assembly import AssemblyInput, store_force
from hpcgran.solver.point_law import Points
from hpcgran.state import Array

from .islands import POINTS, Islands
from .joints import rows as r
from .joints.measures import rate
from .joints.rows import JointTables

REACTION, TORQUE, COORDINATE, SPEED, EFFORT, READING_ROW = 0, 3, 6, 7, 8, 9
"""Of a joint, in mass units. The first two are on its first body, about its point."""


class Workspace(NamedTuple):
    """The arrays of a solve, by body."""

    now: NamedState
    true: Array
    """Places, as joints see them."""
    trial: Array
    """Likewise, after the step."""
    motion: Array
    previous: Array
    loads: Array
    """(bodies + walls, 6): the force and torque of contacts on each body; and then each wall's force on the bodies."""
    readings: Array
    """(joints, READING_ROW)."""


@inlined
def opens_joint(joints: JointTables, row: int) -> bool:
    return row == 0 or joints.rows[row, r.OWNER] != joints.rows[row - 1, r.OWNER]


@inlined
def read_row(joints: JointTables, row: int, work: Workspace, effort: float) -> None:
    joint, t = joints.rows[row, r.OWNER], joints.rows[row, r.FIRST_TERM]
    if opens_joint(joints, row):
        for column in range(READING_ROW):
            work.readings[joint, column] = 0.0
    if joints.rows[row, r.GAUGE]:
        work.readings[joint, COORDINATE], work.readings[joint, EFFORT] = joints.work[row, r.STEP], effort
        work.readings[joint, SPEED] = rate(joints, work.motion, row) + joints.work[row, r.DRIFT]
    if joints.terms[t, r.JOINT] == joint:
        kind = joints.terms[t, r.MEASURE]
        column = REACTION if kind == r.OFFSET or kind == r.DISTANCE else TORQUE
        effort *= work.true[joints.ends[joint, 0], shapes.RADIUS] if column == TORQUE else 1.0
        set_vector(
            work.readings,
            joint,
            column,
            vector(work.readings, joint, column) + vector(joints.entries, t, r.JACOBIAN + column) * effort,
        )


@inlined
def _add_load(loads: Array, row: int, force: Vec3, torque: Vec3) -> None:
    set_vector(loads, row, 0, vector(loads, row, 0) + force)
    set_vector(loads, row, 3, vector(loads, row, 3) + torque)


@inlined
def store_forces(
    island: int, islands: Islands, work: Workspace, inputs: AssemblyInput, points: Points, impulse: Array
) -> float:
    values, links, load = inputs.manifold.values, inputs.manifold.links, 0.0
    for slot in range(unsigned(islands.starts[POINTS, island]), islands.starts[POINTS, island + 1]):
        k = unsigned(islands.members[POINTS, slot])
        load += store_force(points, slot, impulse, inputs, k)
        force, torque, second = (
            vector(values, k, manifold_points.FORCE),
            vector(values, k, manifold_points.TORQUE),
            links[k, manifold_points.SECOND],
        )
        _add_load(
            work.loads,
            links[k, manifold_points.FIRST],
            force,
            torque + cross(vector(values, k, manifold_points.ARM), force),
        )
        if second >= 0:
            _add_load(
                work.loads, second, force * -1.0, cross(force, vector(values, k, manifold_points.OTHER_ARM)) - torque
            )
        else:
            _add_load(work.loads, len(work.motion) + inputs.tables.walls.links[-1 - second, WALL], force, torque)
    return load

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
"""The columns of `Workspace.readings`, and its width.

REACTION and TORQUE are vectors that act on the joint's first body, about the joint's point. COORDINATE, SPEED and
EFFORT belong to its free coordinate. Forces and torques are in mass units.
"""


class Workspace(NamedTuple):
    """The arrays in which islands are solved. Those over bodies end with the world's row."""

    state: NamedState
    """The state of the bodies at the start of the step."""
    places: Array
    """The bodies' places at the start of the step, as joints see them: not wrapped into the periodic box."""
    trial: Array
    """The unwrapped places to which the solved motion leads."""
    motion: Array
    """The motion of the present iterate. `previous` holds that before the last sweep."""
    previous: Array
    loads: Array
    """The force and torque of contacts on each body, and then of each wall on the bodies: (bodies + walls, 6)."""
    readings: Array
    """The reaction, coordinate, speed and effort of each joint: (joints, READING_ROW)."""


@inlined
def is_first_row(joints: JointTables, row: int) -> bool:
    """Return whether a row is the first of its joint."""
    return row == 0 or joints.rows[row, r.OWNER] != joints.rows[row - 1, r.OWNER]


@inlined
def add_to_readings(joints: JointTables, row: int, work: Workspace, effort: float) -> None:
    """Add a solved row to the readings of its joint. The joint's first row clears them."""
    joint, t = joints.rows[row, r.OWNER], joints.rows[row, r.FIRST_TERM]
    if is_first_row(joints, row):
        for column in range(READING_ROW):
            work.readings[joint, column] = 0.0
    if joints.rows[row, r.IS_COORDINATE]:
        work.readings[joint, COORDINATE], work.readings[joint, EFFORT] = joints.work[row, r.SCRATCH], effort
        work.readings[joint, SPEED] = rate(joints, work.motion, row) + joints.work[row, r.CURVATURE]
    if joints.terms[t, r.JOINT] == joint:
        kind = joints.terms[t, r.MEASURE]
        column = REACTION if kind == r.OFFSET or kind == r.DISTANCE else TORQUE
        effort *= work.places[joints.bodies[joint, 0], shapes.RADIUS] if column == TORQUE else 1.0
        added = vector(joints.entries, t, r.JACOBIAN + column) * effort
        set_vector(work.readings, joint, column, vector(work.readings, joint, column) + added)


@inlined
def _add_load(loads: Array, row: int, force: Vec3, torque: Vec3) -> None:
    set_vector(loads, row, 0, vector(loads, row, 0) + force)
    set_vector(loads, row, 3, vector(loads, row, 3) + torque)


@inlined
def store_forces(
    island: int, islands: Islands, work: Workspace, inputs: AssemblyInput, points: Points, impulse: Array
) -> float:
    """Write an island's solved forces to its manifold points, and add them to `work.loads`.

    Return the sum of their magnitudes, in mass units.
    """
    values, links, load = inputs.manifold.values, inputs.manifold.links, 0.0
    for slot in range(unsigned(islands.starts[POINTS, island]), islands.starts[POINTS, island + 1]):
        k = unsigned(islands.members[POINTS, slot])
        load += store_force(points, slot, impulse, inputs, k)
        force, torque = vector(values, k, manifold_points.FORCE), vector(values, k, manifold_points.TORQUE)
        first, second = links[k, manifold_points.FIRST], links[k, manifold_points.SECOND]
        _add_load(work.loads, first, force, torque + cross(vector(values, k, manifold_points.ARM), force))
        if second >= 0:
            other_arm = vector(values, k, manifold_points.OTHER_ARM)
            _add_load(work.loads, second, force * -1.0, cross(force, other_arm) - torque)
        else:
            _add_load(work.loads, len(work.motion) + inputs.tables.walls.links[-1 - second, WALL], force, torque)
    return load

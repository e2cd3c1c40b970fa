"""The work that contacts, joints and applied loads do on the named bodies in a substep."""

from hpcgran.backend import kernel, load_row
from hpcgran.dynamics.integration import load_work
from hpcgran.dynamics.named_bodies import NamedState
from hpcgran.solver.point_law import Points
from hpcgran.solver.work import WORK_SUMS, Resolution, average_body, work_at_point
from hpcgran.state import Array

from .joints import rows as r
from .joints.measures import rate
from .joints.rows import JointTables


@kernel(totals=(*WORK_SUMS, "sum"))
def multibody_work(
    _: int,
    state: NamedState,
    solved: Array,
    loads: Array,
    joints: JointTables,
    points: Points,
    impulse: Array,
    count: int,
    h: float,
    scale: Resolution,
    out: Array,
) -> tuple[float, ...]:
    """Return the fields of `Work` for `count` points and all joints.

    It is launched for one item. It writes the mean motion of every body to out[0], and that of the bodies which forces
    cannot move to out[1], where the others have none.
    """
    mean, driven = out[0], out[1]
    supplied = friction = impact = elastic = pressure = unresolved = hasty = energy = 0.0
    for i in range(len(mean)):
        energy += average_body(i, state.motion, solved, mean)
        supplied += load_work(mean, i, state.radius[i], loads, h)
        for column in range(mean.shape[1]):
            driven[i, column] = 0.0 if mean[i, 3] else mean[i, column]
    for k in range(count):
        own = work_at_point(
            points, k, impulse, load_row(mean, points.first[k]), load_row(mean, points.second[k]), scale
        )
        supplied, friction, impact, elastic = supplied + own[0], friction + own[1], impact + own[2], elastic + own[3]
        pressure, unresolved, hasty = pressure + own[4], unresolved + own[5], hasty + own[6]
    for row in range(len(joints.rows)):
        mode, applied = joints.rows[row, r.MODE], joints.work[row, r.IMPULSE]
        done = applied * rate(joints, mean, row) if mode != r.LOCK else 0.0
        supplied += (done if r.POSITION <= mode <= r.FORCE else 0.0) - applied * rate(joints, driven, row)
        friction -= done if mode == r.FRICTION else 0.0
        elastic -= done if mode == r.SPRING or mode == r.LIMIT else 0.0
    return supplied, friction, impact, elastic, pressure, unresolved, hasty, energy

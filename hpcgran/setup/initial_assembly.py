"""A machine at time 0: its joints closed, and its bodies checked for overlap."""

import numpy as np

from hpcgran.collision import manifold_points
from hpcgran.collision.shapes import RADIUS
from hpcgran.model.model import Model
from hpcgran.multibody.joints import rows as r
from hpcgran.multibody.system import MultibodySystem
from hpcgran.solver.bias import Stabilisation

from .overlap_check import DEEPEST, too_deep

_MOST_ROUNDS = 300
_CLOSED = 1e-7  # of a joint's scale


def _close_joints(model: Model, machine: MultibodySystem) -> None:
    """Newton's method, with contacts left out."""
    stabilisation = Stabilisation(model.dt, *[0.0] * 5)
    for _ in range(_MOST_ROUNDS):
        machine.look(0.0, model.dt)
        machine.manifold = manifold_points.ManifoldPoints(*(column[:0] for column in machine.manifold))
        machine.pose(0.0, 0.0, stabilisation, 0.0, None)
        machine.solve(20, 0.0, False)
        if not np.isfinite(machine.work.motion).all():
            break
        machine.shift(model.dt)
        if machine.errors[0] < _CLOSED:
            return
    part = machine.worst_joint()
    remedy = "check its points, axes, length and limits against the joints around it"
    raise model.scene.refusal(part.key, f"the assembly cannot close at '{part.name}'; {remedy}")


def assemble(model: Model) -> MultibodySystem:
    machine = MultibodySystem(model)
    work, tied = machine.link.work, [part.table for part in machine.joints.parts]
    limited = machine.link.rows[:, r.MODE] <= r.LIMIT
    if (
        any(getattr(table, "type", None) and table.points for table in tied)
        or ((work[:, r.LOW] > 0) | (work[:, r.HIGH] < 0))[limited].any()
    ):
        _close_joints(model, machine)
    machine.look(0.0, model.dt)
    found, radius = machine.manifold, machine.placed.places[:, RADIUS]
    first, second = found.links[:, manifold_points.FIRST], found.links[:, manifold_points.SECOND]
    depth = -found.values[:, manifold_points.GAP] / (
        2 * np.minimum(radius[first], radius[np.where(second < 0, first, second)])
    )
    if depth.max(initial=0) > DEEPEST:
        part, partner = machine.parts.placed[first[depth.argmax()]], int(found.partner[depth.argmax()])
        raise too_deep(model.scene, part.key, f"'{part.name}'", partner, depth.max())
    return machine

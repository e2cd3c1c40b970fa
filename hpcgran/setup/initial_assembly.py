"""Builds the multibody system at time 0: it closes the joints, and checks the bodies for overlap."""

import numpy as np

from hpcgran.collision.manifold_points import FIRST, GAP, SECOND
from hpcgran.model.model import Instant, Model
from hpcgran.multibody.joints import rows as r
from hpcgran.multibody.joints.building import Joints
from hpcgran.multibody.system import MultibodySystem

from .overlap_check import MAX_INITIAL_OVERLAP, too_deep


def _may_be_open(joints: Joints) -> bool:
    """Return whether a joint is given by two points, or has limits that exclude the pose in which it starts."""
    work, limited = joints.tables.work, joints.tables.rows[:, r.MODE] <= r.LIMIT
    two_points = any(getattr(part.table, "type", None) and part.table.points for part in joints.instances)
    return two_points or bool(((work[:, r.LOW] > 0) | (work[:, r.HIGH] < 0))[limited].any())


def initial_multibody(model: Model) -> MultibodySystem | None:
    """Return the multibody system at time 0, if it has named bodies. Raise `InputError` if they cannot start."""
    if not model.scene.has_bodies:
        return None
    multibody, start = MultibodySystem(model), Instant(0.0, model.dt, model.tables, model.host_tables)
    if _may_be_open(multibody.joints) and not multibody.close_joints(start):
        joint = multibody.joints.worst()
        remedy = "check its points, axes, length and limits against the joints around it"
        raise model.scene.input_error(joint.key, f"the assembly cannot close at '{joint.name}'; {remedy}")
    multibody.detect(start)
    found, radius = multibody.detector.manifold, multibody.bodies.radius
    first, second = found.links[:, FIRST], found.links[:, SECOND]
    depth = -found.values[:, GAP] / (2 * np.minimum(radius[first], radius[np.where(second < 0, first, second)]))
    if depth.max(initial=0) > MAX_INITIAL_OVERLAP:
        body, partner = multibody.bodies.instances[first[depth.argmax()]], int(found.partner[depth.argmax()])
        raise too_deep(model.scene, body.key, f"'{body.name}'", partner, depth.max())
    return multibody

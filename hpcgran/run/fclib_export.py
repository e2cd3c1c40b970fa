"""Expresses the coming step's contact problem as the sparse matrices of an FCLIB global problem."""

from typing import Any

import numpy as np
from scipy import sparse

from hpcgran.errors import InputError
from hpcgran.geometry.catalogue import SPHERE_INERTIA
from hpcgran.grains.sphere_pipeline import SpherePipeline
from hpcgran.grains.table import masses
from hpcgran.io.fclib import GlobalProblem
from hpcgran.step.stepper import Stepper
from hpcgran.step.system import System


def _local_arrays(stepper: Stepper) -> tuple[list[Any], list[Any]]:
    """Return the columns of this rank's bodies and of its contacts, on the host. The system is left as it was."""
    system = stepper.system
    assert isinstance(system.grains, SpherePipeline)
    device, bodies, neighbours = system.model.device, system.bodies, system.grains.neighbours
    flagged = device.xp.flatnonzero(neighbours.pairs.slot[: neighbours.size] > 0)
    stepper.assemble(system.time + system.h)
    problem, present = system.grains.problem, device.xp.flatnonzero(bodies.outlet == 0)
    contacts, slots = problem.contacts, neighbours.pairs.slot[flagged]
    ids = device.xp.concatenate([neighbours.ids, device.xp.full(neighbours.rows - len(neighbours.ids), -1)])
    body_columns = bodies.id[present], bodies.material[present], bodies.radius[present], problem.free[present]
    ends = ids[contacts.first[slots]], ids[contacts.second[slots]]
    wall_velocity = problem.free[contacts.second[slots], :3] * (ends[1] < 0)[:, None]
    contact_columns = *ends, contacts.normal.T[slots], contacts.bias[slots], contacts.friction[slots], wall_velocity
    system.detect()
    return [device.to_host(array) for array in body_columns], [device.to_host(array) for array in contact_columns]


def _contact_frames(normal: Any) -> Any:
    """Return the unit normal and two tangents of each contact, as the rows of a (contacts, 3, 3) array."""
    normal = normal / np.linalg.norm(normal, axis=1, keepdims=True)
    tangent = np.cross(normal, np.eye(3)[np.abs(normal).argmin(axis=1)])
    tangent /= np.linalg.norm(tangent, axis=1, keepdims=True)
    return np.stack([normal, tangent, np.cross(normal, tangent)], axis=1)


def _assemble(system: System, bodies: list[Any], contacts: list[Any]) -> GlobalProblem:
    order = np.argsort(bodies[0])
    ids, material, radius, free = (array[order] for array in bodies)
    order = np.lexsort((contacts[1], contacts[0]))
    first, second, normal, bias, friction, wall_velocity = (array[order] for array in contacts)
    mass = masses(system.model.scene, material, radius)[:, None]
    diagonal = np.hstack([mass, SPHERE_INERTIA * mass * radius[:, None] ** 2]).repeat(3, axis=1).ravel()
    velocity = np.hstack([free[:, :3], free[:, 4:7] / radius[:, None]]).ravel()

    frames, jacobian = _contact_frames(normal.astype(float)), sparse.coo_array((len(diagonal), 3 * len(first)))
    for sign, body in ((1, first), (-1, second)):
        contact = np.flatnonzero(body >= 0)
        index, frame = np.searchsorted(ids, body[contact]), frames[contact]
        values = np.dstack([sign * frame, np.cross(frame, frame[:, :1]) * radius[index, None, None]])
        places = 6 * index[:, None, None] + np.arange(6), 3 * contact[:, None, None] + np.arange(3)[:, None]
        rows, columns = (place.ravel() for place in np.broadcast_arrays(*places))
        jacobian = jacobian + sparse.coo_array((values.ravel(), (rows, columns)), shape=jacobian.shape)
    offset = (np.outer(bias, (1, 0, 0)) - np.einsum("cij,cj->ci", frames, wall_velocity)).ravel()
    return GlobalProblem(sparse.diags_array(diagonal), jacobian, diagonal * velocity, offset, friction.astype(float))


def global_problem(stepper: Stepper) -> GlobalProblem | None:
    """Return the coming step's contact problem in SI units on rank 0, and None on other ranks. Collective.

    Bodies are in order of id, each with its velocity and then its angular velocity.
    """
    system = stepper.system
    if system.multibody or not system.model.sphere_pipeline:
        contents = "spheres under friction and restitution, with no named bodies"
        raise InputError(f"an FCLIB problem is made only of {contents}")
    if (shares := system.model.world.gather_to_root(_local_arrays(stepper))) is None:
        return None
    bodies, contacts = ([*map(np.concatenate, zip(*part, strict=True))] for part in zip(*shares, strict=True))
    return _assemble(system, bodies, contacts)

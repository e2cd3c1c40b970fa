"""Applies a program's changes to velocities, tags and forces. Every rank passes the same values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hpcgran.errors import InputError, SimulationError
from hpcgran.io.frames import Frame
from hpcgran.participant import AppliedForces
from hpcgran.scene.table import MAX_MAGNITUDE, suggestion
from hpcgran.setup.limits import check_tags
from hpcgran.step.system import System

from . import views

ForceField = Callable[[Frame], Any]
"""A function that returns the forces on a frame's bodies, or a pair of their forces and torques."""


def look_up(name: str, known: dict[str, int], what: str) -> int:
    """Return `known[name]`, or raise an `InputError` that suggests a similar name.

    `what` is the kind of thing named.
    """
    if name not in known:
        raise InputError(f"no {what} is named '{name}'; {suggestion(str(name), list(known)[:100])}")
    return known[name]


def body_number(system: System, name: str) -> int:
    """Return the index of a named body among the named bodies."""
    return look_up(name, system.multibody.bodies.names if system.multibody else {}, "body")


def _find_owned(system: System, ids: Any, named: int = 0) -> tuple[Any, Any]:
    """Return where this rank's grains stand in `ids`, and their local indices. Collective.

    Every id must be that of a grain on some rank, except for the `named` ids that belong to named bodies.
    """
    bodies, device = system.bodies, system.model.device
    present = device.to_host(device.xp.where(bodies.outlet == 0, bodies.id, -1))
    _, places, index = np.intersect1d(ids, present, return_indices=True)
    if np.any(ids < 0) or system.model.world.total(len(index)) + named != len(ids):
        raise InputError("the ids must be distinct, and of bodies that are still in the scene")
    return places, device.xp.asarray(index)


def set_velocity(system: System, ids: Any, velocity: Any, angular_velocity: Any) -> None:
    """Set the velocities and angular velocities of bodies, where not None. `ids` holds ids or names. Collective."""
    first, multibody = system.model.scales.bodies, system.multibody
    ids = first + np.array([body_number(system, name) for name in ids.tolist()]) if ids.dtype.kind == "U" else ids
    given = {start: rows for start, rows in ((0, velocity), (4, angular_velocity)) if rows is not None}
    for rows in given.values():
        if np.shape(rows) not in ((3,), (len(ids), 3)) or not (np.abs(rows) <= MAX_MAGNITUDE).all():
            raise InputError(f"give one vector or {len(ids)} rows, of three finite numbers up to {MAX_MAGNITUDE:g}")
    named_ids = first + np.arange(multibody.bodies.count if multibody else 0)
    _, named, numbers = np.intersect1d(ids, named_ids, return_indices=True)
    if multibody and not multibody.bodies.free[numbers].all():
        raise InputError("a body that is fixed, or follows a path, cannot be given a velocity")
    bodies, (places, index) = system.bodies, _find_owned(system, ids, len(named))
    for start, rows in given.items():
        rows = np.broadcast_to(rows, (len(ids), 3))
        bodies.set_velocity(index, start, system.model.device.xp.asarray(rows[places]))
        if multibody:
            multibody.bodies.set_velocity(numbers, start, rows[named])
    system.detect()


def set_tags(system: System, ids: Any, tags: Any) -> None:
    """Give the grains with these ids one tag for all, or one for each. Collective."""
    tags = np.asarray(tags)
    whole_numbers = tags.shape in ((), (len(ids),)) and tags.dtype.kind in "iub"
    if not whole_numbers or np.any(np.abs(tags.astype(float)) > MAX_MAGNITUDE):
        raise InputError(f"give one tag or {len(ids)}, as whole numbers up to {MAX_MAGNITUDE:g}")
    check_tags(system.model.scene, set(np.unique(tags).tolist()))
    places, index = _find_owned(system, ids)
    system.bodies.set_tags(index, system.model.device.xp.asarray(np.broadcast_to(tags, len(ids))[places], "int32"))


def _evaluate(function: ForceField, frame: Frame, mass_unit: float) -> Any:
    """Return the force and torque that `function` gives each body of a frame, (n, 6), in mass units."""
    rows = np.zeros((len(frame), 6))
    if len(frame):
        result = function(frame)
        try:
            rows[:, :3], rows[:, 3:] = result if isinstance(result, tuple) and len(result) == 2 else (result, 0.0)
        except (ValueError, TypeError):
            raise InputError("an applied function must return forces as rows of three, or (forces, torques)") from None
    if not np.isfinite(rows).all():
        raise SimulationError("the applied function gave a force that is not a finite number")
    return rows / mass_unit


def applied_forces(function: ForceField) -> Callable[[System], AppliedForces]:
    """Wrap a user's force function as the collective function that `Stepper.apply` takes."""

    def forces(system: System) -> AppliedForces:
        world, xp, unit = system.model.world, system.model.device.xp, system.model.scales.mass_unit
        frames = views.owned_grains(system, system.time, -1), views.named_bodies(system, system.time, -1)
        own, named = world.on_every_rank(lambda: [_evaluate(function, frame, unit) for frame in frames])
        rows = xp.zeros((system.bodies.size, 6))
        rows[xp.flatnonzero(system.bodies.outlet == 0)] = xp.asarray(own)
        return AppliedForces(rows, named)

    return forces

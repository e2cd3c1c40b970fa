"""A program's changes to bodies, motors and forces. Every rank passes the same values. Collective."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hpcgran.errors import InputError, SimulationError
from hpcgran.io.frames import Frame
from hpcgran.participant import AppliedForces
from hpcgran.scene.table import MAX_MAGNITUDE, suggestion
from hpcgran.setup.plan import check_tags
from hpcgran.step.system import System

from . import views

ForceField = Callable[[Frame], Any]


def look_up(name: str, known: dict[str, int], what: str) -> int:
    if name not in known:
        raise InputError(f"no {what} is named '{name}'; {suggestion(str(name), list(known)[:100])}")
    return known[name]


def body_number(system: System, name: str) -> int:
    return look_up(name, system.multibody.bodies.names if system.multibody else {}, "body")


def _find(system: System, ids: Any, named: int = 0) -> tuple[Any, Any]:
    """The places in `ids` of the grains that this rank owns, and their indices. The rest must be named bodies."""
    bodies, device = system.bodies, system.model.device
    present = device.to_host(device.xp.where(bodies.outlet == 0, bodies.id, -1))
    _, places, index = np.intersect1d(ids, present, return_indices=True)
    if np.any(ids < 0) or system.model.world.total(len(index)) + named != len(ids):
        raise InputError("the ids must be distinct, and of bodies that are still in the scene")
    return places, device.xp.asarray(index)


def set_velocity(system: System, ids: Any, velocity: Any, angular_velocity: Any) -> None:
    """`ids` may be names instead."""
    first, multibody = system.model.scales.bodies, system.multibody
    ids = first + np.array([body_number(system, name) for name in ids.tolist()]) if ids.dtype.kind == "U" else ids
    given = {start: rows for start, rows in ((0, velocity), (4, angular_velocity)) if rows is not None}
    for rows in given.values():
        if np.shape(rows) not in ((3,), (len(ids), 3)) or not (np.abs(rows) <= MAX_MAGNITUDE).all():
            raise InputError(f"give one vector or {len(ids)} rows, of three finite numbers up to {MAX_MAGNITUDE:g}")
    _, named, numbers = np.intersect1d(
        ids, first + np.arange(multibody.bodies.count if multibody else 0), return_indices=True
    )
    if multibody and not multibody.bodies.free[numbers].all():
        raise InputError("a body that is fixed, or follows a path, cannot be given a velocity")
    bodies, (places, index) = system.bodies, _find(system, ids, len(named))
    for start, rows in given.items():
        rows = np.broadcast_to(rows, (len(ids), 3))
        bodies.set_velocity(index, start, system.model.device.xp.asarray(rows[places]))
        if multibody:
            multibody.bodies.set_velocity(numbers, start, rows[named])
    system.detect()


def set_tags(system: System, ids: Any, tags: Any) -> None:
    tags = np.asarray(tags)
    if (
        tags.shape not in ((), (len(ids),))
        or tags.dtype.kind not in "iub"
        or np.any(np.abs(tags.astype(float)) > MAX_MAGNITUDE)
    ):
        raise InputError(f"give one tag or {len(ids)}, as whole numbers up to {MAX_MAGNITUDE:g}")
    check_tags(system.model.scene, set(np.unique(tags).tolist()))
    places, index = _find(system, ids)
    system.bodies.set_tags(index, system.model.device.xp.asarray(np.broadcast_to(tags, len(ids))[places], "int32"))


def _evaluate(function: ForceField, frame: Frame, mass_unit: float) -> Any:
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
    """For `Stepper.apply`."""

    def forces(system: System) -> AppliedForces:
        model, xp = system.model, system.model.device.xp
        frames = views.owned_grains(system, system.time, -1), views.named_bodies(system, system.time, -1)
        own, named = model.world.on_every_rank(
            lambda: [_evaluate(function, each, model.scales.mass_unit) for each in frames]
        )
        rows = xp.zeros((system.bodies.size, 6))
        rows[xp.flatnonzero(system.bodies.outlet == 0)] = xp.asarray(own)
        return AppliedForces(rows, named)

    return forces

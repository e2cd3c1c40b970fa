"""A program's changes to bodies, by id, whichever rank owns them. Every rank passes the same values. Collective."""

from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.scene.table import LARGEST

from .plan import check_tags
from .system import System


def _find(system: System, ids: Any) -> tuple[Any, Any]:
    """The places in `ids` of the bodies that this rank owns, and their indices."""
    bodies, device = system.bodies, system.model.device
    present = device.to_host(device.xp.where(bodies.outlet == 0, bodies.id, -1))
    _, places, index = np.intersect1d(ids, present, return_indices=True)
    if np.any(ids < 0) or system.model.world.total(len(index)) != len(ids):
        raise InputError("the ids must be distinct, and of bodies that are still in the scene")
    return places, device.xp.asarray(index)


def set_velocity(system: System, ids: Any, velocity: Any, angular_velocity: Any) -> None:
    given = {start: rows for start, rows in ((0, velocity), (4, angular_velocity)) if rows is not None}
    for rows in given.values():
        if np.shape(rows) not in ((3,), (len(ids), 3)) or not (np.abs(rows) <= LARGEST).all():
            raise InputError(f"give one vector or {len(ids)} rows, of three finite numbers up to {LARGEST:g}")
    bodies, (places, index) = system.bodies, _find(system, ids)
    for start, rows in given.items():
        values = system.model.device.xp.asarray(np.broadcast_to(rows, (len(ids), 3))[places])
        bodies.motion[index, start : start + 3] = values * (bodies.radius[index][:, None] if start else 1)
    system.look()


def set_tags(system: System, ids: Any, tags: Any) -> None:
    tags = np.asarray(tags)
    if (
        tags.shape not in ((), (len(ids),))
        or tags.dtype.kind not in "iub"
        or np.any(np.abs(tags.astype(float)) > LARGEST)
    ):
        raise InputError(f"give one tag or {len(ids)}, as whole numbers up to {LARGEST:g}")
    check_tags(system.model.scene, set(np.unique(tags).tolist()))
    places, index = _find(system, ids)
    system.bodies.tag[index] = system.model.device.xp.asarray(np.broadcast_to(tags, len(ids))[places], "int32")

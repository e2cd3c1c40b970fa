"""Copies bodies and contacts into the form that users see: on the host, in SI units. Nothing here is collective."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from hpcgran_decomposition import wrap

from hpcgran.backend import kernel, set_vector, unsigned, vector
from hpcgran.collision import shapes
from hpcgran.collision.manifold_points import NAMED_KEY
from hpcgran.io.frames import BodyNames, BodyState, ContactForces, Frame, MeshLoads
from hpcgran.model.forces import densities, sphere_mass
from hpcgran.participant import LoadedContacts
from hpcgran.state import Array, Bodies
from hpcgran.step.system import System

_BLOCK = {"cpu": 1 << 15, "gpu": 1 << 20}
"""The number of bodies copied at a time. On a CPU, a block is written out while it is still in the cache."""
# Each field of a Frame has this shape of row and this type.
_COLUMNS = [((), "int64"), ((3,), float), ((4,), float), ((3,), float), ((3,), float), ((), float), ((), float)]
_COLUMNS += [((), "int32")] * 4


@kernel()
def _copy_columns(k: int, index: Array, bodies: Bodies, density: Array, out: tuple[Array, ...]) -> None:
    ids, position, orientation, velocity, spin, radius, mass, material, tag, passes, shape = out
    i = unsigned(index[k])
    ids[k], radius[k], material[k] = bodies.id[i], bodies.radius[i], bodies.material[i]
    tag[k], passes[k] = bodies.tag[i], bodies.passes[i]
    mass[k], shape[k] = sphere_mass(density[unsigned(material[k])], radius[k]), bodies.shape[i]
    set_vector(position, k, 0, vector(bodies.position, i, 0))
    set_vector(velocity, k, 0, vector(bodies.motion, i, 0))
    set_vector(spin, k, 0, vector(bodies.motion, i, 4) * (1 / radius[k]))
    for axis in range(4):
        orientation[k, axis] = bodies.orientation[i, axis]


def _grain_parts(system: System, time: float, step: int, whole: bool, by_id: bool) -> tuple[int, Iterator[Frame]]:
    """Return the number of this rank's grains, and an iterator over at least one frame of them.

    Each frame overwrites the one before. With `whole` there is only one, and with `by_id` the grains are sorted.
    """
    model, device, xp = system.model, system.model.device, system.model.device.xp
    present, density = xp.flatnonzero(system.bodies.outlet == 0), xp.asarray(densities(model.scene))
    present = present.take(xp.argsort(system.bodies.id.take(present))) if by_id else present
    size = max(len(present) if whole else min(len(present), _BLOCK[device.name]), 1)
    buffers = [xp.empty((size, *shape), kind) for shape, kind in _COLUMNS]

    def parts() -> Iterator[Frame]:
        for start in range(0, max(len(present), 1), size):
            index = present[start : start + size]
            out = tuple(buffer[: len(index)] for buffer in buffers)
            device.launch(_copy_columns, len(index), index, system.bodies, density, out)
            frame = _frame(system, time, step, map(device.to_host, out))
            wrap(frame.position, model.periods)
            yield frame

    return len(present), parts()


def _frame(system: System, time: float, step: int, columns: Any) -> Frame:
    names = BodyNames(system.model.scales.bodies, system.multibody.bodies.names if system.multibody else {})
    return dataclasses.replace(Frame(time, step, *columns), names=names)


def named_bodies(system: System, time: float, step: int) -> Frame:
    """Return a frame of all named bodies. Positions are not wrapped periodically, so that mechanisms stay whole."""
    if not (multibody := system.multibody):
        return Frame(time, step, *(np.zeros((0, *shape), kind) for shape, kind in _COLUMNS))
    now, parts = multibody.bodies.state, multibody.bodies
    material, kind = parts.labels[:, [shapes.MATERIAL, shapes.KIND]].T.astype(np.int32)
    vectors = now.position, now.orientation, now.motion[:, :3], now.motion[:, 4:7] / parts.radius[:, None]
    ids = np.arange(len(kind)) + system.model.scales.bodies
    columns = ids, *vectors, parts.radius, parts.mass, material, material, 0 * kind, kind
    return _frame(system, time, step, (column[:-1].copy() for column in columns))


def named_body(system: System, number: int) -> BodyState:
    """Return a copy of the state of the named body with this index."""
    assert system.multibody
    now, parts = system.multibody.bodies.state, system.multibody.bodies
    vectors = now.position[number].copy(), now.orientation[number].copy(), now.motion[number, :3].copy()
    spin = now.motion[number, 4:7] / parts.radius[number]
    return BodyState(system.model.scales.bodies + number, *vectors, spin, float(parts.mass[number]))


def owned_grains(system: System, time: float, step: int) -> Frame:
    """Return a frame of this rank's grains, in the order in which they are stored."""
    return next(_grain_parts(system, time, step, whole=True, by_id=False)[1])


def owned_parts(system: System, time: float, step: int, whole: bool = False) -> tuple[int, Iterator[Frame]]:
    """Return the number of this rank's bodies, and an iterator over frames of them. Rank 0 has the named bodies.

    Each frame of grains overwrites the one before. With `whole` the grains come in one frame, sorted by id.
    """
    count, parts = _grain_parts(system, time, step, whole, by_id=whole)
    if not system.multibody or system.model.world.rank:
        return count, parts
    return count + system.multibody.bodies.count, itertools.chain(parts, [named_bodies(system, time, step)])


def owned(system: System, time: float, step: int) -> Frame:
    """Return a frame of this rank's bodies, sorted by id. Rank 0 has the named bodies."""
    return Frame.merged(list(owned_parts(system, time, step, whole=True)[1]))


def _loaded_contacts(system: System, only_meshes: bool) -> LoadedContacts:
    parts = [each.loaded_contacts(only_meshes) for each in system.participants]
    found = LoadedContacts(*map(np.concatenate, zip(*parts, strict=True)))
    return found._replace(force=np.ascontiguousarray(found.force * system.model.scales.mass_unit, np.float32))


def owned_contacts(system: System) -> ContactForces:
    """Return this rank's contacts that carried a force in the last substep."""
    found, model = _loaded_contacts(system, False), system.model
    first_named = model.scales.bodies
    ids = (np.where(keys <= NAMED_KEY, first_named + NAMED_KEY - keys, keys) for keys in (found.first, found.second))
    wrap(found.point, model.periods)
    vectors = np.ascontiguousarray(found.point), np.ascontiguousarray(found.normal, np.float32), found.force
    return ContactForces._make((*ids, *vectors))


def mesh_loads(system: System) -> MeshLoads | None:
    """Return this rank's share of the forces on the triangles of mesh walls, or None if there is no such wall."""
    if not len(system.model.host_tables.walls.meshes):
        return None
    found = _loaded_contacts(system, True)
    return MeshLoads((-1 - found.second).astype(np.int32), found.triangle, -found.force)

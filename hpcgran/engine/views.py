"""The bodies and contacts as users see them: on the host, in SI units."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from hpcgran_decomposition import wrap

from hpcgran.backend import kernel, set_vector, unsigned, vector
from hpcgran.collision.walls import MERIDIANS, WALL
from hpcgran.io.frames import ContactForces, Frame
from hpcgran.state import Array, Bodies

from .forces import densities, sphere_mass
from .system import System

_BLOCK = {"cpu": 1 << 15, "gpu": 1 << 20}  # bodies at a time; a core's are written while still in its cache
_COLUMNS = [((), "int64"), ((3,), float), ((4,), float), ((3,), float), ((3,), float), ((), float), ((), float)]
_COLUMNS += [((), "int32")] * 3


@kernel()
def _describe(k: int, index: Array, bodies: Bodies, density: Array, out: tuple[Array, ...]) -> None:
    ids, position, orientation, velocity, spin, radius, mass, material, tag, passes = out
    i = unsigned(index[k])
    ids[k], radius[k], material[k], tag[k], passes[k] = (
        bodies.id[i], bodies.radius[i], bodies.material[i], bodies.tag[i], bodies.passes[i],
    )  # fmt: skip
    mass[k] = sphere_mass(density[unsigned(material[k])], radius[k])
    set_vector(position, k, 0, vector(bodies.position, i, 0))
    set_vector(velocity, k, 0, vector(bodies.motion, i, 0))
    set_vector(spin, k, 0, vector(bodies.motion, i, 4) * (1 / radius[k]))
    for axis in range(4):
        orientation[k, axis] = bodies.orientation[i, axis]


def owned_parts(system: System, time: float, step: int, whole: bool = False) -> tuple[int, Iterator[Frame]]:
    """The count of this rank's bodies, and at least one part of them. Each part overwrites the last."""
    model, device, xp = system.model, system.model.device, system.model.device.xp
    present, density = xp.flatnonzero(system.bodies.outlet == 0), xp.asarray(densities(model.scene))
    size = max(len(present) if whole else min(len(present), _BLOCK[device.name]), 1)
    buffers = [xp.empty((size, *shape), kind) for shape, kind in _COLUMNS]

    def parts() -> Iterator[Frame]:
        for start in range(0, max(len(present), 1), size):
            index = present[start : start + size]
            out = tuple(buffer[: len(index)] for buffer in buffers)
            device.launch(_describe, len(index), index, system.bodies, density, out)
            frame = Frame(time, step, *map(device.to_host, out))
            wrap(frame.position, model.periods)
            yield frame

    return len(present), parts()


def owned_contacts(system: System) -> ContactForces:
    """This rank's contacts that carried a force in the last substep."""
    model, near = system.model, system.near.near
    xp, pairs, to_host = model.device.xp, near.pairs, model.device.to_host
    loaded = near.loaded()
    first, second = pairs.first.take(loaded), pairs.second.take(loaded)
    on_wall = second >= len(near.ids)
    partner = near.ids.take(xp.where(on_wall, first, second))
    edges = pairs.feature.take(loaded)[on_wall] // MERIDIANS
    partner[on_wall] = -1 - model.surroundings.walls.links[:, WALL].take(edges)
    normal, probes = pairs.normal.take(loaded, axis=1).T, system.near.probes.take(first, axis=0)
    point: Any = to_host(system.near.anchors.take(first, axis=0) + probes[:, :3] - normal * probes[:, 7:])
    wrap(point, model.periods)
    force = to_host(pairs.force.take(loaded, axis=1).T) * model.scales.mass_unit
    vectors = (np.ascontiguousarray(each, np.float32) for each in (to_host(normal), force))
    return ContactForces(to_host(near.ids.take(first)), to_host(partner), point, *vectors)

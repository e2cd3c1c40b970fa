"""Finds free positions for new grains at an inlet. Every rank finds the same ones."""

import math
from typing import Any, Protocol

import numpy as np

from hpcgran.backend import kernel
from hpcgran.collision.broadphase import Triple
from hpcgran.grains.table import GrainTable, outer_radii
from hpcgran.model.model import Model
from hpcgran.scene import Inlet
from hpcgran.state import Array, Bodies

from .clearance import Obstacles, free_places

_PITCH_RATIO = 1.05  # The lattice's pitch is this many diameters.
_LAYERS = 3  # When the inlet's own layer is full, the layers behind it are tried.
_MAX_TRIES = 200_000


class GrainOwner(Protocol):
    """What circulation needs of the system that holds the grains. `step.system.System` implements it."""

    model: Model
    bodies: Bodies

    @property
    def obstacles(self) -> Obstacles: ...

    def add_grains(self, bodies: Bodies) -> None: ...

    def detect(self) -> None: ...


@kernel()
def _flag_in_box(i: int, bodies: Bodies, reaches: Array, low: Triple, high: Triple, flags: Array) -> None:
    inside, reach = bodies.outlet[i] == 0, bodies.radius[i] * reaches[bodies.shape[i]]
    for axis in range(3):
        inside = inside and low[axis] - reach < bodies.position[i, axis] < high[axis] + reach
    flags[i] = inside


def _lattice(inlet: Inlet, pitch: float, tries: int, random: np.random.Generator) -> Any:
    """Return points of a square lattice in the inlet's ring, in random order. Its origin is in the ring itself."""
    distance = np.sqrt(random.uniform(inlet.inner_radius**2, inlet.radius**2, tries))
    points = distance * np.exp(2j * math.pi * random.random(tries))
    snapped = np.unique(np.round((points - points[0]) / pitch)) * pitch + points[0]
    in_ring = (np.abs(snapped) >= inlet.inner_radius * (1 - 1e-12)) & (np.abs(snapped) <= inlet.radius * (1 + 1e-12))
    snapped = random.permutation(snapped[in_ring])
    return np.column_stack([snapped.real, snapped.imag, np.zeros(len(snapped))]) + inlet.centre


def _grains_in_box(model: Model, bodies: Bodies, low: Any, high: Any) -> tuple[Any, Any]:
    """Return the centres and bounding radii of the grains, from all ranks, that reach into a box. Collective."""
    device, periodic = model.device, list(map(bool, model.periods))
    ends = (tuple(np.where(periodic, sign * np.inf, end).tolist()) for sign, end in ((-1, low), (1, high)))
    flags = device.xp.empty(bodies.size, bool)
    device.launch(_flag_in_box, bodies.size, bodies, model.reaches, *ends, flags)
    index = device.xp.flatnonzero(flags)
    own = [device.to_host(array[index]) for array in (bodies.position, bodies.radius, bodies.shape)]
    position, radius, shape = map(np.concatenate, zip(*model.world.allgather(own), strict=True))
    return position, outer_radii(model.scene, radius, shape)


def free_sites(
    system: GrainOwner, inlet: Inlet, radius: float, wanted: int, others: GrainTable, random: np.random.Generator
) -> Any:
    """Return up to `wanted` centres for spheres of this radius, clear of bodies, walls and `others`. Collective."""
    model, pitch = system.model, 2 * radius * _PITCH_RATIO
    behind = -math.copysign(pitch, model.acceleration.z or inlet.velocity[2] or -1.0)
    tries = int(min(16 * wanted + 64, 4 * math.pi * (inlet.radius / pitch) ** 2 + 8, _MAX_TRIES))
    points = np.vstack([_lattice(inlet, pitch, tries, random) + (0, 0, k * behind) for k in range(_LAYERS)])
    position, radii = _grains_in_box(model, system.bodies, points.min(axis=0) - radius, points.max(axis=0) + radius)
    position = np.vstack([position, others.position])
    radii = np.concatenate([radii, outer_radii(model.scene, others.radius, others.shape)])
    return free_places(model.scene, system.obstacles, points, radius, position, radii, any(model.periods))[:wanted]

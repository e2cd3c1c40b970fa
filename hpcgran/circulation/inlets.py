"""Free places at an inlet. Every rank finds the same ones."""

import math
from typing import Any

import numpy as np

from hpcgran.backend import kernel
from hpcgran.grains.table import GrainTable, outer_radii
from hpcgran.model.model import Model
from hpcgran.scene import Inlet
from hpcgran.state import Array, Bodies

from .clearance import Obstacles, free_places

_LOOSENESS = 1.05  # the lattice's pitch over the diameter
_LAYERS = 3  # when the inlet's own is full, those behind it are tried
_MOST_TRIED = 200_000


@kernel()
def _near(
    i: int, bodies: Bodies, reaches: Array, low: tuple[float, ...], high: tuple[float, ...], flags: Array
) -> None:
    inside, reach = bodies.outlet[i] == 0, bodies.radius[i] * reaches[bodies.shape[i]]
    for axis in range(3):
        inside = inside and low[axis] - reach < bodies.position[i, axis] < high[axis] + reach
    flags[i] = inside


def _lattice(inlet: Inlet, pitch: float, tries: int, random: np.random.Generator) -> Any:
    """Points of a square lattice in the inlet's ring, in random order; or any one point, if the ring misses them."""
    distance = np.sqrt(random.uniform(inlet.inner_radius**2, inlet.radius**2, tries))
    points = distance * np.exp(2j * math.pi * random.random(tries))
    snapped = np.unique(np.round((points - points[0]) / pitch)) * pitch + points[0]
    snapped = snapped[
        (np.abs(snapped) >= inlet.inner_radius * (1 - 1e-12)) & (np.abs(snapped) <= inlet.radius * (1 + 1e-12))
    ]
    snapped = random.permutation(snapped)
    return np.column_stack([snapped.real, snapped.imag, np.zeros(len(snapped))]) + inlet.centre


def _nearby(model: Model, bodies: Bodies, low: Any, high: Any) -> tuple[Any, Any]:
    device, repeats = model.device, list(map(bool, model.periods))
    ends = (tuple(np.where(repeats, sign * np.inf, end).tolist()) for sign, end in ((-1, low), (1, high)))
    flags = device.xp.empty(bodies.size, bool)
    device.launch(_near, bodies.size, bodies, model.reaches, *ends, flags)
    index = device.xp.flatnonzero(flags)
    shares = model.world.allgather(
        [device.to_host(array[index]) for array in (bodies.position, bodies.radius, bodies.shape)]
    )
    position, radius, shape = map(np.concatenate, zip(*shares, strict=True))
    return position, outer_radii(model.scene, radius, shape)


def free_sites(
    model: Model,
    bodies: Bodies,
    obstacles: Obstacles,
    inlet: Inlet,
    radius: float,
    wanted: int,
    others: GrainTable,
    random: np.random.Generator,
) -> Any:
    """Up to `wanted` centres for spheres of this radius, clear of bodies, walls and `others`. Collective."""
    pitch = 2 * radius * _LOOSENESS
    behind = -math.copysign(pitch, model.acceleration.z or inlet.velocity[2] or -1.0)
    tries = int(min(16 * wanted + 64, 4 * math.pi * (inlet.radius / pitch) ** 2 + 8, _MOST_TRIED))
    points = np.vstack([_lattice(inlet, pitch, tries, random) + (0, 0, k * behind) for k in range(_LAYERS)])
    position, radii = _nearby(model, bodies, points.min(axis=0) - radius, points.max(axis=0) + radius)
    taken = (
        np.vstack([position, others.position]),
        np.concatenate([radii, outer_radii(model.scene, others.radius, others.shape)]),
    )
    return free_places(model.scene, obstacles, points, radius, *taken, among_themselves=any(model.periods))[:wanted]

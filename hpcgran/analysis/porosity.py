"""Porosity and packing fraction, from the volumes of the spheres themselves."""

import math
from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.io.frames import Frame
from hpcgran.scene import Scene

from . import volumes
from .container import Container, Table, mean_diameter, middles, ratio

_FINE, _WALL_ZONE = 12, 6  # rings to a diameter, within so many diameters of a wall
_MOST_SLICES = 20_000


def _slices(frame: Frame, container: Container, thickness: float) -> tuple[Any, Any, Any]:
    """Edges, and each slice's solid volume and whole volume."""
    z = container.local(frame.position, frame.time)[:, 2]
    low, high = (z - frame.radius).min(), (z + frame.radius).max()
    if container.wall:  # grains that have fallen out would only add empty slices
        heights = [height for _, height in container.wall.profile]
        low, high = np.clip([low, high], min(heights), max(heights))
    edges = low + thickness * np.arange(min(math.ceil((high - low) / thickness), _MOST_SLICES) + 1)
    nodes = (middles(edges) + side * thickness / math.sqrt(12) for side in (-1, 1))  # exact for a cone
    return (
        edges,
        volumes.in_slices(edges, z, frame.radius),
        sum(container.areas(frame, each) for each in nodes) * thickness / 2,
    )


def axial_porosity(frame: Frame, scene: Scene, vessel: str | None = None) -> Table:
    """`z` and `porosity`, in slices a tenth of a diameter thick."""
    edges, solid, whole = _slices(frame, Container(scene, vessel), mean_diameter(frame) / 10)
    return {"z": middles(edges), "porosity": 1 - ratio(solid, whole)}


def bulk(frame: Frame, container: Container) -> tuple[float, float]:
    """The heights between which the bed is dense and its vessel straight, less two diameters at each end."""
    diameter = mean_diameter(frame)
    edges, solid, whole = _slices(frame, container, diameter)
    fraction, runs, start = np.nan_to_num(ratio(solid, whole)), [(0.0, 0, 0)], 0
    dense = fraction > 0.85 * np.median(fraction[fraction > 0.3]) if np.any(fraction > 0.3) else fraction > 1
    for k in range(len(dense)):
        start = start if k and dense[k - 1] and math.isclose(whole[k], whole[k - 1], rel_tol=1e-6) else k
        runs += [(solid[start : k + 1].sum(), start, k + 1)] if dense[k] else []
    _, first, last = max(runs)
    if last - first < 3:
        raise InputError("it needs a dense bed at least three diameters deep between straight sides")
    margin = min(2 * diameter, (edges[last] - edges[first]) / 4)
    return float(edges[first] + margin), float(edges[last] - margin)


def packing_fraction(frame: Frame, scene: Scene, vessel: str | None = None) -> Table:
    """One row: the `packing_fraction` of the bulk, from wall to wall, and the heights `low` and `high` of its ends."""
    container = Container(scene, vessel)
    low, high = ends = np.array(bulk(frame, container))
    solid = volumes.in_slices(ends, container.local(frame.position, frame.time)[:, 2], frame.radius)
    return {
        "packing_fraction": solid / container.areas(frame, middles(ends)) / (high - low),
        "low": ends[:1],
        "high": ends[1:],
    }


def radial_porosity(frame: Frame, scene: Scene, vessel: str | None = None) -> Table:
    """`r`, `from_wall` in diameters from the outer wall, and `porosity`, over the bulk."""
    container, diameter = Container(scene, vessel), mean_diameter(frame)
    r, z = container.cylindrical(frame.position, frame.time)
    low, high = bulk(frame, container)
    inner, outer = container.radii((low + high) / 2)
    edges = np.linspace(outer, inner, max(round((outer - inner) / diameter * _FINE), 1) + 1)
    near = np.minimum(outer - edges, edges - inner if inner else np.inf) < _WALL_ZONE * diameter
    near[::_FINE] = near[-1] = True
    edges = edges[near][::-1]
    solid = volumes.in_rings(edges, r, z, frame.radius, low, high)
    porosity = 1 - solid / (math.pi * np.diff(edges**2) * (high - low))
    return {"r": middles(edges), "from_wall": (outer - middles(edges)) / diameter, "porosity": porosity}


def de_klerk(from_wall: Any, bulk_porosity: float) -> Any:
    """De Klerk's fit of 2003, for spheres of one size."""
    waves = 0.29 * np.exp(-0.6 * from_wall) * np.cos(2.3 * math.pi * (from_wall - 0.16)) + 0.15 * np.exp(
        -0.9 * from_wall
    )
    return np.where(from_wall <= 0.637, 2.14 * from_wall**2 - 2.53 * from_wall + 1, bulk_porosity + waves)

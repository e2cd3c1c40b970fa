"""Porosity and packing fraction, from the volume of each sphere that lies in a slice or ring."""

import math
from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.io.frames import Frame
from hpcgran.scene import Scene

from . import volumes
from .container import Container, Table, mean_diameter, midpoints, ratio

_RINGS_PER_DIAMETER = 12  # This holds near a wall. Further in, each ring is a diameter wide.
_WALL_ZONE = 6  # The fine rings extend this many diameters from a wall.
_MAX_SLICES = 20_000


def _slices(frame: Frame, container: Container, thickness: float) -> tuple[Any, Any, Any]:
    """Return the edges of horizontal slices through the bed, and each slice's solid volume and total volume."""
    z = container.in_vessel_frame(frame.position, frame.time)[:, 2]
    low, high = (z - frame.radius).min(), (z + frame.radius).max()
    if container.wall:  # Grains that have fallen out of the vessel would only add empty slices.
        heights = [height for _, height in container.wall.profile]
        low, high = np.clip([low, high], min(heights), max(heights))
    edges = low + thickness * np.arange(min(math.ceil((high - low) / thickness), _MAX_SLICES) + 1)
    # Two-point Gauss quadrature of the cross-section is exact for a cone.
    nodes = (midpoints(edges) + side * thickness / math.sqrt(12) for side in (-1, 1))
    total = sum(container.areas(frame, each) for each in nodes) * thickness / 2
    return edges, volumes.in_slices(edges, z, frame.radius), total


def axial_porosity(frame: Frame, scene: Scene, vessel: str | None = None) -> Table:
    """Return the `porosity` against the height `z` in m, in horizontal slices a tenth of a diameter thick."""
    edges, solid, total = _slices(frame, Container(scene, vessel), mean_diameter(frame) / 10)
    return {"z": midpoints(edges), "porosity": 1 - ratio(solid, total)}


def bulk_heights(frame: Frame, container: Container) -> tuple[float, float]:
    """Return the lower and upper height of the bulk, in m in the vessel's frame.

    The bulk is where the bed is dense and the vessel straight. Two diameters are trimmed from each end, or a quarter of
    the depth if that is less. A bed that is too shallow raises `InputError`.
    """
    diameter = mean_diameter(frame)
    edges, solid, total = _slices(frame, container, diameter)
    fraction, stretches, start = np.nan_to_num(ratio(solid, total)), [(0.0, 0, 0)], 0
    dense = fraction > 0.85 * np.median(fraction[fraction > 0.3]) if np.any(fraction > 0.3) else fraction > 1
    # Of the stretches of dense slices with one cross-section, the bulk is the one that holds the most solid.
    for k in range(len(dense)):
        start = start if k and dense[k - 1] and math.isclose(total[k], total[k - 1], rel_tol=1e-6) else k
        stretches += [(solid[start : k + 1].sum(), start, k + 1)] if dense[k] else []
    _, first, last = max(stretches)
    if last - first < 3:
        raise InputError("it needs a dense bed at least three diameters deep between straight sides")
    trim = min(2 * diameter, (edges[last] - edges[first]) / 4)
    return float(edges[first] + trim), float(edges[last] - trim)


def packing_fraction(frame: Frame, scene: Scene, vessel: str | None = None) -> Table:
    """Return the packing fraction of the bulk, from wall to wall, as a table of one row.

    The columns are `packing_fraction`, and the heights `low` and `high` of the bulk's ends in m.
    """
    container = Container(scene, vessel)
    low, high = ends = np.array(bulk_heights(frame, container))
    solid = volumes.in_slices(ends, container.in_vessel_frame(frame.position, frame.time)[:, 2], frame.radius)
    fraction = solid / container.areas(frame, midpoints(ends)) / (high - low)
    return {"packing_fraction": fraction, "low": ends[:1], "high": ends[1:]}


def radial_porosity(frame: Frame, scene: Scene, vessel: str | None = None) -> Table:
    """Return the porosity of the bulk in rings about a revolved vessel's axis, from the inside outwards.

    `r` is a ring's middle radius in m, `from_wall` is its distance from the outer wall in mean diameters, and
    `porosity` is its void fraction.
    """
    container, diameter = Container(scene, vessel), mean_diameter(frame)
    r, z = container.cylindrical(frame.position, frame.time)
    low, high = bulk_heights(frame, container)
    inner, outer = container.radii((low + high) / 2)
    edges = np.linspace(outer, inner, max(round((outer - inner) / diameter * _RINGS_PER_DIAMETER), 1) + 1)
    keep = np.minimum(outer - edges, edges - inner if inner else np.inf) < _WALL_ZONE * diameter
    keep[::_RINGS_PER_DIAMETER] = keep[-1] = True
    edges = edges[keep][::-1]
    solid = volumes.in_rings(edges, r, z, frame.radius, low, high)
    porosity = 1 - solid / (math.pi * np.diff(edges**2) * (high - low))
    return {"r": midpoints(edges), "from_wall": (outer - midpoints(edges)) / diameter, "porosity": porosity}


def de_klerk(from_wall: Any, bulk_porosity: float) -> Any:
    """Return the porosity `from_wall` diameters from a wall, by de Klerk's correlation (2003) for equal spheres."""
    waves = 0.29 * np.exp(-0.6 * from_wall) * np.cos(2.3 * math.pi * (from_wall - 0.16))
    waves += 0.15 * np.exp(-0.9 * from_wall)
    return np.where(from_wall <= 0.637, 2.14 * from_wall**2 - 2.53 * from_wall + 1, bulk_porosity + waves)

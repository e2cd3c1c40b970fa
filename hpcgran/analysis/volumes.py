"""The volume of a set of spheres that lies in each of a set of horizontal slices or coaxial rings."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


def _cap_volume(height: Any, radius: Any) -> Any:
    """Return the volume of a sphere that lies below `height`, which is measured from its centre."""
    height = np.clip(height, -radius, radius)
    return math.pi / 3 * (height + radius) ** 2 * (2 * radius - height)


def _binned(edges: Any, centre: Any, radius: Any, whole: Any, part: Callable[[Any, Any], Any]) -> Any:
    """Return the spheres' volume in each bin between ascending `edges`.

    `centre` is each sphere's coordinate across the bins, and `whole` is its volume. `part(indices, positions)` returns
    the volume of some spheres on the low side of an edge that cuts each.
    """
    edge, stop = np.searchsorted(edges, centre - radius, "right"), np.searchsorted(edges, centre + radius)
    before = np.cumsum(np.bincount(stop, whole, len(edges) + 1))[:-1]
    cut = np.flatnonzero(edge < stop)
    while len(cut):
        before += np.bincount(edge[cut], part(cut, edges[edge[cut]]), len(edges))
        edge[cut] += 1
        cut = cut[edge[cut] < stop[cut]]
    return np.diff(before)


def in_slices(edges: Any, z: Any, radius: Any) -> Any:
    """Return the volume of the spheres in each horizontal slice between ascending `edges`, in m³."""
    whole = _cap_volume(radius, radius)
    return _binned(edges, z, radius, whole, lambda k, level: _cap_volume(level - z[k], radius[k]))


def _lens_area(a: Any, b: Any, distance: Any) -> Any:
    """Return the area common to two discs of radii `a` and `b`, whose centres are `distance` apart."""
    distance = np.maximum(distance, 1e-12 * (a + b) + 1e-100)
    along = (distance * distance + a * a - b * b) / (2 * distance)  # This is from the first centre to the chord.
    half = np.sqrt(np.maximum(a * a - along * along, 0))
    return a * a * np.arctan2(half, along) + b * b * np.arctan2(half, distance - along) - distance * half


def _in_cylinder(cylinder: Any, r: Any, radius: Any, low: Any, high: Any) -> Any:
    """Return the volume of each sphere inside a vertical cylinder of radius `cylinder`, between two heights.

    `r` is the centre's distance from the axis, and `low` and `high` are measured from the centre. The caps that the
    cylinder does not cut are exact. The rest is a Gauss quadrature over exact horizontal sections.
    """

    def slab(section_radius: Any) -> tuple[Any, Any]:
        """Return the heights between which the sphere's horizontal section is wider than `section_radius`."""
        half = np.sqrt(np.maximum(radius**2 - section_radius**2, 0))
        return np.clip(-half, low, high), np.clip(half, low, high)

    (start, stop), (first, last) = slab(cylinder - r), slab(cylinder + r)
    caps = _cap_volume(high, radius) - _cap_volume(stop, radius) + _cap_volume(start, radius) - _cap_volume(low, radius)
    volume = caps * (r < cylinder) + math.pi * cylinder**2 * (last - first)
    for a, b in ((start, first), (last, stop)):
        # Substituting a sine for the height smooths the integrand at both ends.
        for angle, weight in zip(_NODES * math.pi / 2, _WEIGHTS * math.pi / 4, strict=True):
            z = (a + b) / 2 + (b - a) / 2 * math.sin(angle)
            section = np.sqrt(np.maximum(radius**2 - z * z, 0))
            volume += weight * math.cos(angle) * (b - a) * _lens_area(section, cylinder, r)
    return volume


def in_rings(edges: Any, r: Any, z: Any, radius: Any, low: float, high: float) -> Any:
    """Return the volume of the spheres in each ring between the ascending radii `edges`, in m³.

    The rings extend from height `low` to `high`. `r` is each centre's distance from the axis, and `z` its height.
    """
    r, z, radius = (each[(z + radius > low) & (z - radius < high)] for each in (r, z, radius))
    bottom, top = low - z, high - z
    whole = _cap_volume(top, radius) - _cap_volume(bottom, radius)
    return _binned(edges, r, radius, whole, lambda k, edge: _in_cylinder(edge, r[k], radius[k], bottom[k], top[k]))

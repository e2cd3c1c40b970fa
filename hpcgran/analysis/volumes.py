"""How much of some spheres lies in each of a set of slices or rings."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)


def _below(height: Any, radius: Any) -> Any:
    """The volume of a sphere below a height, which is counted from its centre."""
    height = np.clip(height, -radius, radius)
    return math.pi / 3 * (height + radius) ** 2 * (2 * radius - height)


def _binned(edges: Any, centre: Any, radius: Any, whole: Any, part: Callable[[Any, Any], Any]) -> Any:
    """From `part(spheres, edges)`, the volumes on the low side of edges that cut them."""
    edge, stop = np.searchsorted(edges, centre - radius, "right"), np.searchsorted(edges, centre + radius)
    before = np.cumsum(np.bincount(stop, whole, len(edges) + 1))[:-1]
    cut = np.flatnonzero(edge < stop)
    while len(cut):
        before += np.bincount(edge[cut], part(cut, edges[edge[cut]]), len(edges))
        edge[cut] += 1
        cut = cut[edge[cut] < stop[cut]]
    return np.diff(before)


def in_slices(edges: Any, z: Any, radius: Any) -> Any:
    return _binned(edges, z, radius, _below(radius, radius), lambda k, level: _below(level - z[k], radius[k]))


def _lens(a: Any, b: Any, apart: Any) -> Any:
    """The area that two discs share."""
    apart = np.maximum(apart, 1e-12 * (a + b) + 1e-100)
    along = (apart * apart + a * a - b * b) / (2 * apart)  # from the first centre to the common chord
    half = np.sqrt(np.maximum(a * a - along * along, 0))
    return a * a * np.arctan2(half, along) + b * b * np.arctan2(half, apart - along) - apart * half


def _in_cylinder(cylinder: Any, r: Any, radius: Any, low: Any, high: Any) -> Any:
    """Between two heights, which are counted from each centre. Sections are exact, and so are the uncut caps."""

    def span(reach: Any) -> tuple[Any, Any, Any]:
        """The heights at which a section's radius is more than `reach`."""
        half = np.sqrt(np.maximum(radius**2 - reach**2, 0))
        return np.clip(-half, low, high), np.clip(half, low, high), half

    (start, stop, _), (first, last, _) = span(cylinder - r), span(cylinder + r)
    caps = _below(high, radius) - _below(stop, radius) + _below(start, radius) - _below(low, radius)
    volume = caps * (r < cylinder) + math.pi * cylinder**2 * (last - first)
    for a, b in ((start, first), (last, stop)):
        for angle, weight in zip(_NODES * math.pi / 2, _WEIGHTS * math.pi / 4, strict=True):  # a sine smooths the ends
            z = (a + b) / 2 + (b - a) / 2 * math.sin(angle)
            volume += weight * math.cos(angle) * (b - a) * _lens(np.sqrt(np.maximum(radius**2 - z * z, 0)), cylinder, r)
    return volume


def in_rings(edges: Any, r: Any, z: Any, radius: Any, low: float, high: float) -> Any:
    """Between two heights. `r` is each centre's distance from the axis."""
    r, z, radius = (each[(z + radius > low) & (z - radius < high)] for each in (r, z, radius))
    whole = _below(high - z, radius) - _below(low - z, radius)
    return _binned(
        edges, r, radius, whole, lambda k, edge: _in_cylinder(edge, r[k], radius[k], low - z[k], high - z[k])
    )

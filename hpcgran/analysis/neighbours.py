"""Measures of a bed's local structure: the coordination number and the pair correlation function."""

import math
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from hpcgran.backend import Cpu
from hpcgran.collision.broadphase import find_pairs
from hpcgran.errors import InputError
from hpcgran.io.frames import Frame
from hpcgran.scene import Scene

from .container import Container, Table, mean_diameter, midpoints
from .porosity import bulk_heights

_CONTACT_GAP = 4  # This is in overlap tolerances, because a loaded contact keeps its load across a gap of up to three.
_MAX_DISTANCE, _BINS_PER_DIAMETER = 4.0, 50  # The pair correlation's range in diameters, and its resolution.
_MAX_CENTRES = 10_000  # Neighbours are counted around at most this many grains.


def near_pairs(frame: Frame, scene: Scene, gap: float) -> tuple[Any, Any]:
    """Return the pairs of grains whose gap is less than `gap` diameters, as two arrays of rows in the frame."""
    sides = np.zeros(len(frame), np.uint8)
    pairs = find_pairs(Cpu(), frame.position, frame.radius * (1 + gap), sides, scene.domain.periodic.lengths)
    return pairs.first, pairs.second


def _depth_in_bulk(frame: Frame, container: Container) -> Any:
    """Return the distance in m from each grain's centre to the nearest side or end of the bulk, negative outside."""
    (low, high), z = bulk_heights(frame, container), container.in_vessel_frame(frame.position, frame.time)[:, 2]
    return np.minimum(container.clearance(frame, (low + high) / 2), np.minimum(z - low, high - z))


def coordination(frame: Frame, scene: Scene, vessel: str | None = None) -> Table:
    """Return the distribution of the coordination number, for the grains of the bulk that touch no wall.

    `share` is the fraction of those grains that have each number of `contacts` with other grains. A gap of less than
    four overlap tolerances counts as a contact.
    """
    interior = _depth_in_bulk(frame, Container(scene, vessel)) > 1.2 * frame.radius
    if not interior.any():
        raise InputError("it needs grains that touch no wall")
    ends = np.concatenate(near_pairs(frame, scene, _CONTACT_GAP * scene.solver.overlap_tolerance))
    counts = np.bincount(np.bincount(ends, minlength=len(frame))[interior])
    return {"contacts": np.arange(len(counts)), "share": counts / interior.sum()}


def pair_correlation(frame: Frame, scene: Scene, vessel: str | None = None) -> Table:
    """Return the pair correlation function `g` against the `distance` between centres, in mean diameters.

    It extends to four diameters, or less in a small bed. Neighbours are counted only around grains that lie deeper in
    the bulk than that, so the walls and the free surface do not bias it.
    """
    depth, diameter = _depth_in_bulk(frame, Container(scene, vessel)), mean_diameter(frame)
    cutoff = min(_MAX_DISTANCE, 0.7 * depth.max() / diameter)
    if cutoff < 1.2:
        raise InputError("it needs a bed that is at least four diameters wide and deep")
    centres = np.flatnonzero(depth > cutoff * diameter)
    centres = centres[np.linspace(0, len(centres) - 1, min(len(centres), _MAX_CENTRES)).astype(int)]
    # The bins are offset by a half, so that touching grains of one size fall in the middle of one.
    edges = (np.arange(math.floor(cutoff * _BINS_PER_DIAMETER)) + 0.5) / _BINS_PER_DIAMETER
    tree = cKDTree(frame.position / diameter, balanced_tree=False, compact_nodes=False)
    counts = np.diff(cKDTree(tree.data[centres]).count_neighbors(tree, edges, cumulative=False).cumsum())
    # The number density is that of the ball around a centre, averaged over one period of g's oscillation.
    within = 1 + np.cumsum(counts) / len(centres)
    density = np.mean((within / (4 / 3 * math.pi * edges[1:] ** 3))[-round(0.85 * _BINS_PER_DIAMETER) :])
    g = counts / len(centres) / (4 / 3 * math.pi * np.diff(edges**3)) / density
    return {"distance": midpoints(edges), "g": g}

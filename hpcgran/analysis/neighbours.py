"""Which grains touch, and how they are arranged around each other."""

import math
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from hpcgran.backend import Cpu
from hpcgran.collision.broadphase import find_pairs
from hpcgran.errors import InputError
from hpcgran.io.frames import Frame
from hpcgran.scene import Scene

from .container import Container, Table, mean_diameter, middles
from .porosity import bulk

_TOUCHING = 4  # overlap tolerances: a loaded contact keeps its load across a gap of up to three
_RANGE, _BINS, _CENTRES = 4.0, 50, 10_000  # diameters; bins to a diameter; grains around which to count


def near_pairs(frame: Frame, scene: Scene, gap: float) -> tuple[Any, Any]:
    """The rows of the grains that are within `gap` diameters of each other."""
    sides = np.zeros(len(frame), np.uint8)
    found = find_pairs(Cpu(), frame.position, frame.radius * (1 + gap), sides, scene.domain.periodic.lengths)
    return found.first, found.second


def _depth_in_bulk(frame: Frame, container: Container) -> Any:
    """How far each centre is from the sides and from the ends of the bulk."""
    (low, high), z = bulk(frame, container), container.local(frame.position, frame.time)[:, 2]
    return np.minimum(container.clearance(frame, (low + high) / 2), np.minimum(z - low, high - z))


def coordination(frame: Frame, scene: Scene, vessel: str | None = None) -> Table:
    """The `share` of the grains that have each number of `contacts`, in the bulk and away from its sides."""
    inner = _depth_in_bulk(frame, Container(scene, vessel)) > 1.2 * frame.radius
    if not inner.any():
        raise InputError("it needs grains that touch no wall")
    ends = np.concatenate(near_pairs(frame, scene, _TOUCHING * scene.solver.overlap_tolerance))
    counts = np.bincount(np.bincount(ends, minlength=len(frame))[inner])
    return {"contacts": np.arange(len(counts)), "share": counts / inner.sum()}


def pair_correlation(frame: Frame, scene: Scene, vessel: str | None = None) -> Table:
    """`g` against `distance` in mean diameters, around grains that are further than that from the bulk's edges."""
    depth, diameter = _depth_in_bulk(frame, Container(scene, vessel)), mean_diameter(frame)
    reach = min(_RANGE, 0.7 * depth.max() / diameter)
    if reach < 1.2:
        raise InputError("it needs a bed that is at least four diameters wide and deep")
    centres = np.flatnonzero(depth > reach * diameter)
    centres = centres[np.linspace(0, len(centres) - 1, min(len(centres), _CENTRES)).astype(int)]
    edges = (np.arange(math.floor(reach * _BINS)) + 0.5) / _BINS  # touching grains of one size lie mid-bin
    tree = cKDTree(frame.position / diameter, balanced_tree=False, compact_nodes=False)
    counts = np.diff(cKDTree(tree.data[centres]).count_neighbors(tree, edges, cumulative=False).cumsum())
    # The density is that of the ball around a centre, averaged over one wave of g.
    within = 1 + np.cumsum(counts) / len(centres)
    density = np.mean((within / (4 / 3 * math.pi * edges[1:] ** 3))[-round(0.85 * _BINS) :])
    return {"distance": middles(edges), "g": counts / len(centres) / (4 / 3 * math.pi * np.diff(edges**3)) / density}

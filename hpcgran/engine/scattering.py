"""Loose starting places for the grains that will be poured.

A vessel is tiled with cubic cells a little wider than the largest grain. Each cell takes one large grain or
several small ones of one table, and the tables get their cells at random, so they are mixed. Every layer is
shifted and every grain nudged, so that the bed does not inherit the lattice.
"""

import math
from typing import Any

import numpy as np

from hpcgran.backend import Cpu
from hpcgran.collision.broadphase import find_pairs
from hpcgran.collision.walls import tabulate
from hpcgran.errors import InputError
from hpcgran.scene import Scene

from .grains import Spheres
from .overlap_check import lengths, touching_walls
from .vessels import Vessel

_LOOSENESS = 1.13  # a grain's cell over its diameter; at 1.06 the settled bed still shows the lattice
_DENSEST = 0.64  # no poured bed of one size packs closer
_BATCH = 200_000  # cells tried at once
_MOST_EMPTY = 20_000  # layers above the top, without a free cell, before giving up


def too_many(scene: Scene, vessel: Vessel, fit: str) -> InputError:
    return scene.refusal(vessel.key, f"{fit} of the grains fit in '{vessel.name}'; pour fewer, or enlarge it")


def _layers(vessel: Vessel, side: float, first: int, count: int, random: np.random.Generator) -> Any:
    """The centres of some layers of cells within the vessel's bounding box."""
    across = np.maximum((vessel.high - vessel.low) // side, 1).astype(int)
    slack = vessel.high - vessel.low - across * side
    corner = vessel.low + np.where(slack > 0, random.random((count, 2)), 0.5) * slack
    flat = corner[:, None] + (np.indices(across).reshape(2, -1).T + 0.5) * side
    height = np.repeat(vessel.bottom + (first + np.arange(count) + 0.5) * side, flat.shape[1])
    return np.column_stack([flat.reshape(-1, 2), height])


def _free_cells(
    scene: Scene,
    vessel: Vessel,
    side: float,
    reach: float,
    wanted: int,
    taken: Spheres,
    random: np.random.Generator,
) -> Any:
    """Up to `wanted` of the lowest cells in which a sphere of radius `reach` meets nothing."""
    walls = tabulate(Cpu(), [*scene.walls, *vessel.props], list(scene.materials))
    per_layer = math.prod(np.maximum((vessel.high - vessel.low) // side, 1))
    if per_layer > 100 * max(_BATCH, wanted):
        raise scene.refusal(
            vessel.key, f"'{vessel.name}' is too wide for so few grains; check the units, or give positions"
        )
    found, count, layer, empty = [np.zeros((0, 3))], 0, 0, 0
    while count < wanted and empty < _MOST_EMPTY and (vessel.open or vessel.bottom + layer * side < vessel.top):
        layers = math.ceil(min(_BATCH, max(2 * wanted, 1000)) / per_layer)
        cells = _layers(vessel, side, layer, layers, random)
        cells = cells[vessel.holds(cells)]
        cells = np.delete(cells, touching_walls(walls, cells, np.full(len(cells), reach))[0], axis=0)
        if len(taken.id) and len(cells):
            position, radius = (
                np.vstack([cells, taken.position]),
                np.r_[np.full(len(cells), reach), taken.radius],
            )
            kind = np.where(np.arange(len(radius)) < len(cells), 1, 2).astype(np.uint8)  # only unlike pairs
            pairs = find_pairs(Cpu(), position, radius, kind, lengths(scene))
            cells = np.delete(cells, np.minimum(pairs.first, pairs.second), axis=0)
        found.append(cells)
        count, layer = count + len(cells), layer + layers
        empty = (
            0
            if len(cells)
            else empty + layers * (vessel.bottom + layer * side > min(vessel.top, vessel.bottom + 1e3 * side))
        )
    cells = np.vstack(found)
    return cells[np.lexsort((random.random(len(cells)), cells[:, 2]))[:wanted]]


def scatter(scene: Scene, vessel: Vessel, first_ids: list[int], taken: Spheres, random: np.random.Generator) -> Spheres:
    """Every table that fills `vessel`, clear of its walls and of the spheres in `taken`."""
    tables = [(k, grains) for k, grains in enumerate(scene.grains) if grains.fill == vessel.name]
    counts = np.array([grains.count for _, grains in tables])
    diameters = np.array([grains.diameter for _, grains in tables])
    densest = _DENSEST if diameters.max() < 2 * diameters.min() else 1.0
    if (room := densest * vessel.volume() / (math.pi / 6 * counts @ diameters**3)) < 1:
        raise too_many(scene, vessel, f"at most {int(room * counts.sum()):,}")
    side = _LOOSENESS * diameters.max()
    splits = (diameters.max() / diameters + 1e-9).astype(int)
    needed = -(-counts // splits**3)
    # Grains stay within a sphere about the cell's centre: a snug one for a single grain, else the cell's own.
    reach = side / 2 * (1 - 1e-9) if splits.max() == 1 else side / 2 * math.sqrt(3)
    reach = min(reach, min(vessel.high - vessel.low) / 2 * (1 - 1e-9)) if splits.max() == 1 else reach
    cells = _free_cells(scene, vessel, side, max(reach, diameters.max() / 2), needed.sum(), taken, random)
    if len(cells) < needed.sum():
        raise too_many(scene, vessel, f"before they settle, only {counts.sum() * len(cells) // needed.sum():,}")
    parts = []
    shares = np.split(random.permutation(cells), np.cumsum(needed)[:-1])
    for (k, grains), count, diameter, split, centres in zip(tables, counts, diameters, splits, shares, strict=True):
        cell, place = np.divmod(np.arange(count), split**3)
        offsets = ((np.stack(np.unravel_index(place, (split,) * 3), axis=1) + 0.5) / split - 0.5) * side
        nudge = random.normal(size=(count, 3))
        nudge *= max(min(side / split / 2, reach) - diameter / 2, 0) / np.linalg.norm(nudge, axis=1, keepdims=True)
        material = list(scene.materials).index(grains.material)
        parts.append(
            Spheres.at_rest(first_ids[k] + np.arange(count), material, diameter / 2, centres[cell] + offsets + nudge)
        )
    return Spheres.joined(parts)

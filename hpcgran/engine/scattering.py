"""Loose starting places for the grains that will be poured.

Grains of like size share a cubic lattice, a little wider than they are. The largest take cells at random up to
some height, and smaller ones take the cells of their own lattice that are left, so the mixture is even and as
dense as it can be. Every layer is shifted and every grain nudged, so that the bed does not inherit a lattice.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from hpcgran_decomposition import wrap

from hpcgran.backend import Cpu
from hpcgran.collision.broadphase import find_pairs
from hpcgran.collision.walls import tabulate
from hpcgran.errors import InputError
from hpcgran.scene import Scene

from .grains import Spheres
from .overlap_check import lengths, touching_walls
from .vessels import Vessel

_LOOSENESS = 1.13  # a grain's cell over its diameter; at 1.06 the settled bed still shows the lattice
_ALIKE = 1.3  # the ratio of diameters up to which grains share a lattice
_DENSEST = 0.64  # no poured bed of one size packs closer
_BATCH = 200_000  # cells tried at once
_MOST_EMPTY = 20_000  # layers without a free cell before giving up


class _Table(NamedTuple):
    number: int
    grains: int
    diameter: float
    material: int


def too_many(scene: Scene, vessel: Vessel, fit: str) -> InputError:
    return scene.refusal(vessel.key, f"{fit} of the grains fit in '{vessel.name}'; pour fewer, or enlarge it")


def _layers(vessel: Vessel, side: float, base: float, count: int, random: np.random.Generator) -> Any:
    """The centres of some layers of cells within the vessel's bounding box."""
    across = np.maximum((vessel.high - vessel.low) // side, 1).astype(int)
    slack = vessel.high - vessel.low - across * side
    corner = vessel.low + np.where(slack > 0, random.random((count, 2)), 0.5) * slack
    flat = corner[:, None] + (np.indices(across).reshape(2, -1).T + 0.5) * side
    height = np.repeat(base + (np.arange(count) + 0.5) * side, flat.shape[1])
    return np.column_stack([flat.reshape(-1, 2), height])


def _clear(scene: Scene, vessel: Vessel, cells: Any, reach: float, taken: Spheres) -> Any:
    """The cells in which a sphere of radius `reach` is inside the vessel and meets nothing."""
    walls = tabulate(Cpu(), [*scene.walls, *vessel.props], list(scene.materials))
    cells = cells[vessel.holds(cells)]
    cells = np.delete(cells, touching_walls(walls, cells, np.full(len(cells), reach))[0], axis=0)
    if not len(taken.id) or not len(cells):
        return cells
    position, radius = np.vstack([cells, taken.position]), np.r_[np.full(len(cells), reach), taken.radius]
    wrap(position, scene.domain.periodic.spans)
    kind = np.where(np.arange(len(radius)) < len(cells), 1, 2).astype(np.uint8)  # only unlike pairs count
    pairs = find_pairs(Cpu(), position, radius, kind, lengths(scene))
    return np.delete(cells, np.minimum(pairs.first, pairs.second), axis=0)


class _Lattice:
    """For grains up to one diameter."""

    def __init__(self, scene: Scene, vessel: Vessel, diameter: float, random: np.random.Generator) -> None:
        self._scene, self._vessel, self._random = scene, vessel, random
        self.side = _LOOSENESS * diameter
        self.reach = max(min(self.side, *(vessel.high - vessel.low)) * (1 - 1e-9), diameter) / 2
        self._per_layer = math.prod(np.maximum((vessel.high - vessel.low) // self.side, 1))

    def lowest(self, taken: Spheres, wanted: float, ceiling: float = -math.inf) -> Any:
        """Free cells from the bottom up: `wanted` of them if there are so many, and all that are below `ceiling`."""
        vessel, side = self._vessel, self.side
        if self._per_layer > 100 * max(_BATCH, wanted):
            problem = f"'{vessel.name}' is too wide for so few grains; check the units, or give positions"
            raise self._scene.refusal(vessel.key, problem)
        found, height, last_found = [np.zeros((0, 3))], vessel.bottom, vessel.bottom
        layers = math.ceil(min(_BATCH, max(2 * wanted, 1000)) / self._per_layer)
        while sum(map(len, found)) < wanted or height < ceiling:
            if (height > vessel.top and not vessel.open) or height > last_found + _MOST_EMPTY * side:
                break
            found.append(
                _clear(self._scene, vessel, _layers(vessel, side, height, layers, self._random), self.reach, taken)
            )
            height += layers * side
            last_found = height if len(found[-1]) else last_found
        cells = np.vstack(found)
        cells = cells[np.lexsort((self._random.random(len(cells)), cells[:, 2]))]
        return cells[: max(math.ceil(wanted), np.searchsorted(cells[:, 2], ceiling))]


def _classes(scene: Scene, vessel: Vessel) -> list[list[_Table]]:
    """The tables that fill a vessel, largest grains first, in groups that share a lattice."""
    tables = [
        _Table(k, grains.count or 0, grains.diameter or 0.0, list(scene.materials).index(grains.material))
        for k, grains in enumerate(scene.grains)
        if grains.fill == vessel.name
    ]
    classes: list[list[_Table]] = []
    for table in sorted(tables, key=lambda table: -table.diameter):
        if not classes or table.diameter * _ALIKE < classes[-1][0].diameter:
            classes.append([])
        classes[-1].append(table)
    return classes


def _occupy(
    tables: list[_Table], cells: Any, reach: float, first_ids: list[int], random: np.random.Generator
) -> Spheres:
    parts, shares = [], np.split(random.permutation(cells), np.cumsum([table.grains for table in tables]))
    for table, centres in zip(tables, shares, strict=False):
        nudge = random.normal(size=centres.shape)
        nudge *= (reach - table.diameter / 2) / np.linalg.norm(nudge, axis=1, keepdims=True)
        ids = first_ids[table.number] + np.arange(table.grains)
        parts.append(Spheres.at_rest(ids, table.material, table.diameter / 2, centres + nudge))
    return Spheres.joined(parts)


def scatter(scene: Scene, vessel: Vessel, first_ids: list[int], taken: Spheres, random: np.random.Generator) -> Spheres:
    """Every table that fills `vessel`, clear of its walls and of the spheres in `taken`."""
    classes = _classes(scene, vessel)
    counts = [sum(table.grains for table in tables) for tables in classes]
    cubes = sum(table.grains * table.diameter**3 for tables in classes for table in tables)
    if (room := (_DENSEST if len(classes) == 1 else 1.0) * vessel.volume() / (math.pi / 6 * cubes)) < 1:
        raise too_many(scene, vessel, f"at most {int(room * sum(counts)):,}")
    lattices = [_Lattice(scene, vessel, tables[0].diameter, random) for tables in classes]
    ceiling = -math.inf
    if len(classes) > 1:  # start from the height that all would need if they were of the smallest size
        ceiling = lattices[-1].lowest(taken, cubes / classes[-1][0].diameter ** 3)[:, 2].max(initial=vessel.bottom)
    while True:
        placed, top = Spheres.joined([]), ceiling
        for tables, count, lattice in zip(classes, counts, lattices, strict=True):
            cells = lattice.lowest(Spheres.joined([taken, placed]), count, ceiling)
            if len(cells) < count:
                raise too_many(scene, vessel, f"before they settle, only {sum(counts) * len(cells) // count:,}")
            placed = Spheres.joined([placed, _occupy(tables, cells, lattice.reach, first_ids, random)])
            top = max(top, cells[-1, 2] - lattice.side)
        if len(classes) == 1 or top <= ceiling:
            return placed
        ceiling += max(top - ceiling, 0.05 * (ceiling - vessel.bottom))  # some had to go higher, so all spread out

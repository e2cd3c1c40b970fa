"""Lattice insertion, which finds loose starting positions for the grains that will be poured.

Grains of like size share a cubic lattice whose cells are a little wider than they are. The largest take cells at random
up to some height, and smaller ones take the cells of their own lattice that are left, so the mixture is even and as
dense as it can be. Every layer is shifted and every grain is jittered, so that the bed does not inherit a lattice.
Shaped grains would leave such cells nearly empty, so they go into the same free space by random sequential addition.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from hpcgran_decomposition import wrap

from hpcgran.circulation.clearance import Obstacles, free_places
from hpcgran.errors import InputError
from hpcgran.geometry.catalogue import catalogue_of
from hpcgran.grains.table import GrainTable
from hpcgran.multibody.system import MultibodySystem
from hpcgran.scene import Scene

from .random_addition import RandomAddition
from .vessels import Vessel
from .zones import Zone, mean_power

_CELL_RATIO = 1.13  # A cell is this many diameters wide. At 1.06 the settled bed still shows the lattice.
_CLASS_RATIO = 1.3  # Grains share a lattice up to this ratio of diameters.
_MAX_PACKING = 0.64  # No poured bed of one size packs closer than this.
_BATCH = 200_000  # This many cells are tried at once.
_SITES_PER_GRAIN = 6  # Random sequential addition is offered this many positions for each grain.
_MAX_EMPTY_LAYERS = 20_000  # The search gives up after this many layers without a free cell.


def too_many(scene: Scene, vessel: Vessel, fit: str) -> InputError:
    """Return the error for a vessel that is too small. `fit` says how many grains do fit, as in "only 120"."""
    return scene.input_error(vessel.key, f"{fit} of the grains fit in '{vessel.name}'; pour fewer, or enlarge it")


def check_room(scene: Scene, zones: list[Zone]) -> None:
    """Raise `InputError` for grains that could never fit their vessel, or would take for ever to insert in it."""
    for zone in zones:
        vessel, sharing = zone.vessel, [each for each in zones if each.vessel is zone.vessel]
        counted = [each for each in sharing if each.height is None]
        tables = [(k, count) for each in counted for k, count in zip(each.tables, each.counts, strict=True)]
        smallest = min(float(scene.grains[k].diameters(0.0)) for each in sharing for k in each.tables)
        one_size = max(each.largest for each in sharing) < _CLASS_RATIO * smallest
        densest = _MAX_PACKING if one_size and catalogue_of(scene).plain else 1.0
        solid = math.pi / 6 * sum(count * mean_power(scene, k, 3) for k, count in tables)
        if solid > (room := densest * vessel.volume()):
            raise too_many(scene, vessel, f"at most {int(room / solid * sum(count for _, count in tables)):,}")
        if math.prod((vessel.high - vessel.low) / (_CELL_RATIO * smallest)) > 100 * max(_BATCH, sum(zone.expected)):
            problem = f"'{vessel.name}' is too wide for so few grains; check the units, or give positions"
            raise scene.input_error(vessel.key, problem)


def _layers(vessel: Vessel, side: float, base: float, count: int, random: np.random.Generator) -> Any:
    """Return the cell centres of `count` layers above the height `base`, within the vessel's bounding box."""
    across = np.maximum((vessel.high - vessel.low) // side, 1).astype(int)
    slack = vessel.high - vessel.low - across * side
    corner = vessel.low + np.where(slack > 0, random.random((count, 2)), 0.5) * slack
    flat = corner[:, None] + (np.indices(across).reshape(2, -1).T + 0.5) * side
    height = np.repeat(base + (np.arange(count) + 0.5) * side, flat.shape[1])
    return np.column_stack([flat.reshape(-1, 2), height])


class _Space(NamedTuple):
    """The zone into which grains are inserted, with the walls and named bodies that they must stay clear of."""

    scene: Scene
    zone: Zone
    obstacles: Obstacles
    random: np.random.Generator


class _NoRoom(Exception):
    """The grains do not all fit. Its one argument is the share of them that would."""


class _Lattice:
    """The cubic lattice for grains up to one diameter.

    `taken` always holds the centres and radii of spheres to avoid.
    """

    def __init__(self, space: _Space, diameter: float) -> None:
        (self._scene, self._zone, self._obstacles, self._random), vessel = space, space.zone.vessel
        self.side = _CELL_RATIO * diameter
        self.reach = max(min(self.side, *(vessel.high - vessel.low)) * (1 - 1e-9), diameter) / 2
        self._per_layer = math.prod(np.maximum((vessel.high - vessel.low) // self.side, 1))

    def _free(self, cells: Any, position: Any, radius: Any) -> Any:
        z = position[:, 2]
        near = (z + radius > cells[0, 2] - self.reach) & (z - radius < cells[-1, 2] + self.reach)
        cells = cells[self._zone.contains(cells)]
        return free_places(self._scene, self._obstacles, cells, self.reach, position[near], radius[near])

    def lowest_cells(self, taken: tuple[Any, Any], wanted: float, ceiling: float = -math.inf) -> Any:
        """Return free cells from the bottom up: `wanted` of them if there are so many, and all below `ceiling`."""
        vessel, side = self._zone.vessel, self.side
        found, height, last_found = [np.zeros((0, 3))], vessel.bottom, vessel.bottom
        if not vessel.open:  # The highest layer lies just under the lid.
            height += (vessel.top - vessel.bottom) % side - side
        layers = math.ceil(min(_BATCH, max(2 * wanted, 1000)) / self._per_layer)
        while sum(map(len, found)) < wanted or height < ceiling:
            if (height > vessel.top and not vessel.open) or height > last_found + _MAX_EMPTY_LAYERS * side:
                break
            found.append(self._free(_layers(vessel, side, height, layers, self._random), *taken))
            height += layers * side
            last_found = height if len(found[-1]) else last_found
        cells = np.vstack(found)
        cells = cells if vessel.open else cells[cells[:, 2] <= vessel.top]
        cells = cells[np.lexsort((self._random.random(len(cells)), cells[:, 2]))]
        return cells[: max(math.ceil(wanted), np.searchsorted(cells[:, 2], ceiling))]

    def random_sites(self, taken: tuple[Any, Any], wanted: int, ceiling: float) -> Any:
        """Return the free cells below `ceiling`, and about `wanted` free positions between them."""
        if not len(cells := self.lowest_cells(taken, 1, ceiling)):
            return cells
        places = self._random.choice(cells, wanted) + (self._random.random((wanted, 3)) - 0.5) * self.side
        wrap(places, self._scene.domain.periodic.spans)
        places = self._free(places[np.argsort(places[:, 2])], *taken)
        return np.vstack([cells, places[self._zone.vessel.open | (places[:, 2] <= self._zone.vessel.top)]])


def _classes(radius: Any) -> list[Any]:
    """Return the indices of the grains in each size class, largest first. A class shares one lattice."""
    classes, left = [], np.arange(len(radius))
    while len(left):
        alike = radius[left] * _CLASS_RATIO >= radius[left].max()
        classes.append(left[alike])
        left = left[~alike]
    return classes


def _on_lattices(space: _Space, radius: Any, taken: tuple[Any, Any]) -> Any:
    """Return a centre on a lattice for each radius, or raise `_NoRoom`."""
    classes, bottom, ceiling, random = _classes(radius), space.zone.vessel.bottom, -math.inf, space.random
    lattices = [_Lattice(space, 2 * radius[members].max()) for members in classes]
    if len(classes) > 1:  # Start from the height that their volume would need in grains of the smallest size.
        wanted = np.sum((radius / radius[classes[-1]].max()) ** 3)
        ceiling = lattices[-1].lowest_cells(taken, wanted)[:, 2].max(initial=bottom)
    while True:
        centres, top, blocked = np.empty((len(radius), 3)), ceiling, taken
        for members, lattice in zip(classes, lattices, strict=True):
            cells = lattice.lowest_cells(blocked, len(members), ceiling)
            if len(cells) < len(members):
                raise _NoRoom(len(cells) / len(members))
            jitter = random.normal(size=(len(members), 3))
            jitter *= ((lattice.reach - radius[members]) / np.linalg.norm(jitter, axis=1))[:, None]
            centres[members] = random.permutation(cells)[: len(members)] + jitter
            blocked = np.vstack([blocked[0], centres[members]]), np.concatenate([blocked[1], radius[members]])
            top = max(top, cells[-1, 2] - lattice.side)
        if len(classes) == 1 or top <= ceiling:
            return centres
        ceiling += max(top - ceiling, 0.05 * (ceiling - bottom))  # Some had to go higher, so spread all of them out.


def _add_randomly(space: _Space, stock: GrainTable, taken: tuple[Any, Any]) -> Any:
    """Return a centre for each shaped grain by random sequential addition, or raise `_NoRoom`.

    Lattices take the few grains that find no position, and all of them if they are nearly round.
    """
    adder = RandomAddition(space.scene, stock, space.random)
    outer, centres, placed, classes = adder.outer, adder.centres, adder.placed, _classes(adder.outer)
    lattices = [_Lattice(space, 2 * outer[members].max()) for members in classes]
    if (room := adder.required_volume()) > sum(
        len(each) * cell.side**3 for each, cell in zip(classes, lattices, strict=True)
    ):
        return _on_lattices(space, outer, taken)
    wanted = room / lattices[-1].side ** 3
    if len(cells := lattices[-1].lowest_cells(taken, wanted)) < wanted:
        raise _NoRoom(len(cells) / wanted)
    for members, lattice in zip(classes, lattices, strict=True):
        places = lattice.random_sites(taken, _SITES_PER_GRAIN * len(members), cells[-1, 2] + lattices[-1].side / 2)
        adder.add(members, places)
    if placed.all():
        return centres
    blocked = np.vstack([taken[0], centres[placed]]), np.concatenate([taken[1], outer[placed]])
    try:
        centres[~placed] = _on_lattices(space, outer[~placed], blocked)
    except _NoRoom:
        raise _NoRoom(0.9 * float(placed.mean())) from None
    return centres


def insert(
    scene: Scene,
    zone: Zone,
    stock: GrainTable,
    taken: tuple[Any, Any],
    random: np.random.Generator,
    multibody: MultibodySystem | None = None,
) -> GrainTable:
    """Place as many grains from the front of the stock as fit in a zone, and return them.

    They stay clear of the walls, of any named bodies, and of the spheres whose centres and radii are in `taken`.
    """
    space = _Space(scene, zone, Obstacles(zone.vessel.obstacles.walls, multibody), random)
    while len(stock.id):
        try:
            centres = (
                _add_randomly(space, stock, taken) if stock.shape.any() else _on_lattices(space, stock.radius, taken)
            )
            return stock._replace(position=centres)
        except _NoRoom as error:
            stock = stock.part(slice(int(len(stock.id) * max(0.99 * error.args[0], 0.5))))
    return stock

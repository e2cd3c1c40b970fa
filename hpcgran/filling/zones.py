"""The parts of vessels that are filled, and the stock of grains for each."""

import functools
import math
from typing import Any

import numpy as np

from hpcgran.geometry.rotations import random_rotations
from hpcgran.grains.table import GrainTable, from_table
from hpcgran.scene import Scene

from .vessels import Vessel

USUAL_PACKING, _MAX_PACKING = 0.58, 0.9
_SAMPLES = 200_000


def mean_power(scene: Scene, number: int, power: int) -> float:
    """Return the mean of the diameter to some power, over the sizes of the poured table `scene.grains[number]`."""
    return float(np.mean(scene.grains[number].diameters((np.arange(1000) + 0.5) / 1000) ** power))


class Zone:
    """One radial band of one vessel, which is filled with a mixture of the grains of some tables.

    `scene` is in the pouring frame, and `tables` holds indices into `scene.grains`.
    """

    def __init__(self, scene: Scene, vessel: Vessel, tables: list[int]) -> None:
        self._scene, self.vessel, self.tables = scene, vessel, tables
        first = scene.grains[tables[0]]
        self.key, self.height, self._radial = f"grains[{tables[0]}]", first.height, first.radial
        bands = {each.radial for each in scene.grains if each.fill == vessel.name and each.radial}
        self._other_bands = bands - {first.radial}
        if any(scene.grains[k].height != self.height for k in tables):
            problem = "the tables that fill one zone need the same height, or else each a count"
            raise scene.input_error(self.key, problem)
        if self._radial and any(
            max(self._radial[0], low) < min(self._radial[1], high) for low, high in self._other_bands
        ):
            problem = "overlaps another zone; make the two the same, or keep them apart"
            raise scene.input_error(f"{self.key}.radial", problem)
        self.largest = max(float(scene.grains[k].diameters(1.0)) for k in tables)
        self.counts = [scene.grains[k].count or 0 for k in tables]
        """The number of grains in stock for each table. A fill to a height has more than it can need."""
        self.expected = self.counts
        if self.height is not None:
            self._estimate_counts(self.height)

    def _estimate_counts(self, height: float) -> None:
        vessel, shares = self.vessel, np.array([self._scene.grains[k].share or 1.0 for k in self.tables])
        if not vessel.bottom + self.largest / 2 < height <= vessel.top or not self.volume(height):
            problem = f"lies outside '{vessel.name}' or its zone; give the z of the surface"
            raise self._scene.input_error(f"{self.key}.height", problem)
        solid = math.pi / 6 * (shares @ [mean_power(self._scene, k, 3) for k in self.tables])
        self.counts = [math.ceil(_MAX_PACKING * self.volume(math.inf) / solid * share) for share in shares]
        self.expected = [math.ceil(USUAL_PACKING * self.volume(height) / solid * share) for share in shares]

    def contains(self, points: Any) -> Any:
        """Return whether each of the (n, 3) points is in the zone. A zone with no band gets what the others leave."""
        distance = np.hypot(*(points[:, :2] - self.vessel.axis).T)
        bands = [self._radial] if self._radial else self._other_bands
        in_band = np.any([(low <= distance) & (distance < high) for low, high in bands], axis=0)
        return self.vessel.contains(points) & (in_band if self._radial else ~in_band)

    @functools.cached_property
    def _levels(self) -> tuple[Any, float]:
        """The heights of evenly spread points in the zone, up to a little above `height`, and the volume of each."""
        assert self.height is not None
        low, high = [*self.vessel.low, self.vessel.bottom], [*self.vessel.high, self.height + 3 * self.largest]
        count = np.arange(_SAMPLES) + 0.5
        fractions = np.column_stack([np.outer(count, (0.7548776662, 0.5698402910)) % 1, count / _SAMPLES])
        points = low + fractions * np.subtract(high, low)
        points = points[self.contains(points)]
        buried = self.vessel.obstacles.overlaps(points, np.full(len(points), 1e-9 * self.largest))[0]
        return np.delete(points[:, 2], buried), float(np.prod(np.subtract(high, low))) / _SAMPLES

    def volume(self, below: float) -> float:
        """Return the volume of the zone below a height, in m³. The zone must be one that is filled to a height."""
        levels, each = self._levels
        return float(np.searchsorted(levels, below)) * each

    def stock(self, first_ids: list[int]) -> GrainTable:
        """Return all of the zone's grains, with no positions yet, in the order in which they are poured."""
        random, parts = np.random.default_rng([self._scene.run.seed, 2, self.tables[0]]), []
        for number, count in zip(self.tables, self.counts, strict=True):
            diameter = self._scene.grains[number].diameters((random.permutation(count) + 0.5) / count)
            parts.append(from_table(self._scene, number, first_ids[number] + np.arange(count), diameter / 2, {}))
        order = random.permutation(sum(self.counts))
        stock = GrainTable.of(*(np.concatenate([part[k] for part in parts])[order] for k in range(6)))
        return stock._replace(orientation=random_rotations(random, len(order))) if stock.shape.any() else stock

    def missing(self, stock: GrainTable, used: int, position: Any, radius: Any) -> int:
        """Return how many more of the stock to pour, given the positions and radii of all grains that have settled."""
        if self.height is None:
            return len(stock.id) - used
        inside = self.contains(position)
        levels, solids = position[inside, 2], 4 / 3 * math.pi * radius[inside] ** 3
        # The surface is reached when a slice just below it is as full as a bed is, and some grains lie above it.
        thickness = min(self.largest, self.height - self.vessel.bottom)
        slab = self.volume(self.height) - self.volume(self.height - thickness)
        if solids[levels > self.height - thickness].sum() > 1.2 * USUAL_PACKING * slab:
            return 0
        packing = max(USUAL_PACKING, solids.sum() / self.volume(self.height))
        wanted = max(packing * self.volume(self.height + self.largest) - solids.sum(), USUAL_PACKING * slab)
        volumes = np.cumsum(4 / 3 * math.pi * stock.radius[used:] ** 3)
        return min(int(np.searchsorted(volumes, wanted)) + 1, len(stock.id) - used)


def find_zones(scene: Scene) -> list[Zone]:
    """Return the zones that a scene fills. The scene must be in the pouring frame."""
    vessels: dict[str, Vessel] = {}
    tables: dict[tuple[str, Any], list[int]] = {}
    for k, grains in enumerate(scene.grains):
        if grains.fill is not None:
            if grains.fill not in vessels:
                vessels[grains.fill] = Vessel(scene, grains.fill, f"grains[{k}].fill")
            tables.setdefault((grains.fill, grains.radial), []).append(k)
    return [Zone(scene, vessels[name], numbers) for (name, _), numbers in tables.items()]

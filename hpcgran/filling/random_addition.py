"""Random sequential addition, which places shaped grains much closer than their bounding spheres would allow.

Each grain keeps its orientation, and only its position is drawn again, so no direction is favoured.
"""

import math
from typing import Any

import numpy as np

from hpcgran.backend import Cpu, Vec3, dot, inlined, kernel, unit, vector
from hpcgran.circulation.clearance import at_rest
from hpcgran.collision import shapes
from hpcgran.collision.broadphase import find_pairs, image_shift
from hpcgran.collision.convex import Convex, axes_at, surface_support
from hpcgran.collision.separation import separation
from hpcgran.collision.shapes import PlacedBodies, Shapes, piece_at, tabulate_shapes
from hpcgran.collision.trees import Tree, tree_at
from hpcgran.geometry.catalogue import catalogue_of
from hpcgran.geometry.rotations import random_rotations
from hpcgran.grains.table import GrainTable, outer_radii
from hpcgran.scene import Scene
from hpcgran.state import Array

_PACKING = 0.2  # Nearly all grains find a position at this packing fraction of spheres of equal excluded volume.
_ROUNDS = 60
_TRIALS = 2000  # This many pairs of one shape are tried in order to measure its excluded volume.


@inlined
def _pieces(table: Shapes, bodies: PlacedBodies, i: int) -> Tree:
    return tree_at(table.links, bodies.labels[i, shapes.KIND], shapes.TREE)


@inlined
def _piece(table: Shapes, bodies: PlacedBodies, i: int, k: int, centre: Vec3) -> Convex:
    return piece_at(table.pieces, k, centre, axes_at(bodies.places, i, shapes.AXES), bodies.places[i, shapes.RADIUS])


@inlined
def _extent(table: Shapes, bodies: PlacedBodies, i: int, direction: Vec3) -> float:
    tree, furthest = _pieces(table, bodies, i), 0.0
    for k in range(tree.first, tree.first + tree.items):
        point = surface_support(_piece(table, bodies, i, k, Vec3(0.0, 0.0, 0.0)), table.hulls, direction)
        furthest = max(furthest, dot(point, direction))
    return furthest


@kernel()
def _find_overlaps(
    k: int, table: Shapes, bodies: PlacedBodies, first: Array, second: Array, offset: Array, out: Array
) -> None:
    """Flag a pair that overlaps. Grains of several pieces need a plane between them, or rings could start linked."""
    i, j, centre = first[k], second[k], vector(offset, k, 0)
    own, other, line = _pieces(table, bodies, i), _pieces(table, bodies, j), unit(centre)
    out[k] = dot(centre, line) <= _extent(table, bodies, i, line) + _extent(table, bodies, j, line * -1.0)
    if out[k] and own.items == 1 and other.items == 1:
        a, b = _piece(table, bodies, i, own.first, Vec3(0.0, 0.0, 0.0)), _piece(table, bodies, j, other.first, centre)
        out[k] = separation(a, b, table.hulls, 0.0)[1] <= 0.0


class RandomAddition:
    """Finds positions without overlap for a stock of shaped grains, on the host.

    `outer` holds their bounding radii, `placed` says which have a position so far, and `centres` holds those positions.
    """

    def __init__(self, scene: Scene, stock: GrainTable, random: np.random.Generator) -> None:
        self._table, self._period = tabulate_shapes(scene, catalogue_of(scene).kinds), scene.domain.periodic.lengths
        self._stock, self._random = stock, random
        self._bodies = at_rest(0.0, stock.radius, stock.shape, stock.orientation)
        self.outer = outer_radii(scene, stock.radius, stock.shape)
        self.centres, self.placed = np.zeros((len(stock.id), 3)), np.zeros(len(stock.id), bool)

    def _overlap(self, bodies: PlacedBodies, first: Any, second: Any, offset: Any) -> Any:
        out = np.empty(len(first), bool)
        Cpu().launch(_find_overlaps, len(out), self._table, bodies, first, second, np.ascontiguousarray(offset), out)
        return out

    def _excluded_volume(self, kind: int) -> float:
        """Return the mean volume that one grain of unit radius denies to the centre of another."""
        bodies = at_rest(0.0, np.ones(2 * _TRIALS), kind, random_rotations(self._random, 2 * _TRIALS))
        first = np.arange(_TRIALS, dtype=np.int32)
        distance = 2 * self._table.kinds[kind, shapes.REACH] * (first + 0.5) / _TRIALS
        overlaps = self._overlap(bodies, first, first + _TRIALS, distance[:, None] * (1.0, 0.0, 0.0))
        return float(4 * math.pi * (distance**2 @ overlaps) * (distance[1] - distance[0]))

    def required_volume(self) -> float:
        """Return the volume, in m³, in which nearly all of the stock would find a position."""
        cubes = np.bincount(self._stock.shape, self._stock.radius**3)
        return sum(cubes[kind] * self._excluded_volume(kind) for kind in np.flatnonzero(cubes).tolist()) / 8 / _PACKING

    def _rejected(self, trying: Any) -> Any:
        """Return those of the grains `trying` that overlap a placed grain, or an earlier one of themselves."""
        rows = np.r_[np.flatnonzero(self.placed), trying].astype(np.int32)
        centres = self.centres[rows]
        pairs = find_pairs(Cpu(), centres, self.outer[rows], self.placed[rows].astype(np.uint8), self._period)
        shift = np.transpose(image_shift(pairs.image.astype(int), self._period))
        offset = centres[pairs.second] - centres[pairs.first] - shift
        overlaps = self._overlap(self._bodies, rows[pairs.first], rows[pairs.second], offset)
        return rows[np.maximum(pairs.first, pairs.second)[overlaps]]

    def add(self, members: Any, places: Any) -> None:
        """Give the grains with indices `members` centres that are drawn from `places`. A few may find none."""
        for _ in range(_ROUNDS):
            if not (len(members) and len(places)):
                break
            self.centres[members] = self._random.choice(places, len(members))
            rejected = self._rejected(members)
            self.placed[members], self.placed[rejected] = True, False
            members = members[~self.placed[members]]

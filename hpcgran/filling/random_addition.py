"""Places shaped grains at random, much closer than the spheres around them would allow.

Each keeps its orientation, and only its place is drawn again, so no direction is favoured.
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

_DENSITY = 0.2  # of spheres that keep each other out of as much space; at this nearly all find a place in the rounds
_ROUNDS = 60
_TRIALS = 2000  # pairs of a kind, to measure that space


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
def _find_clashes(
    k: int, table: Shapes, bodies: PlacedBodies, first: Array, second: Array, apart: Array, out: Array
) -> None:
    """Grains of several pieces must have a plane between them, or two rings could start linked."""
    i, j, centre = first[k], second[k], vector(apart, k, 0)
    own, other, line = _pieces(table, bodies, i), _pieces(table, bodies, j), unit(centre)
    out[k] = dot(centre, line) <= _extent(table, bodies, i, line) + _extent(table, bodies, j, line * -1.0)
    if out[k] and own.items == 1 and other.items == 1:
        a, b = _piece(table, bodies, i, own.first, Vec3(0.0, 0.0, 0.0)), _piece(table, bodies, j, other.first, centre)
        out[k] = separation(a, b, table.hulls, 0.0)[1] <= 0.0


class RandomAddition:
    """On the host."""

    def __init__(self, scene: Scene, stock: GrainTable, random: np.random.Generator) -> None:
        self._table, self._period = tabulate_shapes(scene, catalogue_of(scene).kinds), scene.domain.periodic.lengths
        self._stock, self._random = stock, random
        self._bodies = at_rest(0.0, stock.radius, stock.shape, stock.orientation)
        self.outer = outer_radii(scene, stock.radius, stock.shape)
        self.centres, self.placed = np.zeros((len(stock.id), 3)), np.zeros(len(stock.id), bool)

    def _clashes(self, bodies: PlacedBodies, first: Any, second: Any, apart: Any) -> Any:
        out = np.empty(len(first), bool)
        Cpu().launch(_find_clashes, len(out), self._table, bodies, first, second, np.ascontiguousarray(apart), out)
        return out

    def _excluded(self, kind: int) -> float:
        """The space that one grain of unit radius denies to the centre of another."""
        bodies = at_rest(0.0, np.ones(2 * _TRIALS), kind, random_rotations(self._random, 2 * _TRIALS))
        first = np.arange(_TRIALS, dtype=np.int32)
        distance = 2 * self._table.kinds[kind, shapes.REACH] * (first + 0.5) / _TRIALS
        clashes = self._clashes(bodies, first, first + _TRIALS, distance[:, None] * (1.0, 0.0, 0.0))
        return float(4 * math.pi * (distance**2 @ clashes) * (distance[1] - distance[0]))

    def room(self) -> float:
        """The volume that all need."""
        cubes = np.bincount(self._stock.shape, self._stock.radius**3)
        return sum(cubes[kind] * self._excluded(kind) for kind in np.flatnonzero(cubes).tolist()) / 8 / _DENSITY

    def _refused(self, trying: Any) -> Any:
        """Those that meet a placed grain, or an earlier one of themselves."""
        rows = np.r_[np.flatnonzero(self.placed), trying].astype(np.int32)
        centres = self.centres[rows]
        pairs = find_pairs(Cpu(), centres, self.outer[rows], self.placed[rows].astype(np.uint8), self._period)
        shift = np.transpose(image_shift(pairs.image.astype(int), self._period))
        apart = centres[pairs.second] - centres[pairs.first] - shift
        clashes = self._clashes(self._bodies, rows[pairs.first], rows[pairs.second], apart)
        return rows[np.maximum(pairs.first, pairs.second)[clashes]]

    def sprinkle(self, members: Any, places: Any) -> None:
        """Put some grains at places drawn from those given. A few may find none."""
        for _ in range(_ROUNDS):
            if not (len(members) and len(places)):
                break
            self.centres[members] = self._random.choice(places, len(members))
            refused = self._refused(members)
            self.placed[members], self.placed[refused] = True, False
            members = members[~self.placed[members]]

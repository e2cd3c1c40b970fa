"""A scene's kinds of body as tables, and bodies in their places, in the form that detection reads."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hpcgran.backend import Vec3, inlined, set_vector, unsigned, vector
from hpcgran.geometry.catalogue import Kind
from hpcgran.geometry.pieces import ELLIPSOID, POINT, SEGMENT, Piece, Polytope
from hpcgran.scene import Scene
from hpcgran.state import Array

from .convex import Axes, Convex, axes_at, outward
from .trees import Forest

REACH, TURNING_REACH, INERTIA, MOBILITY, KIND_ROW = 0, 1, 2, 8, 14
"""Over the radius: how far a kind reaches, and the same again unless it is round. Then its inertia tensor over the
sphere's, and the inverse, each as xx, yy, zz, yz, xz, xy."""

TREE, GROUP, IGNORES = 0, 4, 5

_TYPE, _CENTRE, _AXES, _HALF, _ROUNDING, _REACH, _HULL, _PIECE_ROW = 0, 1, 4, 13, 16, 17, 18, 19
_SYMMETRIC = [0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]


class Shapes(NamedTuple):
    kinds: Array
    """(kinds, KIND_ROW) float64."""
    links: Array
    """(kinds, 6) int64: the tree over its pieces, its group as a bit, and the bits of the groups it passes through."""
    pieces: Array
    nodes: Array
    hulls: Array
    """(n, 3) float64. See `Convex.hull`."""


def group_bits(scene: Scene, group: int) -> tuple[int, int]:
    """Its own bit, and those of the groups that it passes through."""
    names = scene.groups
    pairs = [(names.index(a), names.index(b)) for pair in scene.collisions.ignore for a, b in (pair, pair[::-1])]
    return (1 << group, sum({1 << b for a, b in pairs if a == group})) if group >= 0 else (0, 0)


def _hull_rows(polytope: Polytope, start: int) -> Any:
    vertices, faces = polytope.surface.points, polytope.faces
    first_face = start + 1 + len(vertices)
    at, rows = first_face + 2 * len(faces), list[Any]()
    for normal, corners in faces:
        rows += [normal, (at, len(corners), 0)]
        at += len(corners)
    return np.vstack([(start + 1, first_face, first_face + len(rows)), vertices, rows, *(face[1] for face in faces)])


def _rounding(piece: Piece) -> float:
    """An ellipsoid's core is exact while this is below its sharpest radius of curvature."""
    if piece.kind == ELLIPSOID:
        return float(0.5 * piece.half.min() ** 2 / piece.half.max())
    return float(piece.half[0]) if piece.kind in (POINT, SEGMENT) else 0.0


def tabulate_shapes(scene: Scene, kinds: Sequence[Kind]) -> Shapes:
    forest, rows, links, pieces, hulls, starts, size = Forest(), [], [], [], [np.zeros((0, 3))], dict[Any, int](), 0
    for kind in kinds:
        tensors = kind.inertia[_SYMMETRIC], np.linalg.inv(kind.inertia)[_SYMMETRIC]
        rows.append((kind.reach, 0.0 if kind.round else kind.reach, *tensors[0], *tensors[1]))
        tree, order = forest.add(np.reshape([piece.box() for piece in kind.pieces], (-1, 6)))
        links.append((*tree, *group_bits(scene, kind.group)))
        for piece in map(kind.pieces.__getitem__, order):
            if piece.polytope and piece.polytope not in starts:
                hulls.append(_hull_rows(piece.polytope, starts.setdefault(piece.polytope, size)))
                size += len(hulls[-1])
            placing = *piece.centre, *piece.axes.ravel(), *piece.half
            pieces.append((piece.kind, *placing, _rounding(piece), piece.reach, starts.get(piece.polytope, 0)))
    arrays = np.array(rows), np.array(links, np.int64), np.array(pieces, float), forest.nodes, np.vstack(hulls)
    return Shapes(*arrays)


CENTRE, AXES, RADIUS, VELOCITY, SPIN, ENVELOPE, PLACE_ROW = 0, 3, 12, 13, 16, 19, 20
INDEX, KEY, KIND, MATERIAL, FREE, LABEL_ROW = range(6)


class PlacedBodies(NamedTuple):
    """Some bodies at one instant."""

    places: Array
    """(n, PLACE_ROW) float64, in SI units. The envelope of a body that has left is negative."""
    labels: Array
    """(n, LABEL_ROW) int64: a body's row of motion, the key that others remember it by, its kind, its material, and
    whether it can move."""


@inlined
def set_place(places: Array, k: int, centre: Vec3, axes: Axes, radius: float, velocity: Vec3, spin: Vec3) -> None:
    set_vector(places, k, CENTRE, centre)
    set_vector(places, k, AXES, axes.x)
    set_vector(places, k, AXES + 3, axes.y)
    set_vector(places, k, AXES + 6, axes.z)
    set_vector(places, k, VELOCITY, velocity)
    set_vector(places, k, SPIN, spin)
    places[k, RADIUS] = radius


@inlined
def piece_at(pieces: Array, k: int, centre: Vec3, axes: Axes, scale: float) -> Convex:
    """One piece of a body with this centre, these axes and this radius."""
    k = unsigned(k)
    own = axes_at(pieces, k, _AXES)
    return Convex(
        int(pieces[k, _TYPE]),
        centre + outward(axes, vector(pieces, k, _CENTRE) * scale),
        Axes(outward(axes, own.x), outward(axes, own.y), outward(axes, own.z)),
        vector(pieces, k, _HALF) * scale,
        pieces[k, _ROUNDING] * scale,
        pieces[k, _REACH] * scale,
        int(pieces[k, _HULL]),
    )

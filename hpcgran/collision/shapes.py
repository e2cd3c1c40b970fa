"""The tables that detection reads of bodies: the shape of each kind in a scene, and the state of each body."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hpcgran.backend import Vec3, inlined, set_vector, unsigned, vector
from hpcgran.geometry.catalogue import Kind
from hpcgran.geometry.pieces import ELLIPSOID, POINT, SEGMENT, Piece, Polytope
from hpcgran.scene import Scene
from hpcgran.state import Array

from .convex import Axes, Convex, axes_at, to_world
from .trees import Forest

REACH, TURNING_REACH, INERTIA, MOBILITY, KIND_ROW = 0, 1, 2, 8, 14
"""The columns of `Shapes.kinds`, and the width of its rows.

REACH is the bounding radius over the body's radius. TURNING_REACH is the same, but 0 for a sphere, whose outline does
not move as it turns. INERTIA is the inertia tensor over that of the sphere of equal volume, and MOBILITY is its
inverse, each as xx, yy, zz, yz, xz, xy.
"""

TREE, GROUP, IGNORES = 0, 4, 5
"""The columns of `Shapes.links`.

TREE starts the four fields of the `Tree` over a kind's pieces. GROUP is its collision group as a bit, and IGNORES has
the bits of the groups that it passes through.
"""

_TYPE, _CENTRE, _AXES, _HALF, _ROUNDING, _REACH, _HULL, _PIECE_ROW = 0, 1, 4, 13, 16, 17, 18, 19
"""The columns of `Shapes.pieces`, which hold the fields of a `Convex` in order, and the width of its rows."""

_SYMMETRIC = [0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]
"""The row and column indices that pick xx, yy, zz, yz, xz and xy from a symmetric matrix."""


class Shapes(NamedTuple):
    """The geometry and the inertia of each kind of body in a scene, in the body's frame and for a radius of 1."""

    kinds: Array
    """The size and the inertia of each kind, (kinds, KIND_ROW) float64. See `REACH`."""
    links: Array
    """The tree of pieces and the collision groups of each kind, (kinds, 6) int64. See `TREE`."""
    pieces: Array
    """The convex pieces of all kinds, one float64 row each, which `piece_at` reads."""
    nodes: Array
    """The nodes of the trees over the pieces. See `collision.trees`."""
    hulls: Array
    """The vertices and faces of all convex hulls, (n, 3) float64.

    A hull starts with a header that holds the row of its first vertex, the row of its first face, and the row after its
    last face. A face takes two rows: its normal, and then the first row and the count of its corners.
    """


def group_bits(scene: Scene, group: int) -> tuple[int, int]:
    """Return the bit of a collision group and the bits of the groups that it passes through, or zeros for group -1."""
    names = scene.groups
    pairs = [(names.index(a), names.index(b)) for pair in scene.collisions.ignore for a, b in (pair, pair[::-1])]
    return (1 << group, sum({1 << b for a, b in pairs if a == group})) if group >= 0 else (0, 0)


def _hull_rows(polytope: Polytope, start: int) -> Any:
    """Return a polytope's rows of `Shapes.hulls`, given that they will be stored from row `start` on."""
    vertices, faces = polytope.surface.points, polytope.faces
    first_face = start + 1 + len(vertices)
    at, rows = first_face + 2 * len(faces), list[Any]()
    for normal, corners in faces:
        rows += [normal, (at, len(corners), 0)]
        at += len(corners)
    return np.vstack([(start + 1, first_face, first_face + len(rows)), vertices, rows, *(face[1] for face in faces)])


def _rounding(piece: Piece) -> float:
    """Return the radius by which a piece's core is rounded.

    An ellipsoid's core is exact as long as this is below its smallest radius of curvature.
    """
    if piece.kind == ELLIPSOID:
        return float(0.5 * piece.half.min() ** 2 / piece.half.max())
    return float(piece.half[0]) if piece.kind in (POINT, SEGMENT) else 0.0


def tabulate_shapes(scene: Scene, kinds: Sequence[Kind]) -> Shapes:
    """Return the tables of the given kinds of body, on the host. The scene supplies the collision groups."""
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
    return Shapes(np.array(rows), np.array(links, np.int64), np.array(pieces, float), forest.nodes, np.vstack(hulls))


CENTRE, AXES, RADIUS, VELOCITY, SPIN, ENVELOPE, PLACE_ROW = 0, 3, 12, 13, 16, 19, 20
"""The columns of `PlacedBodies.places`, and the width of its rows.

CENTRE is the centre of mass, AXES the body's three axes, RADIUS that of the sphere of equal volume, and SPIN the
angular velocity. ENVELOPE is the collision envelope, which is negative for a body that has left the scene.
"""

INDEX, KEY, KIND, MATERIAL, FREE, LABEL_ROW = range(6)
"""The columns of `PlacedBodies.labels`, and the width of its rows.

INDEX is the body's row in the array of motions, and KEY its key as a partner in the warm-start cache. KIND is its row
in `Shapes.kinds`, MATERIAL its index among the scene's materials, and FREE is 1 if it can move.
"""


class PlacedBodies(NamedTuple):
    """The state of a set of bodies at one instant, in the form that detection reads."""

    places: Array
    """The pose, size and velocity of each body, (n, PLACE_ROW) float64, in SI units and the world frame."""
    labels: Array
    """The indices and flags of each body, (n, LABEL_ROW) int64. See `INDEX`."""


@inlined
def set_place(places: Array, k: int, centre: Vec3, axes: Axes, radius: float, velocity: Vec3, spin: Vec3) -> None:
    """Write row k of `PlacedBodies.places`, except for its envelope. `spin` is the angular velocity, in rad/s."""
    set_vector(places, k, CENTRE, centre)
    set_vector(places, k, AXES, axes.x)
    set_vector(places, k, AXES + 3, axes.y)
    set_vector(places, k, AXES + 6, axes.z)
    set_vector(places, k, VELOCITY, velocity)
    set_vector(places, k, SPIN, spin)
    places[k, RADIUS] = radius


@inlined
def piece_at(pieces: Array, k: int, centre: Vec3, axes: Axes, scale: float) -> Convex:
    """Return piece k of `Shapes.pieces`, placed in a body with this centre, these axes and the radius `scale`."""
    k = unsigned(k)
    own, position = axes_at(pieces, k, _AXES), centre + to_world(axes, vector(pieces, k, _CENTRE) * scale)
    rotation = Axes(to_world(axes, own.x), to_world(axes, own.y), to_world(axes, own.z))
    half, rounding, reach = vector(pieces, k, _HALF) * scale, pieces[k, _ROUNDING] * scale, pieces[k, _REACH] * scale
    return Convex(int(pieces[k, _TYPE]), position, rotation, half, rounding, reach, int(pieces[k, _HULL]))

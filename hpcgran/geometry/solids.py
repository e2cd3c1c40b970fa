"""From a shape as users describe it to its pieces, its mass and its surface."""

import contextlib
import math
from functools import cached_property
from typing import Any

import numpy as np

from hpcgran.scene import Box, Capsule, Clump, Cone, Cylinder, Ellipsoid, Hull, Polyhedron, Shape, Sphere
from hpcgran.scene.shapes import Simple, parts_of

from .decomposition import convex_parts
from .meshes import read_mesh
from .pieces import BOX, CONE, CYLINDER, ELLIPSOID, POINT, SEGMENT, Piece
from .rotations import UNTURNED, product, rotate
from .surfaces import Surface

_SAMPLES, _LEAST_SAMPLES = 400_000, 500  # in all pieces, and in one, for the volume that they share
_STRIDES = 0.8191725133961645, 0.6710436067037893, 0.5497004779019703  # their multiples fill a cube evenly


def _pieces(shape: Simple) -> list[Piece]:
    match shape:
        case Sphere(half_width=r):
            return [Piece.of(POINT, r, r, r)]
        case Box() | Ellipsoid():
            return [Piece.of(BOX if isinstance(shape, Box) else ELLIPSOID, *np.divide(shape.size, 2))]
        case Capsule(half_width=r):
            return [Piece.of(SEGMENT if shape.length else POINT, r, r, r + shape.length / 2)]
        case Cylinder(half_width=r) | Cone(half_width=r):
            return [Piece.of(CONE if isinstance(shape, Cone) else CYLINDER, r, r, shape.length / 2)]
        case Clump():
            return [Piece.of(POINT, r, r, r).moved(centre, UNTURNED) for *centre, r in shape.spheres.tolist()]
        case Hull():
            return [Piece.hull(np.asarray(read_mesh(shape.file).points if shape.file else shape.points) * shape.scale)]
    assert isinstance(shape, Polyhedron)
    parts, pieces = convex_parts(shape.file, shape.concavity), []
    for points in parts:
        with contextlib.suppress(*[ValueError] * (len(parts) > 1)):  # a cut can leave a flake with no volume
            pieces.append(Piece.hull(points * shape.scale))
    return pieces


def _shared(pieces: list[Piece], owners: list[int]) -> Any:
    """The moments of all that lies in a piece and also in an earlier one, of another owner."""
    boxes, total = np.array([piece.box() for piece in pieces]), np.zeros((4, 4))
    cube = (0.5 + np.outer(np.arange(max(_SAMPLES // len(pieces), _LEAST_SAMPLES)), _STRIDES)) % 1
    for k, piece in enumerate(pieces):
        low, high = np.maximum(boxes[:k, 0], boxes[k, 0]), np.minimum(boxes[:k, 1], boxes[k, 1])
        others = np.flatnonzero((high > low).all(axis=1) & (np.array(owners[:k]) != owners[k]))
        if len(others):
            low, high = low[others].min(axis=0), high[others].max(axis=0)
            points = low + cube * (high - low)
            points = points[piece.holds(points)]
            rows = np.insert(points[np.any([pieces[j].holds(points) for j in others], axis=0)], 0, 1, axis=1)
            total += rows.T @ rows * (np.prod(high - low) / len(cube))
    return total


class Solid:
    """Of unit density, in the body's coordinates. Raises ValueError, or InputError for a file."""

    def __init__(self, shape: Shape) -> None:
        self.pieces: list[Piece] = []
        self._shown: list[Piece | Surface] = []
        owners, moments = list[int](), np.zeros((4, 4))
        for part in parts_of(shape):
            shift, turn = np.array(part.position), part.orientation
            if part is not shape:
                shift, turn = rotate(shape.orientation, shift) + shape.position, product(shape.orientation, turn)
            pieces, exact = [piece.moved(shift, turn) for piece in _pieces(part)], None
            if isinstance(part, Polyhedron):
                mesh = read_mesh(part.file)
                self._shown.append(mesh := mesh._replace(points=rotate(turn, mesh.points * part.scale) + shift))
                exact = mesh.moments() if mesh.is_closed() else None
            else:
                self._shown += pieces
            moments += sum(piece.moments() for piece in pieces) if exact is None else exact
            owners += [len(owners) + k * (exact is None) for k in range(len(pieces))]
            self.pieces += pieces
        moments -= _shared(self.pieces, owners) if len(set(owners)) > 1 else 0
        self.volume = float(moments[0, 0])
        if not self.volume > 0:
            raise ValueError("has no volume; give a closed solid")
        self.centre = moments[0, 1:] / self.volume
        spread = moments[1:, 1:] / self.volume - np.outer(self.centre, self.centre)
        self.gyration = np.trace(spread) * np.eye(3) - spread
        """The inertia tensor about the centre, over the mass."""
        self.radius = (self.volume * 3 / 4 / math.pi) ** (1 / 3)
        """Of the sphere of equal volume."""

    @cached_property
    def surface(self) -> Surface:
        return Surface.joined([each.surface() if isinstance(each, Piece) else each for each in self._shown])

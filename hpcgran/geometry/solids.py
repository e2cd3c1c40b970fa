"""The convex pieces, the mass properties and the surface of a shape that a scene describes."""

import contextlib
import math
from functools import cached_property
from typing import Any

import numpy as np

from hpcgran.scene import Box, Capsule, Clump, Cone, Cylinder, Ellipsoid, Hull, Polyhedron, Shape, Sphere
from hpcgran.scene.shapes import SimpleShape, parts_of

from .decomposition import convex_parts
from .meshes import read_mesh
from .pieces import BOX, CONE, CYLINDER, ELLIPSOID, POINT, SEGMENT, Piece
from .rotations import IDENTITY, product, rotate
from .surfaces import Surface

_SAMPLES, _MIN_SAMPLES = 400_000, 500
"""The number of points that sample the volume in which pieces overlap: for all pieces, and at least for each."""

_STRIDES = 0.8191725133961645, 0.6710436067037893, 0.5497004779019703
"""The steps of a low-discrepancy sequence. Their multiples, modulo 1, fill a cube evenly."""


def _pieces(shape: SimpleShape) -> list[Piece]:
    """Return the convex pieces of a shape that is not a compound, before its position and orientation are applied."""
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
            return [Piece.of(POINT, r, r, r).moved(centre, IDENTITY) for *centre, r in shape.spheres.tolist()]
        case Hull():
            return [Piece.hull(np.asarray(read_mesh(shape.file).points if shape.file else shape.points) * shape.scale)]
    assert isinstance(shape, Polyhedron)
    parts, pieces = convex_parts(shape.file, shape.concavity), []
    for points in parts:
        with contextlib.suppress(*[ValueError] * (len(parts) > 1)):  # A cut can leave a flake with no volume.
            pieces.append(Piece.hull(points * shape.scale))
    return pieces


def _overlap_moments(pieces: list[Piece], owners: list[int]) -> Any:
    """Estimate the moments of the volume that lies both in a piece and in an earlier piece of another owner.

    That volume would otherwise be counted twice. The parts of a closed mesh share an owner, because the mesh's own
    moments are exact.
    """
    boxes, total = np.array([piece.box() for piece in pieces]), np.zeros((4, 4))
    cube = (0.5 + np.outer(np.arange(max(_SAMPLES // len(pieces), _MIN_SAMPLES)), _STRIDES)) % 1
    for k, piece in enumerate(pieces):
        low, high = np.maximum(boxes[:k, 0], boxes[k, 0]), np.minimum(boxes[:k, 1], boxes[k, 1])
        others = np.flatnonzero((high > low).all(axis=1) & (np.array(owners[:k]) != owners[k]))
        if len(others):
            low, high = low[others].min(axis=0), high[others].max(axis=0)
            points = low + cube * (high - low)
            points = points[piece.contains(points)]
            rows = np.insert(points[np.any([pieces[j].contains(points) for j in others], axis=0)], 0, 1, axis=1)
            total += rows.T @ rows * (np.prod(high - low) / len(cube))
    return total


class Solid:
    """The convex pieces and the mass properties of a shape, at unit density, in the body's coordinates and in m.

    It raises ValueError for a shape with no volume, and InputError for a mesh file that cannot be read.
    """

    def __init__(self, shape: Shape) -> None:
        self.pieces: list[Piece] = []
        self._shown: list[Piece | Surface] = []
        owners, moments = list[int](), np.zeros((4, 4))
        for part in parts_of(shape):
            shift, turn = np.array(part.position), part.orientation
            if part is not shape:
                shift, turn = (rotate(shape.orientation, shift) + shape.position, product(shape.orientation, turn))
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
        moments -= _overlap_moments(self.pieces, owners) if len(set(owners)) > 1 else 0
        self.volume = float(moments[0, 0])
        if not self.volume > 0:
            raise ValueError("has no volume; give a closed solid")
        self.centre = moments[0, 1:] / self.volume
        spread = moments[1:, 1:] / self.volume - np.outer(self.centre, self.centre)
        self.gyration = np.trace(spread) * np.eye(3) - spread
        """The (3, 3) inertia tensor about the centre of mass, over the mass, in m²."""
        self.radius = (self.volume * 3 / 4 / math.pi) ** (1 / 3)
        """The radius of the sphere of equal volume, in m."""

    @cached_property
    def surface(self) -> Surface:
        """The triangles that show the solid. A mesh is shown as its file gives it, not as its convex parts."""
        return Surface.joined([each.surface() if isinstance(each, Piece) else each for each in self._shown])

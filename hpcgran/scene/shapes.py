"""The shapes of named bodies and of grains. Lengths are in m, and the axis of a round shape is its own z axis."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .table import SMALLEST_DIAMETER, Diameter, NotNegative, Positive, Quaternion, Rows, RowsOfFour, Table, Vector

MAX_PARTS = 10_000
"""The limit on the number of parts in a compound, and of spheres in a clump."""


class _Shape(Table):
    position: Vector = (0.0, 0.0, 0.0)
    """The position of the shape's own origin within its compound or body, in m."""
    orientation: Quaternion = (1.0, 0.0, 0.0, 0.0)
    """The quaternion that rotates the shape about its own origin, within its compound or body."""


class _Round(_Shape):
    diameter: Diameter | None = None
    """The diameter, in m. Give exactly one of `diameter` and `radius`."""
    radius: Diameter | None = None
    """The radius, in m, as an alternative to `diameter`."""

    @model_validator(mode="after")
    def _check_one_size(self) -> Self:
        if (self.diameter is None) == (self.radius is None):
            raise ValueError("give one of diameter and radius")
        return self

    @property
    def half_width(self) -> float:
        """The radius in m, whether it was given as `radius` or as `diameter`."""
        return self.radius or (self.diameter or 0) / 2


class Sphere(_Round):
    """A shape with `type = "sphere"` is a sphere, centred on its origin."""

    type: Literal["sphere"] = "sphere"


class Box(_Shape):
    """A shape with `type = "box"` is a rectangular box, centred on its origin."""

    type: Literal["box"] = "box"
    size: tuple[Diameter, Diameter, Diameter]
    """The full lengths of the edges along x, y and z, in m."""


class Ellipsoid(_Shape):
    """A shape with `type = "ellipsoid"` is an ellipsoid, centred on its origin."""

    type: Literal["ellipsoid"] = "ellipsoid"
    size: tuple[Diameter, Diameter, Diameter]
    """The full lengths of the axes along x, y and z, in m. They are twice the semi-axes."""


class Capsule(_Round):
    """A shape with `type = "capsule"` is a cylinder with round ends, centred on its origin and lying along z."""

    type: Literal["capsule"] = "capsule"
    length: NotNegative
    """The distance between the centres of the two hemispherical ends, in m."""


class Cylinder(_Round):
    """A shape with `type = "cylinder"` is a cylinder with flat ends, centred on its origin and lying along z."""

    type: Literal["cylinder"] = "cylinder"
    length: Diameter
    """The distance between the two flat ends, in m."""


class Cone(_Round):
    """A shape with `type = "cone"` is a cone whose tip points along +z.

    Its origin is halfway from the base to the tip, and its diameter or radius is that of the base.
    """

    type: Literal["cone"] = "cone"
    length: Diameter
    """The distance from the base to the tip, in m."""


class Hull(_Shape):
    """A shape with `type = "hull"` is the convex hull of a set of points."""

    type: Literal["hull"] = "hull"
    points: Rows | None = None
    """The points, as at least four rows of x, y and z that do not lie in one plane. Give exactly one of `points` and
    `file`.
    """
    file: Path | None = None
    """An STL or OBJ file whose vertices are the points."""
    scale: Positive = 1.0
    """The length in m of one unit of `points` or of the file, such as 0.001 for millimetres."""

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if (self.points is None) == (self.file is None):
            raise ValueError("give one of points and file")
        return self


class Polyhedron(_Shape):
    """A shape with `type = "mesh"` is a solid whose surface is read from a file.

    A concave solid is cut into convex parts that approximate it, and collides as those parts.
    """

    type: Literal["mesh"] = "mesh"
    file: Path
    """The STL or OBJ file that holds the solid's surface."""
    scale: Positive = 1.0
    """The length in m of one unit of the file, such as 0.001 for millimetres."""
    concavity: Annotated[NotNegative, Field(ge=0.01, le=1)] = 0.05
    """The depth of a hollow that one convex part may bridge, as a fraction of half the solid's length. A smaller value
    follows the solid more closely, with more parts.
    """


class Clump(_Shape):
    """A shape with `type = "clump"` is a set of spheres that are fused into one rigid body."""

    type: Literal["clump"] = "clump"
    spheres: RowsOfFour
    """One row of x, y, z and radius for each sphere, in m. The spheres may overlap."""

    @model_validator(mode="after")
    def _check_spheres(self) -> Self:
        if not 0 < len(self.spheres) <= MAX_PARTS or self.spheres[:, 3].min() < SMALLEST_DIAMETER:
            raise ValueError(f"spheres needs 1 to {MAX_PARTS:,} rows of x, y, z and a radius above 0")
        return self


SimpleShape = Sphere | Box | Ellipsoid | Capsule | Cylinder | Cone | Hull | Polyhedron | Clump
"""Any shape but a compound."""


class Compound(_Shape):
    """A shape with `type = "compound"` is a set of other shapes that are fused into one rigid body."""

    type: Literal["compound"] = "compound"
    parts: Annotated[
        list[Annotated[SimpleShape, Field(discriminator="type")]], Field(min_length=1, max_length=MAX_PARTS)
    ]
    """The shapes, each with its own `position` and `orientation`. They may overlap, but cannot be compounds themselves.
    """


Shape = Annotated[SimpleShape | Compound, Field(discriminator="type")]


def parts_of(shape: Shape | None) -> list[SimpleShape]:
    """Return the parts of a compound, or any other shape as a list of one, or an empty list for no shape."""
    return [] if shape is None else shape.parts if isinstance(shape, Compound) else [shape]

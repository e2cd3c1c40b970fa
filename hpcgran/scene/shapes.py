"""The shapes of bodies and grains. Lengths are in m, and a round shape's axis is z."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .table import (
    SMALLEST_DIAMETER,
    Diameter,
    NotNegative,
    Number,
    Positive,
    Quaternion,
    Rows,
    RowsOfFour,
    Table,
    Vector,
)

MOST_PARTS = 10_000


class _Shape(Table):
    position: Vector = (0.0, 0.0, 0.0)
    """Where the shape's own origin lies in its compound or body."""
    orientation: Quaternion = (1.0, 0.0, 0.0, 0.0)
    """How it is turned there."""


class _Round(_Shape):
    diameter: Diameter | None = None
    """m."""
    radius: Diameter | None = None
    """In place of `diameter`."""

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if (self.diameter is None) == (self.radius is None):
            raise ValueError("give one of diameter and radius")
        return self

    @property
    def half_width(self) -> float:
        return self.radius or (self.diameter or 0) / 2


class Sphere(_Round):
    """`type = "sphere"`"""

    type: Literal["sphere"] = "sphere"


class Box(_Shape):
    """`type = "box"`, about its origin."""

    type: Literal["box"] = "box"
    size: tuple[Diameter, Diameter, Diameter]
    """Its whole lengths along x, y and z."""


class Ellipsoid(_Shape):
    """`type = "ellipsoid"`, about its origin."""

    type: Literal["ellipsoid"] = "ellipsoid"
    size: tuple[Diameter, Diameter, Diameter]
    """Its whole lengths along x, y and z."""


class Capsule(_Round):
    """`type = "capsule"`, about its origin."""

    type: Literal["capsule"] = "capsule"
    length: NotNegative
    """Between the centres of its two round ends."""


class Cylinder(_Round):
    """`type = "cylinder"`, about its origin."""

    type: Literal["cylinder"] = "cylinder"
    length: Diameter
    """Along z."""


class Cone(_Round):
    """`type = "cone"`. It points up, and its origin is halfway from base to tip."""

    type: Literal["cone"] = "cone"
    length: Diameter
    """From base to tip."""


class Hull(_Shape):
    """`type = "hull"`: the least convex solid around some points."""

    type: Literal["hull"] = "hull"
    points: Rows | None = None
    """At least four, not in one plane."""
    file: Path | None = None
    """In place of `points`: an STL or OBJ file."""
    scale: Positive = 1.0
    """Metres in the unit of the points or the file."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.points is None) == (self.file is None):
            raise ValueError("give one of points and file")
        return self


class Polyhedron(_Shape):
    """`type = "mesh"`: a solid from a file. One that is concave collides as convex parts that nearly fill it."""

    type: Literal["mesh"] = "mesh"
    file: Path
    """An STL or OBJ file, relative to the scene file."""
    scale: Positive = 1.0
    """Metres in the file's unit of length."""
    concavity: Annotated[Number, Field(ge=0.01, le=1)] = 0.05
    """How far a part may bridge a hollow, over half the solid's length. Less gives more parts."""


class Clump(_Shape):
    """`type = "clump"`: spheres fused into one body."""

    type: Literal["clump"] = "clump"
    spheres: RowsOfFour
    """Rows of x, y, z and radius. They may overlap."""

    @model_validator(mode="after")
    def _real_spheres(self) -> Self:
        if not 0 < len(self.spheres) <= MOST_PARTS or self.spheres[:, 3].min() < SMALLEST_DIAMETER:
            raise ValueError(f"spheres needs 1 to {MOST_PARTS:,} rows of x, y, z and a radius above 0")
        return self


Simple = Sphere | Box | Ellipsoid | Capsule | Cylinder | Cone | Hull | Polyhedron | Clump


class Compound(_Shape):
    """`type = "compound"`: shapes fused into one body."""

    type: Literal["compound"] = "compound"
    parts: Annotated[list[Annotated[Simple, Field(discriminator="type")]], Field(min_length=1, max_length=MOST_PARTS)]
    """Shapes, each with its `position` and `orientation`. They may overlap."""


Shape = Annotated[Simple | Compound, Field(discriminator="type")]


def parts_of(shape: Shape | None) -> list[Simple]:
    return [] if shape is None else shape.parts if isinstance(shape, Compound) else [shape]

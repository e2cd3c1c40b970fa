"""The tables that say what is in a scene."""

import itertools
import math
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from .table import Name, Number, Rows, Table, Vector, Whole

MOST_GRAINS = 2_000_000_000
MOST_PROFILE_POINTS = 10_000
SMALLEST_DIAMETER, LARGEST_DIAMETER = 1e-7, 1e4


class Material(Table):
    """`[materials.NAME]`"""

    density: Annotated[Number, Field(ge=1e-6)]
    """kg/m³."""
    friction: Annotated[Number, Field(ge=0, le=100)]
    """Coulomb's coefficient. A contact takes the smaller of its two materials' values."""
    restitution: Number = 0.0
    """Must be 0: impacts are inelastic."""

    @field_validator("restitution")
    @classmethod
    def _inelastic(cls, value: float) -> float:
        if value != 0:
            raise ValueError("only inelastic impacts are supported; set it to 0 or remove it")
        return value


class Plane(Table):
    """`[[walls]]` with `type = "plane"`: a half space."""

    type: Literal["plane"] = "plane"
    name: Name | None = None
    """Names the wall in the log. By default `wall0`, `wall1` and so on, by its place in the scene."""
    point: Vector
    """Any point of the surface, in m."""
    normal: Vector
    """Points away from the solid."""
    material: Name
    """One of `[materials]`."""

    @field_validator("normal")
    @classmethod
    def _has_direction(cls, value: Vector) -> Vector:
        if not any(value):
            raise ValueError("is zero; give the direction that the plane faces, such as [0, 0, 1]")
        return value

    @property
    def unit_normal(self) -> tuple[float, ...]:
        return tuple(value / math.hypot(*self.normal) for value in self.normal)


class Revolved(Table):
    """`[[walls]]` with `type = "revolved"`: a thin surface with two sides."""

    type: Literal["revolved"] = "revolved"
    name: Name | None = None
    """As for a plane."""
    profile: Annotated[
        list[tuple[Annotated[Number, Field(ge=0)], Number]], Field(min_length=2, max_length=MOST_PROFILE_POINTS)
    ]
    """The (r, z) polyline that is turned about a vertical axis, in m."""
    centre: tuple[Number, Number] = (0.0, 0.0)
    """The (x, y) of that axis, in m."""
    material: Name
    """One of `[materials]`."""

    @field_validator("profile")
    @classmethod
    def _has_edges(cls, points: list[tuple[float, float]]) -> list[tuple[float, float]]:
        shortest = SMALLEST_DIAMETER / 1000
        points = points[:1] + [b for a, b in itertools.pairwise(points) if math.dist(a, b) > shortest]
        if len(points) < 2:
            raise ValueError("is a single point; give at least two different (r, z) points")
        return points


Wall = Annotated[Plane | Revolved, Field(discriminator="type")]


class Grains(Table):
    """`[[grains]]`: spheres from one of `positions`, `file`, or `count` with `fill`."""

    material: Name
    """One of `[materials]`."""
    diameter: Annotated[Number, Field(gt=0), Field(ge=SMALLEST_DIAMETER, le=LARGEST_DIAMETER)] | None = None
    """m. May be left out if `file` has a diameter or radius column."""
    positions: Rows | None = None
    """Centres, in m."""
    velocities: Rows | None = None
    """m/s, one row for each of `positions`."""
    angular_velocities: Rows | None = None
    """rad/s, one row for each of `positions`."""
    file: Path | None = None
    """A CSV file with columns x, y and z, relative to the scene file."""
    count: Annotated[Whole, Field(ge=1, le=MOST_GRAINS)] | None = None
    """How many to pour and settle before time 0. All poured tables are mixed."""
    fill: Name | None = None
    """The wall to pour into: a revolved vessel, or the floor of a box of planes and periodic axes."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.positions, self.file, self.count)) != 1:
            raise ValueError("give exactly one of positions, file, or count with fill")
        if (self.count is None) != (self.fill is None):
            raise ValueError('count and fill go together, such as count = 1000 with fill = "vessel"')
        if self.diameter is None and self.file is None:
            raise ValueError("diameter is missing; add it")
        for key in ("velocities", "angular_velocities"):
            rows = getattr(self, key)
            if rows is not None and (self.positions is None or len(rows) != len(self.positions)):
                raise ValueError(f"{key} needs one row for each row of positions")
        return self


class Outlet(Table):
    """`[[outlets]]`"""

    name: Name | None = None
    """Names the outlet in the log. By default `outlet0`, `outlet1` and so on."""
    below: Number
    """Grains whose centres pass this height, in m, leave the scene."""

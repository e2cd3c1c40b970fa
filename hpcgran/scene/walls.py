"""Walls, and how they move."""

import itertools
import math
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from .formulas import formula
from .table import SMALLEST_DIAMETER, Direction, Name, Number, Positive, Quaternion, Table, Vector, unit

MOST_PROFILE_POINTS = 10_000


def _readable(text: str) -> str:
    formula(text)
    return text


OfTime = Annotated[str, Field(max_length=500), AfterValidator(_readable)]


class Motion(Table):
    """Of a wall or a body: it turns about an axis, and is then shifted. Each part counts from its value at time 0."""

    x: OfTime | None = None
    """The shift along x, in m, as a formula of t."""
    y: OfTime | None = None
    """Likewise."""
    z: OfTime | None = None
    """Likewise."""
    angle: OfTime | None = None
    """The turn, in radians, as a formula of t."""
    axis: Direction = (0.0, 0.0, 1.0)
    """Of the turn."""
    centre: Vector = (0.0, 0.0, 0.0)
    """Any point of that axis, in m."""
    file: Path | None = None
    """A table against time of shifts, velocities or accelerations, and of the angle. It adds to the formulas."""

    @model_validator(mode="after")
    def _moves(self) -> Self:
        if not (self.x or self.y or self.z or self.angle or self.file):
            raise ValueError('give a file, or a formula for x, y, z or angle, such as z = "0.01 * sin(30 * t)"')
        return self


class Hole(Table):
    """One of a wall's `holes`: an upright cylinder that is cut out of it. Line it with a revolved wall."""

    centre: tuple[Number, Number]
    """Its (x, y), in m."""
    radius: Positive
    """m."""


class _Wall(Table):
    name: Name | None = None
    """Names the wall in the log. By default `wall0`, `wall1` and so on, by its place in the scene."""
    material: Name
    """One of `[materials]`."""
    motion: Motion | None = None
    """By default it is fixed."""
    group: Name | None = None
    """For `collisions.ignore`."""


class Plane(_Wall):
    """`[[walls]]` with `type = "plane"`: a half space."""

    type: Literal["plane"] = "plane"
    point: Vector
    """Any point of the surface, in m."""
    normal: Direction
    """Points away from the solid."""

    @property
    def unit_normal(self) -> tuple[float, ...]:
        return unit(self.normal)


class Revolved(_Wall):
    """`[[walls]]` with `type = "revolved"`: a thin surface with two sides."""

    type: Literal["revolved"] = "revolved"
    profile: Annotated[
        list[tuple[Annotated[Number, Field(ge=0)], Number]], Field(min_length=2, max_length=MOST_PROFILE_POINTS)
    ]
    """The (r, z) polyline that is turned about a vertical axis, in m."""
    centre: tuple[Number, Number] = (0.0, 0.0)
    """The (x, y) of that axis, in m."""
    holes: Annotated[list[Hole], Field(max_length=100)] | None = None
    """Openings off the axis."""

    @field_validator("profile")
    @classmethod
    def _has_edges(cls, points: list[tuple[float, float]]) -> list[tuple[float, float]]:
        shortest = SMALLEST_DIAMETER / 1000
        points = points[:1] + [b for a, b in itertools.pairwise(points) if math.dist(a, b) > shortest]
        if len(points) < 2:
            raise ValueError("is a single point; give at least two different (r, z) points")
        return points

    @property
    def capped(self) -> bool:
        """Whether it keeps out grains that come from above."""
        ends = self.profile[0], self.profile[-1]
        return ends[0] == ends[1] or max(ends, key=lambda end: end[1])[0] == 0

    @property
    def widest(self) -> float:
        return max(r for r, _ in self.profile)


class Mesh(_Wall):
    """`[[walls]]` with `type = "mesh"`: triangles, each thin and with two sides."""

    type: Literal["mesh"] = "mesh"
    file: Path
    """An STL or OBJ file, open or closed, in any winding. It is relative to the scene file."""
    scale: Positive = 1.0
    """Metres in the file's unit of length."""
    position: Vector = (0.0, 0.0, 0.0)
    """Where the file's origin goes, in m."""
    orientation: Quaternion = (1.0, 0.0, 0.0, 0.0)
    """How it is turned about that origin."""
    surface_velocity: Vector | None = None
    """As of a conveyor, in m/s: each triangle's surface slides at this speed, as nearly this way as it can."""
    loads: bool = False
    """Show the force on each triangle in ParaView. Frames hold those forces in any case."""


Wall = Annotated[Plane | Revolved | Mesh, Field(discriminator="type")]

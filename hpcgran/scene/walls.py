"""Walls, and the prescribed motion that a wall or a named body may follow."""

import itertools
import math
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from .formulas import formula
from .table import (
    SMALLEST_DIAMETER,
    Direction,
    Name,
    NotNegative,
    Number,
    Positive,
    Quaternion,
    Table,
    Vector,
    unit_vector,
)

MAX_PROFILE_POINTS = 10_000


def _check_formula(text: str) -> str:
    formula(text)
    return text


FormulaText = Annotated[str, Field(max_length=500), AfterValidator(_check_formula)]


class Motion(Table):
    """The `motion` key of a wall or a named body prescribes a rotation about a fixed axis, followed by a translation.

    Formulas are of the time `t` in s, such as `"0.01 * sin(30 * t)"`. Each is measured from its own value at time 0, so
    the motion starts where the scene puts the wall or body.
    """

    x: FormulaText | None = None
    """The displacement along x, in m, as a formula of `t`. By default it is zero."""
    y: FormulaText | None = None
    """The displacement along y, in m, as a formula of `t`. By default it is zero."""
    z: FormulaText | None = None
    """The displacement along z, in m, as a formula of `t`. By default it is zero."""
    angle: FormulaText | None = None
    """The angle of rotation about `axis`, in rad, as a formula of `t`. By default it is zero."""
    axis: Direction = (0.0, 0.0, 1.0)
    """The direction of the axis of rotation."""
    centre: Vector = (0.0, 0.0, 0.0)
    """Any point on the axis of rotation, in m."""
    file: Path | None = None
    """A text table with a column `time`, and any of the displacements `x`, `y`, `z`, the velocities `vx`, `vy`, `vz`,
    the accelerations `ax`, `ay`, `az`, and `angle`. Its motion is added to that of the formulas.
    """

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        if not (self.x or self.y or self.z or self.angle or self.file):
            raise ValueError('give a file, or a formula for x, y, z or angle, such as z = "0.01 * sin(30 * t)"')
        return self


class Hole(Table):
    """Each of a revolved wall's `holes` is a vertical cylinder that is cut out of the wall.

    The edge of the hole is solid.
    """

    centre: tuple[Number, Number]
    """The x and y of the hole's axis, in m."""
    radius: Positive
    """The hole's radius, in m."""


class _Wall(Table):
    name: Name | None = None
    """The wall's name in the log and in `fill`. By default it is `wall0`, `wall1` and so on, in the order of the scene.
    """
    material: Name
    """The name of the wall's material, from `[materials]`."""
    motion: Motion | None = None
    """A prescribed [motion](#motion) that the wall follows. By default the wall is fixed."""
    group: Name | None = None
    """The name of the wall's collision group, for `collisions.ignore`. By default it is in no group."""


class Plane(_Wall):
    """A `[[walls]]` table with `type = "plane"` is an unbounded plane, behind which all space is solid."""

    type: Literal["plane"] = "plane"
    point: Vector
    """Any point on the plane, in m."""
    normal: Direction
    """The plane's normal, which points away from the solid and towards the grains. It may have any length."""

    @property
    def unit_normal(self) -> tuple[float, ...]:
        """The normal, scaled to a length of 1."""
        return unit_vector(self.normal)


class Revolved(_Wall):
    """A `[[walls]]` table with `type = "revolved"` is a surface of revolution about a vertical axis.

    It has no thickness, and bodies can touch it from either side.
    """

    type: Literal["revolved"] = "revolved"
    profile: Annotated[list[tuple[NotNegative, Number]], Field(min_length=2, max_length=MAX_PROFILE_POINTS)]
    """The polyline that is revolved, as rows of r (the distance from the axis) and z, in m."""
    centre: tuple[Number, Number] = (0.0, 0.0)
    """The x and y of the vertical axis, in m."""
    holes: Annotated[list[Hole], Field(max_length=100)] | None = None
    """The [holes](#hole) that are cut out of the wall, for openings off its axis. By default there are none."""

    @field_validator("profile")
    @classmethod
    def _drop_repeated_points(cls, points: list[tuple[float, float]]) -> list[tuple[float, float]]:
        shortest = SMALLEST_DIAMETER / 1000
        points = points[:1] + [b for a, b in itertools.pairwise(points) if math.dist(a, b) > shortest]
        if len(points) < 2:
            raise ValueError("is a single point; give at least two different (r, z) points")
        return points

    @property
    def capped(self) -> bool:
        """Whether the wall keeps out grains that fall from above: its profile is a loop, or its upper end is on the
        axis.
        """
        ends = self.profile[0], self.profile[-1]
        return ends[0] == ends[1] or max(ends, key=lambda end: end[1])[0] == 0

    @property
    def max_radius(self) -> float:
        """The wall's greatest radius, in m."""
        return max(r for r, _ in self.profile)


class Mesh(_Wall):
    """A `[[walls]]` table with `type = "mesh"` is a surface of triangles that is read from a file.

    It has no thickness, and bodies can touch it from either side.
    """

    type: Literal["mesh"] = "mesh"
    file: Path
    """The STL or OBJ file of the triangles. The surface may be open or closed, and its triangles may have any winding.
    """
    scale: Positive = 1.0
    """The length in m of one unit of the file, such as 0.001 for millimetres."""
    position: Vector = (0.0, 0.0, 0.0)
    """The position of the file's origin in the scene, in m."""
    orientation: Quaternion = (1.0, 0.0, 0.0, 0.0)
    """The quaternion that rotates the mesh about the file's origin."""
    surface_velocity: Vector | None = None
    """The velocity of a conveyor's surface, in m/s. The triangles stay in place, but the surface of each slides at this
    speed, in the direction in its plane that is closest to this one. By default the surface does not slide.
    """
    loads: bool = False
    """If true, the force on each triangle is also written as a surface for ParaView. The frames hold these forces in
    either case.
    """


Wall = Annotated[Plane | Revolved | Mesh, Field(discriminator="type")]

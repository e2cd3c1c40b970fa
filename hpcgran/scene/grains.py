"""The grains that a scene starts with."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from .shapes import Shape
from .sizes import Sizes
from .table import Diameter, Integer, Name, NotNegative, Number, Positive, Rows, RowsOfFour, Table

MAX_GRAINS = 2_000_000_000
METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "µm": 1e-6}
"""The length in m of each unit that a file may use."""

Count = Annotated[Integer, Field(ge=1, le=MAX_GRAINS)]
Tag = Annotated[Integer, Field(ge=-(10**9), le=10**9)]
Passes = Annotated[Integer, Field(ge=0, le=10**9)]

_KEY_OWNERS = {"file": ("format", "unit", "columns", "select"), "fill": ("sizes", "radial"), "height": ("share",)}
"""The keys of `[[grains]]` that are allowed only together with another key, listed under that key."""


class GrainProperties(Table):
    """The keys that `[[grains]]` and `[[inlets]]` have in common: the size, shape, group and tag of their grains."""

    diameter: Diameter | None = None
    """The diameter of every grain, in m. A `shape` is scaled until the sphere of equal volume has this diameter;
    without `diameter` or `sizes` it keeps its own size.
    """
    shape: Shape | None = None
    """The shape of every grain. By default grains are spheres."""
    group: Name | None = None
    """The name of the grains' collision group, for `collisions.ignore`. By default they are in no group."""
    sizes: Sizes | None = None
    """A [distribution of diameters](#sizes), as an alternative to `diameter`. In `[[grains]]` it needs `fill`."""
    tag: Tag | None = None
    """A whole number that labels each grain for the whole run. Inlets sort returning grains by it. By default it is the
    tag in the grains' file, if there is one, or else the index of the material in the scene, counted from 0.
    """

    @model_validator(mode="after")
    def _check_one_size(self) -> Self:
        if self.diameter and self.sizes:
            raise ValueError("give diameter or sizes, not both")
        return self

    def diameters(self, shares: Any) -> Any:
        """Return, for each fraction in `shares`, the diameter in m that so many of the grains do not exceed."""
        if self.sizes:
            return self.sizes.quantiles(np.asarray(shares, float))
        return np.full(np.shape(shares), self.diameter)


class Grains(GrainProperties):
    """A `[[grains]]` table adds grains of one material and one shape before time 0.

    They come from exactly one source: `positions`, `file`, or `fill` together with `count` or `height`.
    """

    material: Name
    """The name of the grains' material, from `[materials]`."""
    positions: Rows | None = None
    """The grains' centres, as one row of x, y and z for each grain, in m."""
    velocities: Rows | None = None
    """The velocities at time 0, as one row for each row of `positions`, in m/s. By default they are zero."""
    angular_velocities: Rows | None = None
    """The angular velocities at time 0, as one row for each row of `positions`, in rad/s. By default they are zero."""
    orientations: RowsOfFour | None = None
    """The orientations at time 0, as one quaternion for each row of `positions`. By default such grains are not
    rotated, while poured grains are oriented at random.
    """
    file: Path | None = None
    """The file to read the grains from: a text table, a Serpent, LAMMPS or NumPy file, or the folder or one frame of an
    earlier run.
    """
    format: Literal["serpent"] | None = None
    """Set this to `serpent` for a Serpent pebble-bed file, whose rows of radius 0 are skipped. Every other kind of file
    is recognised by its contents.
    """
    unit: Literal["m", "cm", "mm", "um"] | Positive | None = None
    """The file's unit of length: `m`, `cm`, `mm`, `um`, or its length in m as a number. By default it is `m`, or `cm`
    for Serpent. A unit in a column's heading overrides it.
    """
    columns: list[Name] | None = None
    """The names of the columns of a text table or a NumPy array, such as `["id", "x", "y", "z", "radius"]`. By default
    they are taken from the file.
    """
    select: Integer | Name | None = None
    """Read only the file's rows that have this type, this Serpent universe, or this material index of an earlier run.
    By default every row is read.
    """
    fill: Name | None = None
    """The name of the wall to pour the grains into: a revolved or mesh vessel, or the floor of a box that is made of
    planes and periodic axes.
    """
    count: Count | None = None
    """The number of grains to pour and settle before time 0. All tables that fill the same zone are mixed together."""
    height: Number | None = None
    """The z coordinate of the settled bed's surface, in m, as an alternative to `count`."""
    share: Positive | None = None
    """This table's weight, by number of grains, in a mixture that is poured to a `height`. By default it is 1."""
    radial: tuple[NotNegative, NotNegative] | None = None
    """The zone to fill, as an inner and an outer distance from the vessel's axis, in m. By default the grains fill all
    the space that other tables' zones leave.
    """
    passes: tuple[Passes, Passes] | None = None
    """The least and the greatest number of passes through the vessel that the grains have made before time 0. The
    grains are spread evenly over this range. By default the passes are those in the grains' file, or else 0.
    """

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        amounts = (self.count is not None) + (self.height is not None)
        if (self.positions is not None) + (self.file is not None) + amounts != 1:
            raise ValueError("give exactly one of positions, file, or fill with count or height")
        if bool(amounts) != (self.fill is not None):
            raise ValueError('fill goes with count or height, such as count = 1000 with fill = "vessel"')
        if not (self.diameter or self.sizes or self.file or self.shape):
            raise ValueError("diameter is missing; add it")
        for owner, keys in _KEY_OWNERS.items():
            if getattr(self, owner) is None and (given := [key for key in keys if getattr(self, key) is not None]):
                raise ValueError(f"{given[0]} goes with {owner}; give that, or remove {given[0]}")
        for key in ("velocities", "angular_velocities", "orientations"):
            rows = getattr(self, key)
            if rows is not None and (self.positions is None or len(rows) != len(self.positions)):
                raise ValueError(f"{key} needs one row for each row of positions")
        if self.orientations is not None and not np.linalg.norm(self.orientations, axis=1).all():
            raise ValueError("orientations has a row of zeros; give quaternions, such as [1, 0, 0, 0]")
        if (self.radial and self.radial[0] >= self.radial[1]) or (self.passes and self.passes[0] > self.passes[1]):
            raise ValueError("radial and passes are ranges; give the lower end first")
        return self

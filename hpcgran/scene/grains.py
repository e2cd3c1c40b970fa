"""The grains that a scene starts with."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from .shapes import Shape
from .sizes import Sizes
from .table import Diameter, Name, Number, Positive, Rows, RowsOfFour, Table, Whole

MOST_GRAINS = 2_000_000_000
METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "µm": 1e-6}

Count = Annotated[Whole, Field(ge=1, le=MOST_GRAINS)]
Tag = Annotated[Whole, Field(ge=-(10**9), le=10**9)]
Passes = Annotated[Whole, Field(ge=0, le=10**9)]
Radius = Annotated[Number, Field(ge=0)]

_BELONGS = {"file": ("format", "unit", "columns", "select"), "fill": ("sizes", "radial"), "height": ("share",)}


class Sized(Table):
    """What `[[grains]]` and `[[inlets]]` share."""

    diameter: Diameter | None = None
    """m. With a `shape`, that of the sphere of equal volume; by default the shape has its own size."""
    shape: Shape | None = None
    """By default a sphere."""
    group: Name | None = None
    """For `collisions.ignore`."""
    sizes: Sizes | None = None
    """A distribution, in place of `diameter`."""
    tag: Tag | None = None
    """A number that each grain keeps. By default the file's, or the material's place in the scene."""

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.diameter and self.sizes:
            raise ValueError("give diameter or sizes, not both")
        return self

    def diameters(self, shares: Any) -> Any:
        """Those that these shares of the grains do not exceed."""
        return (
            self.sizes.quantiles(np.asarray(shares, float)) if self.sizes else np.full(np.shape(shares), self.diameter)
        )


class Grains(Sized):
    """`[[grains]]`: like bodies, from one of `positions`, `file`, or `fill` with `count` or `height`."""

    material: Name
    """One of `[materials]`."""
    positions: Rows | None = None
    """Centres, in m."""
    velocities: Rows | None = None
    """m/s, one row for each of `positions`."""
    angular_velocities: Rows | None = None
    """rad/s, one row for each of `positions`."""
    orientations: RowsOfFour | None = None
    """Quaternions, one row for each of `positions`. Grains that are poured are turned at random."""
    file: Path | None = None
    """A table, a Serpent, LAMMPS or NumPy file, or an earlier run or its frame. It is relative to the scene file."""
    format: Literal["serpent"] | None = None
    """The one kind of file that cannot be told from its contents."""
    unit: Literal["m", "cm", "mm", "um"] | Positive | None = None
    """The file's unit of length, by name or in m."""
    columns: list[Name] | None = None
    """Names for the file's columns."""
    select: Whole | Name | None = None
    """Take only the file's rows of this type, universe or material."""
    fill: Name | None = None
    """The wall to pour into: a revolved or mesh vessel, or the floor of a box of planes and periodic axes."""
    count: Count | None = None
    """How many to pour and settle before time 0. All tables that fill one zone are mixed."""
    height: Number | None = None
    """In place of `count`: the z of the settled surface, in m."""
    share: Positive | None = None
    """With `height`: this table's part of a mixture, by number. By default 1."""
    radial: tuple[Radius, Radius] | None = None
    """The zone to fill, between two distances from the vessel's axis, in m. By default all that other zones leave."""
    passes: tuple[Passes, Passes] | None = None
    """The least and most passes that the grains have already made. They are spread evenly."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        amounts = (self.count is not None) + (self.height is not None)
        if (self.positions is not None) + (self.file is not None) + amounts != 1:
            raise ValueError("give exactly one of positions, file, or fill with count or height")
        if bool(amounts) != (self.fill is not None):
            raise ValueError('fill goes with count or height, such as count = 1000 with fill = "vessel"')
        if not (self.diameter or self.sizes or self.file or self.shape):
            raise ValueError("diameter is missing; add it")
        for owner, keys in _BELONGS.items():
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

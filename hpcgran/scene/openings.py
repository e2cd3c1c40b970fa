"""Inlets and outlets, where grains enter and leave a scene during a run."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from .grains import Count, GrainProperties, Tag
from .table import Name, NotNegative, Number, Positive, Table, Vector


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class Inlet(GrainProperties):
    """An `[[inlets]]` table inserts grains during the run, wherever there is room on a horizontal disc or ring.

    It makes new grains if it has a `rate`, and takes back the grains of any outlet that names it in `return_to`. The
    keys `diameter`, `sizes`, `shape`, `group` and `tag` describe the new grains.
    """

    name: Name | None = None
    """The inlet's name in the log and in an outlet's `return_to`. By default it is `inlet0`, `inlet1` and so on."""
    centre: Vector
    """The centre of the disc or ring, in m."""
    radius: NotNegative
    """The greatest horizontal distance of an inserted grain's centre from `centre`, in m."""
    inner_radius: NotNegative = 0.0
    """The least horizontal distance of an inserted grain's centre from `centre`, in m. A value above 0 makes a ring."""
    velocity: Vector = (0.0, 0.0, 0.0)
    """The velocity with which grains are inserted, in m/s."""
    rate: Positive | None = None
    """The number of new grains per second. Without it, the inlet only takes grains back from outlets."""
    count: Count | None = None
    """The number of new grains after which the inlet makes no more. By default there is no limit."""
    material: Name | None = None
    """The name of the new grains' material, from `[materials]`. It is required with `rate`."""
    takes: list[Tag] | None = None
    """The tags of the returning grains that this inlet accepts. By default it accepts all of them."""

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        if self.inner_radius > self.radius:
            raise ValueError("inner_radius is larger than radius; exchange them")
        new = self.material, self.diameter or self.sizes or self.shape, self.rate
        if any(each is not None for each in (*new, self.count, self.tag)) and not all(new):
            raise ValueError("new grains need a rate, a material, and a diameter, sizes or shape; give all, or none")
        return self


class Outlet(Table):
    """An `[[outlets]]` table removes the grains that reach a given height.

    By default they leave freely. With `rate` or `batch` the outlet is *metered*: the bed rests on a horizontal gate at
    that height, and only so many grains are taken from it.
    """

    name: Name | None = None
    """The outlet's name in the log. By default it is `outlet0`, `outlet1` and so on."""
    below: Number | None = None
    """The outlet's z coordinate, in m. A grain leaves when its centre passes down through it. Give exactly one of
    `below` and `above`.
    """
    above: Number | None = None
    """The outlet's z coordinate for grains that float, in m. A grain leaves when its centre passes up through it."""
    centre: tuple[Number, Number] = (0.0, 0.0)
    """The x and y of the centre of the disc that `radius` describes, in m."""
    radius: Positive | None = None
    """The radius of the disc to which the outlet is limited, in m. By default the outlet is an unbounded plane."""
    rate: Positive | None = None
    """The number of grains per second that a metered outlet takes from its gate."""
    batch: Count | None = None
    """The number of grains that a metered outlet takes at a time. Without `rate`, each batch waits until the bed has
    settled.
    """
    return_to: Annotated[list[Name], BeforeValidator(_as_list), Field(min_length=1)] | None = None
    """The name of an inlet, or a list of names. Each grain that leaves comes back at the first of them that accepts its
    tag. By default grains leave for good.
    """
    passes: Count | None = None
    """The number of passes after which a grain is retired, and a fresh grain is returned in its place. It needs
    `return_to`. By default grains are never retired.
    """

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        if (self.below is None) == (self.above is None):
            raise ValueError("give exactly one of below and above")
        if self.passes and not self.return_to:
            raise ValueError("passes goes with return_to; name an inlet, or remove passes")
        if any(self.centre) and not self.radius:
            raise ValueError("centre goes with radius; give that too")
        return self

    @property
    def metered(self) -> bool:
        """Whether the outlet holds the grains on a gate and takes them at a rate or in batches."""
        return bool(self.rate or self.batch)

    @property
    def level(self) -> float:
        """The outlet's z coordinate, in m, whether it was given as `below` or as `above`."""
        return (self.above if self.below is None else self.below) or 0.0

    @property
    def inward(self) -> float:
        """The z direction from the outlet into the bed: 1 if the grains come from above, and -1 if from below."""
        return -1.0 if self.below is None else 1.0

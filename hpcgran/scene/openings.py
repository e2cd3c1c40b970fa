"""Where grains come into a scene, and where they leave."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from .grains import Count, Radius, Sized, Tag
from .table import Name, Number, Positive, Table, Vector


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class Inlet(Sized):
    """`[[inlets]]`: a level disc or ring, at which grains are set down wherever there is room."""

    name: Name | None = None
    """Names the inlet in the log. By default `inlet0`, `inlet1` and so on."""
    centre: Vector
    """m."""
    radius: Radius
    """The furthest that a grain's centre is from `centre`, in m."""
    inner_radius: Radius = 0.0
    """The nearest."""
    velocity: Vector = (0.0, 0.0, 0.0)
    """Of the grains, in m/s."""
    rate: Positive | None = None
    """New grains a second. Without it, the inlet only takes grains back from outlets."""
    count: Count | None = None
    """The most new grains."""
    material: Name | None = None
    """Of new grains."""
    takes: list[Tag] | None = None
    """The tags of the returning grains that come in here. By default any."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.inner_radius > self.radius:
            raise ValueError("inner_radius is larger than radius; exchange them")
        new = self.material, self.diameter or self.sizes or self.shape, self.rate
        if any(each is not None for each in (*new, self.count, self.tag)) and not all(new):
            raise ValueError("new grains need a rate, a material, and a diameter, sizes or shape; give all, or none")
        return self


class Outlet(Table):
    """`[[outlets]]`: it is free, or with `rate` or `batch` it holds grains on a gate and meters them."""

    name: Name | None = None
    """Names the outlet in the log. By default `outlet0`, `outlet1` and so on."""
    below: Number | None = None
    """Grains whose centres pass down through this height, in m, leave. A gate stands at this height."""
    above: Number | None = None
    """In place of `below`, for grains that float."""
    centre: tuple[Number, Number] = (0.0, 0.0)
    """The (x, y) from which `radius` is measured, in m."""
    radius: Positive | None = None
    """m. By default the outlet has no edge."""
    rate: Positive | None = None
    """Grains a second."""
    batch: Count | None = None
    """Grains at a time. Without a `rate`, each batch waits for the bed to settle."""
    return_to: Annotated[list[Name], BeforeValidator(_listed), Field(min_length=1)] | None = None
    """An inlet, or several. A grain goes to the first that takes its tag."""
    passes: Count | None = None
    """A returning grain retires when it has made so many, and a fresh one takes its place."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.below is None) == (self.above is None):
            raise ValueError("give exactly one of below and above")
        if self.passes and not self.return_to:
            raise ValueError("passes goes with return_to; name an inlet, or remove passes")
        if any(self.centre) and not self.radius:
            raise ValueError("centre goes with radius; give that too")
        return self

    @property
    def metered(self) -> bool:
        return bool(self.rate or self.batch)

    @property
    def level(self) -> float:
        return (self.above if self.below is None else self.below) or 0.0

    @property
    def inward(self) -> float:
        """1 if the grains come from above, and -1 if from below."""
        return -1.0 if self.below is None else 1.0

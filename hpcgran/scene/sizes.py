"""Distributions of grain size."""

import itertools
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from .table import SMALLEST_DIAMETER, Diameter, Number, Positive, Table

_TAIL = 3.0  # standard deviations at which a distribution is cut off
_KEYS = {"uniform": ("low", "high"), "normal": ("mean", "deviation"), "lognormal": ("median", "spread")}
_KEYS |= {"sieves": ("diameters", "passing")}


class Sizes(Table):
    """`sizes`, in place of one `diameter`. Lengths are diameters, in m."""

    distribution: Literal["uniform", "normal", "lognormal", "sieves"]
    """The first three are by number, and `sieves` is by mass. Tails are cut off at three deviations."""
    low: Diameter | None = None
    """For `uniform`."""
    high: Diameter | None = None
    """For `uniform`."""
    mean: Diameter | None = None
    """For `normal`."""
    deviation: Positive | None = None
    """For `normal`."""
    median: Diameter | None = None
    """For `lognormal`."""
    spread: Annotated[Number, Field(ge=1, le=10)] | None = None
    """For `lognormal`: the geometric standard deviation."""
    diameters: Annotated[list[Diameter], Field(min_length=2, max_length=1000)] | None = None
    """For `sieves`: the openings, ascending."""
    passing: list[Annotated[Number, Field(ge=0, le=100)]] | None = None
    """For `sieves`: the mass that passes each, from 0 to 1 or to 100."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        given = {key for key, value in self if value is not None} - {"distribution"}
        if given != set(keys := _KEYS[self.distribution]):
            raise ValueError(f"{self.distribution} takes exactly {keys[0]} and {keys[1]}")
        if self.diameters and self.passing is not None:
            if len(self.passing) != len(self.diameters) or self.passing[0] or self.passing[-1] not in (1, 100):
                raise ValueError("passing needs a value for each of diameters, from 0 to 1 or to 100")
            if np.diff(self.diameters).min() <= 0 or np.diff(self.passing).min() < 0:
                raise ValueError("diameters and passing must ascend")
        smallest, largest = self.quantiles(np.array([0.0, 1.0]))
        if not SMALLEST_DIAMETER <= smallest <= largest:
            raise ValueError(f"diameters would run from {smallest:g} to {largest:g} m; correct that")
        return self

    def quantiles(self, shares: Any) -> Any:
        """The diameters that these shares of the grains do not exceed."""
        first, second = (getattr(self, key) for key in _KEYS[self.distribution])
        if self.distribution == "uniform":
            return first + shares * (second - first)
        if self.distribution == "sieves":  # mass is spread evenly over the logarithm of size between two sieves
            spans = zip(itertools.pairwise(first), np.diff(second), strict=True)
            edges, masses = zip(*((np.geomspace(*span, 65), mass) for span, mass in spans if mass), strict=True)
            numbers = [
                -mass * np.diff(d**-3.0, prepend=d[0] ** -3.0) / np.log(d[-1] / d[0])
                for d, mass in zip(edges, masses, strict=True)
            ]
            below = np.cumsum(numbers)
            return np.interp(shares * below[-1], below, np.ravel(edges))
        from scipy.special import ndtr, ndtri

        deviations = ndtri(ndtr(-_TAIL) + shares * (1 - 2 * ndtr(-_TAIL)))
        return first + second * deviations if self.distribution == "normal" else first * second**deviations

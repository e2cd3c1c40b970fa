"""Distributions of grain size."""

import itertools
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from .table import SMALLEST_DIAMETER, Diameter, Number, Positive, Table

_TAIL = 3.0
"""The number of standard deviations at which the normal and lognormal distributions are cut off."""
_KEYS = {"uniform": ("low", "high"), "normal": ("mean", "deviation"), "lognormal": ("median", "spread")}
_KEYS |= {"sieves": ("diameters", "passing")}


class Sizes(Table):
    """The `sizes` key of `[[grains]]` or `[[inlets]]` gives a distribution of diameters in place of one `diameter`.

    Each distribution needs its own two keys, and takes no others.
    """

    distribution: Literal["uniform", "normal", "lognormal", "sieves"]
    """The kind of distribution. `uniform`, `normal` and `lognormal` are by number of grains, and `sieves` is by mass.
    The normal and lognormal distributions are cut off at three standard deviations.
    """
    low: Diameter | None = None
    """The smallest diameter of a `uniform` distribution, in m."""
    high: Diameter | None = None
    """The largest diameter of a `uniform` distribution, in m."""
    mean: Diameter | None = None
    """The mean diameter of a `normal` distribution, in m."""
    deviation: Positive | None = None
    """The standard deviation of the diameter in a `normal` distribution, in m."""
    median: Diameter | None = None
    """The median diameter of a `lognormal` distribution, in m."""
    spread: Annotated[Number, Field(ge=1, le=10)] | None = None
    """The geometric standard deviation of a `lognormal` distribution, which is a factor from 1 to 10."""
    diameters: Annotated[list[Diameter], Field(min_length=2, max_length=1000)] | None = None
    """The openings of the `sieves`, in ascending order, in m."""
    passing: list[Annotated[Number, Field(ge=0, le=100)]] | None = None
    """The cumulative mass that passes each of the `sieves`, as fractions from 0 to 1 or as percentages from 0 to 100.
    """

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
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
        """Return, for each fraction in the array `shares`, the diameter in m that so many of the grains do not exceed.

        The fractions are by number, also for `sieves`.
        """
        first, second = (getattr(self, key) for key in _KEYS[self.distribution])
        if self.distribution == "uniform":
            return first + shares * (second - first)
        if self.distribution == "sieves":  # Between two sieves, mass is spread evenly over the logarithm of size.
            spans = zip(itertools.pairwise(first), np.diff(second), strict=True)
            edges, masses = zip(*((np.geomspace(*span, 65), mass) for span, mass in spans if mass), strict=True)
            bins = zip(edges, masses, strict=True)
            numbers = [-mass * np.diff(d**-3.0, prepend=d[0] ** -3.0) / np.log(d[-1] / d[0]) for d, mass in bins]
            below = np.cumsum(numbers)
            return np.interp(shares * below[-1], below, np.ravel(edges))
        from scipy.special import ndtr, ndtri  # SciPy is slow to load, and few scenes need it here.

        deviations = ndtri(ndtr(-_TAIL) + shares * (1 - 2 * ndtr(-_TAIL)))
        return first + second * deviations if self.distribution == "normal" else first * second**deviations

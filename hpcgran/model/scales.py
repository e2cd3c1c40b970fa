"""The typical sizes, speed and mass of a scene's bodies."""

from typing import NamedTuple

_COMMON_SHARE = 0.1  # A speed is common if it is as if this share of all bodies had it.
_SUBSTEPS_FOR_FEW = 64  # The few bodies that are faster get up to this many times the substeps, while they stay so.


def common_speed(fastest: float, mean: float) -> float:
    """Return the speed that sets the default step. It is the fastest, unless only a few bodies are nearly so fast."""
    return max(min(fastest, mean / _COMMON_SHARE), fastest / _SUBSTEPS_FOR_FEW)


class Scales(NamedTuple):
    """The scales of the grains that a scene starts with or, if it has none, of its named bodies.

    Every tolerance follows these, and never a fixed length.
    """

    bodies: int
    """The number of grains."""
    smallest: float
    """The smallest diameter, in m."""
    mean: float
    """The mean diameter, in m."""
    largest: float
    """The diameter of the sphere around the largest body, in m."""
    fastest: float
    """The speed that the default step must follow, in m/s: that of an inlet, or the `common_speed` at time 0."""
    mass_unit: float
    """The power of two that is nearest to the mean mass, in kg."""

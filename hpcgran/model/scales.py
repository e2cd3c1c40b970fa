"""The typical sizes, speed and mass of a scene's bodies."""

from typing import NamedTuple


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
    """The highest speed at time 0 or at an inlet, in m/s."""
    mass_unit: float
    """The power of two that is nearest to the mean mass, in kg."""

"""Measures of a bed and of its flow. Each returns a table: a dict of equally long NumPy columns, in SI units.

A measure that does not apply, such as wall pressure without contact forces, raises `InputError` and says why.
"""

from .flow import discharge_rate, mixing, residence_times, streamlines, velocity_profiles
from .loads import contact_forces, wall_pressure
from .neighbours import coordination, pair_correlation
from .porosity import axial_porosity, packing_fraction, radial_porosity
from .report import analyze

__all__ = [
    "analyze", "axial_porosity", "contact_forces", "coordination", "discharge_rate", "mixing", "packing_fraction",
    "pair_correlation", "radial_porosity", "residence_times", "streamlines", "velocity_profiles", "wall_pressure",
]  # fmt: skip

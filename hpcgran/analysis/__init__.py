"""Measures of a bed's structure and flow, and the report that collects them.

Each measure returns a table: a dict of equally long NumPy columns, in SI units unless it says otherwise. A measure that
does not apply, such as wall pressure in a frame without contact forces, raises `InputError` with the reason. A `vessel`
argument names the revolved wall that sets the axis and the volume; by default that is the one that was filled, or else
the widest. The bulk is the longest stretch in which the bed is dense and the vessel straight, less about two diameters
at each end.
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

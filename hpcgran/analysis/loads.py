"""Measures of the contact forces, which a frame holds if it was written with `output.contacts`."""

import itertools
import math
from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.io.frames import ContactForces, Frame
from hpcgran.scene import Scene

from .container import Container, Table, mean_diameter, midpoints, ratio

_BAND_HEIGHT = 4  # Wall forces are summed over bands that are this many diameters high.
_BINS_PER_MEAN, _MAX_FORCE = 5, 10  # The force histogram's resolution and range, in units of the mean force.


def _contacts(frame: Frame) -> tuple[ContactForces, Any]:
    """Return a frame's contacts and the normal force of each in N, or raise `InputError` if it has none."""
    if frame.contacts is None:
        raise InputError("it needs contact forces; run with output.contacts = true")
    if not len(frame.contacts.first):
        raise InputError(f"no contact carries a force at t = {frame.time:g} s; choose another frame")
    return frame.contacts, np.einsum("ij,ij->i", frame.contacts.force, frame.contacts.normal, dtype=float)


def contact_forces(frame: Frame) -> Table:
    """Return the distribution of the normal forces between grains, as a histogram.

    `force` is a bin's centre in N, `relative` is that force over the mean, and `density` is the probability density of
    the relative force. The frame must have been written with `output.contacts`.
    """
    contacts, normal = _contacts(frame)
    normal = normal[contacts.second >= 0]
    if not len(normal):
        raise InputError("no two grains press on each other")
    edges = np.arange(_BINS_PER_MEAN * _MAX_FORCE + 1) / _BINS_PER_MEAN
    density = np.histogram(normal / normal.mean(), edges)[0] * _BINS_PER_MEAN / len(normal)
    return {"force": midpoints(edges) * normal.mean(), "relative": midpoints(edges), "density": density}


def wall_pressure(frame: Frame, scene: Scene, vessel: str | None = None) -> Table:
    """Return the stresses on a revolved vessel's sides, in bands about four diameters high.

    `z` is a band's mid-height in m. `pressure` is the normal stress and `shear` is the stress that drags the wall down
    its slope, both in Pa. The frame must have been written with `output.contacts`.
    """
    container, (contacts, normal) = Container(scene, vessel), _contacts(frame)
    profile = container.revolved().profile
    z = container.cylindrical(contacts.point, frame.time)[1]
    on_vessel = contacts.second == -1 - (container.wall_index or 0)
    on_sides = on_vessel & (np.abs(contacts.normal[:, 2]) < 1 - 1e-6)
    low, high = min(height for _, height in profile), z[on_sides].max(initial=-np.inf)
    if not high > low:
        raise InputError("no grain presses on the vessel's sides")
    edges = np.linspace(low, high, math.ceil((high - low) / (_BAND_HEIGHT * mean_diameter(frame))) + 1)
    area = np.zeros(len(edges) - 1)
    for (r0, z0), (r1, z1) in itertools.pairwise(profile):
        if z0 != z1:
            share = np.clip((edges - z0) / (z1 - z0), 0, 1)
            slant_height = np.abs(np.diff(share)) * math.hypot(r1 - r0, z1 - z0)
            area += slant_height * 2 * math.pi * midpoints(r0 + share * (r1 - r0))
    # Friction that acts up the slope on the grains drags the wall down, which is positive shear.
    normal, normal_z = normal[on_sides], contacts.normal[on_sides, 2]
    upslope = (contacts.force[on_sides, 2] - normal * normal_z) / np.sqrt(1 - normal_z**2)
    pressure, shear = (ratio(np.histogram(z[on_sides], edges, weights=each)[0], area) for each in (normal, upslope))
    return {"z": midpoints(edges), "pressure": pressure, "shear": shear}

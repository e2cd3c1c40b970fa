"""Measures of the contact forces, which a frame holds if it was written with `output.contacts`."""

import itertools
import math
from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.io.frames import ContactForces, Frame
from hpcgran.scene import Scene

from .container import Container, Table, mean_diameter, middles, ratio

_BAND = 4  # diameters of wall over which forces are summed
_BINS, _STRONGEST = 5, 10  # to the mean force; and the last bin's end, in mean forces


def _contacts(frame: Frame) -> tuple[ContactForces, Any]:
    """And the normal force of each."""
    if frame.contacts is None:
        raise InputError("it needs contact forces; run with output.contacts = true")
    if not len(frame.contacts.first):
        raise InputError(f"no contact carries a force at t = {frame.time:g} s; choose another frame")
    return frame.contacts, np.einsum("ij,ij->i", frame.contacts.force, frame.contacts.normal, dtype=float)


def contact_forces(frame: Frame) -> Table:
    """The probability `density` of the normal `force` between grains, also as `relative` to its mean."""
    contacts, normal = _contacts(frame)
    normal = normal[contacts.second >= 0]
    if not len(normal):
        raise InputError("no two grains press on each other")
    edges = np.arange(_BINS * _STRONGEST + 1) / _BINS
    density = np.histogram(normal / normal.mean(), edges)[0] * _BINS / len(normal)
    return {"force": middles(edges) * normal.mean(), "relative": middles(edges), "density": density}


def wall_pressure(frame: Frame, scene: Scene, vessel: str | None = None) -> Table:
    """Against `z`: the normal `pressure` on the vessel's sides, and the `shear` that drags them down, in Pa."""
    container, (contacts, normal) = Container(scene, vessel), _contacts(frame)
    profile = container.revolved().profile
    z = container.cylindrical(contacts.point, frame.time)[1]
    ours = (contacts.second == -1 - (container.number or 0)) & (np.abs(contacts.normal[:, 2]) < 1 - 1e-6)
    low, high = min(height for _, height in profile), z[ours].max(initial=-np.inf)
    if not high > low:
        raise InputError("no grain presses on the vessel's sides")
    edges = np.linspace(low, high, math.ceil((high - low) / (_BAND * mean_diameter(frame))) + 1)
    area = np.zeros(len(edges) - 1)
    for (r0, z0), (r1, z1) in itertools.pairwise(profile):
        if z0 != z1:
            share = np.clip((edges - z0) / (z1 - z0), 0, 1)
            area += (
                np.abs(np.diff(share)) * math.hypot(r1 - r0, z1 - z0) * 2 * math.pi * middles(r0 + share * (r1 - r0))
            )
    upright = np.sqrt(1 - contacts.normal[ours, 2] ** 2)
    along = (contacts.force[ours, 2] - normal[ours] * contacts.normal[ours, 2]) / upright
    pressure, shear = (ratio(np.histogram(z[ours], edges, weights=each)[0], area) for each in (normal[ours], along))
    return {"z": middles(edges), "pressure": pressure, "shear": shear}

"""Chooses the kind of system that a scene needs."""

from hpcgran.state import Bodies, Forces

from .machine.coupled import Coupled
from .machine.machine import Machine
from .model import Model
from .neighbourhood import Listing
from .system import System


def new_system(
    model: Model,
    machine: Machine | None,
    bodies: Bodies,
    forces: Forces,
    h: float,
    time: float = 0.0,
    listing: Listing | None = None,
) -> System:
    """Collective."""
    arguments = bodies, forces, h, time, listing
    return Coupled(model, machine, *arguments) if machine else System(model, *arguments)

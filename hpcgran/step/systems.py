"""Chooses the kind of system that a scene needs."""

from hpcgran.grains.pipeline import Listing
from hpcgran.model.model import Model
from hpcgran.multibody.system import MultibodySystem
from hpcgran.state import Bodies, WarmStartCache

from .coupled import Coupled
from .system import System


def new_system(
    model: Model,
    machine: MultibodySystem | None,
    bodies: Bodies,
    forces: WarmStartCache,
    h: float,
    time: float = 0.0,
    listing: Listing | None = None,
) -> System:
    """Collective."""
    arguments = bodies, forces, h, time, listing
    return Coupled(model, machine, *arguments) if machine else System(model, *arguments)

"""The limits that the present motion of walls and bodies sets on the length of a substep."""

from .system import System

_MAX_WALL_TRAVEL = 0.5  # A curved wall that moves more diameters in a substep could pass a body sideways.


def objection(system: System, h: float) -> str | None:
    """Return why a substep of length `h` from now would be too long for the motion, or None. Collective."""
    model = system.model
    if model.wall_motions.curved_travel(system.time, h) > _MAX_WALL_TRAVEL * model.scales.smallest:
        return "a wall moves too far in a step"
    return None

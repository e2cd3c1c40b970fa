"""The end of a pour: bringing the last grains that move to rest, and telling when none moves any longer."""

import math
from typing import Any

import numpy as np

from hpcgran.model.model import Model
from hpcgran.state import Array, Bodies
from hpcgran.step.records import StepReport
from hpcgran.step.stepper import Stepper

from .vessels import Vessel

_CREEP, _BRISK = 2e-4, 0.1  # In units of sqrt(g d), a slower grain shows only noise, and a faster one needs no help.
_FEW = 0.1  # Up to this share of the grains, or its inverse in number, can move as loose ones.
_GAIN = 1.5  # A grain that rolls downhill has its speed raised by this factor.


def are_few(moving: float, total: float) -> bool:
    """Return whether so many moving grains can be loose ones, in a bed that stands still."""
    return moving <= max(_FEW * total, 1 / _FEW)


def loose_grains(model: Model, bodies: Bodies, speed: float) -> Array:
    """Return the rows of the grains that are faster than a speed in m/s, or None unless they are few. Collective."""
    velocity = bodies.motion[:, :3]
    moving = model.device.xp.flatnonzero((velocity * velocity).sum(axis=1) > speed**2)
    return moving if are_few(*model.world.sum([len(moving), bodies.size])) else None


def hurried_step(stepper: Stepper, speed_up: bool) -> StepReport:
    """Take a step, then stop each loose grain that does not go downhill, and maybe `speed_up` the rest. Collective.

    A few loose grains roll on nearly level ground, or rock in hollows, long after a bed bears its load. This brings
    them to rest several times sooner, as in FIRE (Bitzek et al., Phys. Rev. Lett. 97, 170201, 2006). Nothing is changed
    while much of the bed moves, since it would be kept trembling.
    """
    system = stepper.system
    model, bodies, xp = system.model, system.bodies, system.model.device.xp
    unit, velocity = math.sqrt(model.gravity * model.scales.mean), bodies.motion[:, :3]
    if (moving := loose_grains(model, bodies, _CREEP * unit)) is None:
        return stepper.step()
    coasting = velocity[moving] * (1 - model.dt * model.medium.damping)
    report = stepper.step()
    if system.bodies is bodies:  # A new neighbour list would have reordered the rows.
        now = velocity[moving]
        gain = _BRISK * unit / xp.maximum((now * now).sum(axis=1) ** 0.5, _CREEP * unit)
        factor = (gain.clip(1, _GAIN if speed_up else 1) * (((now - coasting) * now).sum(axis=1) > 0))[:, None]
        bodies.set_velocity(moving, 0, now * factor)
        bodies.set_velocity(moving, 4, bodies.motion[moving, 4:7] * factor / bodies.radius[moving][:, None])
        system.detect()
    return report


def total_height(model: Model, bodies: Bodies, vessels: list[Vessel], speed: float) -> tuple[float, int]:
    """Return the sum of the grains' heights, in mean diameters, and how many are faster than a speed. Collective.

    A grain gets no lower by going along a periodic axis or away from the vessels, so the sum cannot fall for ever.
    """
    position, velocity = map(model.device.to_host, (bodies.position, bodies.motion[:, :3]))
    low = np.min([[*each.low, each.bottom] for each in vessels], axis=0)
    high = np.max([[*each.high, math.inf] for each in vessels], axis=0)
    up = np.where(model.scene.domain.periodic.lengths, 0, model.acceleration) / (-model.gravity * model.scales.mean)
    height, moving = model.world.sum(
        [(position.clip(low, high) @ up).sum(), np.sum(np.linalg.norm(velocity, axis=1) > speed)]
    )
    return float(height), int(moving)


class Stillness:
    """Notes where the grains stand, and measures how far they go from there. Every method is collective.

    It goes by displacement and not by speed, because a grain that trembles has a speed and yet stays where it is.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._bodies: Bodies | None = None
        self._poses: Array = None

    def mark(self, bodies: Bodies, poses: Array = None) -> None:
        """Measure from the grains' present poses, or from those that `stored` returned for the same rows."""
        xp = self._model.device.xp
        self._bodies = bodies
        self._poses = xp.concatenate([bodies.position, bodies.orientation], axis=1) if poses is None else poses

    def stored(self, bodies: Bodies) -> dict[str, Any]:
        """Return the marked poses as a column for a checkpoint, if they still belong to these rows."""
        return {"marked_pose": self._model.device.to_host(self._poses)} if bodies is self._bodies else {}

    def largest_move(self, bodies: Bodies) -> float:
        """Return the furthest that any grain has gone since the mark, in mean diameters. A sphere's turn is no move.

        It is infinite if the neighbour list has been rebuilt since, which happens only when grains have moved.
        """
        if bodies is not self._bodies:
            return math.inf
        model, shift = self._model, bodies.position - self._poses[:, :3]
        moves = (shift * shift).sum(axis=1) ** 0.5
        if not model.catalogue.plain:  # A small turn changes a quaternion by half of its angle.
            turn = bodies.orientation - self._poses[:, 3:]
            moves += 2 * (turn * turn).sum(axis=1) ** 0.5 * bodies.radius * (bodies.shape > 0)
        largest = float(moves.max()) if bodies.size else 0.0
        return float(model.world.max(np.array([largest]))[0]) / model.scales.mean

"""Decides when a bed is at rest, and when time may be skipped because nothing in the scene is going anywhere.

A bed at rest is never exactly still. Loose grains rock in their cavities, and the solver leaves a little noise. Speed
alone cannot tell these from a grain that is slowly rolling away. The fastest bodies are therefore watched until each
has stopped, turned back or proved to be enclosed by other grains. One that is gathering speed has not stopped.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpcgran.dynamics.totals import BodyTotals

from .inlets import GrainOwner

_STILL_SPEED = 0.002  # A bed is still below this root mean square speed, in units of sqrt(g d).
_STILL_STEPS, _STILL_TIME = 10, 0.4  # It is at rest once it has been still for so many steps and so many sqrt(d / g).
_STOPPED = 5e-4  # A body has stopped below this speed, in units of sqrt(g d).
_WATCHED = 100  # This many of the fastest bodies are watched.
_CAGE_GRAINS, _CAGE_RADIUS = 6, 3.0  # A grain is enclosed if so many others have centres within so many of its radii.


@dataclass
class RestState:
    """How long the bodies have been still. It is the same on every rank, and a checkpoint stores it."""

    still_steps: int = 0
    watched: list[list[float]] = field(default_factory=list)
    """A row for each body that has kept going since the bed came to rest, with its id and its motion at that time."""


class RestMonitor:
    """Follows a system from step to step, and says whether it is at rest."""

    def __init__(self, system: GrainOwner, state: RestState) -> None:
        self._system, self._state, model = system, state, system.model
        self._unit_speed = math.sqrt(model.gravity * model.scales.mean)
        time = _STILL_TIME * model.scales.mean / self._unit_speed if self._unit_speed else 0.0
        self._needed_steps = max(_STILL_STEPS, math.ceil(time / model.dt))

    @property
    def resting(self) -> bool:
        """Whether the bodies have been still for long enough to count as being at rest."""
        return self._state.still_steps >= self._needed_steps

    @property
    def may_skip(self) -> bool:
        """Whether the bed is at rest and no body is on its way anywhere, however slowly."""
        return self.resting and not self._state.watched

    def wake(self) -> None:
        """Forget that the bed has been still."""
        self._state.still_steps, self._state.watched = 0, []

    def follow_step(self, totals: BodyTotals, driven: bool) -> None:
        """Take account of a step, given the totals of all ranks. This is collective."""
        state = self._state
        if driven or totals.fast_bodies or totals.leavers or totals.rms_speed > _STILL_SPEED * self._unit_speed:
            return self.wake()
        state.still_steps += 1
        if state.still_steps == self._needed_steps:
            state.watched = self._fastest(None).tolist()
        elif state.watched:
            now = {row[0]: row[1:] for row in self._fastest([row[0] for row in state.watched])}
            state.watched = [
                kept for row in state.watched if row[0] in now and (kept := self._follow(row, now[row[0]]))
            ]
            if state.still_steps % self._needed_steps == 0:
                state.watched = [row for row in state.watched if not self._is_enclosed(int(row[0]))]

    def _follow(self, row: list[float], motion: Any) -> list[float] | None:
        """Return the row by which a body with this present motion is watched further, or None if it need not be."""
        if motion @ row[1:] <= 0:
            return None
        if motion @ motion > (_STOPPED * self._unit_speed) ** 2:
            return row
        return [row[0], *motion.tolist()] if motion @ motion > np.dot(row[1:], row[1:]) else None

    def _is_enclosed(self, grain_id: int) -> bool:
        """Return whether a grain lies in a cavity of the bed, such as on a level gate, where it can roll for long."""
        world, bodies = self._system.model.world, self._system.bodies
        present, xp = bodies.outlet == 0, self._system.model.device.xp
        row = xp.flatnonzero(present & (bodies.id == grain_id))
        *centre, radius = world.sum([*bodies.position[row].sum(axis=0).tolist(), float(bodies.radius[row].sum())])
        offset = bodies.position - xp.asarray(centre)
        near = present & ((offset * offset).sum(axis=1) < float(_CAGE_RADIUS * radius) ** 2)
        return world.total(int(near.sum())) > _CAGE_GRAINS

    def _fastest(self, among: list[float] | None) -> Any:
        """Return the id and motion of the fastest bodies that move at all, of all or of those with some ids."""
        model, bodies, multibody = self._system.model, self._system.bodies, self._system.obstacles.multibody
        xp, rows = model.device.xp, bodies.outlet == 0
        if among is not None:
            rows &= xp.isin(bodies.id, xp.asarray(among, "int64"))
        grains = self._moving(xp, bodies.id[rows], bodies.motion[rows], bodies.shape[rows] != 0)
        shares = model.world.allgather(model.device.to_host(grains))
        if multibody:
            motion = multibody.bodies.state.motion
            shares.append(self._moving(np, -1 - np.arange(len(motion)), motion, np.ones(len(motion), bool)))
        found = np.concatenate(shares)
        return found[np.lexsort((found[:, 0], -np.linalg.norm(found[:, 1:], axis=1)))[:_WATCHED]]

    def _moving(self, xp: Any, ids: Any, motion: Any, turning_counts: Any) -> Any:
        """Return rows of id, velocity and rim speed for the fastest bodies. A spherical grain's spin moves nothing."""
        columns = [ids.astype("float64")[:, None], motion[:, :3], motion[:, 4:7] * turning_counts[:, None]]
        rows = xp.concatenate(columns, axis=1)
        square = (rows[:, 1:] * rows[:, 1:]).sum(axis=1)
        fastest = xp.argsort(-square)[:_WATCHED]
        return rows[fastest[square[fastest] > 0]]

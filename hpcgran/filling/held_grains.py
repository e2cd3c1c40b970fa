"""The grains whose positions a scene gives, which are held still while others are poured onto them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hpcgran.grains.keyed_forces import attached, joined, keyed_by_id, look_up
from hpcgran.grains.table import GrainTable, make_bodies
from hpcgran.model.model import Model
from hpcgran.state import Bodies, CachedForces, WarmStartCache

_MIRROR = np.array([1, 1, -1, -1, -1, 1, 1, 1, -1, 1], np.float32)  # It mirrors a force, torque, arm and dent in z.


class EarlierBeds(NamedTuple):
    """The given grains that come from earlier runs with their contact forces."""

    tables: list[int]
    """Their indices in `scene.grains`."""
    forces: WarmStartCache
    """This rank's share of their forces, keyed by id, in the scene's frame."""


def mirrored(xp: Any, cache: WarmStartCache, sign: float) -> WarmStartCache:
    """Return forces in the pouring frame, or back in the scene's, given the factor that this applies to z."""
    if sign > 0:
        return cache
    return WarmStartCache(
        *(each._replace(force=each.force * xp.asarray(_MIRROR[: each.force.shape[1]])) for each in cache)
    )


class HeldGrains:
    """This rank's share of the `given` grains of a pour. Every method is collective.

    `table_of` returns the index in `scene.grains` for each id, and `sign` takes z into the pouring frame. An earlier
    bed is at rest if its root mean square speed is below `slow`, in m/s.
    """

    def __init__(
        self,
        model: Model,
        given: GrainTable,
        table_of: Callable[[Any], Any],
        sign: float,
        earlier: EarlierBeds,
        slow: float,
    ) -> None:
        self._given, self._table_of, self._sign, self._forces = given, table_of, sign, earlier.forces
        velocities = {k: given.velocity[table_of(given.id) == k] for k in earlier.tables}
        self.resting = [k for k, v in velocities.items() if model.world.total(np.sum(v**2) - len(v) * slow**2) < 0]
        """The indices in `scene.grains` of the earlier beds that are at rest."""

    def copies(self, model: Model) -> Bodies:
        """Return copies of the grains in the pouring frame, which an infinite mass holds still."""
        bodies = make_bodies(model, self._given._replace(position=self._given.position * (1, 1, self._sign)))
        bodies.motion[:] = 0
        return bodies

    def free_resting(self, model: Model, bodies: Bodies, cache: WarmStartCache) -> tuple[Bodies, WarmStartCache]:
        """Return the bodies and forces of a pour, with the earlier beds that are at rest in place of their copies."""
        grains, forces = self._chosen(resting=True)
        grains = grains._replace(position=grains.position * (1, 1, self._sign), velocity=0 * grains.velocity)
        return _replace_copies(model, bodies, cache, grains, mirrored(np, forces, self._sign))

    def free_others(self, model: Model, bodies: Bodies, cache: WarmStartCache) -> tuple[Bodies, WarmStartCache]:
        """Return the bodies and forces of a finished pour, in the scene's frame, with no copies left among them."""
        grains, forces = self._chosen(resting=False)
        return (
            _replace_copies(model, bodies, cache, grains, forces)
            if model.world.total(len(grains.id))
            else (bodies, cache)
        )

    def _chosen(self, resting: bool) -> tuple[GrainTable, WarmStartCache]:
        """Return the grains of the earlier beds that are at rest, or else all others, and their earlier forces."""

        def rows(ids: Any) -> Any:
            return np.isin(self._table_of(ids), self.resting) == resting

        forces = (CachedForces(*(column[rows(each.body)] for column in each)) for each in self._forces)
        return self._given.part(rows(self._given.id)), WarmStartCache(*forces)


def _replace_copies(
    model: Model, bodies: Bodies, cache: WarmStartCache, grains: GrainTable, forces: WarmStartCache
) -> tuple[Bodies, WarmStartCache]:
    """Put free grains, with their own forces, in place of their copies. They take over the loads on those copies."""
    device, forces = model.device, joined(keyed_by_id(model, bodies, cache), forces)
    copied, _ = look_up(model.world.on_host(), grains.id, grains.id[:, None], device.to_host(bodies.id))
    bodies.remove(device.xp.asarray(copied))
    bodies = bodies.joined(make_bodies(model, grains), device.xp)
    return bodies, attached(model, bodies, forces)

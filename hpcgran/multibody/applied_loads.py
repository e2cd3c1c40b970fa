"""The forces and torques that a scene, or a user's function, applies to named bodies."""

from typing import Any

import numpy as np

from hpcgran.backend import Cpu, Vec3, cross, kernel, set_vector, vector
from hpcgran.collision.convex import axes_at, to_world
from hpcgran.collision.shapes import AXES
from hpcgran.geometry.rotations import inverse, rotate
from hpcgran.model.model import Model
from hpcgran.state import Array

from .bodies import NamedBodies
from .joints.time_laws import TimeLaws

_BODY, _IN_BODY_AXES, _LAWS = 0, 1, 2
"""The columns of the table of loads. The last six are the rows of `TimeLaws.values` for the force and the torque."""


@kernel()
def _add_loads(_: int, table: Array, points: Array, laws: Array, places: Array, per_newton: float, out: Array) -> None:
    """Add every load to its body's row of `out`. It is launched for one item, since loads may share a body."""
    for k in range(len(table)):
        body, row = table[k, _BODY], table[k]
        axes = axes_at(places, body, AXES)
        force = Vec3(laws[row[_LAWS], 0], laws[row[_LAWS + 1], 0], laws[row[_LAWS + 2], 0]) * per_newton
        torque = Vec3(laws[row[_LAWS + 3], 0], laws[row[_LAWS + 4], 0], laws[row[_LAWS + 5], 0]) * per_newton
        if row[_IN_BODY_AXES]:
            force, torque = to_world(axes, force), to_world(axes, torque)
        set_vector(out, body, 0, vector(out, body, 0) + force)
        set_vector(out, body, 3, vector(out, body, 3) + torque + cross(to_world(axes, vector(points, k, 0)), force))


class AppliedLoads:
    """The tables `forces` of a scene, each with its point in its body's axes and its laws of time."""

    def __init__(self, model: Model, cpu: Cpu, bodies: NamedBodies, laws: TimeLaws) -> None:
        self._launch, self._laws, self._per_newton = cpu.launch, laws, 1 / model.scales.mass_unit
        loads, state = model.scene.instances("forces"), bodies.state
        self.names = [load.name for load in loads]
        self._table, self._points = np.zeros((len(loads), _LAWS + 6), np.int64), np.zeros((len(loads), 3))
        self._none = np.zeros((bodies.count + 1, 6))
        for k, load in enumerate(loads):
            body, force = bodies.rows_by_name[load.full_name(load.table.body)], load.table
            slots = [laws.slot(law, f"the force '{load.name}'") for law in (*force.force, *force.torque)]
            self._table[k] = body, force.axes == "body", *slots
            if force.point:
                arm = load.position + rotate(load.orientation, np.array(force.point)) - state.position[body]
                self._points[k] = rotate(inverse(state.orientation[body]), arm)

    def totals(self, places: Any, from_function: Any) -> Any:
        """Return the force and torque on each body, in mass units, with any rows that a user's function gave."""
        if from_function is None and not self.names:
            return self._none
        totals = self._none.copy()
        totals[:-1] = 0 if from_function is None else from_function
        self._launch(_add_loads, 1, self._table, self._points, self._laws.values, places, self._per_newton, totals)
        return totals

    def set_law(self, name: str, key: str, components: list[Any]) -> None:
        """Replace the three laws of a load's "force" or "torque"."""
        for column, law in enumerate(components, _LAWS + 3 * (key == "torque")):
            slot = self._laws.slot(law, f"the {key} of '{name}'", own=(name, key, column))
            self._table[self.names.index(name), column] = slot

    def laws_in_use(self) -> Any:
        """Return the rows of `TimeLaws.values` that the loads read."""
        return self._table[:, _LAWS:].ravel()

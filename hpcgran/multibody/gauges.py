"""What is read of named bodies and joints, in SI units."""

from typing import Any, NamedTuple

import numpy as np

from hpcgran.io.log import logged_parts
from hpcgran.model.model import Model

from . import reactions
from .system import MultibodySystem


class JointState(NamedTuple):
    """Of a joint or a spring, over the last substep."""

    force: Any
    """On its first body, in N."""
    torque: Any
    """Likewise, about the joint's point, in N m."""
    position: float
    """Its coordinate, in m or rad."""
    speed: float
    effort: float
    """Along the coordinate: of its motor, or else of its spring, its friction or its limit."""


def _units(model: Model) -> Any:
    units = np.full(reactions.READING_ROW, model.scales.mass_unit)
    units[[reactions.COORDINATE, reactions.SPEED]] = 1
    return units


def joint_state(machine: MultibodySystem, model: Model, number: int) -> JointState:
    row = machine.work.readings[number] * _units(model)
    return JointState(row[:3], row[3:6], *row[6:].tolist())


class Gauges:
    def __init__(self, machine: MultibodySystem, model: Model) -> None:
        self._machine, self._unit, self._units = machine, model.scales.mass_unit, _units(model)
        self._bodies, self._joints = (np.array(list(each), int) for each in logged_parts(model.scene))
        self._jointed = bool(machine.joints.parts)

    def read(self) -> list[float]:
        """In the order of the log's columns."""
        work = self._machine.work
        values = (work.loads.take(self._bodies, axis=0) * self._unit).ravel().tolist()
        if self._jointed:
            values += [
                self._machine.errors[1],
                *(work.readings.take(self._joints, axis=0) * self._units).ravel().tolist(),
            ]
        return values

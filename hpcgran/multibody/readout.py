"""The loads on named bodies and the reactions of joints, in SI units, as users and the log see them."""

from typing import Any, NamedTuple

import numpy as np

from hpcgran.io.log import logged_parts
from hpcgran.model.model import Model

from .reactions import COORDINATE, READING_ROW, SPEED
from .system import MultibodySystem


class JointState(NamedTuple):
    """The reaction and the coordinate of a joint or a spring, over the last substep."""

    force: Any
    """The force on its first body, in N."""
    torque: Any
    """The torque on its first body about the joint's point, in N m."""
    position: float
    """The value of its coordinate, in m or rad."""
    speed: float
    """The rate of change of its coordinate."""
    effort: float
    """The force or torque along the coordinate: that of its motor, or else of its spring, its friction or its limit."""


class Readout:
    """Reads a multibody system's last solve. No method is collective."""

    def __init__(self, multibody: MultibodySystem, model: Model) -> None:
        self._multibody, self._unit = multibody, model.scales.mass_unit
        self._units = np.full(READING_ROW, self._unit)
        self._units[[COORDINATE, SPEED]] = 1
        self._bodies, self._joints = (np.array(list(each), int) for each in logged_parts(model.scene))

    def joint(self, number: int) -> JointState:
        """Return the state of one joint or spring."""
        row = self._multibody.solver.work.readings[number] * self._units
        return JointState(row[:3], row[3:6], *row[6:].tolist())

    def log_values(self) -> list[float]:
        """Return the values of the named bodies and joints that are logged, in the order of the log's columns."""
        work = self._multibody.solver.work
        values = (work.loads.take(self._bodies, axis=0) * self._unit).ravel().tolist()
        if len(work.readings):
            values.append(self._multibody.accepted.length_error)
            values += (work.readings.take(self._joints, axis=0) * self._units).ravel().tolist()
        return values

"""A contact problem with rolling friction, given by its matrix. A contact has five rows, the last two for moments."""

import math
from typing import Any, NamedTuple

from hpcgran.backend import Vec3, column, dot, inlined, kernel
from hpcgran.state import Array

from .law import Relaxation
from .matrix import MatrixProblem, MatrixSystem, row_value, velocity_of
from .point_law import project_twist
from .problem import Changes


class _Moments(NamedTuple):
    """The rolling moments of all contacts, with their coefficients of rolling friction and their responses."""

    values: Array
    """The moments, (2, n), as a view of the end of the flat array of all unknowns."""
    limit: Array
    response: Array


@inlined
def _spin(system: MatrixSystem, k: int, flat: Array) -> Vec3:
    return Vec3(0.0, row_value(system, 5 * k + 3, flat), row_value(system, 5 * k + 4, flat))


@kernel()
def _sweep(k: int, system: MatrixSystem, moments: _Moments, flat: Array, omega: float) -> None:
    moment = Vec3(0.0, moments.values[0, k], moments.values[1, k])
    trial = moment - _spin(system, k, flat) * (omega / moments.response[k])
    end = project_twist(trial, Vec3(1.0, 0.0, 0.0), moments.limit[k] * max(flat[k], 0.0), 0.0)
    moments.values[0, k], moments.values[1, k] = end.y, end.z


@kernel(totals=("sum",))
def _error(k: int, system: MatrixSystem, moments: _Moments, impulse: Array, flat: Array, convex: bool) -> tuple[float]:
    """Return one contact's squared error |r - project(r - û)|², for the cone that bounds both friction and moment."""
    u, spin, r = velocity_of(system, k, flat), _spin(system, k, flat), column(impulse, k)
    mu, limit = system.friction[k], moments.limit[k]
    moment, slip = Vec3(0.0, moments.values[0, k], moments.values[1, k]), math.hypot(u.y, u.z)
    normal = r.x - u.x - (0.0 if convex else mu * slip + limit * math.hypot(spin.y, spin.z))
    shear, turn = Vec3(0.0, r.y - u.y, r.z - u.z), moment - spin
    s, t = mu * math.hypot(shear.y, shear.z), limit * math.hypot(turn.y, turn.z)
    pressure = max(0.0, normal, (normal + s) / (1 + mu * mu), (normal + t) / (1 + limit * limit))
    pressure, up = max(pressure, (normal + s + t) / (1 + mu * mu + limit * limit)), Vec3(1.0, 0.0, 0.0)
    impulse_error = r - up * pressure - project_twist(shear, up, mu * pressure, 0.0)
    moment_error = moment - project_twist(turn, up, limit * pressure, 0.0)
    return (dot(impulse_error, impulse_error) + dot(moment_error, moment_error),)


class RollingProblem(MatrixProblem):
    """A `MatrixProblem` whose contacts resist rolling, with a moment of up to `rolling` times the normal impulse."""

    def __init__(self, matrix: Any, offset: Any, friction: Any, rolling: Any, onto_cone: bool) -> None:
        super().__init__(matrix, offset, friction, onto_cone)
        diagonal = self.matrix.diagonal().reshape(-1, 5)[:, 3:]
        self._moments = _Moments(self.flat[3 * self.count :].reshape(2, -1), rolling, diagonal.sum(axis=1) + 1e-300)
        self.cone_problem = self

    def sweep(self, how: Relaxation, momentum: float | None = None, backward: bool = False) -> Changes:
        super().sweep(how, momentum, backward)
        self.device.launch(_sweep, self.all_contacts, self.system, self._moments, self.flat, how.omega)
        return ()

    def residual(self, changes: Changes = ()) -> float:
        arguments = self.system, self._moments, self._impulse_view(), self.flat, self.onto_cone
        return math.sqrt(self.device.launch(_error, self.count, *arguments)[0])

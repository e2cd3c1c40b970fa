"""A contact problem that is given by its matrix, u = W r + q, and solved by the same methods as a time step is.

Each contact has its own frame, so every normal is (1, 0, 0). The residual is FCLIB's relative error.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from hpcgran_decomposition import World

from hpcgran.backend import Cpu, Sets, Vec3, column, dot, inlined, kernel, set_column
from hpcgran.state import Array

from .law import Relaxation, de_saxce, project, update_impulse
from .problem import Changes, Problem, extrapolate


class MatrixSystem(NamedTuple):
    """The problem as kernels read it: W in compressed sparse rows, q in `offset`, and each contact's data.

    The columns are renumbered to index a flattened array of shape (rows for each contact, contacts).
    """

    starts: Array
    columns: Array
    values: Array
    offset: Array
    friction: Array
    response: Array


@inlined
def row_value(system: MatrixSystem, row: int, impulse: Array) -> float:
    """Return one entry of u = W r + q, for the flattened unknowns r."""
    total = system.offset[row]
    for k in range(system.starts[row], system.starts[row + 1]):
        total += system.values[k] * impulse[system.columns[k]]
    return total


@inlined
def velocity_of(system: MatrixSystem, k: int, flat: Array) -> Vec3:
    """Return the normal and the two tangential velocities of contact k, for the flattened unknowns."""
    row = k * (len(system.offset) // len(system.friction))
    return Vec3(row_value(system, row, flat), row_value(system, row + 1, flat), row_value(system, row + 2, flat))


@kernel()
def _sweep(k: int, system: MatrixSystem, impulse: Array, flat: Array, how: Relaxation) -> None:
    start, response = column(impulse, k), (system.response[0, k], system.response[1, k])
    velocity, normal = velocity_of(system, k, flat), Vec3(1.0, 0.0, 0.0)
    set_column(impulse, k, update_impulse(start, velocity, normal, 0.0, system.friction[k], response, how))


@kernel()
def _evaluate(k: int, system: MatrixSystem, flat: Array, velocity: Array) -> None:
    set_column(velocity, k, velocity_of(system, k, flat))


@kernel(totals=("sum",))
def _error(k: int, system: MatrixSystem, impulse: Array, flat: Array, convex: bool) -> tuple[float]:
    """Return one contact's squared error |r - project(r - û)|², where û is De Saxcé's velocity, or u if `convex`."""
    normal, velocity, friction = Vec3(1.0, 0.0, 0.0), velocity_of(system, k, flat), system.friction[k]
    trial = column(impulse, k) - (velocity if convex else de_saxce(velocity, normal, friction))
    error = column(impulse, k) - project(trial.x, Vec3(0.0, trial.y, trial.z), normal, friction, True)
    return (dot(error, error),)


def _step_bounds(matrix: Any, rows: int) -> Any:
    """Return a normal and a tangential response for each contact, which together bound its own 3 x 3 block of W."""
    first = np.arange(0, matrix.shape[0], rows)
    blocks = np.array([[matrix[first + a, first + b] for b in range(3)] for a in range(3)]).transpose(2, 0, 1)
    blocks = (blocks + blocks.transpose(0, 2, 1)) / 2
    normal = blocks[:, 0, 0]
    shear = np.maximum(np.linalg.eigvalsh(blocks[:, 1:, 1:])[:, -1], 1e-12 * normal)
    scale = np.stack([normal, shear, shear], axis=1)
    coupling = np.linalg.eigvalsh(blocks / np.sqrt(scale[:, :, None] * scale[:, None, :]))[:, -1]
    return np.ascontiguousarray(scale.T * coupling)


class MatrixProblem(Problem):
    """The problem u = W r + q, where W is the sparse `matrix` and q is `offset`, on one rank and one core.

    It works in units in which the diagonal of W averages 1 and q has length 1.
    """

    def __init__(self, matrix: Any, offset: Any, friction: Any, onto_cone: bool) -> None:
        self.device, self.world, self.real = Cpu(lanes=False), World.alone(), np.float64
        self.count, self.friction, self.onto_cone = len(friction), friction, onto_cone
        self._speed = float(np.linalg.norm(offset)) or 1.0
        self._mobility = float(matrix.diagonal().mean())
        self.matrix, self.offset = matrix / self._mobility, offset / self._speed
        columns, rows = self.matrix.indices.astype(np.int64), len(offset) // self.count
        layout = self.matrix.indptr.astype(np.int64), columns % rows * self.count + columns // rows, self.matrix.data
        self.system = MatrixSystem(*layout, self.offset, friction, _step_bounds(self.matrix, rows))
        self.all_contacts = Sets(np.arange(self.count + 1), 0, self.count)  # Any two contacts may be coupled.
        self.normal = np.zeros((3, self.count))
        self.normal[0] = 1
        self.flat, self._previous = np.zeros((2, len(offset)))
        """All of the unknowns, of which the impulses come first, and their values before the last sweep."""
        self.restart()

    def _impulse_view(self) -> Array:
        return self.flat[: 3 * self.count].reshape(3, -1)

    def restart(self) -> None:
        self.flat.fill(0)
        self.impulse = self.contact_vectors()

    def set_impulses(self, impulse: Array) -> None:
        self.impulse = self._impulse_view()[:] = impulse

    def evaluate(self, velocity: Array, response: Array) -> None:
        self.device.launch(_evaluate, self.count, self.system, self.flat, velocity)
        response[:] = self.system.response

    def sweep(self, how: Relaxation, momentum: float | None = None, backward: bool = False) -> Changes:
        if momentum is not None:
            self.device.launch(extrapolate, len(self.flat), self.flat, self._previous, momentum)
        sets = self.all_contacts._replace(backward=backward)
        self.device.launch(_sweep, sets, self.system, self._impulse_view(), self.flat, how)
        self.impulse[:] = self._impulse_view()
        return ()

    def residual(self, changes: Changes = ()) -> float:
        """Return the relative error s |r - project(r - û / s)| / |q|, where s is the mean of W's diagonal."""
        arguments = self.system, self._impulse_view(), self.flat, self.onto_cone
        return math.sqrt(self.device.launch(_error, self.count, *arguments)[0])

    def solution(self) -> tuple[Any, Any]:
        """Return the impulses r and the velocities u, in the units and order in which the problem was given."""
        impulse = self.flat.reshape(-1, self.count).T.ravel()
        return impulse * (self._speed / self._mobility), (self.matrix @ impulse + self.offset) * self._speed

"""The linear system of the coarse correction, and its solution by conjugate gradients with a diagonal preconditioner.

A node is coupled to at most fourteen others: one ahead and one behind in each of the seven directions along which a
cube is split. A direction is a number from 1 to 7 with a bit for each axis.
"""

from typing import NamedTuple

from hpcgran_decomposition import World

from hpcgran.backend import Device, Team, inlined, kernel, team_sum, team_wait, unsigned
from hpcgran.state import Array

from .coarse_grid import CoarseGrid

SUMS = 14
"""The number of sums for each chunk: the upper triangle of its 4 x 4 matrix, row by row, and then its right side."""

MIN_PHI, MAX_PHI = -0.8, 8.0
"""The bounds on phi. A value of -1 would erase the force network that the next correction needs."""

_DIRECTIONS = 7
_DIAGONAL, _RIGHT_SIDE = 0, _DIRECTIONS + 1
"""The first and last rows of `_CgArrays.values`. Between them lie the couplings to the nodes ahead."""
_REGULARISATION = 1e-7
"""The share of the diagonal that is added to it."""
_TOLERANCE = 1e-4
"""The solve stops at this share of its first residual."""
_MAX_ITERATIONS = 1000


class _CgArrays(NamedTuple):
    """The matrix and work vectors, with a column for each node and a last one of zeros for a missing neighbour."""

    values: Array
    ahead: Array
    """The next node in each direction, (7, nodes + 1) int32. `behind` has the previous one."""
    behind: Array
    phi: Array
    residual: Array
    search: Array
    product: Array
    inverse: Array
    """The inverse of the diagonal, which is the preconditioner."""


@kernel()
def _link_nodes(t: int, nodes: Array, corners: Array, system: _CgArrays, targets: Array) -> None:
    """Link the nodes of a tetrahedron, and write the flat index in the matrix of each of its sums to `targets`.

    Tetrahedra that share an edge write the same links, so they may run at the same time.
    """
    place, width = 0, len(system.phi)
    for a in range(4):
        for b in range(a, 4):
            direction = corners[t, b] - corners[t, a]
            targets[t, place] = direction * width + nodes[t, a]
            if direction:
                system.ahead[direction - 1, nodes[t, a]] = nodes[t, b]
                system.behind[direction - 1, nodes[t, b]] = nodes[t, a]
            place += 1
        targets[t, SUMS - 4 + a] = _RIGHT_SIDE * width + nodes[t, a]


@kernel()
def _sum_entry(entry: int, order: Array, starts: Array, sums: Array, values: Array) -> None:
    total = 0.0
    for k in range(unsigned(starts[entry]), starts[entry + 1]):
        total += sums[unsigned(order[k])]
    values[entry] = total


@inlined
def _multiply(system: _CgArrays, node: int) -> float:
    values, search = system.values, system.search
    total = values[_DIAGONAL, node] * search[node]
    for d in range(_DIRECTIONS):
        ahead, behind = unsigned(system.ahead[d, node]), unsigned(system.behind[d, node])
        total += values[d + 1, node] * search[ahead] + values[d + 1, behind] * search[behind]
    return total


@inlined
def _start_cg(team: Team, system: _CgArrays, nodes: int) -> float:
    """Regularise the diagonal and start from phi = 0. Return the squared norm of the preconditioned residual."""
    trace = square = 0.0
    for node in range(team.member, nodes, team.size):
        trace += system.values[_DIAGONAL, node]
    least = _REGULARISATION**2 * team_sum(team, trace)
    for node in range(team.member, nodes, team.size):
        diagonal = system.values[_DIAGONAL, node] = system.values[_DIAGONAL, node] * (1 + _REGULARISATION) + least
        for d in range(_DIRECTIONS):  # Along a collapsed axis, a node is its own neighbour.
            diagonal += 2 * system.values[d + 1, node] if system.ahead[d, node] == node else 0.0
        system.inverse[node] = 1 / diagonal if diagonal > 0 else 0.0
        system.phi[node], system.residual[node] = 0.0, -system.values[_RIGHT_SIDE, node]
        system.search[node] = system.residual[node] * system.inverse[node]
        square += system.residual[node] * system.search[node]
    return team_sum(team, square)


@kernel(team=True, totals=("sum", "sum", "sum"))
def _solve_cg(team: Team, system: _CgArrays) -> tuple[float, float, float]:
    """Solve for phi. Return the iterations, phi's gain in the objective, and the part of that gain out of bounds."""
    nodes, search, residual, product = len(system.phi) - 1, system.search, system.residual, system.product
    square = _start_cg(team, system, nodes)
    target, iterations = _TOLERANCE**2 * square, 0.0
    while square > target and iterations < _MAX_ITERATIONS:
        curvature = after = 0.0
        for node in range(team.member, nodes, team.size):
            product[node] = _multiply(system, node)
            curvature += product[node] * search[node]
        curvature = team_sum(team, curvature)
        if not curvature > 0:
            break
        step = square / curvature
        for node in range(team.member, nodes, team.size):
            system.phi[node] += step * search[node]
            residual[node] -= step * product[node]
            after += residual[node] * residual[node] * system.inverse[node]
        after = team_sum(team, after)
        for node in range(team.member, nodes, team.size):
            search[node] = residual[node] * system.inverse[node] + after / square * search[node]
        team_wait(team)
        square, iterations = after, iterations + 1
    gain = clipped = 0.0
    for node in range(team.member, nodes, team.size):
        share = abs(system.phi[node] * system.values[_RIGHT_SIDE, node])
        gain, clipped = gain + share, clipped + (0.0 if MIN_PHI <= system.phi[node] <= MAX_PHI else share)
    return iterations, team_sum(team, gain), team_sum(team, clipped)


class CoarseSystem:
    """The sparse system for phi at the nodes of a coarse mesh. Every rank holds and solves all of it."""

    def __init__(self, device: Device, world: World, grid: CoarseGrid) -> None:
        self._device, self._world = device, world
        xp, width = device.xp, grid.size + 1
        links = (xp.full((_DIRECTIONS, width), grid.size, "int32") for _ in range(2))
        self._system = system = _CgArrays(xp.zeros((_RIGHT_SIDE + 1, width)), *links, *xp.zeros((5, width)))
        self.phi = system.phi
        targets = xp.empty((len(grid.nodes), SUMS), "int32")
        device.launch(_link_nodes, len(targets), grid.nodes, grid.corners, system, targets)
        self._order, self._starts = device.group(targets.take(grid.tetrahedron, axis=0).ravel(), system.values.size)

    def solve(self, sums: Array) -> bool:
        """Find `phi` from each chunk's sums. Return whether most of its gain is out of bounds. Collective."""
        device, values = self._device, self._system.values.reshape(-1)
        device.launch(_sum_entry, len(values), self._order, self._starts, sums.reshape(-1), values)
        if self._world.size > 1:
            values[:] = device.xp.asarray(self._world.sum(device.to_host(values)))
        self.iterations, gain, clipped = device.launch(_solve_cg, 1, self._system)
        return clipped > gain / 2

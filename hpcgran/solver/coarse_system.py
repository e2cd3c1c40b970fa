"""The coarse correction's linear system, and conjugate gradients for it.

A node is coupled to at most fourteen others: one ahead and one behind in each of the seven directions along which
a cube is split. A direction is a number from 1 to 7 with a bit for each axis.
"""

from typing import NamedTuple

from hpcgran_decomposition import World

from hpcgran.backend import Device, Team, inlined, kernel, team_sum, team_wait, unsigned
from hpcgran.state import Array

from .coarse_grid import CoarseGrid

SUMS = 14
"""For each chunk: the upper triangle of its matrix, row by row, then its right side."""

MIN_PHI, MAX_PHI = -0.8, 8.0
"""Bounds on phi; -1 would erase the network that the next correction needs."""

_DIRECTIONS = 7
_DIAGONAL, _RIGHT = 0, _DIRECTIONS + 1  # rows of the values, between which lie the couplings ahead
_FLOOR = 1e-7  # added to the diagonal, relative to it
_TOLERANCE = 1e-4  # of the first residual
_MOST_ITERATIONS = 1000


class _System(NamedTuple):
    """Arrays have a column for each node, and a last one of zeros that stands for a missing neighbour."""

    values: Array
    ahead: Array
    """(7, nodes + 1) int32."""
    behind: Array
    phi: Array
    residual: Array
    search: Array
    product: Array
    inverse: Array
    """Of the diagonal."""


@kernel()
def _link(t: int, nodes: Array, corners: Array, system: _System, targets: Array) -> None:
    """Tetrahedra that share an edge write the same links."""
    place, width = 0, len(system.phi)
    for a in range(4):
        for b in range(a, 4):
            direction = corners[t, b] - corners[t, a]
            targets[t, place] = direction * width + nodes[t, a]
            if direction:
                system.ahead[direction - 1, nodes[t, a]] = nodes[t, b]
                system.behind[direction - 1, nodes[t, b]] = nodes[t, a]
            place += 1
        targets[t, SUMS - 4 + a] = _RIGHT * width + nodes[t, a]


@kernel()
def _gather(entry: int, order: Array, starts: Array, sums: Array, values: Array) -> None:
    total = 0.0
    for k in range(unsigned(starts[entry]), starts[entry + 1]):
        total += sums[unsigned(order[k])]
    values[entry] = total


@inlined
def _multiply(system: _System, node: int) -> float:
    values, search = system.values, system.search
    total = values[_DIAGONAL, node] * search[node]
    for d in range(_DIRECTIONS):
        ahead, behind = unsigned(system.ahead[d, node]), unsigned(system.behind[d, node])
        total += values[d + 1, node] * search[ahead] + values[d + 1, behind] * search[behind]
    return total


@inlined
def _begin(team: Team, system: _System, nodes: int) -> float:
    """Returns the squared residual, scaled by the diagonal."""
    trace = square = 0.0
    for node in range(team.member, nodes, team.size):
        trace += system.values[_DIAGONAL, node]
    least = _FLOOR**2 * team_sum(team, trace)
    for node in range(team.member, nodes, team.size):
        diagonal = system.values[_DIAGONAL, node] = system.values[_DIAGONAL, node] * (1 + _FLOOR) + least
        for d in range(_DIRECTIONS):  # along a collapsed axis a node is its own neighbour
            diagonal += 2 * system.values[d + 1, node] if system.ahead[d, node] == node else 0.0
        system.inverse[node] = 1 / diagonal if diagonal > 0 else 0.0
        system.phi[node], system.residual[node] = 0.0, -system.values[_RIGHT, node]
        system.search[node] = system.residual[node] * system.inverse[node]
        square += system.residual[node] * system.search[node]
    return team_sum(team, square)


@kernel(team=True, totals=("sum", "sum", "sum"))
def _solve(team: Team, system: _System) -> tuple[float, float, float]:
    """Returns the iterations, what phi would gain, and the part of that gain which is out of bounds."""
    nodes, search, residual, product = len(system.phi) - 1, system.search, system.residual, system.product
    square = _begin(team, system, nodes)
    enough, iterations = _TOLERANCE**2 * square, 0.0
    while square > enough and iterations < _MOST_ITERATIONS:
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
    gain = outside = 0.0
    for node in range(team.member, nodes, team.size):
        share = abs(system.phi[node] * system.values[_RIGHT, node])
        gain, outside = gain + share, outside + (0.0 if MIN_PHI <= system.phi[node] <= MAX_PHI else share)
    return iterations, team_sum(team, gain), team_sum(team, outside)


class CoarseSystem:
    """Every rank holds and solves all of it. Collective."""

    def __init__(self, device: Device, world: World, grid: CoarseGrid) -> None:
        self._device, self._world = device, world
        xp, width = device.xp, grid.size + 1
        links = (xp.full((_DIRECTIONS, width), grid.size, "int32") for _ in range(2))
        self._system = _System(xp.zeros((_RIGHT + 1, width)), *links, *xp.zeros((5, width)))
        self.phi = self._system.phi
        targets = xp.empty((len(grid.nodes), SUMS), "int32")
        device.launch(_link, len(targets), grid.nodes, grid.corners, self._system, targets)
        self._order, self._starts = device.group(targets.take(grid.tetrahedron, axis=0).ravel(), (_RIGHT + 1) * width)

    def solve(self, sums: Array) -> bool:
        """Find phi from each chunk's sums. Returns whether most of it is out of bounds."""
        device, values = self._device, self._system.values.reshape(-1)
        device.launch(_gather, len(values), self._order, self._starts, sums.reshape(-1), values)
        if self._world.size > 1:
            values[:] = device.xp.asarray(self._world.sum(device.to_host(values)))
        self.iterations, gain, outside = device.launch(_solve, 1, self._system)
        return outside > gain / 2

"""Sorts the free bodies into islands: sets that no contact or joint ties to any other. Each is solved by itself."""

from typing import NamedTuple

from hpcgran.backend import Vec3, cross, inlined, kernel, set_vector, unsigned, vector
from hpcgran.collision.convex import axes_at, outward
from hpcgran.collision.manifold_points import FIRST, SECOND
from hpcgran.collision.shapes import AXES
from hpcgran.state import Array

from .bodies import BODY, LAWS, TURNS_WITH
from .joints.rows import JointRows

BODIES, POINTS, GROUPS = range(3)


class Islands(NamedTuple):
    of: Array
    """(bodies,) int64: each body's island, or -1 if it is not free."""
    starts: Array
    """(3, bodies + 2) int64: where each island's bodies, points and groups of rows start in `members`."""
    members: Array
    """(3, enough) int64."""


@inlined
def _root(parent: Array, i: int) -> int:
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@inlined
def _tie(parent: Array, i: int, j: int) -> None:
    if i >= 0 and j >= 0 and parent[i] >= 0 and parent[j] >= 0:
        i, j = _root(parent, i), _root(parent, j)
        parent[max(i, j)] = min(i, j)


@inlined
def _island(islands: Islands, kind: int, k: int, links: Array, leaders: Array) -> int:
    if kind == POINTS:
        own = islands.of[links[k, FIRST]]
        return own if own >= 0 else islands.of[links[k, SECOND]]
    return islands.of[k if kind == BODIES else leaders[k]]


@kernel(totals=("sum",))
def find_islands(_: int, mechanism: Array, leaders: Array, links: Array, islands: Islands) -> tuple[float]:
    """One item. `mechanism` has the least body that joints tie each to, and `leaders` a free body of each group."""
    parent, count = islands.of, 0
    for i in range(len(parent)):
        parent[i] = mechanism[i]
    for k in range(len(links)):
        _tie(parent, links[k, FIRST], links[k, SECOND])
    for i in range(len(parent)):  # a parent comes before its child, so it has its number already
        if parent[i] == i:
            parent[i], count = count, count + 1
        elif parent[i] >= 0:
            parent[i] = parent[parent[i]]
    for kind in range(3):
        starts, items = (
            islands.starts[kind],
            len(parent) if kind == BODIES else len(links) if kind == POINTS else len(leaders),
        )
        for k in range(count + 2):
            starts[k] = 0
        for k in range(items):
            island = _island(islands, kind, k, links, leaders)
            starts[island + 2] += island >= 0
        for k in range(count):
            starts[k + 2] += starts[k + 1]
        for k in range(items):
            island = _island(islands, kind, k, links, leaders)
            if island >= 0:
                islands.members[kind, unsigned(starts[island + 1])] = k
                starts[island + 1] += 1
    return (float(count),)


@kernel()
def gather_forces(
    _: int, forces: Array, points: Array, link: JointRows, places: Array, per_newton: float, applied: Array
) -> None:
    """One item. It adds to `applied`."""
    for k in range(len(forces)):
        body, row, laws = forces[k, BODY], forces[k], link.laws
        axes = axes_at(places, body, AXES)
        force = Vec3(laws[row[LAWS], 0], laws[row[LAWS + 1], 0], laws[row[LAWS + 2], 0]) * per_newton
        torque = Vec3(laws[row[LAWS + 3], 0], laws[row[LAWS + 4], 0], laws[row[LAWS + 5], 0]) * per_newton
        if row[TURNS_WITH]:
            force, torque = outward(axes, force), outward(axes, torque)
        set_vector(applied, body, 0, vector(applied, body, 0) + force)
        set_vector(
            applied, body, 3, vector(applied, body, 3) + torque + cross(outward(axes, vector(points, k, 0)), force)
        )

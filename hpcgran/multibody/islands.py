"""Sorts the free bodies into islands: sets that no contact or joint ties to any other. Each is solved by itself."""

from typing import Any, NamedTuple

import numpy as np

from hpcgran.backend import inlined, kernel, unsigned
from hpcgran.collision.manifold_points import FIRST, SECOND
from hpcgran.state import Array

from .joints import rows as r
from .joints.rows import JointTables

BODIES, POINTS, GROUPS = range(3)


class Islands(NamedTuple):
    of: Array
    """(bodies,) int64: each body's island, or -1 if it is not free."""
    starts: Array
    """(3, bodies + 2) int64: where each island's bodies, points and groups of rows start in `members`."""
    members: Array
    """(3, enough) int64."""


def find_mechanisms(joints: JointTables, free: Any) -> tuple[Any, Any]:
    """Return the lowest body that joints tie each body to, or -1 if it is not free, and a free body of each group."""
    ends = joints.ends[joints.terms[:, r.JOINT]]
    leading = np.where(free[ends[:, 0]], ends[:, 0], ends[:, 1])
    firsts, lasts = leading[joints.rows[:, r.FIRST_TERM]], leading[joints.rows[:, r.LAST_TERM] - 1]
    ties = np.vstack([ends, np.column_stack([firsts, lasts])])  # A gear's row ties the bodies of two joints.
    lowest, (a, b) = np.arange(len(free)), ties[free[ties].all(axis=1)].T
    while (lowest[a] != lowest[b]).any():
        np.minimum.at(lowest, np.r_[lowest[a], lowest[b]], np.r_[lowest[b], lowest[a]])
        while (lowest != lowest[lowest]).any():
            lowest = lowest[lowest]
    return np.where(free, lowest, -1), firsts[joints.groups[:-1]]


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

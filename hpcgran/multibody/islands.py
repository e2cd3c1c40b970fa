"""Sorts the free bodies into islands: sets that no contact or joint ties to any other. Each is solved by itself."""

from typing import Any, NamedTuple

import numpy as np

from hpcgran.backend import inlined, kernel, unsigned
from hpcgran.collision.manifold_points import FIRST, SECOND
from hpcgran.state import Array

from .joints import rows as r
from .joints.rows import JointTables

BODIES, POINTS, GROUPS = range(3)
"""The rows of `Islands.starts` and `Islands.members`: bodies, manifold points, and groups of constraint rows."""


class Islands(NamedTuple):
    """The bodies, manifold points and groups of constraint rows of every island."""

    island_of_body: Array
    """The island of each body, or -1 if it is not free: (bodies,) int64."""
    starts: Array
    """The index in `members` at which each island's bodies, points and groups start: (3, bodies + 2) int64."""
    members: Array
    """The indices of the bodies, points and groups, each sorted by island: (3, capacity) int64."""


def find_mechanisms(joints: JointTables, free: Any) -> tuple[Any, Any]:
    """Return the lowest body that joints tie each body to, or -1 if it is not free, and a free body of each group."""
    ends = joints.bodies[joints.terms[:, r.JOINT]]
    leading = np.where(free[ends[:, 0]], ends[:, 0], ends[:, 1])
    firsts, lasts = leading[joints.rows[:, r.FIRST_TERM]], leading[joints.rows[:, r.END_TERM] - 1]
    ties = np.vstack([ends, np.column_stack([firsts, lasts])])  # A gear's row ties the bodies of two joints.
    lowest, (a, b) = np.arange(len(free)), ties[free[ties].all(axis=1)].T
    while (lowest[a] != lowest[b]).any():
        np.minimum.at(lowest, np.r_[lowest[a], lowest[b]], np.r_[lowest[b], lowest[a]])
        while (lowest != lowest[lowest]).any():
            lowest = lowest[lowest]
    return np.where(free, lowest, -1), firsts[joints.groups[:-1]]


@inlined
def _find_root(parent: Array, i: int) -> int:
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@inlined
def _union(parent: Array, i: int, j: int) -> None:
    if i >= 0 and j >= 0 and parent[i] >= 0 and parent[j] >= 0:
        i, j = _find_root(parent, i), _find_root(parent, j)
        parent[max(i, j)] = min(i, j)


@inlined
def _island_of(islands: Islands, kind: int, k: int, links: Array, leaders: Array) -> int:
    if kind == POINTS:
        own = islands.island_of_body[links[k, FIRST]]
        return own if own >= 0 else islands.island_of_body[links[k, SECOND]]
    return islands.island_of_body[k if kind == BODIES else leaders[k]]


@kernel(totals=("sum",))
def find_islands(_: int, mechanism: Array, leaders: Array, links: Array, islands: Islands) -> tuple[float]:
    """Fill `islands` by union-find and a counting sort. It is launched with one item, and its total is their number.

    `mechanism` and `leaders` are the two results of `find_mechanisms`, and `links` are those of the manifold points.
    """
    parent, count = islands.island_of_body, 0
    for i in range(len(parent)):
        parent[i] = mechanism[i]
    for k in range(len(links)):
        _union(parent, links[k, FIRST], links[k, SECOND])
    for i in range(len(parent)):  # A parent comes before its child, so it has its island's number already.
        if parent[i] == i:
            parent[i], count = count, count + 1
        elif parent[i] >= 0:
            parent[i] = parent[parent[i]]
    for kind in range(3):
        starts = islands.starts[kind]
        items = len(parent) if kind == BODIES else len(links) if kind == POINTS else len(leaders)
        for k in range(count + 2):
            starts[k] = 0
        for k in range(items):
            island = _island_of(islands, kind, k, links, leaders)
            starts[island + 2] += island >= 0
        for k in range(count):
            starts[k + 2] += starts[k + 1]
        for k in range(items):
            island = _island_of(islands, kind, k, links, leaders)
            if island >= 0:
                islands.members[kind, unsigned(starts[island + 1])] = k
                starts[island + 1] += 1
    return (float(count),)

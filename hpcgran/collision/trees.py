"""Trees of boxes, for the triangles of a mesh, the pieces of a compound, and the named bodies.

A tree is complete: node k has the children 2 k and 2 k + 1, the root is node 1, and the leaves share the items evenly.
So it needs no links, and a search needs no stack.
"""

from typing import Any, NamedTuple

import numpy as np

from hpcgran.backend import Cpu, Vec3, inlined, kernel, maximum, unsigned
from hpcgran.state import FAR, Array

LEAF = 4
"""The most items in one."""


class Tree(NamedTuple):
    """Where one lies in arrays that several share."""

    base: int
    """Of its nodes."""
    leaves: int
    first: int
    """Of its items."""
    items: int


@inlined
def tree_at(table: Array, row: int, start: int) -> Tree:
    return Tree(
        int(table[row, start]), int(table[row, start + 1]), int(table[row, start + 2]), int(table[row, start + 3])
    )


def leaves_for(items: int) -> int:
    return 1 << max((items - 1) // LEAF, 0).bit_length()


@inlined
def meets(boxes: Array, k: int, low: Vec3, high: Vec3) -> bool:
    k = unsigned(k)
    below = (boxes[k, 0] <= high.x) & (boxes[k, 1] <= high.y) & (boxes[k, 2] <= high.z)
    return below & (boxes[k, 3] >= low.x) & (boxes[k, 4] >= low.y) & (boxes[k, 5] >= low.z)


@inlined
def _past(node: int) -> int:
    """The node that follows all those under this one, or 0."""
    while node & 1:
        node >>= 1
    return node + 1 if node else 0


@inlined
def _within(boxes: Array, k: int, low: Vec3, high: Vec3, radius: float) -> bool:
    k = unsigned(k)
    x = maximum(maximum(boxes[k, 0] - high.x, low.x - boxes[k, 3]), 0.0)
    y = maximum(maximum(boxes[k, 1] - high.y, low.y - boxes[k, 4]), 0.0)
    z = maximum(maximum(boxes[k, 2] - high.z, low.z - boxes[k, 5]), 0.0)
    return x * x + y * y + z * z <= radius * radius


@inlined
def next_leaf(nodes: Array, tree: Tree, node: int, low: Vec3, high: Vec3) -> tuple[int, int, int]:
    """Search on from a node, at first 1, for a box. Gives the next node, 0 at the end, and a range of items."""
    return _next_leaf(nodes, tree, node, low, high, 0.0)


@inlined
def next_leaf_near(nodes: Array, tree: Tree, node: int, centre: Vec3, radius: float) -> tuple[int, int, int]:
    """Likewise, for a sphere."""
    return _next_leaf(nodes, tree, node, centre, centre, radius)


@inlined
def first_leaf(nodes: Array, tree: Tree, node: int, low: Vec3, high: Vec3, radius: float) -> int:
    """From a node on, the first that is within `radius` of a box; or 0."""
    while node:
        if not _within(nodes, tree.base + node, low, high, radius):
            node = _past(node)
        elif node < tree.leaves:
            node *= 2
        else:
            break
    return node


@inlined
def _next_leaf(nodes: Array, tree: Tree, node: int, low: Vec3, high: Vec3, radius: float) -> tuple[int, int, int]:
    node = first_leaf(nodes, tree, node, low, high, radius)
    if not node:
        return 0, 0, 0
    share, leaf = tree.items / tree.leaves, node - tree.leaves
    return _past(node), tree.first + int(leaf * share), tree.first + int((leaf + 1) * share)


@inlined
def _select(boxes: Array, order: Array, axis: int, left: int, right: int, middle: int) -> None:
    """Hoare's selection: afterwards no centre before `middle` lies above one after it."""
    while left < right:
        pivot, i, j = boxes[order[middle], axis] + boxes[order[middle], axis + 3], left, right
        while i <= j:
            while boxes[order[i], axis] + boxes[order[i], axis + 3] < pivot:
                i += 1
            while boxes[order[j], axis] + boxes[order[j], axis + 3] > pivot:
                j -= 1
            if i <= j:
                order[i], order[j], i, j = order[j], order[i], i + 1, j - 1
        left, right = i if j < middle else left, j if middle < i else right


@kernel()
def grow(_: int, boxes: Array, order: Array, nodes: Array) -> None:
    """One item: the whole tree. Each node is cut in half across the longest spread of its items' centres."""
    leaves, level = len(nodes) // 2, 1
    for k in range(len(order)):
        order[k] = k
    for node in range(1, leaves):
        level = node if node & (node - 1) == 0 else level
        share = len(order) / level
        start, stop = int((node - level) * share), int((node - level + 1) * share)
        widest, spread = 0, -1.0
        for axis in range(3):
            least, most = FAR, -FAR
            for k in range(start, stop, 1 + (stop - start) // 32):
                centre = boxes[order[k], axis] + boxes[order[k], axis + 3]
                least, most = min(least, centre), max(most, centre)
            if most - least > spread:
                widest, spread = axis, most - least
        _select(boxes, order, widest, start, stop - 1, int((node - level + 0.5) * share))
    share = len(order) / leaves
    for node in range(2 * leaves - 1, 0, -1):
        for axis in range(3):
            least, most = FAR, -FAR
            if node < leaves:
                least = min(nodes[2 * node, axis], nodes[2 * node + 1, axis])
                most = max(nodes[2 * node, axis + 3], nodes[2 * node + 1, axis + 3])
            else:
                for k in range(int((node - leaves) * share), int((node - leaves + 1) * share)):
                    least, most = min(least, boxes[order[k], axis]), max(most, boxes[order[k], axis + 3])
            nodes[node, axis], nodes[node, axis + 3] = least, most


class Forest:
    """Gathers trees on the host."""

    def __init__(self) -> None:
        self._nodes, self._base, self._first = [np.zeros((0, 6))], 0, 0

    def add(self, boxes: Any) -> tuple[Tree, Any]:
        """From (n, 6) low and high corners. The items must be stored in the order that it returns."""
        order, nodes = np.zeros(len(boxes), np.int32), np.zeros((2 * leaves_for(len(boxes)), 6))
        if len(boxes) > 1:
            Cpu().launch(grow, 1, np.ascontiguousarray(boxes), order, nodes)
        else:
            nodes[1] = boxes[0] if len(boxes) else (FAR, FAR, FAR, -FAR, -FAR, -FAR)
        tree = Tree(self._base, len(nodes) // 2, self._first, len(boxes))
        self._nodes.append(nodes)
        self._base, self._first = self._base + len(nodes), self._first + len(boxes)
        return tree, order

    @property
    def nodes(self) -> Any:
        return np.vstack(self._nodes)

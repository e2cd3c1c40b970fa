"""Bounding volume hierarchies of axis-aligned boxes, over a mesh's triangles, a body's pieces or the named bodies.

A tree is complete: the root is node 1, node k has the children 2 k and 2 k + 1, and the leaves share the items evenly.
So it needs no links, and a search needs no stack. A node is a row with the low and the high corner of its box.
"""

from typing import Any, NamedTuple

import numpy as np

from hpcgran.backend import Cpu, Vec3, inlined, kernel, maximum, unsigned
from hpcgran.state import FAR, Array

LEAF_SIZE = 4
"""The most items in one leaf."""


class Tree(NamedTuple):
    """The location of one tree in the arrays of nodes and items that several trees share."""

    base: int
    """The offset of the tree's nodes: node k is row base + k."""
    leaves: int
    """The number of leaves, which is a power of two."""
    first: int
    """The index of the first item."""
    items: int
    """The number of items."""


@inlined
def tree_at(table: Array, row: int, start: int) -> Tree:
    """Return the tree whose four fields are stored in a row of a table, from the column `start` on."""
    base, leaves = int(table[row, start]), int(table[row, start + 1])
    return Tree(base, leaves, int(table[row, start + 2]), int(table[row, start + 3]))


def leaves_for(items: int) -> int:
    """Return the number of leaves in a tree over this many items. The tree needs twice as many rows of nodes."""
    return 1 << max((items - 1) // LEAF_SIZE, 0).bit_length()


@inlined
def box_overlaps(boxes: Array, k: int, low: Vec3, high: Vec3) -> bool:
    """Return whether box k overlaps the box with the corners `low` and `high`."""
    k = unsigned(k)
    below = (boxes[k, 0] <= high.x) & (boxes[k, 1] <= high.y) & (boxes[k, 2] <= high.z)
    return below & (boxes[k, 3] >= low.x) & (boxes[k, 4] >= low.y) & (boxes[k, 5] >= low.z)


@inlined
def _skip_subtree(node: int) -> int:
    """Return the node that a depth-first search visits after the whole subtree of `node`, or 0 at the end."""
    while node & 1:
        node >>= 1
    return node + 1 if node else 0


@inlined
def _within(boxes: Array, k: int, low: Vec3, high: Vec3, radius: float) -> bool:
    """Return whether box k is within `radius` of the box with the corners `low` and `high`."""
    k = unsigned(k)
    x = maximum(maximum(boxes[k, 0] - high.x, low.x - boxes[k, 3]), 0.0)
    y = maximum(maximum(boxes[k, 1] - high.y, low.y - boxes[k, 4]), 0.0)
    z = maximum(maximum(boxes[k, 2] - high.z, low.z - boxes[k, 5]), 0.0)
    return x * x + y * y + z * z <= radius * radius


@inlined
def next_leaf(nodes: Array, tree: Tree, node: int, low: Vec3, high: Vec3) -> tuple[int, int, int]:
    """Find the next leaf that overlaps the box from `low` to `high`, searching from `node`, which is 1 at first.

    Return the node to go on from, which is 0 at the end, and the start and the stop of the leaf's items.
    """
    return _next_leaf(nodes, tree, node, low, high, 0.0)


@inlined
def next_leaf_near(nodes: Array, tree: Tree, node: int, centre: Vec3, radius: float) -> tuple[int, int, int]:
    """Find the next leaf that overlaps a sphere, searching from `node`, which is 1 at first.

    Return the node to go on from, which is 0 at the end, and the start and the stop of the leaf's items.
    """
    return _next_leaf(nodes, tree, node, centre, centre, radius)


@inlined
def first_leaf(nodes: Array, tree: Tree, node: int, low: Vec3, high: Vec3, radius: float) -> int:
    """Return the first leaf from `node` on that is within `radius` of the box from `low` to `high`, or 0."""
    while node:
        if not _within(nodes, tree.base + node, low, high, radius):
            node = _skip_subtree(node)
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
    return _skip_subtree(node), tree.first + int(leaf * share), tree.first + int((leaf + 1) * share)


@inlined
def _select(boxes: Array, order: Array, axis: int, left: int, right: int, middle: int) -> None:
    """Partition order[left:right + 1] by Hoare's selection, so that no centre before `middle` is above one after it."""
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
def build_tree(_: int, boxes: Array, order: Array, nodes: Array) -> None:
    """Build a tree over the (n, 6) `boxes`: fill `nodes`, and write the order of the items to `order`.

    Launch it with one item, which does all the work. Each node is split in half along the axis on which its items'
    centres spread furthest.
    """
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
    """Builds trees on the host, and gathers their nodes in one array."""

    def __init__(self) -> None:
        self._nodes, self._base, self._first = [np.zeros((0, 6))], 0, 0

    def add(self, boxes: Any) -> tuple[Tree, Any]:
        """Build a tree over (n, 6) low and high corners. Return it, and the order in which its items must be stored."""
        order, nodes = np.zeros(len(boxes), np.int32), np.zeros((2 * leaves_for(len(boxes)), 6))
        if len(boxes) > 1:
            Cpu().launch(build_tree, 1, np.ascontiguousarray(boxes), order, nodes)
        else:
            nodes[1] = boxes[0] if len(boxes) else (FAR, FAR, FAR, -FAR, -FAR, -FAR)
        tree = Tree(self._base, len(nodes) // 2, self._first, len(boxes))
        self._nodes.append(nodes)
        self._base, self._first = self._base + len(nodes), self._first + len(boxes)
        return tree, order

    @property
    def nodes(self) -> Any:
        """The nodes of all the trees so far, (n, 6) float64."""
        return np.vstack(self._nodes)

"""The narrow phase for bodies of any shape: find the points at which they may touch within a step.

The result depends only on the bodies' present positions and velocities. Nothing is kept from earlier steps.
"""

import math
from typing import NamedTuple

from hpcgran.backend import Vec3, cross, dot, inlined, kernel, set_vector, unsigned, vector
from hpcgran.state import Array

from . import shapes as table
from .convex import Axes, axes_at
from .manifolds import AHEAD, ARM, FOUND_ROW, GAP, NORMAL, Query, against_body, against_wall
from .narrowphase import SPEED_FACTOR
from .poses import NEXT_STEP, in_wall_frame, surface_velocity, turned
from .shapes import AXES, CENTRE, ENVELOPE, FREE, KIND, RADIUS, SPIN, VELOCITY, PlacedBodies, Shapes, piece_at
from .trees import Tree, box_overlaps, next_leaf, tree_at
from .walls import GROUP, MOVES, WALL, Walls, block_distance, wall_speed

OTHER_ARM, SECOND, RAW_ROW = FOUND_ROW, FOUND_ROW + 3, FOUND_ROW + 4
"""The columns that `detect_points` adds after a row of `collision.manifolds`, and the width of the whole row.

OTHER_ARM is the point on the second body, from its centre; for a wall it is the first body's point in the world frame,
where it meets the wall.
SECOND is the index of the second body, or -1 - segment for a wall.
"""


class CandidatePairs(NamedTuple):
    """The second bodies that each first body is tested against: those on its list, or those found in a tree."""

    starts: Array
    """The start of each first body's run in `listed`, (first bodies + 1,) int32. It is empty if a tree is used."""
    listed: Array
    """The indices of second bodies, (n,) int32. If a tree is used, they are in the order of its items."""
    image: Array
    """The row of `shifts` for each listed pair, (n,) int32. A tree does not use it."""
    shifts: Array
    """The periodic shifts to add to the first body, (images, 3) float64, in m. A tree is searched with each."""
    nodes: Array
    """The nodes of the tree over the second bodies. See `collision.trees`."""
    boxes: Array
    """The low and high corners of the second bodies' boxes, (second bodies, 6) float64. Only a tree uses them."""
    exempt: Array
    """The pairs that never collide, each as first * second bodies + second, (n,) int64, in ascending order."""
    same: bool
    """Whether the first and second bodies are the same set, in which case a tree must give each pair only once."""
    with_walls: int
    """The number of first bodies, counted from the start, that are also tested against the walls."""


class Lookahead(NamedTuple):
    """The parameters that set how wide a gap may be and still give a contact point."""

    h: float
    """The time step, in s."""
    cohesion_reach: float
    """The longest range of any cohesion, as a fraction of the smaller radius."""


@inlined
def lower_bound(values: Array, wanted: int) -> int:
    """Return the index of the first of the ascending `values` that is at least `wanted`, or their count if none is."""
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] < wanted else (low, middle)
    return low


@inlined
def _norm(v: Vec3) -> float:
    return math.sqrt(dot(v, v))


@inlined
def _spin_speed(shapes: Shapes, bodies: PlacedBodies, i: int) -> float:
    """Return the greatest speed, in m/s, at which its rotation moves the outline of body i. It is 0 for a sphere."""
    turning_reach = shapes.kinds[bodies.labels[i, KIND], table.TURNING_REACH]
    return _norm(vector(bodies.places, i, SPIN)) * bodies.places[i, RADIUS] * turning_reach


@inlined
def _bounding_radius(shapes: Shapes, bodies: PlacedBodies, i: int) -> float:
    return bodies.places[i, RADIUS] * shapes.kinds[bodies.labels[i, KIND], table.REACH]


@inlined
def search_distance(shapes: Shapes, bodies: PlacedBodies, i: int, lookahead: Lookahead) -> float:
    """Return the share of body i, in m, of the gap within which a pair may need a contact, whatever the other does.

    It is the sum of the body's envelope, its travel in the step and its range of cohesion.
    """
    travel = SPEED_FACTOR * lookahead.h * (_norm(vector(bodies.places, i, VELOCITY)) + _spin_speed(shapes, bodies, i))
    return bodies.places[i, ENVELOPE] + travel + lookahead.cohesion_reach * bodies.places[i, RADIUS]


@inlined
def _keep(out: Array, source: int, kept: int, other_arm: Vec3, second: int) -> int:
    """Move row `source` of `out` down to row `kept`, add the second body's columns, and return the next free row."""
    for column in range(FOUND_ROW if kept < source else 0):
        out[kept, column] = out[source, column]
    set_vector(out, kept, OTHER_ARM, other_arm)
    out[kept, SECOND] = second
    return kept + 1


@inlined
def _collide_bodies(
    shapes: Shapes,
    first: PlacedBodies,
    i: int,
    second: PlacedBodies,
    j: int,
    shift: Vec3,
    lookahead: Lookahead,
    out: Array,
    at: int,
    end: int,
) -> int:
    """Append to out[at:end] the points between first body i, moved by `shift`, and second body j.

    Only the points that could close within the step are kept. Return the next free row, which may be past `end`.
    """
    own, other = first.labels[i, KIND], second.labels[j, KIND]
    centre = vector(second.places, j, CENTRE) - (vector(first.places, i, CENTRE) + shift)
    velocity = vector(first.places, i, VELOCITY) - vector(second.places, j, VELOCITY)
    static_limit = first.places[i, ENVELOPE] + second.places[j, ENVELOPE]
    static_limit += lookahead.cohesion_reach * min(first.places[i, RADIUS], second.places[j, RADIUS])
    top_speed = _norm(velocity) + _spin_speed(shapes, first, i) + _spin_speed(shapes, second, j)
    limit = static_limit + SPEED_FACTOR * lookahead.h * top_speed
    reaches = _bounding_radius(shapes, first, i) + _bounding_radius(shapes, second, j)
    if limit < 0 or dot(centre, centre) > (reaches + limit) ** 2:
        return at
    ignored = shapes.links[own, table.IGNORES] & shapes.links[other, table.GROUP]
    if ignored or not first.labels[i, FREE] | second.labels[j, FREE]:
        return at
    tree, start, travel = tree_at(shapes.links, own, table.TREE), at, velocity * (SPEED_FACTOR * lookahead.h)
    for k in range(tree.first, tree.first + tree.items):
        piece = piece_at(shapes.pieces, k, Vec3(0.0, 0.0, 0.0), axes_at(first.places, i, AXES), first.places[i, RADIUS])
        at = against_body(piece, shapes, second, j, centre, limit, travel, out, at, end)
    if at > end:
        return at
    kept = unsigned(start)
    for k in range(kept, at):
        arm, normal, ahead = vector(out, k, ARM), vector(out, k, NORMAL), vector(out, k, AHEAD)
        other_arm = arm + ahead - normal * (out[k, GAP] + dot(normal, ahead)) - centre
        speed = velocity + cross(vector(first.places, i, SPIN), arm) - cross(vector(second.places, j, SPIN), other_arm)
        if out[k, GAP] < static_limit + SPEED_FACTOR * lookahead.h * max(_norm(speed), _norm(velocity)):
            kept = _keep(out, k, kept, other_arm, j)
    return kept


@inlined
def _collide_wall(
    shapes: Shapes,
    bodies: PlacedBodies,
    i: int,
    walls: Walls,
    block: int,
    lookahead: Lookahead,
    out: Array,
    at: int,
    end: int,
) -> int:
    """Append to out[at:end] the points between body i and one block of a wall's segments.

    They are found in the wall's frame and stored in the world's. Return the next free row, which may be past `end`.
    """
    segment, centre, axes = walls.blocks[block], vector(bodies.places, i, CENTRE), axes_at(bodies.places, i, AXES)
    wall, moves, origin, kind = walls.links[segment, WALL], walls.links[segment, MOVES], centre, bodies.labels[i, KIND]
    limit, reach = search_distance(shapes, bodies, i, lookahead), _bounding_radius(shapes, bodies, i)
    if moves:
        origin = in_wall_frame(walls.poses, wall, centre)
        limit += SPEED_FACTOR * lookahead.h * wall_speed(walls, segment, centre, reach)
        x, y = turned(walls.poses, wall, axes.x, -1.0), turned(walls.poses, wall, axes.y, -1.0)
        axes = Axes(x, y, turned(walls.poses, wall, axes.z, -1.0))
    out_of_reach = block_distance(walls, block, origin) > reach + limit
    if out_of_reach or shapes.links[kind, table.IGNORES] & walls.links[segment, GROUP]:
        return at
    velocity, horizon = vector(bodies.places, i, VELOCITY), SPEED_FACTOR * lookahead.h
    slack = search_distance(shapes, bodies, i, lookahead) - horizon * _norm(velocity)
    if moves:
        velocity = turned(walls.poses, wall, velocity - surface_velocity(walls.poses, wall, centre, NEXT_STEP), -1.0)
        slack += horizon * reach * abs(walls.poses[wall, NEXT_STEP + 3])
    tree, start, query = tree_at(shapes.links, kind, table.TREE), at, Query(origin, limit, velocity * horizon, slack)
    for k in range(tree.first, tree.first + tree.items):
        piece = piece_at(shapes.pieces, k, Vec3(0.0, 0.0, 0.0), axes, bodies.places[i, RADIUS])
        at = against_wall(piece, shapes.hulls, walls, block, query, out, at, end)
    if at > end:
        return at
    kept = unsigned(start)
    for k in range(kept, at):
        arm, normal, ahead = vector(out, k, ARM), vector(out, k, NORMAL), vector(out, k, AHEAD)
        if moves:
            arm, normal = turned(walls.poses, wall, arm, 1.0), turned(walls.poses, wall, normal, 1.0)
            ahead = turned(walls.poses, wall, ahead, 1.0)
            set_vector(out, k, ARM, arm)
            set_vector(out, k, NORMAL, normal)
        kept = _keep(out, k, kept, centre + arm + ahead, -1 - segment)
    return kept


@kernel(totals=("max",))
def detect_points(
    item: int,
    todo: Array,
    shapes: Shapes,
    first: PlacedBodies,
    second: PlacedBodies,
    candidates: CandidatePairs,
    walls: Walls,
    lookahead: Lookahead,
    ranges: Array,
    out: Array,
) -> tuple[int]:
    """Find the manifold points of first body i = todo[item] against its candidates and the walls.

    They are written to the (n, RAW_ROW) array `out`, from row ranges[i, 0] up to row ranges[i, 1]. ranges[i, 2] is set
    to their count, or to at least that if they did not fit. The launch's total is positive if any body ran out of rows.
    """
    i = unsigned(todo[item])
    at, end, present = ranges[i, 0], ranges[i, 1], first.places[i, ENVELOPE] >= 0
    use_tree, others = len(candidates.starts) == 0, len(second.places)
    tree = Tree(0, len(candidates.nodes) // 2, 0, len(candidates.listed))
    for image in range((len(candidates.shifts) if use_tree else 1) if present else 0):
        offset = vector(candidates.shifts, image, 0)
        low = high = vector(first.places, i, CENTRE) + offset
        if use_tree and candidates.same:
            low, high = vector(candidates.boxes, i, 0) + offset, vector(candidates.boxes, i, 3) + offset
        elif use_tree:
            corner = Vec3(1.0, 1.0, 1.0) * (
                _bounding_radius(shapes, first, i) + search_distance(shapes, first, i, lookahead)
            )
            low, high = low - corner, high + corner
        node = 1
        while node:
            if use_tree:
                node, start, stop = next_leaf(candidates.nodes, tree, node, low, high)
            else:
                node, start, stop = 0, candidates.starts[i], candidates.starts[i + 1]
            for k in range(unsigned(start), stop):
                j = unsigned(candidates.listed[k])
                if use_tree and ((candidates.same and j <= i) or not box_overlaps(candidates.boxes, j, low, high)):
                    continue
                place = lower_bound(candidates.exempt, i * others + j)
                if place == len(candidates.exempt) or candidates.exempt[place] != i * others + j:
                    shift = vector(candidates.shifts, image if use_tree else candidates.image[k], 0)
                    at = _collide_bodies(shapes, first, i, second, j, shift, lookahead, out, at, end)
    for block in range(len(walls.boxes) if present and i < candidates.with_walls and first.labels[i, FREE] else 0):
        at = _collide_wall(shapes, first, i, walls, block, lookahead, out, at, end)
    ranges[i, 2] = at - ranges[i, 0]
    return (at - end,)

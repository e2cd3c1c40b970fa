"""Finds the points at which bodies of any shape may touch within a step. It depends only on where they are."""

import math
from typing import NamedTuple

from hpcgran.backend import Vec3, cross, dot, inlined, kernel, set_vector, unsigned, vector
from hpcgran.geometry.pieces import POINT
from hpcgran.state import Array

from . import shapes as table
from .convex import Axes, Convex, axes_at
from .manifolds import ARM, FOUND_ROW, GAP, NORMAL, Approach, against_body, against_mesh, against_plane, one_point
from .narrowphase import SPEED_FACTOR
from .poses import COMING, in_wall_frame, surface_velocity, turned
from .shapes import AXES, CENTRE, ENVELOPE, FREE, KIND, RADIUS, SPIN, VELOCITY, PlacedBodies, Shapes, piece_at
from .trees import Tree, meets, next_leaf, tree_at
from .walls import (
    GROUP,
    KIND_OF,
    MERIDIANS,
    MOVES,
    PLANE,
    REVOLVED,
    TREE,
    WALL,
    Walls,
    block_distance,
    in_a_hole,
    standing_contact,
    turns_near,
    wall_speed,
)

OTHER_ARM, SECOND, RAW_ROW = FOUND_ROW, FOUND_ROW + 3, FOUND_ROW + 4
"""After a manifold's row come the second body's point, from its centre, and its place; or -1 - a wall's segment."""


class CandidatePairs(NamedTuple):
    """Which second bodies each first one is tried against: those on its list, or those that a tree finds."""

    starts: Array
    """(first bodies + 1,) int32, or empty for a tree."""
    listed: Array
    """(n,) int32: places among the second bodies; for a tree, in its order."""
    image: Array
    """(n,) int32: for a list, each one's row of `shifts`."""
    shifts: Array
    """(images, 3) float64, m: added to the first body. A tree is searched with each."""
    nodes: Array
    boxes: Array
    """(second bodies, 6) float64, for a tree."""
    exempt: Array
    """(n,) int64, ascending: first * second bodies + second, for pairs that never touch."""
    same: bool
    """The two sets of bodies are one, so a tree must give each pair once."""
    with_walls: int
    """How many of the first bodies meet walls."""


class Lookahead(NamedTuple):
    h: float
    attraction: float
    """Of the smaller radius: the furthest that any cohesion reaches."""


@inlined
def lower_bound(values: Array, wanted: int) -> int:
    low, high = 0, len(values)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if values[middle] < wanted else (low, middle)
    return low


@inlined
def _norm(v: Vec3) -> float:
    return math.sqrt(dot(v, v))


@inlined
def _swing(shapes: Shapes, bodies: PlacedBodies, i: int) -> float:
    """The speed that turning gives a body's outline."""
    return (
        _norm(vector(bodies.places, i, SPIN))
        * bodies.places[i, RADIUS]
        * shapes.kinds[bodies.labels[i, KIND], table.TURNING_REACH]
    )


@inlined
def _span(shapes: Shapes, bodies: PlacedBodies, i: int) -> float:
    return bodies.places[i, RADIUS] * shapes.kinds[bodies.labels[i, KIND], table.REACH]


@inlined
def leeway(shapes: Shapes, bodies: PlacedBodies, i: int, lookahead: Lookahead) -> float:
    """A body's share of the gap within which a pair may be wanted, whatever the other does."""
    travel = SPEED_FACTOR * lookahead.h * (_norm(vector(bodies.places, i, VELOCITY)) + _swing(shapes, bodies, i))
    return bodies.places[i, ENVELOPE] + travel + lookahead.attraction * bodies.places[i, RADIUS]


@inlined
def _keep(out: Array, source: int, kept: int, other_arm: Vec3, second: int) -> int:
    for column in range(FOUND_ROW if kept < source else 0):
        out[kept, column] = out[source, column]
    set_vector(out, kept, OTHER_ARM, other_arm)
    out[kept, SECOND] = second
    return kept + 1


@inlined
def _meet_body(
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
    own, other = first.labels[i, KIND], second.labels[j, KIND]
    centre = vector(second.places, j, CENTRE) - (vector(first.places, i, CENTRE) + shift)
    velocity = vector(first.places, i, VELOCITY) - vector(second.places, j, VELOCITY)
    least = first.places[i, ENVELOPE] + second.places[j, ENVELOPE]
    least += lookahead.attraction * min(first.places[i, RADIUS], second.places[j, RADIUS])
    limit = least + SPEED_FACTOR * lookahead.h * (
        _norm(velocity) + _swing(shapes, first, i) + _swing(shapes, second, j)
    )
    if limit < 0 or dot(centre, centre) > (_span(shapes, first, i) + _span(shapes, second, j) + limit) ** 2:
        return at
    if (
        shapes.links[own, table.IGNORES] & shapes.links[other, table.GROUP]
        or not first.labels[i, FREE] | second.labels[j, FREE]
    ):
        return at
    tree, start, axes = tree_at(shapes.links, own, table.TREE), at, axes_at(second.places, j, AXES)
    for k in range(tree.first, tree.first + tree.items):
        a = piece_at(shapes.pieces, k, Vec3(0.0, 0.0, 0.0), axes_at(first.places, i, AXES), first.places[i, RADIUS])
        at = against_body(a, shapes, other, centre, axes, second.places[j, RADIUS], limit, out, at, end)
    if at > end:
        return at
    kept = unsigned(start)
    for k in range(kept, at):
        arm = vector(out, k, ARM)
        other_arm = arm - vector(out, k, NORMAL) * out[k, GAP] - centre
        speed = velocity + cross(vector(first.places, i, SPIN), arm) - cross(vector(second.places, j, SPIN), other_arm)
        if out[k, GAP] < least + SPEED_FACTOR * lookahead.h * max(_norm(speed), _norm(velocity)):
            kept = _keep(out, k, kept, other_arm, j)
    return kept


@inlined
def _meet_segments(
    a: Convex, hulls: Array, walls: Walls, block: int, origin: Vec3, how: Approach, out: Array, at: int, end: int
) -> int:
    """In the wall's own frame. A revolved wall is exact for a sphere, and finely faceted for other pieces."""
    segment, centre, limit = walls.blocks[block], origin + a.centre, how.limit
    if walls.links[segment, KIND_OF] == PLANE:
        normal = vector(walls.shape, segment, 3)
        return against_plane(
            a, hulls, normal, dot(vector(walls.shape, segment, 0) - origin, normal), limit, out, at, end
        )
    if walls.links[segment, KIND_OF] == REVOLVED and a.kind == POINT:
        for edge in range(segment, walls.blocks[block + 1]):
            for turn in range(turns_near(walls, edge, centre, a.reach + limit)):
                normal, gap = standing_contact(walls, edge * MERIDIANS + turn, centre, a.reach)
                if gap < limit:
                    at = one_point(a.centre - normal * a.reach, normal, gap, out, at, end)
        return at
    return against_mesh(
        a, hulls, walls.triangles, walls.nodes, tree_at(walls.links, segment, TREE), origin, how, out, at, end
    )


@inlined
def _meet_wall(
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
    segment, centre, axes = walls.blocks[block], vector(bodies.places, i, CENTRE), axes_at(bodies.places, i, AXES)
    wall, moves, origin, kind = walls.links[segment, WALL], walls.links[segment, MOVES], centre, bodies.labels[i, KIND]
    limit, span = leeway(shapes, bodies, i, lookahead), _span(shapes, bodies, i)
    if moves:
        origin, limit = (
            in_wall_frame(walls.poses, wall, centre),
            limit + SPEED_FACTOR * lookahead.h * wall_speed(walls, segment, centre, span),
        )
        axes = Axes(
            turned(walls.poses, wall, axes.x, -1.0),
            turned(walls.poses, wall, axes.y, -1.0),
            turned(walls.poses, wall, axes.z, -1.0),
        )
    if (
        block_distance(walls, block, origin) > span + limit
        or shapes.links[kind, table.IGNORES] & walls.links[segment, GROUP]
    ):
        return at
    velocity, reach = vector(bodies.places, i, VELOCITY), SPEED_FACTOR * lookahead.h
    slack = leeway(shapes, bodies, i, lookahead) - reach * _norm(velocity)
    if moves:
        velocity = turned(walls.poses, wall, velocity - surface_velocity(walls.poses, wall, centre, COMING), -1.0)
        slack += reach * span * abs(walls.poses[wall, COMING + 3])
    tree, start, how = tree_at(shapes.links, kind, table.TREE), at, Approach(limit, velocity * reach, slack)
    for k in range(tree.first, tree.first + tree.items):
        a = piece_at(shapes.pieces, k, Vec3(0.0, 0.0, 0.0), axes, bodies.places[i, RADIUS])
        at = _meet_segments(a, shapes.hulls, walls, block, origin, how, out, at, end)
    if at > end:
        return at
    kept = unsigned(start)
    for k in range(kept, at):
        arm, normal = vector(out, k, ARM), vector(out, k, NORMAL)
        if in_a_hole(walls, segment, origin + arm - normal * out[k, GAP]):
            continue
        if moves:
            arm, normal = turned(walls.poses, wall, arm, 1.0), turned(walls.poses, wall, normal, 1.0)
            set_vector(out, k, ARM, arm)
            set_vector(out, k, NORMAL, normal)
        kept = _keep(out, k, kept, centre + arm, -1 - segment)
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
    room: Array,
    out: Array,
) -> tuple[int]:
    """Fill a body's share of `out`, from room[i, 0] to room[i, 1]. room[i, 2] is then its count, or more if they
    did not fit."""
    i = unsigned(todo[item])
    at, end, present = room[i, 0], room[i, 1], first.places[i, ENVELOPE] >= 0
    searching, others = len(candidates.starts) == 0, len(second.places)
    tree = Tree(0, len(candidates.nodes) // 2, 0, len(candidates.listed))
    for image in range((len(candidates.shifts) if searching else 1) if present else 0):
        low = high = vector(first.places, i, CENTRE) + vector(candidates.shifts, image, 0)
        if searching and candidates.same:
            low, high = (
                vector(candidates.boxes, i, 0) + vector(candidates.shifts, image, 0),
                vector(candidates.boxes, i, 3) + vector(candidates.shifts, image, 0),
            )
        elif searching:
            corner = Vec3(1.0, 1.0, 1.0) * (_span(shapes, first, i) + leeway(shapes, first, i, lookahead))
            low, high = low - corner, high + corner
        node = 1
        while node:
            if searching:
                node, start, stop = next_leaf(candidates.nodes, tree, node, low, high)
            else:
                node, start, stop = 0, candidates.starts[i], candidates.starts[i + 1]
            for k in range(unsigned(start), stop):
                j = unsigned(candidates.listed[k])
                if searching and ((candidates.same and j <= i) or not meets(candidates.boxes, j, low, high)):
                    continue
                place = lower_bound(candidates.exempt, i * others + j)
                if place == len(candidates.exempt) or candidates.exempt[place] != i * others + j:
                    shift = vector(candidates.shifts, image if searching else candidates.image[k], 0)
                    at = _meet_body(shapes, first, i, second, j, shift, lookahead, out, at, end)
    for block in range(len(walls.boxes) if present and i < candidates.with_walls and first.labels[i, FREE] else 0):
        at = _meet_wall(shapes, first, i, walls, block, lookahead, out, at, end)
    room[i, 2] = at - room[i, 0]
    return (at - end,)

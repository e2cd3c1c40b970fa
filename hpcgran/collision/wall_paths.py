"""The contact of a moving sphere with a plane or a revolved wall, taken where its path meets or passes the wall."""

from hpcgran.backend import Vec3, dot, inlined
from hpcgran.state import FAR

from .advancement import Search, advance, along_chord, begin, closes, is_apart, is_fast
from .walls import AFTER, BEFORE, KIND_OF, MERIDIANS, PLANE, Walls, local_contact, segment_contact


@inlined
def _follow(walls: Walls, edge: int, centre: Vec3, radius: float, travel: Vec3) -> tuple[Search, bool, bool]:
    """Return the search along a path against a segment, whether they are now apart, and whether the path hits it.

    A surface of revolution is not convex, so the whole path is searched for an impact before a miss is accepted.
    """
    normal, gap = segment_contact(walls, edge, centre, radius)
    for attempt in range(2):
        search = begin(normal, gap, travel, radius, attempt == 0)
        while search.next_time >= 0.0:
            there, gap_there = segment_contact(walls, edge, centre + travel * search.next_time, radius)
            search = advance(search, there, gap_there, travel, radius, attempt == 0)
        if attempt == 0 and closes(search.normal, search.gap, travel):
            return search, is_apart(gap, radius), True
    return search, is_apart(gap, radius), False


@inlined
def _nearer_segment(walls: Walls, edge: int, centre: Vec3, radius: float) -> tuple[Vec3, float]:
    """Return the normal and the gap where the profile comes nearest, going from an edge, or FAR if it is that edge."""
    normal, own_gap = segment_contact(walls, edge, centre, radius)
    least = own_gap
    for side in range(BEFORE, AFTER + 1):
        other = walls.links[edge, side]
        while other >= 0:
            there, gap = segment_contact(walls, other, centre, radius)
            if gap >= least:
                break
            normal, least, other = there, gap, walls.links[other, side]
    return normal, least if least < own_gap else FAR


@inlined
def _fast_contact(walls: Walls, feature: int, centre: Vec3, radius: float, travel: Vec3) -> tuple[Vec3, float, float]:
    """Return what `contact_on_path` does, for a fast sphere and a revolved wall."""
    search, apart, hits = _follow(walls, feature // MERIDIANS, centre, radius, travel)
    own, time = feature % MERIDIANS == 0, search.time
    normal, gap = local_contact(walls, feature, centre + travel * time, radius, own and apart and hits)
    if gap == FAR or not apart:
        return normal, gap, time
    slope = dot(normal, travel)
    gap -= time * slope
    if hits and own and gap > 0.0:
        under, gap_under = _nearer_segment(walls, feature // MERIDIANS, centre, radius)
        normal, gap = along_chord(normal, gap, travel, radius, under, gap_under)
    if hits:
        return normal, FAR if gap < 0.0 < slope else max(gap, 0.0), time
    if gap < 0.0 or closes(normal, gap, travel) or (own and search.past_gap < FAR):
        return search.normal, search.gap if own and not closes(search.normal, search.gap, travel) else FAR, time
    return normal, gap, time


@inlined
def contact_on_path(walls: Walls, feature: int, centre: Vec3, radius: float, travel: Vec3) -> tuple[Vec3, float, float]:
    """Return the normal and the gap of a sphere against a feature, and the fraction of `travel` at which they meet.

    All vectors are in the wall's own frame. The gap is measured from the present position, and is FAR if the feature
    needs no contact. `collision.advancement` explains the choice of plane.
    """
    normal, gap = local_contact(walls, feature, centre, radius, False)
    if walls.links[feature // MERIDIANS, KIND_OF] != PLANE and is_fast(travel, radius) and is_apart(gap, radius):
        there, distance = (normal, gap) if gap < FAR else segment_contact(walls, feature // MERIDIANS, centre, radius)
        # A wall that curves round the path cannot be passed through in a step that is shorter than the radius.
        if closes(there, distance, travel) or max(distance, radius) ** 2 < dot(travel, travel):
            return _fast_contact(walls, feature, centre, radius, travel)
    return normal, gap, 0.0

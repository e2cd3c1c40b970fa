"""Conservative advancement: the plane that separates a body from an obstacle where its path meets or passes it.

A contact forbids a whole half space, which is far larger than the obstacle. If its plane were taken where the body now
stands, a body that would pass by would be struck. So the plane is taken at the time of impact or, if the path misses,
at the closest approach, and the gap is measured to it from the present position. It still separates the two, so a body
that leaves the predicted path cannot pass through.

The path is the straight line `travel`, and a time is a fraction of it. The caller owns the loop: while `next_time` is
not negative, it finds the normal and the gap there, and hands them to `advance`.
"""

from typing import NamedTuple

from hpcgran.backend import Vec3, called, cross, dot, inlined, length, unit
from hpcgran.state import FAR

from .triangles import CURVED, GRAZE

HORIZON = 1.5
"""The length of a path, in steps. It is more than one, since the step may speed the body up."""

_STILL = 0.01
"""The travel, as a fraction of a body's size, below which the present plane is good enough for any obstacle."""

_TOUCHING = 1e-6
"""The gap, as a fraction of a body's size, at which it has reached an obstacle."""

_CLEARANCE = 0.9
"""The least fraction of the true clearance that the plane of a miss must leave."""

_MAX_SAMPLES = 48
"""A search that has not ended after this many samples keeps its last plane, which is merely too cautious."""


class Search(NamedTuple):
    """The state of a search along a path. Normals point towards the body, and gaps are from its present position."""

    normal: Vec3
    gap: float
    time: float
    """The time at which the best plane so far, which is `normal` and `gap`, was found."""
    next_time: float
    """The time to sample next, or -1 if the search has ended."""
    past_normal: Vec3
    past_gap: float
    """With `past_normal`, a plane from beyond the closest approach. It is FAR until the search has gone that far."""
    samples: int


@inlined
def is_fast(travel: Vec3, size: float) -> bool:
    """Return whether a body of the given radius travels far enough for its path to matter."""
    return dot(travel, travel) > (_STILL * size) ** 2


@inlined
def is_apart(gap: float, size: float) -> bool:
    """Return whether a body of the given radius has yet to touch an obstacle."""
    return gap > _TOUCHING * size


@inlined
def closes(normal: Vec3, gap: float, travel: Vec3) -> bool:
    """Return whether the path ends behind a plane."""
    return gap + dot(normal, travel) < 0.0


@inlined
def is_clear(normal: Vec3, gap: float, travel: Vec3, size: float) -> bool:
    """Return whether a fast body stays off a plane all along its path."""
    return is_fast(travel, size) and is_apart(gap, size) and not closes(normal, gap, travel)


@inlined
def precedence(normal: Vec3, gap: float, travel: Vec3, size: float) -> float:
    """Return the key, in m, by which planes are put in order, least first. For a slow body it is the gap.

    A fast body takes first the planes that it touches, then those that it meets in order of time, and then the rest in
    order of clearance.
    """
    if not is_fast(travel, size):
        return gap
    if not is_apart(gap, size):
        return gap - 2.0 * length(travel)
    slope = min(dot(normal, travel), 0.0)
    return gap + slope if gap + slope >= 0.0 else (gap / -slope - 1.0) * length(travel)


@inlined
def along_chord(
    normal: Vec3, gap: float, travel: Vec3, size: float, under: Vec3, gap_under: float
) -> tuple[Vec3, float]:
    """Return the plane for a facet that a sphere slides onto from another, whose plane is `under` and `gap_under`.

    If the two belong to one smooth surface, the plane is turned to hold the chord along which the sphere will move. Its
    end is then still on the facet, but the force does no work. Across a gap it would take the weight times that gap.
    """
    step = travel * (1.0 / HORIZON)
    slides = (
        gap_under < GRAZE * size and dot(normal, under) > CURVED and length(cross(normal, step)) > CURVED * length(step)
    )
    if slides and gap > 0.0 and closes(normal, gap, step) and is_fast(travel, size):
        return unit(normal + step * (gap / dot(step, step))), 0.0
    return normal, gap


@called
def advance(search: Search, normal: Vec3, gap: float, travel: Vec3, size: float, onward: bool) -> Search:
    """Return the search after a sample, which is the normal and the gap at its `next_time`.

    The gap from a convex obstacle is a convex function of time. Newton's method therefore never passes the impact, and
    a sample at which the gap grows proves a miss. With `onward`, the obstacle need not be convex: the search then looks
    only for an impact, goes on after a miss, and never lets the body's centre cross the surface between samples.
    """
    time, slope, near, samples = search.next_time, dot(normal, travel), _TOUCHING * size, search.samples + 1
    best, best_gap, best_time, past, past_gap = search.normal, search.gap, time, search.past_normal, search.past_gap
    if slope >= 0.0 and gap < -near:
        best_time, following = search.time, (search.time + time) / 2
    elif slope < 0.0 or onward:
        best, best_gap = normal, gap - time * slope
        step = gap / -slope if slope < 0.0 else FAR
        following = min(max(time + (min(step, (gap + size) / length(travel)) if onward else step), 0.0), 1.0)
        if (slope < 0.0 and abs(gap) <= near) or (time >= 1.0 and gap > 0.0):
            return Search(best, best_gap, time, -1.0, past, FAR, samples)
    else:
        best_time, following, past, past_gap = search.time, time, normal, gap - time * slope
    if past_gap < FAR and gap >= -near:
        # Any mean of two separating planes is one too, and this one is parallel to the path.
        falling, rising = dot(best, travel), dot(past, travel)
        share = rising / (rising - falling)
        mean, clearance = best * share + past * (1.0 - share), best_gap * share + past_gap * (1.0 - share)
        if clearance >= _CLEARANCE * gap - near:
            scale = 1.0 / length(mean)
            return Search(mean * scale, max(clearance, 0.0) * scale, time, -1.0, past, past_gap, samples)
        following = min(max((best_gap - past_gap) / (rising - falling), 0.0), 1.0)
    ended = samples > _MAX_SAMPLES + (length(travel) / size if onward else 0.0)
    return Search(best, best_gap, best_time, -1.0 if ended else following, past, past_gap, samples)


@inlined
def begin(normal: Vec3, gap: float, travel: Vec3, size: float, onward: bool) -> Search:
    """Return a search from the present normal and gap. It has ended already if that plane is good enough."""
    within_reach = gap < length(travel) if onward else closes(normal, gap, travel)
    if within_reach and is_fast(travel, size) and is_apart(gap, size):
        return advance(Search(normal, gap, 0.0, 0.0, normal, FAR, 0), normal, gap, travel, size, onward)
    return Search(normal, gap, 0.0, -1.0, normal, FAR, 0)

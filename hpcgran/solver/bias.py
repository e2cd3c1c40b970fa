"""The bias b of a contact, which stabilisation and restitution set. The normal velocity may not fall below -b."""

from typing import NamedTuple

from hpcgran.backend import Real, inlined, like, maximum, minimum, positive_part, sqrt, where


class Stabilisation(NamedTuple):
    """The settings that turn a contact's gap into a bias on its normal velocity."""

    h: Real
    """The length of the substep, in s."""
    force_time: Real
    """The time for which forces act, in s. Velocities belong to the middle of their substeps, so it is the mean of the
    lengths of this substep and the last."""
    feedback: Real
    """The share of an overlap to remove in this step."""
    overlap_dead_band: Real
    """The depth that feedback leaves alone, in diameters."""
    gap_dead_band: Real
    """The gap that a loaded contact ignores, in diameters."""
    recovery_speed: Real
    """The greatest speed at which feedback separates two bodies, in m/s."""
    restitution_threshold: Real
    """The impact speed below which nothing rebounds, in m/s. Outside forces add no more than this in a step."""
    shortest_h: Real = 0.0
    """The length of the shortest possible substep, in s."""
    restitution_share: Real = 1.0
    """The factor on every coefficient of restitution. It is less than 1 where Newton's law would create energy."""
    newly_placed: Real = 0.0
    """1 if the bodies have just been placed, and else 0. Any pair may then have been loaded where they came from."""


@inlined
def gap_bias(gap: Real, diameter: Real, loaded: Real, stabilisation: Stabilisation) -> Real:
    """Return the bias, in m/s, that lets a gap close exactly within the step, or that pushes an overlap apart.

    `loaded` is positive for a contact that carried a force in the last step, or that coheres. A pair far outside
    the dead band has its force only from an attempt that was rejected, and must still close all of its gap.
    """
    band = diameter * stabilisation.gap_dead_band
    closing = positive_part(
        gap - where((loaded + stabilisation.newly_placed > 0) & (gap < band + band), band, like(gap, 0.0))
    )
    overlap = positive_part(-gap - diameter * stabilisation.overlap_dead_band)
    separating_speed = minimum(overlap * (stabilisation.feedback / stabilisation.h), stabilisation.recovery_speed)
    return closing / stabilisation.h - separating_speed


@inlined
def with_rebound(
    bias: Real, gap: Real, loaded: Real, past: Real, free: Real, e: Real, stabilisation: Stabilisation
) -> tuple[Real, Real]:
    """Return a contact's bias under Newton's law of restitution u ≥ -e u⁻, and its bias once it takes an impulse.

    `past` is the normal velocity u⁻ of the last step, and `free` is the one that this step would have without contacts.
    If an impact is due within the step, the bodies turn round before the gap has closed. They therefore leave at the
    speed that they would have at this gap, had they fallen the rest of the way and bounced.

    An open pair may also be driven shut by another impact of the same step. Merely stopping it there would take energy
    that an elastic collision keeps, so the second bias then holds it to Newton's law too, as far as it is elastic.
    """
    h, threshold, half = stabilisation.h, stabilisation.restitution_threshold, like(gap, 0.5)
    e, gained = e * stabilisation.restitution_share, maximum(minimum(past - free, threshold), -threshold)
    fall = gained / stabilisation.force_time  # This is the acceleration with which outside forces close the gap.
    now, drop = past - gained + fall * h * half, (fall + fall) * positive_part(gap)
    leaving = sqrt(positive_part(e * e * (now * now + drop) - drop)) - fall * h * half
    due = (free + positive_part(bias) < 0) & (past < -threshold) & (e > 0) & (leaving > 0)
    bias = where(due, minimum(-leaving, bias), bias)
    is_open = (bias > threshold) & ((loaded <= 0) | (past > threshold))
    return bias, where(is_open, minimum(bias, bias + e * (e * past - bias)), bias)

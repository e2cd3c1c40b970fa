"""What a contact's gap, and its speed before an impact, ask of its normal velocity."""

from typing import NamedTuple

from hpcgran.backend import Real, inlined, like, maximum, minimum, positive_part, sqrt, where


class Stabilisation(NamedTuple):
    """How a gap becomes a bias on the normal velocity."""

    h: Real
    feedback: Real
    """The share of an overlap to remove in this step."""
    overlap_dead_band: Real
    """The depth that feedback leaves alone, in diameters."""
    gap_dead_band: Real
    """The gap that a loaded contact ignores, in diameters."""
    recovery_speed: Real
    """The fastest that overlap is removed, in m/s."""
    restitution_threshold: Real
    """The speed of an impact that does not rebound, in m/s. Outside forces give no more than this in a step."""


@inlined
def gap_bias(gap: Real, diameter: Real, loaded: Real, stabilisation: Stabilisation) -> Real:
    closing = positive_part(gap - where(loaded > 0, diameter * stabilisation.gap_dead_band, like(gap, 0.0)))
    pushing = minimum(
        positive_part(-gap - diameter * stabilisation.overlap_dead_band) * (stabilisation.feedback / stabilisation.h),
        stabilisation.recovery_speed,
    )
    return closing / stabilisation.h - pushing


@inlined
def with_rebound(
    bias: Real, gap: Real, past: Real, free: Real, restitution: Real, stabilisation: Stabilisation
) -> Real:
    """Newton's law, for an impact that is due within the step. `past` and `free` are normal velocities.

    The bodies turn round before the gap has closed. So they leave at the speed that they would have at this gap,
    had they fallen the rest of the way and bounced.
    """
    half, gained = (
        like(gap, 0.5),
        maximum(minimum(past - free, stabilisation.restitution_threshold), -stabilisation.restitution_threshold),
    )
    now, drop = past - gained * half, (gained + gained) * positive_part(gap) / stabilisation.h
    leaving = sqrt(positive_part(restitution * restitution * (now * now + drop) - drop)) - gained * half
    due = (
        (gap + stabilisation.h * free < 0)
        & (past < -stabilisation.restitution_threshold)
        & (restitution > 0)
        & (leaving > 0)
    )
    return where(due, minimum(-leaving, bias), bias)

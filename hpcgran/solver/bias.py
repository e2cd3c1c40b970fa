"""What a contact's gap, and its speed before an impact, ask of its normal velocity."""

from typing import NamedTuple

from hpcgran.backend import Real, inlined, like, maximum, minimum, positive, sqrt, where


class Recovery(NamedTuple):
    """How a gap becomes a bias on the normal velocity."""

    h: Real
    feedback: Real
    """The share of an overlap to remove in this step."""
    slack: Real
    """The depth that feedback leaves alone, in diameters."""
    hover: Real
    """The gap that a loaded contact ignores, in diameters."""
    speed: Real
    """The fastest that overlap is removed, in m/s."""
    gentle: Real
    """The speed of an impact that does not rebound, in m/s. Outside forces give no more than this in a step."""


@inlined
def gap_bias(gap: Real, diameter: Real, loaded: Real, recovery: Recovery) -> Real:
    closing = positive(gap - where(loaded > 0, diameter * recovery.hover, like(gap, 0.0)))
    pushing = minimum(positive(-gap - diameter * recovery.slack) * (recovery.feedback / recovery.h), recovery.speed)
    return closing / recovery.h - pushing


@inlined
def with_rebound(bias: Real, gap: Real, past: Real, free: Real, restitution: Real, recovery: Recovery) -> Real:
    """Newton's law, for an impact that is due within the step. `past` and `free` are normal velocities.

    The bodies turn round before the gap has closed. So they leave at the speed that they would have at this gap,
    had they fallen the rest of the way and bounced.
    """
    half, gained = like(gap, 0.5), maximum(minimum(past - free, recovery.gentle), -recovery.gentle)
    now, drop = past - gained * half, (gained + gained) * positive(gap) / recovery.h
    leaving = sqrt(positive(restitution * restitution * (now * now + drop) - drop)) - gained * half
    due = (gap + recovery.h * free < 0) & (past < -recovery.gentle) & (restitution > 0) & (leaving > 0)
    return where(due, minimum(-leaving, bias), bias)

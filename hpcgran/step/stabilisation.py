"""How overlap is removed: by feedback on the contact velocities, or by a projection of the positions."""

from hpcgran.model.model import Model
from hpcgran.solver.bias import Stabilisation

from .controller import MAX_HALVINGS

OVERLAP_DEAD_BAND = 0.2
"""The depth that the default feedback leaves alone, in overlap tolerances."""

GAP_DEAD_BAND = 3.0
"""The gap across which a loaded contact keeps its load, in overlap tolerances. Within the two dead bands a bed at
rest feels no feedback, since feedback on the solver's own noise would keep it trembling."""

MAX_RECOVERY = 0.005
"""The default for the most overlap that feedback removes in a whole step, in smallest diameters."""

RESTITUTION_STEPS = 2.0
"""An impact rebounds only if it is faster than the speed that gravity gives in this many substeps."""

MAX_PROJECTION = 0.02
"""The most overlap that one projection removes, in smallest diameters. It keeps the linearised gaps meaningful."""


def feedback(model: Model, h: float, last_h: float, tolerance: float, usual_gain: float) -> Stabilisation:
    """Return the stabilisation of a substep of length `h` after one of `last_h`, under an overlap tolerance.

    `usual_gain` is the share of an overlap that a whole step removes, unless the scene gives one.
    """
    settings, usual = model.scene.solver, MAX_RECOVERY * model.scales.smallest / model.dt
    gain, overlap_band, gap_band = settings.feedback or 0.0, 0.0, 0.0
    if settings.feedback is None:
        gain, overlap_band = usual_gain, OVERLAP_DEAD_BAND * tolerance
        gap_band = GAP_DEAD_BAND * tolerance * (settings.friction_law == "coulomb")
    speed = usual if settings.recovery_speed is None else settings.recovery_speed
    force_time = (last_h + h) / 2
    threshold = RESTITUTION_STEPS * model.gravity * force_time or usual / 100
    return Stabilisation(
        h, force_time, gain * h / model.dt, overlap_band, gap_band, speed, threshold, model.dt / 2**MAX_HALVINGS
    )


def projection(model: Model, h: float) -> Stabilisation:
    """Return the stabilisation of a solve that only moves bodies out of overlap."""
    return Stabilisation(h, h, 1.0, 0.0, 0.0, model.scales.smallest * MAX_PROJECTION / h, 0.0)

"""Tells from samples of a function of time how long a step may be that follows it."""

import math
from typing import Any

import numpy as np

_STEPS_PER_CYCLE = 25
_SAMPLED_STEPS, _SAMPLES_PER_STEP = 1000, 7.3  # No round frequency is a multiple of this sampling rate.
_SUSTAINED = 0.1  # A value is sustained if it is reached for this share of the time.
_MAX_SAG = 0.01  # A sine with 22 steps in a cycle strays from a step's chord by this share of its amplitude.
_ROUND_OFF = 1e-11  # Differences between samples that are below this share of their values are noise.
_PARTS = 17  # A substep is sampled in this many parts, of which no round frequency is a multiple.

_WITHIN = np.linspace(0, 1 + 1e-6, _PARTS + 1)  # Rounding must not hide a jump between one substep and the next.
_CYCLE = np.linspace(-0.5, 0.5, _STEPS_PER_CYCLE - 1) * _STEPS_PER_CYCLE + 0.5

WINDOW = np.concatenate([_WITHIN, _CYCLE])
"""When to sample about a substep, in substeps from its start: first within it, and then over the shortest cycle."""
SUBSTEP = slice(len(_WITHIN))
"""The part of `WINDOW` that spans the substep itself."""


def _less_chord(count: int) -> Any:
    """Return the matrix that takes from evenly spaced samples the straight line between the first and the last."""
    matrix, share = np.eye(count), np.linspace(0, 1, count)
    matrix[:, 0] -= 1 - share
    matrix[:, -1] -= share
    return matrix


_OFF_CHORD, _OFF_TREND = _less_chord(len(_WITHIN)), _less_chord(len(_CYCLE))
_SAG = np.diff(np.eye(len(_WITHIN)), 2, axis=0) * _PARTS**2 / 8


def sample_times(step: float) -> Any:
    """Return the times at which a motion is sampled: several in each of its first thousand steps of length `step`."""
    return np.arange(_SAMPLED_STEPS * _SAMPLES_PER_STEP) * (step / _SAMPLES_PER_STEP)


def sustained(samples: Any) -> Any:
    """Return the magnitude that each column of samples reaches for a tenth of the time. No jump or burst raises it."""
    return np.quantile(np.abs(samples), 1 - _SUSTAINED, axis=0)


def longest_resolving_step(rates: Any, interval: float) -> float:
    """Return the longest time step that resolves a sustained oscillation in columns of rates, `interval` apart."""
    spread, changes = sustained(rates - np.median(rates, axis=0)), sustained(np.diff(rates, axis=0)) / interval
    varies = spread > 1e-6 * sustained(rates)
    angular_frequency = (changes[varies] / spread[varies]).max(initial=0.0)
    return 2 * np.pi / _STEPS_PER_CYCLE / angular_frequency if angular_frequency else math.inf


def off_chord(samples: Any) -> Any:
    """Return how far columns of samples at `WINDOW` stray, within the substep, from steady motion between its ends."""
    return _OFF_CHORD @ samples[SUBSTEP]


def oscillates_too_fast(samples: Any) -> bool:
    """Return whether any column of samples at `WINDOW` bends more in the substep than a resolved oscillation does.

    The two sharpest bends do not count. A kink or a jump makes those, and looks smooth in no substep however short.
    """
    if not np.isfinite(samples).all():
        samples = samples[:, np.isfinite(samples).all(axis=0)]
    sag = np.sort(np.abs(_SAG @ samples[SUBSTEP]), axis=0)[-3]
    swing = _OFF_TREND @ samples[len(_WITHIN) :]
    return bool((sag > _MAX_SAG / 2 * (swing.max(axis=0) - swing.min(axis=0)) + _ROUND_OFF * abs(samples[0])).any())

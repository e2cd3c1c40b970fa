"""The measures of a draining bed, which are the same for every code, and the checking of targets."""

import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from .beds import Bed

Snapshot = tuple[float, Any, Any]
"""One frame from any code: the time in s, and the (n, 3) centres and the radii in m."""


class DrainResult(NamedTuple):
    """The cost, overlap and discharge rate of one run of a draining bed."""

    cost: float
    """The wall seconds for each simulated second."""
    mean: float
    """The mean depth of overlaps between grains, in % of the smaller diameter."""
    worst: float
    """The deepest overlap in a frame, as the median over frames, in % of the smaller diameter."""
    rate: float
    """The discharge rate, in grains a second."""

    def __str__(self) -> str:
        return f"{self.cost:9.2f} s/s   mean {self.mean:7.4f} %   worst {self.worst:6.2f} %   {self.rate:7.0f} grains/s"


def overlaps(centres: Any, radii: Any) -> Any:
    """Return the depth of each overlap between two spheres, in % of the smaller diameter."""
    i, j = cKDTree(centres).query_pairs(2 * radii.max(), output_type="ndarray").T
    depth = (radii[i] + radii[j] - np.linalg.norm(centres[i] - centres[j], axis=1)) / np.minimum(radii[i], radii[j])
    return 50 * depth[depth > 0]


def measure_drain(bed: Bed, seconds: float, snapshots: Iterable[Snapshot], duration: float) -> DrainResult:
    """Return the measures of a run that took `seconds` of wall time, from its frames.

    The cost is that of the whole run. The overlaps and the discharge rate leave out its first third.
    """
    end = duration * bed.time_scale
    rows = []
    for time, centres, radii in itertools.dropwhile(lambda snapshot: snapshot[0] < 0.33 * end, snapshots):
        inside = centres[:, 2] >= bed.outlet
        depths = overlaps(centres[inside], radii[inside])
        rows.append((time, inside.sum(), depths.mean(), depths.max()))
    times, counts, means, worsts = np.array(rows).T
    return DrainResult(
        seconds / end, means.mean(), np.median(worsts), (counts[0] - counts[-1]) / (times[-1] - times[0])
    )


MISSED: list[str] = []
"""The names of the targets that have been missed so far."""


def target(name: str, value: float, low: float = -math.inf, high: float = math.inf) -> None:
    """Print a figure beside its target, and record its name in `MISSED` if it is not between `low` and `high`."""
    met = low <= value <= high
    bounds = (
        f"at most {high:g}" if low == -math.inf else f"at least {low:g}" if high == math.inf else f"{low:g} to {high:g}"
    )
    print(f"  {'met   ' if met else 'MISSED'} {name}: {value:.4g} ({bounds})", flush=True)
    if not met:
        MISSED.append(name)

"""One way to judge a drain, whichever code ran it; and the targets."""

import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from .beds import Bed

Snapshot = tuple[float, Any, Any]
"""Time, centres and radii."""


class Drain(NamedTuple):
    cost: float
    """Wall seconds for each simulated second."""
    mean: float
    """The mean depth of overlaps between grains, in % of the smaller diameter."""
    worst: float
    """The deepest overlap in the median frame, likewise."""
    rate: float
    """Grains a second."""

    def __str__(self) -> str:
        return f"{self.cost:9.2f} s/s   mean {self.mean:7.4f} %   worst {self.worst:6.2f} %   {self.rate:7.0f} grains/s"


def overlaps(centres: Any, radii: Any) -> Any:
    i, j = cKDTree(centres).query_pairs(2 * radii.max(), output_type="ndarray").T
    depth = (radii[i] + radii[j] - np.linalg.norm(centres[i] - centres[j], axis=1)) / np.minimum(radii[i], radii[j])
    return 50 * depth[depth > 0]


def judge(bed: Bed, seconds: float, snapshots: Iterable[Snapshot], duration: float) -> Drain:
    """The cost is that of the whole run. The rest leaves out its first third."""
    end = duration * bed.time_scale
    rows = []
    for time, centres, radii in itertools.dropwhile(lambda snapshot: snapshot[0] < 0.33 * end, snapshots):
        inside = centres[:, 2] >= bed.outlet
        depths = overlaps(centres[inside], radii[inside])
        rows.append((time, inside.sum(), depths.mean(), depths.max()))
    times, counts, means, worsts = np.array(rows).T
    return Drain(seconds / end, means.mean(), np.median(worsts), (counts[0] - counts[-1]) / (times[-1] - times[0]))


MISSED: list[str] = []


def target(name: str, value: float, low: float = -math.inf, high: float = math.inf) -> None:
    met = low <= value <= high
    bounds = (
        f"at most {high:g}" if low == -math.inf else f"at least {low:g}" if high == math.inf else f"{low:g} to {high:g}"
    )
    print(f"  {'met   ' if met else 'MISSED'} {name}: {value:.4g} ({bounds})", flush=True)
    if not met:
        MISSED.append(name)

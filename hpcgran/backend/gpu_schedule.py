"""Merges runs of small colour sets, each of which would cost a GPU a barrier and a wait on memory.

A few fast bodies have a hundred pairs on the neighbour list, and so need as many colours, although few of those pairs
touch in any one step. Within a run, an item's level is one more than that of the last earlier item that shares a body
with it. Taking the levels in turn then gives each body its contacts in the same order as taking the sets in turn.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from .device import Device
from .kernels import kernel
from .maths import inlined
from .team import Team, team_wait

MAX_MERGED_ITEMS, MAX_RUN_ITEMS = 128, 512
"""The most items in a set that is merged, and the most in a run of merged sets. One block takes a whole run."""


class Runs(NamedTuple):
    """The runs of merged colour sets, and the levels within them."""

    ends: Any
    """The item just after the run that each set begins, (sets,) int64."""
    turns: Any
    """The number of levels in the run that each set begins, (sets,) int32. It is 0 for an empty or a merged-in set."""
    levels: Any
    """The level of each item, (items,) int32. It is meaningful only in runs of more than one level."""


@inlined
def _level_after(runs: Runs, latest: Any, body: int, item: int, start: int) -> int:
    """Return the lowest level that a body allows an item of the run from `start`, and note it as the body's latest."""
    if body >= len(latest):
        return 0
    before, latest[body] = latest[body], item
    return runs.levels[before] + 1 if before >= start else 0


@kernel(team=True)
def _merge_sets(team: Team, bounds: Any, fences: Any, first: Any, second: Any, latest: Any, runs: Runs) -> None:
    """Group consecutive small sets into runs, and give their items levels. A set marked in `fences` begins a run."""
    leader = -1
    for number in range(len(bounds) - 1):
        start, stop = bounds[number], bounds[number + 1]
        small = stop - start <= MAX_MERGED_ITEMS
        if leader < 0 or fences[number] or not small or stop - bounds[leader] > MAX_RUN_ITEMS:
            leader = number
        if team.member == 0:
            runs.ends[leader] = stop
        if not small:
            runs.turns[leader], leader = 1, -1
        elif start < stop:
            for item in range(start + team.member, stop, team.size):
                level = _level_after(runs, latest, first[item], item, bounds[leader])
                runs.levels[item] = max(level, _level_after(runs, latest, second[item], item, bounds[leader]))
                cuda.atomic.max(runs.turns, leader, runs.levels[item] + 1)
            team_wait(team)


class LevelSchedule:
    """The GPU's `SetSchedule`, which takes each run of small colour sets level by level. See `Device.schedule`."""

    def __init__(self, device: Device, bounds: Any, parts: list[int], first: Any, second: Any, bodies: int) -> None:
        xp, fences = device.xp, np.zeros(len(bounds), bool)
        fences[parts] = True
        self.runs = Runs(xp.zeros(len(bounds), "int64"), xp.zeros(len(bounds), "int32"), xp.empty(len(first), "int32"))
        self._device, self._latest = device, xp.empty(bodies, "int32")
        self._arguments = bounds, xp.asarray(fences), first, second, self._latest, self.runs

    def update(self) -> None:
        """Recompute the runs and levels from the present contents of the arrays."""
        self._latest.fill(-1)
        self.runs.turns.fill(0)
        self._device.launch(_merge_sets, 1, *self._arguments)

"""Merges runs of small sets, each of which would cost a GPU a barrier and a wait on memory.

A few fast bodies have a hundred pairs on the list, and so need as many colours, although few of them touch in any
one step. Within a run, an item's level is one more than that of the last item before it that shares a body. Taking
levels in turn then gives each body its contacts in the same order as taking sets in turn.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numba import cuda

from .kernels import kernel
from .maths import inlined
from .team import Team, team_wait

if TYPE_CHECKING:
    from .gpu import Gpu

SMALL, LONGEST = 128, 512
"""The most items in a set that is merged, and in a run. One block takes a whole run."""


class Runs(NamedTuple):
    ends: Any
    """(sets,) int64: the item after the run that a set begins."""
    turns: Any
    """(sets,) int32: the levels in that run; 0 for a set that is empty, or within a run."""
    levels: Any
    """(items,) int32, for those in runs of more than one level."""


@inlined
def _follow(runs: Runs, latest: Any, body: int, item: int, start: int) -> int:
    """The least level that a body allows an item of the run from `start`."""
    if body >= len(latest):
        return 0
    before, latest[body] = latest[body], item
    return runs.levels[before] + 1 if before >= start else 0


@kernel(team=True)
def _merge(team: Team, bounds: Any, fences: Any, first: Any, second: Any, latest: Any, runs: Runs) -> None:
    leader = -1
    for number in range(len(bounds) - 1):
        start, stop = bounds[number], bounds[number + 1]
        small = stop - start <= SMALL
        if leader < 0 or fences[number] or not small or stop - bounds[leader] > LONGEST:
            leader = number
        if team.member == 0:
            runs.ends[leader] = stop
        if not small:
            runs.turns[leader], leader = 1, -1
        elif start < stop:
            for item in range(start + team.member, stop, team.size):
                level = _follow(runs, latest, first[item], item, bounds[leader])
                runs.levels[item] = max(level, _follow(runs, latest, second[item], item, bounds[leader]))
                cuda.atomic.max(runs.turns, leader, runs.levels[item] + 1)
            team_wait(team)


class SetSchedule:
    def __init__(self, gpu: "Gpu", bounds: Any, parts: list[int], first: Any, second: Any, bodies: int) -> None:
        xp, fences = gpu.xp, np.zeros(len(bounds), bool)
        fences[parts] = True
        self.runs = Runs(xp.zeros(len(bounds), "int64"), xp.zeros(len(bounds), "int32"), xp.empty(len(first), "int32"))
        self._gpu, self._latest = gpu, xp.empty(bodies, "int32")
        self._arguments = bounds, xp.asarray(fences), first, second, self._latest, self.runs

    def update(self) -> None:
        self._latest.fill(-1)
        self.runs.turns.fill(0)
        self._gpu.launch(_merge, 1, *self._arguments)

"""Kernels for one small job whose parts must wait for each other, such as an iterative solve.

Such a kernel gets a team in place of an index. On a GPU it is a block of threads, and on the CPU one member.

    for k in range(team.member, count, team.size):
"""

from typing import Any, NamedTuple

from numba.extending import overload

from .lanes import INLINED

Team = Any
"""Has `member`, counted from 0, and `size`."""


class Alone(NamedTuple):
    member: int
    size: int

    def wait(self) -> None:
        pass

    def sum(self, value: float) -> float:
        return value


def team_wait(team: Team) -> None:
    """Return when all members have come this far, and can read what the others wrote."""
    team.wait()


def team_sum(team: Team, value: float) -> float:
    """Of all members' values, in a fixed order. It also waits."""
    return team.sum(value)


@overload(team_wait, jit_options=INLINED, strict=False)
def _wait(team: Any) -> Any:
    return team.instance_class.wait


@overload(team_sum, jit_options=INLINED, strict=False)
def _sum(team: Any, value: Any) -> Any:
    return team.instance_class.sum

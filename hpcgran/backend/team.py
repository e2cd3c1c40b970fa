"""Support for kernels that do one small job whose parts must wait for each other, such as an iterative solve.

Such a kernel gets a team in place of an index, and shares its loops among the members:

    for k in range(team.member, count, team.size):
"""

from typing import Any, NamedTuple, Protocol

from .lanes import inline_overload


class Team(Protocol):
    """The threads that run a team kernel together: a block on a GPU, and a single member on the CPU."""

    member: int
    """This thread's number in the team, counted from 0."""
    size: int
    """The number of threads in the team."""

    def wait(self) -> None:
        """Block until all members have come this far. Kernels call this through `team_wait`."""

    def sum(self, value: float) -> float:
        """Return the sum of all members' values. Kernels call this through `team_sum`."""


class SoloTeam(NamedTuple):
    """The CPU's `Team`, which has one member."""

    member: int
    size: int

    def wait(self) -> None:
        """Return at once, because there is no other member to wait for."""

    def sum(self, value: float) -> float:
        """Return the one member's value."""
        return value


def team_wait(team: Team) -> None:
    """Block until all members have come this far, after which each can read what the others wrote."""
    team.wait()


def team_sum(team: Team, value: float) -> float:
    """Return the sum of all members' values, taken in a fixed order. It is also a barrier."""
    return team.sum(value)


@inline_overload(team_wait)
def _wait(team: Any) -> Any:
    return team.instance_class.wait


@inline_overload(team_sum)
def _sum(team: Any, value: Any) -> Any:
    return team.instance_class.sum

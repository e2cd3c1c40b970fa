"""Kernels, which are plain functions for one body, pair or contact. The device owns the loop over the items."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from .maths import inlined


class SetSchedule(Protocol):
    """A device's faster way through colour sets, which gives the same result as taking them in turn."""

    runs: Any
    """The arrays that the device's loop reads to follow the schedule."""

    def update(self) -> None:
        """Recompute the schedule, after the sets' bounds or their items' bodies have changed."""


class Sets(NamedTuple):
    """The colour sets from `start` up to `stop`, which a launch takes in turn, or in reverse if `backward`.

    No two items of a set write to the same body, so the items of a set may run in any order.
    """

    bounds: Any
    """The int64 offsets, multiples of the device's width. Set k holds the items from bounds[k] up to bounds[k + 1]."""
    start: int
    stop: int
    backward: bool = False
    schedule: SetSchedule | None = None
    """The schedule that `Device.schedule` gave for these sets, if any."""


@dataclass(frozen=True, eq=False)
class Kernel:
    """A function `f(index, *arguments)` for one item, which `Device.launch` runs over many. `@kernel` makes one."""

    function: Callable[..., Any]
    on_lanes: bool
    """Whether the CPU may pass a batch of indices. The function must then have no branch that depends on its item."""
    totals: tuple[str, ...]
    """The reduction, "sum" or "max", for each value of the returned tuple. Both start from zero and give float64."""
    then: Callable[..., None] | None
    """An optional second stage, for kernels that are launched over `Sets`.

    The function then returns `(handover, totals)`, and `then(index, handover, *arguments)` finishes the item. The CPU
    starts the next batch of a set in between, which hides the latency of a long calculation.
    """
    team: bool
    """Whether the kernel is launched for one item, and gets a `Team` in place of its index."""

    @property
    def name(self) -> str:
        """The function's name, which also labels its compiled code."""
        return self.function.__name__

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the function's parameters after the index."""
        return self.function.__code__.co_varnames[1 : self.function.__code__.co_argcount]

    def accumulation(self) -> list[str]:
        """Return the source statements that reduce the tuple `result` into total0, total1 and so on."""
        forms = {"sum": "total{0} = total{0} + result[{0}]", "max": "total{0} = maximum(result[{0}], total{0})"}
        return [forms[kind].format(k) for k, kind in enumerate(self.totals)]


KERNELS: list[Kernel] = []
"""Every kernel that has been defined so far."""


def kernel(
    *, on_lanes: bool = False, totals: tuple[str, ...] = (), then: Callable[..., None] | None = None, team: bool = False
) -> Callable[[Callable[..., Any]], Kernel]:
    """Return a decorator that turns a function for one item into a `Kernel`, whose fields explain the options."""

    def define(function: Callable[..., Any]) -> Kernel:
        KERNELS.append(Kernel(inlined(function), on_lanes, totals, then and inlined(then), team))
        return KERNELS[-1]

    return define

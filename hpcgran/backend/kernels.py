"""Kernels: plain functions for one body, pair or contact. The device owns the loop over them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .maths import inlined


class Sets(NamedTuple):
    """A run of sets of items. No two items of a set write one body, so a set may run in any order."""

    bounds: Any
    """Set k holds items bounds[k] to bounds[k + 1]. Each bound is a multiple of the device's width."""
    start: int
    stop: int
    backward: bool = False
    schedule: Any = None
    """From `Device.schedule`."""


class Kernel:
    """A function `f(index, *arguments)`, run by `Device.launch`.

    `totals` names a reduction, "sum" or "max", for each value of the tuple that the function returns. Both
    start from zero and come back as float64. A kernel `on_lanes` has no branch that depends on its item.

    With `then`, the function returns `(handover, totals)`, and `then(index, handover, *arguments)` finishes the
    item. The CPU starts on the next batch of a set in between, which hides the wait for a long calculation.

    A `team` kernel is launched for one item, and gets a team in place of its index. See `backend.team`.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        on_lanes: bool,
        totals: tuple[str, ...],
        then: Callable[..., None] | None,
        team: bool,
    ) -> None:
        self.then = then and inlined(then)
        self.function = inlined(function)
        self.name = function.__name__
        self.on_lanes = on_lanes
        self.team = team
        self.totals = totals
        self.parameters = function.__code__.co_varnames[1 : function.__code__.co_argcount]

    def accumulation(self) -> list[str]:
        """Statements that take the tuple `result` into total0, total1 and so on."""
        forms = {"sum": "total{0} = total{0} + result[{0}]", "max": "total{0} = maximum(result[{0}], total{0})"}
        return [forms[kind].format(k) for k, kind in enumerate(self.totals)]


KERNELS: list[Kernel] = []
"""Every kernel defined so far."""


def kernel(
    *, on_lanes: bool = False, totals: tuple[str, ...] = (), then: Callable[..., None] | None = None, team: bool = False
) -> Callable[[Callable[..., Any]], Kernel]:
    def define(function: Callable[..., Any]) -> Kernel:
        KERNELS.append(Kernel(function, on_lanes, totals, then, team))
        return KERNELS[-1]

    return define

"""Generates and compiles the loop that runs a kernel on the CPU."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .access import unsigned
from .cache import CachedFunction
from .kernels import Kernel
from .lanes import INT32, WIDTH, Lanes, batch_at, convert, streaming_batch_at
from .maths import inlined, maximum
from .team import SoloTeam

_TOTAL = Lanes(types.float64)


@intrinsic
def _zero_lanes(typing: Any) -> Any:
    return _TOTAL(), lambda context, builder, signature, values: ir.Constant(context.get_value_type(_TOTAL), None)


@intrinsic
def _unpack(typing: Any, lanes: Any) -> Any:
    """Return the values of some lanes as a tuple of float64."""
    result = types.UniTuple(types.float64, WIDTH)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = convert(context, builder, values[0], lanes, _TOTAL)
        return context.make_tuple(builder, result, [builder.extract_element(wide, INT32(k)) for k in range(WIDTH)])

    return result(lanes), emit


@inlined
def _solo_team(index: int) -> SoloTeam:
    return SoloTeam(0, 1)


_HELPERS = {"__name__": __name__, "zero_lanes": _zero_lanes, "unpack": _unpack, "maximum": maximum}
"""The globals that every generated loop shares."""

_PLAIN_LOOP = """
def loop(start, stop, step, {arguments}):
    {begin}
    for index in range(start, stop, step):
        result = item(at(index), {arguments})
        {accumulate}
    return ({results})
"""

# This loop starts each batch before `then` finishes the one before it, so that their latencies overlap.
_PIPELINED_LOOP = """
def loop(bounds, first, last, step, {arguments}):
    {begin}
    for number in range(first, last) if step > 0 else range(last - 1, first - 1, -1):
        start, stop = bounds[number], bounds[number + 1]
        if start < stop:
            handover, result = item(at(start), {arguments})
            {accumulate}
            for index in range(start + {width}, stop, {width}):
                following, result = item(at(index), {arguments})
                {accumulate}
                then(at(index - {width}), handover, {arguments})
                handover = following
            then(at(stop - {width}), handover, {arguments})
    return ({results})
"""


def _source(kernel: Kernel, on_lanes: bool) -> str:
    """Return the Python source of a kernel's loop.

    It is generated as text because numba can pass neither a variable argument list nor a tuple of totals cheaply.
    """
    totals = list(enumerate(kernel.totals))
    return (_PIPELINED_LOOP if kernel.then else _PLAIN_LOOP).format(
        arguments=", ".join(f"_{name}" for name in kernel.parameters),
        width=WIDTH if on_lanes else 1,
        begin="; ".join(f"total{k} = {'zero_lanes()' if on_lanes else '0.0'}" for k, _ in totals),
        accumulate="; ".join(kernel.accumulation()),
        results="".join(f"{kind}(unpack(total{k})), " if on_lanes else f"total{k}, " for k, kind in totals),
    )


def compile_loop(kernel: Kernel, on_lanes: bool, streaming: bool) -> CachedFunction:
    """Return a function that runs a kernel over a range of items and returns its totals.

    With `on_lanes` it takes a batch of items at a time, and with `streaming` it also prefetches.
    """
    at = (streaming_batch_at if streaming else batch_at) if on_lanes else _solo_team if kernel.team else unsigned
    namespace: dict[str, Any] = _HELPERS | {"item": kernel.function, "then": kernel.then, "at": at}
    exec(_source(kernel, on_lanes), namespace)
    return CachedFunction(namespace["loop"], kernel.name)

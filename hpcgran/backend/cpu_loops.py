"""The CPU's loop around a kernel."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .access import unsigned
from .cache import CachedFunction
from .kernels import Kernel
from .lanes import INT32, WIDTH, Lanes, batch_at, convert, streaming_batch_at
from .maths import inlined, maximum
from .team import Alone

_TOTAL = Lanes(types.float64)


@intrinsic
def _zero_lanes(typing: Any) -> Any:
    return _TOTAL(), lambda context, builder, signature, values: ir.Constant(context.get_value_type(_TOTAL), None)


@intrinsic
def _unpack(typing: Any, lanes: Any) -> Any:
    result = types.UniTuple(types.float64, WIDTH)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = convert(context, builder, values[0], lanes, _TOTAL)
        return context.make_tuple(builder, result, [builder.extract_element(wide, INT32(k)) for k in range(WIDTH)])

    return result(lanes), emit


@inlined
def _alone(index: int) -> Alone:
    return Alone(0, 1)


_PLAIN = """
def loop(start, stop, step, {arguments}):
    {begin}
    for index in range(start, stop, step):
        result = item(at(index), {arguments})
        {accumulate}
    return ({results})
"""

_OVERLAPPED = """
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
    """Python text, because numba can pass neither a variable argument list nor a tuple of totals cheaply."""
    totals = list(enumerate(kernel.totals))
    return (_OVERLAPPED if kernel.then else _PLAIN).format(
        arguments=", ".join(f"_{name}" for name in kernel.parameters),
        width=WIDTH if on_lanes else 1,
        begin="; ".join(f"total{k} = {'zero_lanes()' if on_lanes else '0.0'}" for k, _ in totals),
        accumulate="; ".join(kernel.accumulation()),
        results="".join(f"{kind}(unpack(total{k})), " if on_lanes else f"total{k}, " for k, kind in totals),
    )


def compile_loop(kernel: Kernel, on_lanes: bool, streaming: bool) -> CachedFunction:
    """A function that returns the kernel's totals."""
    namespace: dict[str, Any] = {
        "__name__": __name__,
        "item": kernel.function,
        "then": kernel.then,
        "at": (streaming_batch_at if streaming else batch_at) if on_lanes else _alone if kernel.team else unsigned,
        "zero_lanes": _zero_lanes,
        "unpack": _unpack,
        "maximum": maximum,
    }
    exec(_source(kernel, on_lanes), namespace)
    return CachedFunction(namespace["loop"], kernel.name)

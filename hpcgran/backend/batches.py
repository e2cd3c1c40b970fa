"""Scans consecutive values inside a scalar kernel, a batch at a time on the CPU and one at a time on a GPU.

    for start in range(begin, end, len(stride)):
        k = run_at(stride, start)

`stride` is `Device.stride`. The last batch reads past `end`, so the arrays need a batch of padding.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .lanes import INT32, WIDTH, Batch, Lanes, batch_at, call_llvm, convert, element_pointer, inline_overload, shuffle
from .maths import Index, on_lanes

Stride = tuple[int, ...]
"""A tuple whose length is the number of values in a batch. Unlike an integer's value, it is known to the compiler."""


def batch_from(stride: Stride, start: int) -> Index:
    """Return the index of the batch of `len(stride)` values from `start`. For a batch of one, that is `start`."""
    return start


@inline_overload(batch_from)
def _run_at(stride: Any, start: Any) -> Any:
    return batch_from if len(stride) == 1 else lambda stride, start: batch_at(start)


@intrinsic
def _lane_numbers(typing: Any, batch: Any) -> Any:
    lanes = Lanes(types.int32)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = convert(context, builder, values[0], types.intp, lanes)
        return builder.add(first, ir.Constant(first.type, list(range(WIDTH))))

    return lanes(Batch()), emit


@on_lanes(_lane_numbers)
def index_value(index: Index) -> Any:
    """Return an index as a number that can be compared or stored. A batch gives an int32 for each lane."""
    return index


@intrinsic
def _greatest(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "vector.reduce.smax", lanes, INT32, values[0])

    return types.int32(lanes), emit


@on_lanes(_greatest)
def batch_max(value: Any) -> int:
    """Return the largest of a batch of int32 values."""
    return value


@intrinsic
def _sum(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, count = values[0], WIDTH
        while count > 1:
            count //= 2
            halves = (shuffle(builder, vector, vector, range(start, start + count)) for start in (0, count))
            vector = builder.fadd(*halves)
        return builder.extract_element(vector, INT32(0))

    return lanes.dtype(lanes), emit


@on_lanes(_sum)
def batch_sum(value: Any) -> float:
    """Return the sum of a batch of floats, taken in a fixed order."""
    return value


@intrinsic
def _append(typing: Any, out: Any, at: Any, end: Any, wanted: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        array, place, limit, mask, lanes = values
        after = builder.add(place, builder.ctpop(builder.zext(builder.bitcast(mask, ir.IntType(WIDTH)), place.type)))
        mask = builder.select(builder.icmp_signed("<=", after, limit), mask, ir.Constant(mask.type, None))
        pointer = element_pointer(context, builder, out, array, place)
        call_llvm(builder, "masked.compressstore", value, ir.VoidType(), lanes, pointer, mask)
        return after

    return types.intp(out, types.intp, types.intp, wanted, value), emit


@on_lanes(_append)
def append_where(out: Any, at: int, end: int, wanted: Any, value: Any) -> int:
    """Store the values for which `wanted` is true from `out[at]` onwards, if they all fit before `end`.

    Return `at` plus the number of wanted values, whether or not they fitted.
    """
    if wanted and at < end:
        out[at] = value
    return at + 1 if wanted else at

"""Functions with which kernels read and write arrays.

Each Python body gives the meaning for one item. Where a function also has an intrinsic, that does the same on SIMD
lanes.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .lanes import INT32, Lanes, call_llvm, convert, element_pointer, lane_indices
from .maths import Index, Real, inlined, on_lanes
from .vectors import Vec3


@inlined
def column(array: Any, index: Index) -> Vec3:
    """Return column `index` of a (3, n) array, which is how contact data are laid out."""
    return Vec3(array[0, index], array[1, index], array[2, index])


@inlined
def set_column(array: Any, index: Index, value: Vec3) -> None:
    """Store a vector in column `index` of a (3, n) array."""
    array[0, index] = value.x
    array[1, index] = value.y
    array[2, index] = value.z


@inlined
def vector(array: Any, index: int, start: int) -> Vec3:
    """Return three values from column `start` of row `index` of an (n, k) array, the layout of body data."""
    return Vec3(array[index, start], array[index, start + 1], array[index, start + 2])


@inlined
def set_vector(array: Any, index: int, start: int, value: Vec3) -> None:
    """Store a vector from column `start` of row `index` of an (n, k) array."""
    array[index, start] = value.x
    array[index, start + 1] = value.y
    array[index, start + 2] = value.z


@inlined
def unsigned(index: int) -> int:
    """Return an index that is known not to be negative, so that the compiler omits the wrap-around test at each use."""
    return max(index, 0)


@intrinsic
def _pick(typing: Any, array: Any, indices: Any, batch: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = ir.Constant(context.get_value_type(signature.return_type), None)
        for lane, index in enumerate(lane_indices(context, builder, signature, values, 1, 2)):
            value = builder.load(element_pointer(context, builder, array, values[0], index))
            result = builder.insert_element(result, value, INT32(lane))
        return result

    return Lanes(array.dtype)(array, indices, batch), emit


@on_lanes(_pick)
def gather(array: Any, indices: Any, index: Index) -> Real:
    """Return `array[indices[index]]`. On lanes this is a gather."""
    return array[indices[index]]


FILLER = 1 << 30
"""The bit that marks the slot of an item that was not flagged, and that `Device.compact` kept to fill a batch."""


@inlined
def was_flagged(slot: Any) -> Any:
    """Return whether a slot from `Device.compact` belongs to a flagged item, and not to a filler or a dropped one."""
    return (slot >= 0) & (slot < FILLER)


def _kept_lanes(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """Emit the address of the first kept slot, and the mask of the kept lanes."""
    array, slots = signature.args[0], builder.and_(values[1], ir.Constant(values[1].type, ~FILLER))
    first = call_llvm(builder, "vector.reduce.umin", signature.args[1], INT32, slots)
    # With no lane kept the address would be invalid. That is harmless, but costs as much as a page fault.
    first = builder.select(builder.icmp_signed("<", first, INT32(0)), INT32(0), first)
    pointer = element_pointer(context, builder, array, values[0], builder.sext(first, ir.IntType(64)))
    return pointer, builder.icmp_signed(">=", slots, ir.Constant(slots.type, None))


@intrinsic
def _put(typing: Any, array: Any, slot: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = Lanes(array.dtype)
        stored = convert(context, builder, values[2], value, lanes)
        target = _kept_lanes(context, builder, signature, values)
        call_llvm(builder, "masked.compressstore", lanes, ir.VoidType(), stored, *target)

    return types.none(array, slot, value), emit


@on_lanes(_put)
def put(array: Any, slot: Any, value: Real) -> None:
    """Store a value at a slot from `Device.compact`. A slot of -1 stores nothing."""
    if slot >= 0:
        array[slot & ~FILLER] = value


@intrinsic
def _take(typing: Any, array: Any, slot: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = signature.return_type
        zero = ir.Constant(context.get_value_type(lanes), None)
        source = _kept_lanes(context, builder, signature, values)
        return call_llvm(builder, "masked.expandload", lanes, zero.type, *source, zero)

    return Lanes(array.dtype)(array, slot), emit


@on_lanes(_take)
def take(array: Any, slot: Any) -> Real:
    """Return the value at a slot from `Device.compact`, or zero for a slot of -1."""
    return array[slot & ~FILLER] if slot >= 0 else array.dtype.type(0)


@inlined
def put_column(array: Any, slot: Any, value: Vec3) -> None:
    """Store a vector in a (3, n) array at a slot from `Device.compact`. A slot of -1 stores nothing."""
    put(array[0], slot, value.x)
    put(array[1], slot, value.y)
    put(array[2], slot, value.z)


@inlined
def take_column(array: Any, slot: Any) -> Vec3:
    """Return the vector of a (3, n) array at a slot from `Device.compact`, or zero for a slot of -1."""
    return Vec3(take(array[0], slot), take(array[1], slot), take(array[2], slot))

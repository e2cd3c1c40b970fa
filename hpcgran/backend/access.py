"""How kernels read and write arrays. As in `maths`, each body is the meaning for one item."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .lanes import INT32, Lanes, address, call_llvm, convert, each_index
from .maths import Index, Real, Vec3, inlined, on_lanes


@inlined
def column(array: Any, index: Index) -> Vec3:
    """A vector of a (3, n) array, the layout of contact data."""
    return Vec3(array[0, index], array[1, index], array[2, index])


@inlined
def set_column(array: Any, index: Index, value: Vec3) -> None:
    array[0, index] = value.x
    array[1, index] = value.y
    array[2, index] = value.z


@inlined
def vector(array: Any, index: int, start: int) -> Vec3:
    """Three values from `start` in a row of an (n, k) array, the layout of body data."""
    return Vec3(array[index, start], array[index, start + 1], array[index, start + 2])


@inlined
def set_vector(array: Any, index: int, start: int, value: Vec3) -> None:
    array[index, start] = value.x
    array[index, start + 1] = value.y
    array[index, start + 2] = value.z


@inlined
def unsigned(index: int) -> int:
    """Tells the compiler that an index is not negative, which spares a test at each use."""
    return max(index, 0)


@intrinsic
def _pick(typing: Any, array: Any, indices: Any, batch: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = ir.Constant(context.get_value_type(signature.return_type), None)
        for lane, index in enumerate(each_index(context, builder, signature, values, 1, 2)):
            value = builder.load(address(context, builder, array, values[0], index))
            result = builder.insert_element(result, value, INT32(lane))
        return result

    return Lanes(array.dtype)(array, indices, batch), emit


@on_lanes(_pick)
def pick(array: Any, indices: Any, index: Index) -> Real:
    """`array[indices[index]]`"""
    return array[indices[index]]


FILLER = 1 << 30
"""Added to the slot of an item that was not flagged, and is kept only to fill a batch."""


@inlined
def was_flagged(slot: Any) -> Any:
    return (slot >= 0) & (slot < FILLER)


def _packed(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """Emit the address of the first kept slot, and the mask of the kept lanes."""
    array, slots = signature.args[0], builder.and_(values[1], ir.Constant(values[1].type, ~FILLER))
    first = call_llvm(builder, "vector.reduce.umin", signature.args[1], INT32, slots)
    # With no lane kept it would be a wild address. That is harmless, but costs the processor as much as a page fault.
    first = builder.select(builder.icmp_signed("<", first, INT32(0)), INT32(0), first)
    pointer = address(context, builder, array, values[0], builder.sext(first, ir.IntType(64)))
    return pointer, builder.icmp_signed(">=", slots, ir.Constant(slots.type, None))


@intrinsic
def _put(typing: Any, array: Any, slot: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        lanes = Lanes(array.dtype)
        stored = convert(context, builder, values[2], value, lanes)
        target = _packed(context, builder, signature, values)
        call_llvm(builder, "masked.compressstore", lanes, ir.VoidType(), stored, *target)

    return types.none(array, slot, value), emit


@on_lanes(_put)
def put(array: Any, slot: Any, value: Real) -> None:
    """Store at a slot given by `Device.compact`, unless it is -1."""
    if slot >= 0:
        array[slot & ~FILLER] = value


@intrinsic
def _take(typing: Any, array: Any, slot: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = signature.return_type
        zero = ir.Constant(context.get_value_type(lanes), None)
        source = _packed(context, builder, signature, values)
        return call_llvm(builder, "masked.expandload", lanes, zero.type, *source, zero)

    return Lanes(array.dtype)(array, slot), emit


@on_lanes(_take)
def take(array: Any, slot: Any) -> Real:
    """Load from a slot given by `Device.compact`, or zero if it is -1."""
    return array[slot & ~FILLER] if slot >= 0 else array.dtype.type(0)


@inlined
def put_column(array: Any, slot: Any, value: Vec3) -> None:
    put(array[0], slot, value.x)
    put(array[1], slot, value.y)
    put(array[2], slot, value.z)


@inlined
def take_column(array: Any, slot: Any) -> Vec3:
    return Vec3(take(array[0], slot), take(array[1], slot), take(array[2], slot))

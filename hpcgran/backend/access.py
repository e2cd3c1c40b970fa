"""How kernels read and write arrays. As in `maths`, each body is the meaning for one item."""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .lanes import INT32, WIDTH, Lanes, address, call_llvm, convert, shuffle
from .maths import Index, Real, Vec3, inlined, on_lanes

ROW = 8
"""Values in a body row: 32 bytes of float32, so half a cache line holds all that a contact needs of it."""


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


def _transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """Emit the transpose of each 8 x 8 block in eight vectors."""

    def mix(source: list[Any], first: int, second: int, order: list[int]) -> Any:
        blocks = range(0, WIDTH, ROW)
        spread = [block + place % ROW + place // ROW * WIDTH for block in blocks for place in order]
        return shuffle(builder, source[first], source[second], spread)

    singles = ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15])
    pairs = ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15])
    quads = ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])
    vectors = [mix(vectors, k, k + 1, order) for k in (0, 2, 4, 6) for order in singles]
    vectors = [mix(vectors, k, k + 2, order) for k in (0, 1, 4, 5) for order in pairs]
    return [mix(vectors, k, k + 4, order) for order in quads for k in range(4)]


def _row_pointers(context: Any, builder: Any, signature: Any, values: Any) -> Iterator[Any]:
    """Emit each lane's row address only when asked, or they would all be computed first and spilled."""
    rows, indices = signature.args[:2]
    row_type = ir.VectorType(context.get_value_type(rows.dtype), ROW)
    base = builder.bitcast(context.make_array(rows)(context, builder, values[0]).data, row_type.as_pointer())
    first = address(context, builder, indices, values[1], values[2])

    def pointer(lane: int) -> Any:
        index = builder.load(builder.gep(first, [INT32(lane)]))
        return builder.gep(base, [builder.zext(index, ir.IntType(64))])

    return map(pointer, range(WIDTH))


@intrinsic
def _gather(typing: Any, rows: Any, indices: Any, batch: Any) -> Any:
    result = types.UniTuple(Lanes(rows.dtype), ROW)

    # Whole rows and a transpose are several times faster than the processor's own gather.
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = [builder.load(row, align=1) for row in _row_pointers(context, builder, signature, values)]
        if WIDTH > ROW:
            loaded = [shuffle(builder, loaded[k], loaded[k + ROW], range(WIDTH)) for k in range(ROW)]
        return context.make_tuple(builder, result, _transpose(builder, loaded))

    return result(rows, indices, batch), emit


@on_lanes(_gather)
def gather(rows: Any, indices: Any, index: Index) -> tuple[Real, ...]:
    """`rows[indices[index]]`, as a tuple of ROW values."""
    i = indices[index]
    return rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3], rows[i, 4], rows[i, 5], rows[i, 6], rows[i, 7]


@intrinsic
def _scatter(typing: Any, rows: Any, indices: Any, batch: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        blocks = _transpose(builder, cgutils.unpack_tuple(builder, values[3]))
        for lane, pointer in enumerate(_row_pointers(context, builder, signature, values)):
            block, start = blocks[lane % ROW], lane // ROW * ROW
            builder.store(shuffle(builder, block, block, range(start, start + ROW)), pointer, align=1)

    return types.none(rows, indices, batch, row), emit


@on_lanes(_scatter)
def scatter(rows: Any, indices: Any, index: Index, row: tuple[Real, ...]) -> None:
    """`rows[indices[index]] = row`. Lanes may share a row only if they write the same values."""
    i = indices[index]
    rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3], rows[i, 4], rows[i, 5], rows[i, 6], rows[i, 7] = row


@intrinsic
def _pick(typing: Any, array: Any, indices: Any, batch: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = address(context, builder, indices, values[1], values[2])
        result = ir.Constant(context.get_value_type(signature.return_type), None)
        for lane in range(WIDTH):
            index = builder.zext(builder.load(builder.gep(first, [INT32(lane)])), ir.IntType(64))
            value = builder.load(address(context, builder, array, values[0], index))
            result = builder.insert_element(result, value, INT32(lane))
        return result

    return Lanes(array.dtype)(array, indices, batch), emit


@on_lanes(_pick)
def pick(array: Any, indices: Any, index: Index) -> Real:
    """`array[indices[index]]`"""
    return array[indices[index]]


def _packed(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    """Emit the address of the first kept slot, and the mask of the kept lanes."""
    array, slots = signature.args[0], values[1]
    first = call_llvm(builder, "vector.reduce.umin", signature.args[1], INT32, slots)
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
        array[slot] = value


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
    return array[slot] if slot >= 0 else array.dtype.type(0)


@inlined
def put_column(array: Any, slot: Any, value: Vec3) -> None:
    put(array[0], slot, value.x)
    put(array[1], slot, value.y)
    put(array[2], slot, value.z)


@inlined
def take_column(array: Any, slot: Any) -> Vec3:
    return Vec3(take(array[0], slot), take(array[1], slot), take(array[2], slot))

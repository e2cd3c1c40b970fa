"""Functions with which kernels read and update the rows of a pair's two bodies.

On lanes, the two rows are combined while they are still rows, and then transposed once. That is several times faster
than the processor's own gather and scatter.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .lanes import FAST, INT32, TILE_BITS, WIDTH, Lanes, inline_overload, lane_indices, prefetch, shuffle
from .maths import Index, Real, inlined, like, on_lanes

ROW = 8
"""The number of values in a body's row. In float32, half a cache line then holds all that a contact needs of a body."""

_NEXT_TILE = 3 << (TILE_BITS - 1)
"""The number of rows by which a streaming sweep prefetches ahead.

The next tile needs much the same rows as this one, shifted by this many. Without the prefetch, a sweep of a million
bodies waits on memory for half of its time.
"""

_HALF = ROW // 2
_ALL_POSITIVE = (1.0,) * ROW

Row = tuple[Real, ...]
"""The ROW values of a body's row, each a scalar or lanes."""
Signs = tuple[float, ...]
"""A constant factor for each of the ROW values, which applies to a pair's second body."""


def _transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """Emit the transpose of each 8 x 8 block in eight vectors."""

    def mix(source: list[Any], first: int, second: int, order: list[int]) -> Any:
        spread = [block + place % ROW + place // ROW * WIDTH for block in range(0, WIDTH, ROW) for place in order]
        return shuffle(builder, source[first], source[second], spread)

    singles = ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15])
    pairs = ([0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15])
    quads = ([0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15])
    vectors = [mix(vectors, k, k + 1, order) for k in (0, 2, 4, 6) for order in singles]
    vectors = [mix(vectors, k, k + 2, order) for k in (0, 1, 4, 5) for order in pairs]
    return [mix(vectors, k, k + 4, order) for order in quads for k in range(4)]


def _as_lanes(builder: Any, rows: list[Any]) -> list[Any]:
    """Emit a vector for each column of a row, given a row for each lane."""
    if WIDTH > ROW:
        rows = [shuffle(builder, rows[k], rows[k + ROW], range(WIDTH)) for k in range(ROW)]
    return _transpose(builder, rows)


def _as_rows(builder: Any, lanes: Any) -> Iterator[Any]:
    """Emit a row for each lane, one at a time, given a tuple with a vector for each column."""
    blocks = _transpose(builder, cgutils.unpack_tuple(builder, lanes))
    for lane in range(WIDTH):
        block, start = blocks[lane % ROW], lane // ROW * ROW
        yield shuffle(builder, block, block, range(start, start + ROW))


def _as_vectors(context: Any, builder: Any, array_type: Any, array: Any, length: int) -> Any:
    """Emit a pointer to an array's data, typed as vectors of `length` elements."""
    vector = ir.VectorType(context.get_value_type(array_type.dtype), length)
    return builder.bitcast(context.make_array(array_type)(context, builder, array).data, vector.as_pointer())


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Iterator[tuple[Any, Any]]]:
    """Emit the signs as a vector, and each lane's two row addresses, from (rows, first, second, batch, signs)."""
    rows = signature.args[0]
    base = _as_vectors(context, builder, rows, values[0], ROW)
    signs = ir.Constant(ir.VectorType(context.get_value_type(rows.dtype), ROW), None)
    for place, sign in enumerate(cgutils.unpack_tuple(builder, values[4])):
        signs = builder.insert_element(signs, context.cast(builder, sign, types.float64, rows.dtype), INT32(place))

    def pointers() -> Iterator[tuple[Any, Any]]:
        for i, j in zip(*(lane_indices(context, builder, signature, values, k, 3) for k in (1, 2)), strict=True):
            pair = builder.gep(base, [i]), builder.gep(base, [j])
            if signature.args[3].streaming:
                for row in pair:
                    prefetch(builder, row, _NEXT_TILE)
            yield pair

    return signs, pointers()


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    name = f"llvm.fmuladd.v{ROW}f{32 if isinstance(a.type.element, ir.FloatType) else 64}"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(a.type, [a.type] * 3), name)
    return builder.call(function, [a, b, c])


@intrinsic
def _combine(typing: Any, rows: Any, first: Any, second: Any, batch: Any, signs: Any) -> Any:
    result = types.UniTuple(Lanes(rows.dtype), ROW)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sign, pointers = _operands(context, builder, signature, values)
        sums = [_multiply_add(builder, builder.load(b, align=1), sign, builder.load(a, align=1)) for a, b in pointers]
        return context.make_tuple(builder, result, _as_lanes(builder, sums))

    return result(rows, first, second, batch, signs), emit


def _half_pointers(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Emit pointers to the two halves of rows[index], as vectors."""
    base = _as_vectors(context, builder, signature.args[0], values[0], _HALF)
    first = builder.gep(base, [builder.add(values[1], values[1])])
    return [first, builder.gep(first, [INT32(1)])]


@intrinsic
def _load_halves(typing: Any, rows: Any, index: Any) -> Any:
    result = types.UniTuple(rows.dtype, ROW)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        halves = [builder.load(half, align=16) for half in _half_pointers(context, builder, signature, values)]
        row = [builder.extract_element(half, INT32(k)) for half in halves for k in range(_HALF)]
        return context.make_tuple(builder, result, row)

    return result(rows, types.intp), emit


@intrinsic
def _store_halves(typing: Any, rows: Any, index: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row = iter(cgutils.unpack_tuple(builder, values[2]))
        for pointer in _half_pointers(context, builder, signature, values):
            half = ir.Constant(ir.VectorType(context.get_value_type(rows.dtype), _HALF), None)
            for k in range(_HALF):
                half = builder.insert_element(half, next(row), INT32(k))
            builder.store(half, pointer, align=16)
        return context.get_dummy_value()

    return types.none(rows, types.intp, types.UniTuple(rows.dtype, ROW)), emit


def load_row(rows: Any, index: int) -> Row:
    """Return `rows[index]` of an (n, ROW) array as a tuple.

    It compiles to two wide loads, because each of eight narrow ones would cost a GPU as much as a wide one.
    """
    return tuple(rows[index])


def store_row(rows: Any, index: int, row: Row) -> None:
    """Store a tuple in `rows[index]` of an (n, ROW) array. It compiles to two wide stores."""
    rows[index] = row


inline_overload(load_row)(lambda rows, index: lambda rows, index: _load_halves(rows, index))
inline_overload(store_row)(lambda rows, index, row: lambda rows, index, row: _store_halves(rows, index, row))


@inlined
def _add_scaled(a: Row, b: Row, signs: Signs, low: Real, high: Real) -> Row:
    """Return a + signs * b, with the two halves of b multiplied by `low` and `high`."""
    return (
        a[0] + b[0] * like(low, signs[0]) * low, a[1] + b[1] * like(low, signs[1]) * low,
        a[2] + b[2] * like(low, signs[2]) * low, a[3] + b[3] * like(low, signs[3]) * low,
        a[4] + b[4] * like(low, signs[4]) * high, a[5] + b[5] * like(low, signs[5]) * high,
        a[6] + b[6] * like(low, signs[6]) * high, a[7] + b[7] * like(low, signs[7]) * high,
    )  # fmt: skip


@on_lanes(_combine)
def combine_rows(rows: Any, first: Any, second: Any, index: Index, signs: Signs) -> Row:
    """Return `rows[first[index]] + signs * rows[second[index]]`, element by element."""
    a, b = load_row(rows, first[index]), load_row(rows, second[index])
    return _add_scaled(a, b, signs, like(a[0], 1.0), like(a[0], 1.0))


def _row_pointers(context: Any, builder: Any, signature: Any, values: Any) -> Iterator[Any]:
    """Emit each lane's row address, from (rows, indices, batch)."""
    base = _as_vectors(context, builder, signature.args[0], values[0], ROW)
    return (builder.gep(base, [i]) for i in lane_indices(context, builder, signature, values, 1, 2))


@intrinsic
def _read(typing: Any, rows: Any, indices: Any, batch: Any) -> Any:
    result = types.UniTuple(Lanes(rows.dtype), ROW)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = [builder.load(pointer, align=1) for pointer in _row_pointers(context, builder, signature, values)]
        return context.make_tuple(builder, result, _as_lanes(builder, loaded))

    return result(rows, indices, batch), emit


@on_lanes(_read)
def read_rows(rows: Any, indices: Any, index: Index) -> Row:
    """Return `rows[indices[index]]` as a tuple, for one index or a batch."""
    return load_row(rows, indices[index])


@intrinsic
def _write(typing: Any, rows: Any, indices: Any, batch: Any, row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = _row_pointers(context, builder, signature, values)
        for pointer, stored in zip(pointers, _as_rows(builder, values[3]), strict=True):
            builder.store(stored, pointer, align=1)

    return types.none(rows, indices, batch, row), emit


@on_lanes(_write)
def write_rows(rows: Any, indices: Any, index: Index, row: Row) -> None:
    """Store a tuple in `rows[indices[index]]`, for one index or a batch."""
    store_row(rows, indices[index], row)


@intrinsic
def _add(typing: Any, rows: Any, first: Any, second: Any, batch: Any, signs: Any, change: Any, weighted: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sign, pointers = _operands(context, builder, signature, values)
        for delta, (a, b) in zip(_as_rows(builder, values[5]), pointers, strict=True):
            for pointer, signed in ((a, delta), (b, builder.fmul(delta, sign, flags=FAST))):
                row = builder.load(pointer, align=1)
                weights = shuffle(builder, row, row, [3] * 4 + [7] * 4)
                weights = builder.select(values[6], weights, ir.Constant(row.type, [1.0] * ROW))
                builder.store(_multiply_add(builder, signed, weights, row), pointer, align=1)

    return types.none(rows, first, second, batch, signs, change, types.boolean), emit


@on_lanes(_add)
def add_to_rows(rows: Any, first: Any, second: Any, index: Index, signs: Signs, change: Row, weighted: bool) -> None:
    """Add `change` to `rows[first[index]]`, and `signs * change` to `rows[second[index]]`.

    If `weighted`, each half of the change is first multiplied by the last value in that half of the body's row, such as
    its inverse mass. The last value in each half of `change` must then be zero.
    """
    i, j, one = first[index], second[index], like(change[0], 1.0)
    a, b = load_row(rows, i), load_row(rows, j)
    store_row(rows, i, _add_scaled(a, change, _ALL_POSITIVE, a[3] if weighted else one, a[7] if weighted else one))
    store_row(rows, j, _add_scaled(b, change, signs, b[3] if weighted else one, b[7] if weighted else one))

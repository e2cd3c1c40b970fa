"""Reading and changing the rows of a pair's two bodies.

On lanes, the two rows are combined while they are still rows, and then transposed once. That is several times
faster than the processor's own gather and scatter.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .lanes import FAST, INT32, TILE_BITS, WIDTH, Lanes, each_index, prefetch, shuffle
from .maths import Index, Real, inlined, like, on_lanes

ROW = 8
"""Values in a body row: 32 bytes of float32, so half a cache line holds all that a contact needs of it."""

_NEXT_TILE = 3 << (TILE_BITS - 1)
"""The next tile needs much the same rows as this one, so many further on. Unless they are asked for early, a
million bodies wait on memory for half of a sweep."""

Row = tuple[Real, ...]
Signs = tuple[float, ...]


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


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Iterator[tuple[Any, Any]]]:
    """Emit the signs as a vector, and each lane's two row addresses, from (rows, first, second, batch, signs)."""
    rows = signature.args[0]
    row_type = ir.VectorType(context.get_value_type(rows.dtype), ROW)
    base = builder.bitcast(context.make_array(rows)(context, builder, values[0]).data, row_type.as_pointer())
    signs = ir.Constant(row_type, None)
    for place, sign in enumerate(cgutils.unpack_tuple(builder, values[4])):
        signs = builder.insert_element(signs, context.cast(builder, sign, types.float64, rows.dtype), INT32(place))

    def pointers() -> Iterator[tuple[Any, Any]]:
        for i, j in zip(*(each_index(context, builder, signature, values, k, 3) for k in (1, 2)), strict=True):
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
        if WIDTH > ROW:
            sums = [shuffle(builder, sums[k], sums[k + ROW], range(WIDTH)) for k in range(ROW)]
        return context.make_tuple(builder, result, _transpose(builder, sums))

    return result(rows, first, second, batch, signs), emit


@inlined
def _sum(rows: Any, i: int, j: int, signs: Signs, k: int) -> Real:
    return rows[i, k] + rows[j, k] * like(rows[j, k], signs[k])


@on_lanes(_combine)
def combine_rows(rows: Any, first: Any, second: Any, index: Index, signs: Signs) -> Row:
    """rows[first[index]] + signs * rows[second[index]]"""
    i, j = max(first[index], 0), max(second[index], 0)
    return (
        _sum(rows, i, j, signs, 0), _sum(rows, i, j, signs, 1), _sum(rows, i, j, signs, 2), _sum(rows, i, j, signs, 3),
        _sum(rows, i, j, signs, 4), _sum(rows, i, j, signs, 5), _sum(rows, i, j, signs, 6), _sum(rows, i, j, signs, 7),
    )  # fmt: skip


@inlined
def read_rows(rows: Any, indices: Any, index: Index) -> Row:
    """rows[indices[index]]"""
    return combine_rows(rows, indices, indices, index, (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0))


@intrinsic
def _add(typing: Any, rows: Any, first: Any, second: Any, batch: Any, signs: Any, change: Any, weighted: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        sign, pointers = _operands(context, builder, signature, values)
        blocks = _transpose(builder, cgutils.unpack_tuple(builder, values[5]))
        for lane, (a, b) in enumerate(pointers):
            block, start = blocks[lane % ROW], lane // ROW * ROW
            delta = shuffle(builder, block, block, range(start, start + ROW))
            for pointer, signed in ((a, delta), (b, builder.fmul(delta, sign, flags=FAST))):
                row = builder.load(pointer, align=1)
                weights = shuffle(builder, row, row, [3] * 4 + [7] * 4)
                weights = builder.select(values[6], weights, ir.Constant(row.type, [1.0] * ROW))
                builder.store(_multiply_add(builder, signed, weights, row), pointer, align=1)

    return types.none(rows, first, second, batch, signs, change, types.boolean), emit


@on_lanes(_add)
def add_to_rows(rows: Any, first: Any, second: Any, index: Index, signs: Signs, change: Row, weighted: bool) -> None:
    """rows[first[index]] += change, and rows[second[index]] += signs * change.

    If `weighted`, each half of the change is first multiplied by the last value in that half of the row.
    """
    i, j, one = max(first[index], 0), max(second[index], 0), like(change[0], 1.0)
    for k in range(ROW):
        if not (weighted and k % 4 == 3):
            rows[i, k] += change[k] * (rows[i, k | 3] if weighted else one)
            rows[j, k] += change[k] * like(one, signs[k]) * (rows[j, k | 3] if weighted else one)

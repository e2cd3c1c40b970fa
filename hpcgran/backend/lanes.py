"""SIMD vectors as a numba type, so that a function written for one item also compiles for WIDTH items at once.

A kernel on lanes receives a `Batch` in place of its integer index. Indexing an array with it loads or stores WIDTH
consecutive values, and arithmetic on those gives more `Lanes`. Scalars are broadcast.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, overload, register_model, type_callable

WIDTH = 16 if llvmlite.binding.get_host_cpu_features().get("avx512f") else 8
"""The number of items in a batch, which is the number of float32 values in a vector register."""

TILE_BITS = 10
"""The base-2 logarithm of the number of bodies whose rows stay in a core's own cache."""

_PREFETCH_DISTANCE = 256
"""The number of array elements by which a streaming batch prefetches ahead."""

INT32 = ir.IntType(32)
FAST = ("contract", "nsz")
"""The LLVM flags that allow fused multiply-adds and ignore the sign of zero, but honour NaN and infinity."""


class Lanes(types.Type):
    """The numba type of a SIMD vector of WIDTH values of one scalar type."""

    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


class Batch(types.Type):
    """The numba type of WIDTH consecutive indices, held as the first. With `streaming`, accesses also prefetch."""

    def __init__(self, streaming: bool = False) -> None:
        self.streaming = streaming
        super().__init__(f"Batch({streaming})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), WIDTH))


@register_model(Batch)
class _BatchModel(models.PrimitiveModel):
    def __init__(self, manager: Any, batch: Batch) -> None:
        super().__init__(manager, batch, ir.IntType(64))


def common_lanes(*operands: types.Type) -> Lanes | None:
    """Return the type in which an operation on these operands works, which is the widest `Lanes` among them.

    Return None if there are no lanes, or if some operand is neither lanes nor a number.
    """
    found = [operand for operand in operands if isinstance(operand, Lanes)]
    if not found or not all(isinstance(operand, Lanes | types.Number) for operand in operands):
        return None
    return max(found, key=lambda lanes: getattr(lanes.dtype, "bitwidth", 1))


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    """Emit the vector of the elements that `order` picks from `first` followed by `second`."""
    order = list(order)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(INT32, len(order)), order))


def convert(context: Any, builder: Any, value: Any, source: types.Type, target: Lanes) -> Any:
    """Emit `value` as the type `target`, by broadcasting a scalar or changing the precision of float lanes."""
    vector = context.get_value_type(target)
    if not isinstance(source, Lanes):
        blank = ir.Constant(vector, None)
        scalar = context.cast(builder, value, source, target.dtype)
        return shuffle(builder, builder.insert_element(blank, scalar, INT32(0)), blank, [0] * WIDTH)
    if source == target:
        return value
    widens = source.dtype.bitwidth < target.dtype.bitwidth
    return builder.fpext(value, vector) if widens else builder.fptrunc(value, vector)


def call_llvm(builder: Any, name: str, lanes: Lanes, result: Any, *arguments: Any) -> Any:
    """Emit a call of the LLVM intrinsic `name` for these lanes."""
    kind = "f" if isinstance(lanes.dtype, types.Float) else "i"
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    full_name = f"llvm.{name}.v{WIDTH}{kind}{lanes.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), arguments)


def element_pointer(context: Any, builder: Any, array_type: types.Array, array: Any, *indices: Any) -> Any:
    """Emit a pointer to an element of a C-contiguous array."""
    struct = context.make_array(array_type)(context, builder, array)
    return cgutils.get_item_pointer(context, builder, array_type, struct, indices, wraparound=False)


def prefetch(builder: Any, pointer: Any, ahead: int) -> None:
    """Emit a prefetch of `pointer[ahead]`, which may lie beyond the array."""
    byte = builder.bitcast(builder.gep(pointer, [INT32(ahead)]), ir.IntType(8).as_pointer())
    signature = ir.FunctionType(ir.VoidType(), [byte.type, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [byte, INT32(1), INT32(3), INT32(1)])  # The flags mean: to write, every cache level, data.


def lane_indices(context: Any, builder: Any, signature: Any, values: Any, indices: int, batch: int) -> Iterator[Any]:
    """Emit the values of `indices[batch]` lazily, one lane at a time.

    `indices` and `batch` are the positions of the index array and the batch among the intrinsic's arguments.
    """
    first = element_pointer(context, builder, signature.args[indices], values[indices], values[batch])
    if signature.args[batch].streaming:
        prefetch(builder, first, _PREFETCH_DISTANCE)
    for lane in range(WIDTH):
        yield builder.zext(builder.load(builder.gep(first, [INT32(lane)])), ir.IntType(64))


def _define_operator(function: Any, emit: Callable[..., Any], result: Lanes | None = None) -> None:
    """Give a binary operator its meaning on lanes."""

    @type_callable(function)
    def _(context: Any) -> Any:
        return lambda left, right: common_lanes(left, right) and (result or common_lanes(left, right))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes = common_lanes(*signature.args)
        assert lanes is not None
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, lanes, *(convert(context, builder, *pair, lanes) for pair in pairs))

    for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *operands)(lower)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, lanes, left, right: getattr(builder, name)(left, right, flags=FAST)


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, lanes: Lanes, left: Any, right: Any) -> Any:
        compare = builder.fcmp_ordered if isinstance(lanes.dtype, types.Float) else builder.icmp_signed
        return compare(symbol, left, right)

    return emit


_define_operator(operator.add, _arithmetic("fadd"))
_define_operator(operator.sub, _arithmetic("fsub"))
_define_operator(operator.mul, _arithmetic("fmul"))
_define_operator(operator.truediv, _arithmetic("fdiv"))
_define_operator(operator.and_, lambda builder, lanes, left, right: builder.and_(left, right))
_define_operator(operator.or_, lambda builder, lanes, left, right: builder.or_(left, right))
_COMPARISONS = {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">=", operator.eq: "=="}
for _function, _symbol in _COMPARISONS.items():
    _define_operator(_function, _comparison(_symbol), Lanes(types.boolean))


@type_callable(operator.neg)
def _type_negation(context: Any) -> Any:
    return lambda value: common_lanes(value)


@lower_builtin(operator.neg, Lanes)
def _lower_negation(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.fneg(values[0])


@intrinsic
def batch_at(typing: Any, start: Any) -> Any:
    """Return the batch of WIDTH indices from `start`."""
    return Batch()(types.intp), lambda context, builder, signature, values: values[0]


@intrinsic
def streaming_batch_at(typing: Any, start: Any) -> Any:
    """Return the batch of WIDTH indices from `start`, whose accesses also prefetch.

    Use it for arrays far larger than the cache, of which a kernel walks more than the hardware prefetcher can follow.
    """
    return Batch(streaming=True)(types.intp), lambda context, builder, signature, values: values[0]


def _is_batch(index: types.Type) -> bool:
    """Return whether an array's subscript is `batch` or `row, batch`."""
    return isinstance(index[-1] if isinstance(index, types.BaseTuple) and len(index) else index, Batch)


def _batch_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, index = signature.args[:2]
    indices = [values[1]]
    if isinstance(index, types.BaseTuple):
        row, start = cgutils.unpack_tuple(builder, values[1])
        indices = [context.cast(builder, row, index[0], types.intp), start]
    pointer = element_pointer(context, builder, array, values[0], *indices)
    if (index[-1] if len(indices) > 1 else index).streaming:
        prefetch(builder, pointer, _PREFETCH_DISTANCE)
    return builder.bitcast(pointer, context.get_value_type(Lanes(array.dtype)).as_pointer())


@intrinsic
def _load(typing: Any, array: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_batch_address(context, builder, signature, values), align=1)

    return Lanes(array.dtype)(array, index), emit


@intrinsic
def _store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = convert(context, builder, values[2], value, Lanes(array.dtype))
        builder.store(vector, _batch_address(context, builder, signature, values), align=1)

    return types.none(array, index, value), emit


INLINED = {"forceinline": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": set(FAST)}
"""The compiler options for every function that a kernel calls."""

inline_overload = functools.partial(overload, jit_options=INLINED, strict=False)
"""numba's `overload` decorator, with the compiler options for functions that kernels call."""


@inline_overload(operator.getitem)
def _getitem(array: Any, index: Any) -> Any:
    if isinstance(array, types.Array) and array.layout == "C" and _is_batch(index):
        return lambda array, index: _load(array, index)


@inline_overload(operator.setitem)
def _setitem(array: Any, index: Any, value: Any) -> Any:
    if isinstance(array, types.Array) and array.layout == "C" and _is_batch(index):
        return lambda array, index, value: _store(array, index, value)

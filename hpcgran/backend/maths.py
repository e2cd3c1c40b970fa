"""Decorators for the functions that kernels call, and branch-free maths.

Each mathematical function takes scalars or SIMD lanes. Its Python body gives the meaning for scalars.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import types
from numba.extending import intrinsic

from .lanes import INLINED, Batch, Lanes, call_llvm, common_lanes, convert, inline_overload

Real = Any
"""A float, or one float for each lane."""

Index = Any
"""An integer, or a batch of consecutive integers."""

Function = TypeVar("Function", bound=Callable[..., Any])


def inlined(function: Function) -> Function:
    """Let kernels call `function`. It stays a plain Python function, and compiles into its caller."""
    inline_overload(function)(lambda *arguments: function)
    return function


def called(function: Function) -> Function:
    """Let kernels call `function` without forcing it inline, so that a long one with several callers compiles once."""
    inline_overload(function, jit_options=INLINED | {"forceinline": False})(lambda *arguments: function)
    return function


def dispatch_on_class(kind: type, special: Function, usual: Function) -> Function:
    """Return a function for kernels that dispatches, at compile time, on the class of its second argument.

    It calls `special` if that argument is a named tuple of the class `kind`, and `usual` otherwise.
    """

    def choose(*arguments: Any) -> Any:
        return (special if isinstance(arguments[1], kind) else usual)(*arguments)

    @inline_overload(choose)
    def _(*arguments: Any) -> Any:
        return special if arguments[1].instance_class is kind else usual

    return cast(Function, choose)


def on_lanes(vector: Any) -> Callable[[Function], Function]:
    """Return a decorator that lets kernels call a function, and sends calls on lanes to the intrinsic `vector`."""

    def register(function: Function) -> Function:
        def forward(*arguments: Any) -> Any:
            return vector(*arguments)

        @inline_overload(function)
        def _(*arguments: Any) -> Any:
            return forward if any(isinstance(each, Lanes | Batch) for each in arguments) else function

        return function

    return register


@intrinsic
def _where(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    lanes = common_lanes(chosen, otherwise) or Lanes(types.int32)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        yes = convert(context, builder, values[1], chosen, lanes)
        return builder.select(values[0], yes, convert(context, builder, values[2], otherwise, lanes))

    return lanes(condition, chosen, otherwise), emit


@on_lanes(_where)
def where(condition: Any, chosen: Real, otherwise: Real) -> Real:
    """Return `chosen` where the condition holds and `otherwise` elsewhere. On lanes, two scalars give int32."""
    return chosen if condition else otherwise


@intrinsic
def _sqrt(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "sqrt", value, values[0].type, values[0])

    return value(value), emit


@on_lanes(_sqrt)
def sqrt(value: Real) -> Real:
    """Return the square root of a scalar, or of each lane."""
    return math.sqrt(value)


def like(prototype: Real, constant: float) -> Real:
    """Return `constant` in the type of `prototype`. A bare literal would turn float32 arithmetic into float64."""
    return type(prototype)(constant)


@intrinsic
def _broadcast(typing: Any, prototype: Any, constant: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return convert(context, builder, values[1], constant, prototype)

    return prototype(prototype, constant), emit


@inline_overload(like)
def _like(prototype: Any, constant: Any) -> Any:
    if isinstance(prototype, Lanes):
        return lambda prototype, constant: _broadcast(prototype, constant)
    return lambda prototype_, constant: prototype(constant)


@inlined
def maximum(a: Real, b: Real) -> Real:
    """Return the larger of two values, or `b` if either is NaN."""
    return where(a > b, a, b)


@inlined
def minimum(a: Real, b: Real) -> Real:
    """Return the smaller of two values, or `b` if either is NaN."""
    return where(a < b, a, b)


@inlined
def positive_part(value: Real) -> Real:
    """Return max(value, 0). A NaN stays NaN."""
    return maximum(like(value, 0.0), value)

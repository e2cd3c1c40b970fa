"""Branch-free maths for kernels. Each function takes scalars or lanes; its body is the scalar meaning."""

import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from numba import types
from numba.extending import intrinsic, overload

from .lanes import INLINED, Batch, Lanes, call_llvm, common, convert

Real = Any
"""A float, or one float for each lane."""

Index = Any
"""An integer, or a batch of consecutive integers."""

Function = TypeVar("Function", bound=Callable[..., Any])


def inlined(function: Function) -> Function:
    """Let kernels call `function`. It stays a plain Python function, and compiles into its caller."""
    overload(function, jit_options=INLINED, strict=False)(lambda *arguments: function)
    return function


def called(function: Function) -> Function:
    """Like `inlined`, for a long function that is used in several places. It compiles once."""
    overload(function, jit_options=INLINED | {"forceinline": False}, strict=False)(lambda *arguments: function)
    return function


def by_class(kind: type, special: Function, usual: Function) -> Function:
    """A function that is `special` where its second argument is this kind of named tuple, and `usual` elsewhere."""

    def choose(*arguments: Any) -> Any:
        return (special if isinstance(arguments[1], kind) else usual)(*arguments)

    @overload(choose, jit_options=INLINED, strict=False)
    def _(*arguments: Any) -> Any:
        return special if arguments[1].instance_class is kind else usual

    return cast(Function, choose)


def on_lanes(vector: Any) -> Callable[[Function], Function]:
    """Like `inlined`, but calls that involve lanes or a batch go to the intrinsic `vector`."""

    def register(function: Function) -> Function:
        def forward(*arguments: Any) -> Any:
            return vector(*arguments)

        @overload(function, jit_options=INLINED, strict=False)
        def _(*arguments: Any) -> Any:
            return forward if any(isinstance(each, Lanes | Batch) for each in arguments) else function

        return function

    return register


@intrinsic
def _where(typing: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    lanes = common(chosen, otherwise) or Lanes(types.int32)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        yes = convert(context, builder, values[1], chosen, lanes)
        return builder.select(values[0], yes, convert(context, builder, values[2], otherwise, lanes))

    return lanes(condition, chosen, otherwise), emit


@on_lanes(_where)
def where(condition: Any, chosen: Real, otherwise: Real) -> Real:
    """Choose without branching. Two constants give an integer."""
    return chosen if condition else otherwise


@intrinsic
def _sqrt(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, "sqrt", value, values[0].type, values[0])

    return value(value), emit


@on_lanes(_sqrt)
def sqrt(value: Real) -> Real:
    return math.sqrt(value)


def like(model: Real, constant: float) -> Real:
    """`constant` in the type of `model`: a bare literal would turn float32 arithmetic into float64."""
    return type(model)(constant)


@intrinsic
def _broadcast(typing: Any, model: Any, constant: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return convert(context, builder, values[1], constant, model)

    return model(model, constant), emit


@overload(like, jit_options=INLINED, strict=False)
def _like(model: Any, constant: Any) -> Any:
    if isinstance(model, Lanes):
        return lambda model, constant: _broadcast(model, constant)
    return lambda model_, constant: model(constant)


@inlined
def maximum(a: Real, b: Real) -> Real:
    return where(a > b, a, b)


@inlined
def minimum(a: Real, b: Real) -> Real:
    return where(a < b, a, b)


@inlined
def positive(value: Real) -> Real:
    """max(value, 0), keeping NaN."""
    return maximum(like(value, 0.0), value)


class Vec3(NamedTuple):
    """A vector with `+`, `-`, and `*` by a scalar on its right."""

    x: Real
    y: Real
    z: Real

    def __add__(self, other: Any) -> "Vec3":
        return Vec3(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: Any) -> "Vec3":
        return Vec3(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, factor: Real) -> "Vec3":
        return Vec3(self.x * factor, self.y * factor, self.z * factor)


def _define(function: Any, method: Any) -> None:
    @overload(function, jit_options=INLINED, strict=False)
    def _(left: Any, right: Any) -> Any:
        return method if getattr(left, "instance_class", None) is Vec3 else None


_define(operator.add, Vec3.__add__)
_define(operator.sub, Vec3.__sub__)
_define(operator.mul, Vec3.__mul__)


@inlined
def dot(a: Vec3, b: Vec3) -> Real:
    return a.x * b.x + a.y * b.y + a.z * b.z


@inlined
def cross(a: Vec3, b: Vec3) -> Vec3:
    return Vec3(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


TINY = 1e-30
"""Added under a root so that dividing by a zero length is safe. Far below any squared length, speed or
impulse in the solver's units, and above float32's denormals."""


@inlined
def length(a: Vec3) -> Real:
    """Never zero."""
    return sqrt(dot(a, a) + like(a.x, TINY))


@inlined
def unit(a: Vec3) -> Vec3:
    """Of float64, however short. Zero stays zero."""
    return a * (1.0 / math.sqrt(dot(a, a) + 1e-300))


@inlined
def across(a: Vec3) -> Vec3:
    """A unit vector at right angles to one of float64."""
    return unit(Vec3(-a.y, a.x, 0.0) if abs(a.x) > abs(a.z) else Vec3(0.0, -a.z, a.y))

"""Three-dimensional vectors for kernels. Their components are scalars or SIMD lanes."""

import math
import operator
from typing import Any, NamedTuple

from .lanes import inline_overload
from .maths import Real, inlined, like, sqrt


class Vec3(NamedTuple):
    """A three-dimensional vector that supports `+`, `-`, and `*` by a scalar on its right."""

    x: Real
    y: Real
    z: Real

    def __add__(self, other: Any) -> "Vec3":
        return Vec3(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: Any) -> "Vec3":
        return Vec3(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, factor: Real) -> "Vec3":
        return Vec3(self.x * factor, self.y * factor, self.z * factor)


def _define_operator(function: Any, method: Any) -> None:
    """Let kernels use a method of `Vec3` as a binary operator."""

    @inline_overload(function)
    def _(left: Any, right: Any) -> Any:
        return method if getattr(left, "instance_class", None) is Vec3 else None


_define_operator(operator.add, Vec3.__add__)
_define_operator(operator.sub, Vec3.__sub__)
_define_operator(operator.mul, Vec3.__mul__)


@inlined
def dot(a: Vec3, b: Vec3) -> Real:
    """Return the scalar product of two vectors."""
    return a.x * b.x + a.y * b.y + a.z * b.z


@inlined
def cross(a: Vec3, b: Vec3) -> Vec3:
    """Return the vector product a × b."""
    return Vec3(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


_TINY = 1e-37
"""A number added under a square root, so that dividing by a zero length is safe.

It is far below any squared length, speed or impulse in the solver's units, and above float32's denormals.
"""


@inlined
def length(a: Vec3) -> Real:
    """Return a vector's length, which is never quite zero, so that it is safe to divide by."""
    return sqrt(dot(a, a) + like(a.x, _TINY))


@inlined
def unit(a: Vec3) -> Vec3:
    """Return the direction of a vector of float64 scalars, however short it is. A zero vector stays zero."""
    return a * (1.0 / math.sqrt(dot(a, a) + 1e-300))


@inlined
def perpendicular(a: Vec3) -> Vec3:
    """Return a unit vector at right angles to a vector of float64 scalars."""
    return unit(Vec3(-a.y, a.x, 0.0) if abs(a.x) > abs(a.z) else Vec3(0.0, -a.z, a.y))

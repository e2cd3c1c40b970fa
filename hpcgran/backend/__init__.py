"""Compiles and launches kernels. Nothing outside this package knows which device it runs on."""

from .access import (
    ROW,
    column,
    gather,
    pick,
    put,
    put_column,
    scatter,
    set_column,
    set_vector,
    take,
    take_column,
    vector,
)
from .cpu import Cpu
from .kernels import KERNELS, Kernel, Sets, kernel
from .maths import (
    TINY,
    Index,
    Real,
    Vec3,
    cross,
    dot,
    inlined,
    length,
    like,
    maximum,
    minimum,
    positive,
    sqrt,
    where,
)

Device = Cpu

__all__ = [
    "KERNELS", "ROW", "TINY", "Cpu", "Device", "Index", "Kernel", "Real", "Sets", "Vec3", "column", "cross",
    "dot", "gather", "inlined", "kernel", "length", "like", "maximum", "minimum", "pick", "positive", "put",
    "put_column", "scatter", "set_column", "set_vector", "sqrt", "take", "take_column", "vector", "where",
]  # fmt: skip

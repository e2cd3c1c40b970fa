"""Compiles and launches kernels. Nothing outside this package knows which device it runs on."""

from .access import (
    column,
    pick,
    put,
    put_column,
    set_column,
    set_vector,
    take,
    take_column,
    unsigned,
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
from .rows import ROW, add_to_rows, combine_rows, read_rows
from .runs import Stride, append, batch_sum, greatest, place_of, run_at

Device = Cpu

__all__ = [
    "KERNELS", "ROW", "TINY", "Cpu", "Device", "Index", "Kernel", "Real", "Sets", "Vec3", "column", "cross",
    "dot", "Stride", "add_to_rows", "append", "batch_sum", "read_rows", "combine_rows", "greatest", "place_of", "run_at", "unsigned", "inlined", "kernel", "length", "like", "maximum", "minimum", "pick", "positive", "put",
    "put_column", "set_column", "set_vector", "sqrt", "take", "take_column", "vector", "where",
]  # fmt: skip

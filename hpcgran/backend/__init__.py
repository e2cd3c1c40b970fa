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
    was_flagged,
)
from .cpu import Cpu
from .device import Device
from .kernels import KERNELS, Kernel, Sets, kernel
from .maths import TINY, Index, Real, Vec3, cross, dot, inlined, length, like, maximum, minimum, positive, sqrt, where
from .rows import ROW, add_to_rows, combine_rows, read_rows
from .runs import Stride, append, batch_sum, greatest, place_of, run_at
from .team import Team, team_sum, team_wait

__all__ = [
    "KERNELS", "ROW", "TINY", "Cpu", "Device", "Index", "Kernel", "Real", "Sets", "Stride", "Team", "Vec3",
    "add_to_rows", "append", "batch_sum", "column", "combine_rows", "cross", "dot", "greatest", "inlined", "kernel",
    "length", "like", "maximum", "minimum", "pick", "place_of", "positive", "put", "put_column", "read_rows", "run_at",
    "set_column", "set_vector", "sqrt", "take", "take_column", "team_sum", "team_wait", "unsigned", "vector",
    "was_flagged", "where",
]  # fmt: skip

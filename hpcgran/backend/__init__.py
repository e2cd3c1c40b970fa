"""The back end compiles and launches kernels. No code outside this package knows which device it runs on."""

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
from .batches import Stride, append, batch_sum, greatest, place_of, run_at
from .cpu import Cpu
from .device import Device
from .kernels import KERNELS, Kernel, Sets, kernel
from .maths import Index, Real, by_class, called, inlined, like, maximum, minimum, positive, sqrt, where
from .rows import ROW, Row, add_to_rows, combine_rows, load_row, read_rows, store_row, write_rows
from .stack import stack_array
from .team import Team, team_sum, team_wait
from .vectors import Vec3, across, cross, dot, length, unit

__all__ = [
    "KERNELS", "ROW", "Cpu", "Device", "Index", "Kernel", "Real", "Row", "Sets", "Stride", "Team", "Vec3",
    "across", "add_to_rows", "append", "batch_sum", "by_class", "called", "column", "combine_rows", "cross", "dot",
    "greatest", "inlined", "kernel", "length", "like", "load_row", "maximum", "minimum", "pick", "place_of", "positive",
    "put", "put_column", "read_rows", "run_at", "set_column", "set_vector", "sqrt", "stack_array", "store_row", "take",
    "take_column", "team_sum", "team_wait", "unit", "unsigned", "vector", "was_flagged", "where", "write_rows",
]  # fmt: skip

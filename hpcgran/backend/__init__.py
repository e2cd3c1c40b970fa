"""The back end compiles and launches kernels. No code outside this package knows which device it runs on."""

from .access import (
    column,
    gather,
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
from .batches import Stride, append_where, batch_from, batch_max, batch_sum, index_value
from .cpu import Cpu
from .device import Device
from .kernels import KERNELS, Kernel, Sets, kernel
from .maths import Index, Real, called, dispatch_on_class, inlined, like, maximum, minimum, positive_part, sqrt, where
from .rows import ROW, Row, add_to_rows, combine_rows, load_row, read_rows, store_row, write_rows
from .stack import stack_array
from .team import Team, team_sum, team_wait
from .vectors import Vec3, cross, dot, length, perpendicular, unit

__all__ = [
    "KERNELS",
    "ROW",
    "Cpu",
    "Device",
    "Index",
    "Kernel",
    "Real",
    "Row",
    "Sets",
    "Stride",
    "Team",
    "Vec3",
    "add_to_rows",
    "append_where",
    "batch_from",
    "batch_max",
    "batch_sum",
    "called",
    "column",
    "combine_rows",
    "cross",
    "dispatch_on_class",
    "dot",
    "gather",
    "index_value",
    "inlined",
    "kernel",
    "length",
    "like",
    "load_row",
    "maximum",
    "minimum",
    "perpendicular",
    "positive_part",
    "put",
    "put_column",
    "read_rows",
    "set_column",
    "set_vector",
    "sqrt",
    "stack_array",
    "store_row",
    "take",
    "take_column",
    "team_sum",
    "team_wait",
    "unit",
    "unsigned",
    "vector",
    "was_flagged",
    "where",
    "write_rows",
]  # fmt: skip

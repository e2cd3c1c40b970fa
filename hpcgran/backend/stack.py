"""Small arrays that live only while a kernel's function runs, on a core's stack or in a thread's local memory."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable
from numba.np.arrayobj import populate_array


def stack_array(rows: int, columns: int, dtype: str = "float64") -> Callable[[], Any]:
    """Return a function that kernels call to get an uninitialised (rows, columns) array on the stack.

    The function that gets the array may pass it to those that it calls, but must not return it.
    """
    element, shape = numba.from_dtype(np.dtype(dtype)), (rows, columns)
    kind, size = types.Array(element, 2, "C"), np.dtype(dtype).itemsize

    def make() -> Any:
        return np.empty(shape, dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = cgutils.alloca_once(builder, context.get_data_type(element), size=math.prod(shape))
        array = context.make_array(kind)(context, builder)
        sizes, steps = ([cgutils.intp_t(n) for n in each] for each in (shape, (columns * size, size)))
        populate_array(array, data=data, shape=sizes, strides=steps, itemsize=size, meminfo=None)
        return array._getvalue()

    type_callable(make)(lambda context: lambda: kind)
    lower_builtin(make)(emit)
    return make

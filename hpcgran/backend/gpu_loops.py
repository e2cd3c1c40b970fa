"""Generates the loop that runs a kernel on a GPU.

A loop takes only pointers and numbers, from which it rebuilds the kernel's tuples and arrays. That is the plain calling
convention of CUDA, so CuPy can launch it with little work on the host.

All the colour sets of a sweep run in one launch, with a barrier between two sets. Their bounds stay on the device.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, Literal

import numba
import numpy as np
from numba import cuda
from numba.cuda.np.numpy_support import carray

from . import gpu_threads
from .kernels import Kernel

Mode = Literal["items", "sets", "runs", "team"]
"""The kind of loop: over independent items, over colour sets, over merged runs of sets, or for one team.

In the mode "runs", a schedule's `Runs` follows the kernel's arguments.
"""

ArgumentTypes = tuple[Any, ...]
"""All that the compiled code depends on in some arguments, with one entry for each argument.

The entry is a number's type, an array's (dtype, dimensions), or a tuple's (class, ArgumentTypes).
"""

_NUMBERS = {int: np.int64, float: np.float64, bool: np.bool_}

_HEAD = """
def loop(start, stop, step, bounds, counters, partials, totals, {parameters}):
    partials, totals = carray(partials, ({totals} * cuda.gridDim.x,)), carray(totals, ({totals},))
    counters = carray(counters, (2,))
    block = Block(cuda.threadIdx.x, cuda.blockDim.x, cuda.shared.array(MAX_THREADS, float64))
    thread, threads = cuda.blockIdx.x * block.size + block.member, cuda.gridDim.x * block.size
    {unpack}
    {begin}
"""

_ITEMS = """
    for index in range(thread, stop, threads):
        {call}
    {finish}
"""

_SETS = """
    bounds, arrivals, previous = carray(bounds, (max(start + 2, stop + 1),)), 0, 0
    for number in range(start, stop, step):
        first = bounds[number]
        size, levels = {extent}
        for level in range(levels):
            if previous and max(previous, size) > block.size:
                arrivals = grid_barrier(block, counters, arrivals)
            elif previous:  # Both sets lie within the first block.
                cuda.syncthreads()
            for index in range(first + thread, first + size, threads):
                if {due}: {call}
            previous = size
    {finish}
"""

_TEAM = """
    result = item(block, {arguments})
    if block.member == 0:
        {keep}
"""

_LOOP_BODIES = {"items": _ITEMS, "sets": _SETS, "runs": _SETS, "team": _TEAM}


def flatten(values: tuple[Any, ...], flat: list[Any]) -> ArgumentTypes:
    """Append to `flat` the arrays, array sizes and numbers that a loop takes for `values`. Return their types."""
    kinds: list[Any] = []
    for value in values:
        if isinstance(value, tuple):
            kinds.append((type(value), flatten(value, flat)))
        elif isinstance(value, np.generic) or type(value) in _NUMBERS:
            flat.append(_NUMBERS.get(type(value), type(value))(value))
            kinds.append(type(flat[-1]))
        elif value.flags.c_contiguous:
            flat.append(value)
            flat.extend(map(np.int64, value.shape))
            kinds.append((value.dtype, value.ndim))
        else:
            raise ValueError("a kernel's arrays must be contiguous")
    return tuple(kinds)


def _argument_expressions(kinds: ArgumentTypes, types: list[Any], namespace: dict[str, Any]) -> Iterator[str]:
    """Yield the source text that rebuilds each argument from the loop's parameters.

    It appends each parameter's type to `types`, whose index numbers it, and adds the tuple classes to `namespace`.
    """

    def parameter(kind: Any) -> str:
        types.append(kind)
        return f"p{len(types) - 1}"

    for each in kinds:
        if not isinstance(each, tuple):
            yield parameter(numba.from_dtype(np.dtype(each)))
        elif isinstance(each[0], np.dtype):
            pointer = parameter(numba.types.CPointer(numba.from_dtype(each[0])))
            yield f"carray({pointer}, ({''.join(f'{parameter(numba.int64)}, ' for _ in range(each[1]))}))"
        else:
            name = "" if each[0] is tuple else f"Tuple{len(namespace)}"
            namespace[name] = each[0]
            yield f"{name}({''.join(f'{part}, ' for part in _argument_expressions(each[1], types, namespace))})"


def _source(kernel: Kernel, mode: Mode, expressions: list[str], parameters: int) -> str:
    """Return the Python source of a kernel's loop, which has `parameters` flat parameters after the fixed ones."""
    names, merged = [f"_{name}" for name in kernel.parameters], mode == "runs"
    arguments, totals = ", ".join(names), [(k, kind == "max") for k, kind in enumerate(kernel.totals)]
    call = [f"result = item(max(index, 0), {arguments})"]
    if kernel.then:
        call = [f"handover, {call[0]}", f"then(max(index, 0), handover, {arguments})"]
    finish = [f"store_partial(block, partials, {k}, total{k}, {is_max})" for k, is_max in totals]
    if totals or mode != "items":
        collected = "; ".join(f"reduce_partials(block, partials, {k}, totals, {is_max})" for k, is_max in totals)
        finish.append(f"if is_last_block(block, counters): {collected or 'pass'}")
    return (_HEAD + _LOOP_BODIES[mode]).format(
        parameters=", ".join(f"p{k}" for k in range(parameters)),
        totals=len(totals),
        unpack="; ".join(itertools.starmap("{} = {}".format, zip(names + ["runs"] * merged, expressions, strict=True))),
        begin="; ".join(f"total{k} = 0.0" for k, _ in totals),
        call="; ".join([*call, *kernel.accumulation()]),
        finish="\n    ".join(finish),
        arguments=arguments,
        extent="runs.ends[number] - first, runs.turns[number]" if merged else "bounds[number + 1] - first, 1",
        due="levels == 1 or runs.levels[index] == (level if step > 0 else levels - 1 - level)" if merged else "True",
        keep="; ".join(f"totals[{k}] = result[{k}]" for k, _ in totals) or "pass",
    )


def build_loop(kernel: Kernel, mode: Mode, kinds: ArgumentTypes) -> tuple[Callable[..., None], tuple[Any, ...]]:
    """Return a kernel's CUDA entry point as a Python function, and the numba types of its parameters."""
    types: list[Any] = []
    namespace: dict[str, Any] = vars(gpu_threads) | {"item": kernel.function, "then": kernel.then, "cuda": cuda}
    namespace |= {"carray": carray, "float64": np.float64}
    exec(_source(kernel, mode, list(_argument_expressions(kinds, types, namespace)), len(types)), namespace)
    pointers = map(numba.types.CPointer, (numba.int64, numba.int64, numba.float64, numba.float64))
    return namespace["loop"], (*[numba.int64] * 3, *pointers, *types)

"""The GPU's loop around a kernel.

A loop takes only pointers and numbers, from which it rebuilds the kernel's tuples and arrays. That is the plain
calling convention of CUDA, so CuPy can launch it with little work on the host.

All the sets of a pass run in one launch, with a barrier between two sets. Their bounds stay on the device.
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
"""With "runs", the kernel's arguments are followed by a schedule's `Runs`."""

Form = tuple[Any, ...]
"""What decides the code for some arguments: a number's type, an array's (dtype, dimensions), or a tuple's
(class, form) for each."""

_NUMBERS = {int: np.int64, float: np.float64, bool: np.bool_}

_HEAD = """
def loop(start, stop, step, bounds, counters, partials, totals, {parameters}):
    partials, totals = carray(partials, ({totals} * cuda.gridDim.x,)), carray(totals, ({totals},))
    counters = carray(counters, (2,))
    block = Block(cuda.threadIdx.x, cuda.blockDim.x, cuda.shared.array(MOST_THREADS, float64))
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
        size, turns = {extent}
        for turn in range(turns):
            if previous and max(previous, size) > block.size:
                arrivals = wait_for_grid(block, counters, arrivals)
            elif previous:  # both sets lie within the first block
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

_BODIES = {"items": _ITEMS, "sets": _SETS, "runs": _SETS, "team": _TEAM}


def flatten(values: tuple[Any, ...], flat: list[Any]) -> Form:
    """Append the arrays, array sizes and numbers that a loop takes for these arguments. Returns their form."""
    form: list[Any] = []
    for value in values:
        if isinstance(value, tuple):
            form.append((type(value), flatten(value, flat)))
        elif isinstance(value, np.generic) or type(value) in _NUMBERS:
            flat.append(_NUMBERS.get(type(value), type(value))(value))
            form.append(type(flat[-1]))
        elif value.flags.c_contiguous:
            flat.append(value)
            flat.extend(map(np.int64, value.shape))
            form.append((value.dtype, value.ndim))
        else:
            raise ValueError("a kernel's arrays must be contiguous")
    return tuple(form)


def _rebuild(form: Form, types: list[Any], namespace: dict[str, Any]) -> Iterator[str]:
    """An expression for each argument. The loop's parameters are numbered by their places in `types`."""

    def parameter(kind: Any) -> str:
        types.append(kind)
        return f"p{len(types) - 1}"

    for each in form:
        if not isinstance(each, tuple):
            yield parameter(numba.from_dtype(np.dtype(each)))
        elif isinstance(each[0], np.dtype):
            pointer = parameter(numba.types.CPointer(numba.from_dtype(each[0])))
            yield f"carray({pointer}, ({''.join(f'{parameter(numba.int64)}, ' for _ in range(each[1]))}))"
        else:
            name = "" if each[0] is tuple else f"Tuple{len(namespace)}"
            namespace[name] = each[0]
            yield f"{name}({''.join(f'{part}, ' for part in _rebuild(each[1], types, namespace))})"


def _source(kernel: Kernel, mode: Mode, expressions: list[str], parameters: int) -> str:
    names, merged = [f"_{name}" for name in kernel.parameters], mode == "runs"
    arguments, totals = ", ".join(names), [(k, kind == "max") for k, kind in enumerate(kernel.totals)]
    call = [f"result = item(max(index, 0), {arguments})"]
    if kernel.then:
        call = [f"handover, {call[0]}", f"then(max(index, 0), handover, {arguments})"]
    finish = [f"offer(block, partials, {k}, total{k}, {greatest})" for k, greatest in totals]
    if totals or mode != "items":
        collected = "; ".join(f"collect(block, partials, {k}, totals, {greatest})" for k, greatest in totals)
        finish.append(f"if finishes_last(block, counters): {collected or 'pass'}")
    return (_HEAD + _BODIES[mode]).format(
        parameters=", ".join(f"p{k}" for k in range(parameters)),
        totals=len(totals),
        unpack="; ".join(itertools.starmap("{} = {}".format, zip(names + ["runs"] * merged, expressions, strict=True))),
        begin="; ".join(f"total{k} = 0.0" for k, _ in totals),
        call="; ".join([*call, *kernel.accumulation()]),
        finish="\n    ".join(finish),
        arguments=arguments,
        extent="runs.ends[number] - first, runs.turns[number]" if merged else "bounds[number + 1] - first, 1",
        due="turns == 1 or runs.levels[index] == (turn if step > 0 else turns - 1 - turn)" if merged else "True",
        keep="; ".join(f"totals[{k}] = result[{k}]" for k, _ in totals) or "pass",
    )


def build_loop(kernel: Kernel, mode: Mode, form: Form) -> tuple[Callable[..., None], tuple[Any, ...]]:
    """A CUDA entry point as a Python function, and the types of its parameters."""
    types: list[Any] = []
    namespace: dict[str, Any] = vars(gpu_threads) | {"item": kernel.function, "then": kernel.then, "cuda": cuda}
    namespace |= {"carray": carray, "float64": np.float64}
    exec(_source(kernel, mode, list(_rebuild(form, types, namespace)), len(types)), namespace)
    pointers = map(numba.types.CPointer, (numba.int64, numba.int64, numba.float64, numba.float64))
    return namespace["loop"], (*[numba.int64] * 3, *pointers, *types)

"""Runs loops compiled for the CPU, as a grid of one thread, on the same raw pointers that a card would get."""

import collections
import types

import numba
import numpy as np
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.extending import intrinsic, overload

from hpcgran.backend import gpu_colours, gpu_schedule, gpu_threads, inlined
from hpcgran.backend.cache import CachedFunction
from hpcgran.backend.lanes import INLINED

from .arrays import ndarray

rtsys.initialize(cpu_target.target_context)  # for code that is loaded from the cache


@intrinsic
def _scratch(typing):
    def emit(context, builder, signature, values):
        return cgutils.alloca_once(builder, context.get_value_type(numba.float64))

    return numba.types.CPointer(numba.float64)(), emit


@intrinsic
def _pointer(typing, address, dtype):
    kind = numba.types.CPointer(dtype.dtype)
    return kind(address, dtype), lambda context, builder, _, values: builder.inttoptr(
        values[0], context.get_value_type(kind)
    )


def _with_arrays(function):
    """Let compiled code call `function` with numba's runtime on, which it needs to make an array from a pointer."""
    overload(function, jit_options=INLINED | {"_nrt": True}, strict=False)(lambda *arguments: function)
    return function


def _atomic(combine):
    def update(array, index, value):
        old = array[index]
        array[index] = combine(old, value)
        return old

    update.__qualname__ = f"atomic_{combine.__name__}"
    return inlined(update)


def _module(**names):
    module = types.ModuleType("cuda")
    vars(module).update(names)
    return module


@inlined
def _nothing():
    pass


_Dim = collections.namedtuple("_Dim", "x")
gpu_threads.cuda = gpu_colours.cuda = gpu_schedule.cuda = _module(
    threadIdx=_Dim(0),
    blockIdx=_Dim(0),
    blockDim=_Dim(1),
    gridDim=_Dim(1),
    syncthreads=_nothing,
    threadfence=_nothing,
    shared=_module(array=_with_arrays(lambda size, dtype: numba.carray(_scratch(), (1,)))),
    atomic=_module(add=_atomic(np.add), max=_atomic(np.maximum), or_=_atomic(np.bitwise_or)),
)


def prepare(loop, signature):
    loop.__globals__.update(cuda=gpu_threads.cuda, carray=numba.carray)
    names = [f"a{k}" for k in range(len(signature))]
    passed = [
        f"pointer({name}, np.{np.dtype(str(kind.dtype)).type.__name__})" if hasattr(kind, "dtype") else name
        for name, kind in zip(names, signature, strict=True)
    ]
    namespace = {"__name__": __name__, "np": np, "pointer": _pointer, "loop": _with_arrays(loop)}
    exec(f"def entry({', '.join(names)}):\n    loop({', '.join(passed)})", namespace)
    entry = CachedFunction(namespace["entry"], "standin")
    entry.targetoptions["_nrt"] = True

    def run(blocks, threads, arguments, cooperative):
        entry(*(value._host.ctypes.data if isinstance(value, ndarray) else value for value in arguments))

    return run

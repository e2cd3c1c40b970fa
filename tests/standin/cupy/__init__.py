"""A stand-in for CuPy and a card, so that the GPU back end runs unchanged where there is neither.

Put its folder on PYTHONPATH. Arrays live on the host, but mix with NumPy's no more freely than CuPy's do. Loops
run in numba's CUDA simulator if NUMBA_ENABLE_CUDASIM=1, and otherwise compiled for the CPU as a grid of one thread.
It shows what is computed, launched and copied. It says nothing about a card's speed.
"""

import types

from . import arrays, cuda
from .arrays import COUNTS, ndarray

__all__ = ["COUNTS", "cuda", "ndarray"]
__version__ = "stand-in"

globals().update(arrays.FUNCTIONS)


def get_default_memory_pool():
    return types.SimpleNamespace(free_bytes=lambda: 0, total_bytes=lambda: COUNTS["peak bytes"])

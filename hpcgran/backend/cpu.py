"""The CPU as a device, with the few primitives that are sequential here and parallel on a GPU."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .access import FILLER
from .allocator import tune_allocator
from .cache import CachedFunction
from .cpu_loops import compile_loop
from .kernels import Kernel, Sets
from .lanes import TILE_BITS, WIDTH

_CACHE_LINE = 64
_MASK_BITS = 64
_PREFETCH_ABOVE_ITEMS = 350_000
"""The size of a launch beyond which prefetching gains more than it costs."""

_loop = functools.cache(compile_loop)


def _compiled(function: Callable[..., Any]) -> Any:
    return CachedFunction(function, function.__name__)


@_compiled
def _counting_sort(keys: Any, starts: Any, order: Any) -> None:
    for key in keys:
        starts[key + 2] += 1
    for key in range(2, len(starts)):
        starts[key] += starts[key - 1]
    for index, key in enumerate(keys):
        order[starts[key + 1]] = index
        starts[key + 1] += 1


@_compiled
def _greedy_colours(first: Any, second: Any, used: Any, overflow: Any, colours: Any) -> None:
    """Give each pair in turn the lowest colour that is free at both of its bodies.

    `used` holds a bit for each of a body's first 64 colours. `overflow` holds how far beyond those its colours go.
    """
    for pair in range(len(first)):
        i, j = first[pair], second[pair]
        j = i if j >= len(used) else j
        free = ~(used[i] | used[j])
        if free:
            lowest = free & (~free + np.uint64(1))
            used[i] |= lowest
            used[j] |= lowest
            # The exponent of a power of two, as a float64, is the number of its bit.
            colours[pair] = (np.float64(lowest).view(np.int64) >> 52) - 1023
        else:
            overflow[i] = overflow[j] = max(overflow[i], overflow[j]) + 1
            colours[pair] = _MASK_BITS - 1 + overflow[i]


@_compiled
def _compact(slots: Any, bounds: Any, packed_bounds: Any) -> None:
    slot = 0
    for number in range(len(bounds) - 1):
        members = slots[bounds[number] : bounds[number + 1]]
        flagged = 0
        for k in range(len(members)):
            flagged += members[k]
        spare, k = -flagged % WIDTH, 0
        while spare:
            spare -= 1 - members[k]
            members[k] += (1 - members[k]) * (FILLER + 1)
            k += 1
        # Without a branch, a kept item gets its slot and its filler mark, and any other gets -1.
        for k in range(len(members)):
            keep = members[k] & 1
            members[k] = (slot + (members[k] & FILLER)) | (keep - 1)
            slot += keep
        packed_bounds[number + 1] = slot


class Cpu:
    """The `Device` that runs kernels on one core. Kernels that allow it use SIMD lanes, unless `lanes` is false."""

    name = "cpu"
    xp: Any = np
    width = WIDTH
    tile_bits = TILE_BITS

    def __init__(self, lanes: bool = True) -> None:
        tune_allocator()
        self._lanes = lanes
        self.stride = (0,) * (WIDTH if lanes else 1)

    @property
    def compile_seconds(self) -> float:
        """The time this process has spent compiling, loading, or waiting for another process to compile, in s."""
        return CachedFunction.compile_seconds

    def launch(self, kernel: Kernel, items: int | Sets, *arguments: Any) -> tuple[float, ...]:
        """Run a kernel over a number of items, or over colour sets in turn, and return its totals."""
        if isinstance(items, Sets):
            bounds, first, last, backward, _ = items
            start, stop = bounds.item(first), bounds.item(last)
        else:
            start, stop, backward = 0, items, False
        on_lanes = kernel.on_lanes and self._lanes
        streaming = on_lanes and stop - start > _PREFETCH_ABOVE_ITEMS
        loop, step = _loop(kernel, on_lanes, streaming), WIDTH if on_lanes else 1
        if kernel.then:
            return loop(bounds, first, last, -step if backward else step, *arguments)
        if backward:
            return loop(stop - step, start - step, -step, *arguments)
        return loop(start, stop, step, *arguments)

    def wait(self) -> None:
        """Return at once, because launches on the CPU are synchronous."""

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        """Return an array of zeros that starts on a cache line."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        memory = np.zeros(size + _CACHE_LINE, np.uint8)
        skip = -memory.ctypes.data % _CACHE_LINE
        return memory[skip : skip + size].view(dtype).reshape(shape)

    def to_host(self, array: Any) -> Any:
        """Return the array itself, which is already in host memory."""
        return array

    def group(self, keys: Any, count: int) -> tuple[Any, Any]:
        """Return `(order, starts)` from a counting sort of keys below `count`. See `Device.group`."""
        starts, order = np.zeros(count + 2, np.int32), np.empty(len(keys), np.int32)
        _counting_sort(keys, starts, order)
        return order, starts[:-1]

    def colour(self, first: Any, second: Any, bodies: int) -> Any:
        """Colour pairs greedily, so that no two of one colour share a body. See `Device.colour`."""
        colours = np.empty(len(first), np.int32)
        _greedy_colours(first, second, np.zeros(bodies, np.uint64), np.zeros(bodies, np.int32), colours)
        return colours

    def schedule(self, bounds: Any, parts: list[int], first: Any, second: Any, bodies: int) -> None:
        """Return None, because a small colour set costs a core nothing extra."""

    def compact(self, slots: Any, bounds: Any, packed_bounds: Any) -> None:
        """Turn flags into consecutive slots, in place, and fill each set to whole batches. See `Device.compact`."""
        _compact(slots, bounds, packed_bounds)

"""The CPU as a device: its loops, and the few primitives that are sequential here and parallel on a GPU."""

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
_CACHED_ITEMS = 350_000  # beyond this, prefetching gains more than it costs

_loop = functools.cache(compile_loop)


def _primitive(function: Callable[..., Any]) -> Any:
    return CachedFunction(function, function.__name__)


@_primitive
def _counting_sort(keys: Any, starts: Any, order: Any) -> None:
    for key in keys:
        starts[key + 2] += 1
    for key in range(2, len(starts)):
        starts[key] += starts[key - 1]
    for index, key in enumerate(keys):
        order[starts[key + 1]] = index
        starts[key + 1] += 1


@_primitive
def _greedy_colours(first: Any, second: Any, used: Any, beyond: Any, colours: Any) -> None:
    for pair in range(len(first)):
        i, j = first[pair], second[pair]
        j = i if j >= len(used) else j
        free = ~(used[i] | used[j])
        if free:
            lowest = free & (~free + np.uint64(1))
            used[i] |= lowest
            used[j] |= lowest
            colours[pair] = (np.float64(lowest).view(np.int64) >> 52) - 1023
        else:
            beyond[i] = beyond[j] = max(beyond[i], beyond[j]) + 1
            colours[pair] = _MASK_BITS - 1 + beyond[i]


@_primitive
def _compact(slots: Any, bounds: Any, packed_bounds: Any) -> None:
    slot = 0
    for number in range(len(bounds) - 1):
        members = slots[bounds[number] : bounds[number + 1]]
        wanted = 0
        for k in range(len(members)):
            wanted += members[k]
        spare, k = -wanted % WIDTH, 0
        while spare:
            spare -= 1 - members[k]
            members[k] += (1 - members[k]) * (FILLER + 1)
            k += 1
        for k in range(len(members)):
            keep = members[k] & 1
            members[k] = (slot + (members[k] & FILLER)) | (keep - 1)
            slot += keep
        packed_bounds[number + 1] = slot


class Cpu:
    """Runs kernels on one core, on SIMD lanes where a kernel allows unless `lanes` is false."""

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
        return CachedFunction.compile_seconds

    def launch(self, kernel: Kernel, items: int | Sets, *arguments: Any) -> tuple[float, ...]:
        if isinstance(items, Sets):
            bounds, first, last, backward, _ = items
            start, stop = bounds.item(first), bounds.item(last)
        else:
            start, stop, backward = 0, items, False
        on_lanes = kernel.on_lanes and self._lanes
        loop, step = _loop(kernel, on_lanes, on_lanes and stop - start > _CACHED_ITEMS), WIDTH if on_lanes else 1
        if kernel.then:
            return loop(bounds, first, last, -step if backward else step, *arguments)
        if backward:
            return loop(stop - step, start - step, -step, *arguments)
        return loop(start, stop, step, *arguments)

    def wait(self) -> None:
        pass

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        size = math.prod(shape) * np.dtype(dtype).itemsize
        memory = np.zeros(size + _CACHE_LINE, np.uint8)
        skip = -memory.ctypes.data % _CACHE_LINE
        return memory[skip : skip + size].view(dtype).reshape(shape)

    def to_host(self, array: Any) -> Any:
        return array

    def group(self, keys: Any, count: int) -> tuple[Any, Any]:
        starts, order = np.zeros(count + 2, np.int32), np.empty(len(keys), np.int32)
        _counting_sort(keys, starts, order)
        return order, starts[:-1]

    def colour(self, first: Any, second: Any, bodies: int) -> Any:
        colours = np.empty(len(first), np.int32)
        _greedy_colours(first, second, np.zeros(bodies, np.uint64), np.zeros(bodies, np.int32), colours)
        return colours

    def schedule(self, bounds: Any, parts: list[int], first: Any, second: Any, bodies: int) -> None:
        """A small set costs a core nothing."""

    def compact(self, slots: Any, bounds: Any, packed_bounds: Any) -> None:
        _compact(slots, bounds, packed_bounds)

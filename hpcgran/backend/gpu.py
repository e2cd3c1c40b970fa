"""An NVIDIA card as a device. CuPy owns the memory, and does the sorts and scans. All kernels go on one stream."""

import functools
import time
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from . import gpu_code, gpu_colours
from .gpu_buffers import DeviceBuffer
from .gpu_loops import ArgumentTypes, Mode, build_loop, flatten
from .gpu_schedule import MAX_RUN_ITEMS, LevelSchedule
from .gpu_threads import MAX_THREADS
from .kernels import Kernel, Sets, kernel
from .rows import ROW

THREADS: dict[Mode, int] = {"items": 256, "sets": MAX_RUN_ITEMS, "runs": MAX_RUN_ITEMS, "team": MAX_THREADS}
"""The threads in a block, for each kind of loop. A grid barrier costs more with more blocks, so sets get large ones."""

_MAX_TOTALS = 16
_MAX_BLOCKS = 32
"""The most blocks that are resident on one multiprocessor."""
_CACHE_SHARE = 0.7
"""The fraction of the card's L2 cache that the body rows of a tile may fill."""


class _LazyTotals(Sequence[float]):
    """A launch's totals, which stay on the device until they are read, so that the host can queue more work."""

    def __init__(self, values: Any) -> None:
        self._values = values

    @functools.cached_property
    def _on_host(self) -> list[float]:
        return self._values.tolist()

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Any) -> Any:
        return self._on_host[index]


@kernel()
def _assign_slots(k: int, slots: Any, ends: Any, bounds: Any, packed_bounds: Any) -> None:
    """Turn flags into slots, and set bounds into packed bounds, given the inclusive scan `ends` of the flags."""
    if k < len(slots):
        slots[k] = ends[k] - 1 if slots[k] > 0 else -1
    if k < len(bounds):
        packed_bounds[k] = ends[bounds[k] - 1] if bounds[k] else 0


@functools.cache
def _load_loop(card: int, kernel: Kernel, mode: Mode, kinds: ArgumentTypes) -> tuple[Any, int]:
    """Load a kernel's loop on a card. Return it, and the number of its blocks that can be resident at once."""
    started, device = time.perf_counter(), cupy.cuda.Device(card)
    capability = divmod(int(device.compute_capability), 10)
    module = cupy.cuda.Module()
    module.load(gpu_code.machine_code(*build_loop(kernel, mode, kinds), capability, THREADS[mode]))
    function = module.get_function(gpu_code.ENTRY)
    blocks = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(function.ptr, THREADS[mode], 0)
    Gpu.compile_seconds += time.perf_counter() - started
    return function, min(blocks, _MAX_BLOCKS) * device.attributes["MultiProcessorCount"]


class Gpu:
    """The `Device` that runs kernels on an NVIDIA card. It also serves as the decomposition's `ArrayMemory`."""

    name = "gpu"
    xp: Any = cupy
    width = 1
    stride = (0,)
    compile_seconds = 0.0
    asynchronous = True
    """A launch returns before its work is done."""

    def __init__(self, card: int = 0, cuda_aware: bool = False) -> None:
        """Make a visible card the current one. With `cuda_aware`, MPI is given buffers in device memory."""
        self._card, self._cuda_aware, device = card, cuda_aware, cupy.cuda.Device(card)
        device.use()
        rows = _CACHE_SHARE * device.attributes["L2CacheSize"] / (4 * ROW)
        self.tile_bits = max(int(rows).bit_length() - 1, 0)
        self._counters = cupy.zeros(2, "int64")
        self._partials = cupy.empty(_MAX_TOTALS * _MAX_BLOCKS * device.attributes["MultiProcessorCount"])

    def launch(self, kernel: Kernel, items: int | Sets, *arguments: Any) -> Sequence[float]:
        """Queue a kernel over a number of items, or over colour sets in turn. Reading its totals waits for it."""
        assert len(kernel.totals) <= _MAX_TOTALS
        if isinstance(items, Sets):
            bounds, first, last, backward, schedule = items
            mode: Mode = "runs" if schedule else "sets"
            arguments = (*arguments, schedule.runs) if schedule else arguments
        else:
            mode, bounds, first, last, backward = "team" if kernel.team else "items", self._counters, 0, items, False
        if first == last:
            return (0.0,) * len(kernel.totals)
        totals = cupy.empty(len(kernel.totals)) if kernel.totals else self._partials
        span = (last - 1, first - 1, -1) if backward else (first, last, 1)
        flat = [*map(np.int64, span), bounds, self._counters, self._partials, totals]
        function, blocks = _load_loop(self._card, kernel, mode, flatten(arguments, flat))
        if not isinstance(items, Sets):
            blocks = min(blocks, -(-last // THREADS[mode]))
        function((blocks,), (THREADS[mode],), flat, enable_cooperative_groups=isinstance(items, Sets))
        return _LazyTotals(totals) if kernel.totals else ()

    def free_bytes(self) -> int:
        """Return the card's free memory in bytes, including what CuPy's pool holds unused."""
        return cupy.cuda.Device(self._card).mem_info[0] + cupy.get_default_memory_pool().free_bytes()

    def wait(self) -> None:
        """Block until all the work on the stream has finished."""
        cupy.cuda.get_current_stream().synchronize()

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        """Return an array of zeros in device memory."""
        return cupy.zeros(shape, dtype)

    def to_host(self, array: Any) -> Any:
        """Return a NumPy copy of a device array, once the queued work has finished."""
        return array.get()

    def message_buffer(self, rows: Any, shape: tuple[int, ...], dtype: Any) -> DeviceBuffer:
        """Return an MPI buffer for the given row indices of arrays whose rows have this shape and type."""
        return DeviceBuffer(rows, shape, dtype, self._cuda_aware)

    def group(self, keys: Any, count: int) -> tuple[Any, Any]:
        """Return `(order, starts)` from a stable sort of keys below `count`. See `Device.group`."""
        if not len(keys):
            return cupy.zeros(0, "int32"), cupy.zeros(count + 1, "int32")
        keys = keys.astype("int32", copy=False)  # A radix sort then takes half as many passes.
        order = cupy.argsort(keys, kind="stable")
        starts = cupy.searchsorted(keys.take(order), cupy.arange(count + 1, dtype="int32"))
        return order.astype("int32"), starts.astype("int32")

    def colour(self, first: Any, second: Any, bodies: int) -> Any:
        """Colour pairs in parallel, so that no two of one colour share a body. See `Device.colour`."""
        return gpu_colours.colour(self, first, second, bodies)

    def schedule(self, bounds: Any, parts: list[int], first: Any, second: Any, bodies: int) -> LevelSchedule:
        """Return a schedule that merges small colour sets, to save barriers. See `Device.schedule`."""
        return LevelSchedule(self, bounds, parts, first, second, bodies)

    def compact(self, slots: Any, bounds: Any, packed_bounds: Any) -> None:
        """Turn flags into consecutive slots, in place, by a prefix sum. See `Device.compact`."""
        ends = cupy.cumsum(slots, dtype="int32") if len(slots) else slots
        self.launch(_assign_slots, max(len(slots), len(bounds)), slots, ends, bounds, packed_bounds)

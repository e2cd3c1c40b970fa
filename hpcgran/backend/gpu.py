"""An NVIDIA card as a device. CuPy owns the memory, and sorts and scans; kernels are queued on one stream."""

import functools
import time
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from . import gpu_code, gpu_colours
from .gpu_loops import Form, Mode, build_loop, flatten
from .gpu_parcels import DeviceBuffer
from .gpu_schedule import LONGEST, SetSchedule
from .gpu_threads import MOST_THREADS
from .kernels import Kernel, Sets, kernel
from .rows import ROW

THREADS: dict[Mode, int] = {"items": 256, "sets": LONGEST, "runs": LONGEST, "team": MOST_THREADS}
"""In a block. A barrier costs more with more blocks, so sets get larger ones."""

_MOST_TOTALS = 16
_MOST_BLOCKS = 32  # that a multiprocessor holds
_CACHE_SHARE = 0.7  # of the card's L2 cache, for the body rows of a tile


class _Totals(Sequence[float]):
    """They stay on the device until they are read, so the host can queue more work meanwhile."""

    def __init__(self, values: Any) -> None:
        self._values = values

    @functools.cached_property
    def _read(self) -> list[float]:
        return self._values.tolist()

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Any) -> Any:
        return self._read[index]


@kernel()
def _assign_slots(k: int, slots: Any, ends: Any, bounds: Any, packed_bounds: Any) -> None:
    if k < len(slots):
        slots[k] = ends[k] - 1 if slots[k] > 0 else -1
    if k < len(bounds):
        packed_bounds[k] = ends[bounds[k] - 1] if bounds[k] else 0


@functools.cache
def _load(card: int, kernel: Kernel, mode: Mode, form: Form) -> tuple[Any, int]:
    """A loop on a card, and how many of its blocks the card holds at once."""
    started, device = time.perf_counter(), cupy.cuda.Device(card)
    capability = divmod(int(device.compute_capability), 10)
    module = cupy.cuda.Module()
    module.load(gpu_code.machine_code(*build_loop(kernel, mode, form), capability, THREADS[mode]))
    function = module.get_function(gpu_code.ENTRY)
    blocks = cupy.cuda.driver.occupancyMaxActiveBlocksPerMultiprocessor(function.ptr, THREADS[mode], 0)
    Gpu.compile_seconds += time.perf_counter() - started
    return function, min(blocks, _MOST_BLOCKS) * device.attributes["MultiProcessorCount"]


class Gpu:
    """Makes one of the visible cards this process's own."""

    name = "gpu"
    xp: Any = cupy
    width = 1
    stride = (0,)
    compile_seconds = 0.0
    queued = True
    """A launch returns before its work is done."""

    def __init__(self, card: int = 0, direct: bool = False) -> None:
        """With `direct`, MPI is given device buffers."""
        self._card, self._direct, device = card, direct, cupy.cuda.Device(card)
        device.use()
        rows = _CACHE_SHARE * device.attributes["L2CacheSize"] / (4 * ROW)
        self.tile_bits = max(int(rows).bit_length() - 1, 0)
        self._counters = cupy.zeros(2, "int64")
        self._partials = cupy.empty(_MOST_TOTALS * _MOST_BLOCKS * device.attributes["MultiProcessorCount"])

    def launch(self, kernel: Kernel, items: int | Sets, *arguments: Any) -> Sequence[float]:
        assert len(kernel.totals) <= _MOST_TOTALS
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
        function, blocks = _load(self._card, kernel, mode, flatten(arguments, flat))
        if not isinstance(items, Sets):
            blocks = min(blocks, -(-last // THREADS[mode]))
        function((blocks,), (THREADS[mode],), flat, enable_cooperative_groups=isinstance(items, Sets))
        return _Totals(totals) if kernel.totals else ()

    def free_bytes(self) -> int:
        return cupy.cuda.Device(self._card).mem_info[0] + cupy.get_default_memory_pool().free_bytes()

    def wait(self) -> None:
        cupy.cuda.get_current_stream().synchronize()

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return cupy.zeros(shape, dtype)

    def to_host(self, array: Any) -> Any:
        return array.get()

    def parcel(self, rows: Any, shape: tuple[int, ...], dtype: Any) -> DeviceBuffer:
        return DeviceBuffer(rows, shape, dtype, self._direct)

    def group(self, keys: Any, count: int) -> tuple[Any, Any]:
        if not len(keys):
            return cupy.zeros(0, "int32"), cupy.zeros(count + 1, "int32")
        keys = keys.astype("int32", copy=False)  # half the passes of a radix sort
        order = cupy.argsort(keys, kind="stable")
        starts = cupy.searchsorted(keys.take(order), cupy.arange(count + 1, dtype="int32"))
        return order.astype("int32"), starts.astype("int32")

    def colour(self, first: Any, second: Any, bodies: int) -> Any:
        return gpu_colours.colour(self, first, second, bodies)

    def schedule(self, bounds: Any, parts: list[int], first: Any, second: Any, bodies: int) -> SetSchedule:
        return SetSchedule(self, bounds, parts, first, second, bodies)

    def compact(self, slots: Any, bounds: Any, packed_bounds: Any) -> None:
        ends = cupy.cumsum(slots, dtype="int32") if len(slots) else slots
        self.launch(_assign_slots, max(len(slots), len(bounds)), slots, ends, bounds, packed_bounds)

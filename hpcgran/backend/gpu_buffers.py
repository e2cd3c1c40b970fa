"""Buffers that carry rows of a device array to or from MPI."""

from typing import Any

import cupy
import cupyx


class DeviceBuffer:
    """The decomposition's `MessageBuffer` for chosen rows of arrays on a GPU.

    MPI reads or writes `buffer`, which is in device memory if MPI is CUDA-aware, and otherwise in pinned host memory.
    All work is queued on one stream, so once `wait` returns, the earlier uses of every buffer have ended too.
    """

    def __init__(self, rows: Any, shape: tuple[int, ...], dtype: Any, cuda_aware: bool) -> None:
        self._rows, self._packed = rows, cupy.empty((len(rows), *shape), dtype)
        self._staged = not cuda_aware and len(rows) > 0
        self.buffer = cupyx.empty_pinned(self._packed.shape, dtype) if self._staged else self._packed
        self._ready = cupy.cuda.Event(disable_timing=True)

    def pack(self, array: Any) -> None:
        """Queue a copy of the chosen rows of `array` into the buffer."""
        if len(self._rows):
            array.take(self._rows, axis=0, out=self._packed)
        if self._staged:
            self._packed.get(out=self.buffer, blocking=False)
        self._ready.record()

    def wait(self) -> None:
        """Block until `pack` has finished, without waiting for the work that was queued after it."""
        self._ready.synchronize()

    def unpack(self, array: Any) -> None:
        """Queue a copy of the buffer over the chosen rows of `array`."""
        if self._staged:
            self._packed.set(self.buffer)
        if len(self._rows):
            array[self._rows] = self._packed

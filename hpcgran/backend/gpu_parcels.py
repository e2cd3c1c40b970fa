"""Rows of a device array on their way to or from MPI."""

from typing import Any

import cupy
import cupyx


class DeviceBuffer:
    """MPI reads or writes `buffer`: on the device if it is `direct`, and otherwise in pinned host memory.

    All work is queued on the one stream. So once `wait` returns, earlier uses of every buffer have ended too.
    """

    def __init__(self, rows: Any, shape: tuple[int, ...], dtype: Any, direct: bool) -> None:
        self._rows, self._packed = rows, cupy.empty((len(rows), *shape), dtype)
        self._staged = not direct and len(rows) > 0
        self.buffer = cupyx.empty_pinned(self._packed.shape, dtype) if self._staged else self._packed
        self._ready = cupy.cuda.Event(disable_timing=True)

    def pack(self, array: Any) -> None:
        if len(self._rows):
            array.take(self._rows, axis=0, out=self._packed)
        if self._staged:
            self._packed.get(out=self.buffer, blocking=False)
        self._ready.record()

    def wait(self) -> None:
        """For `pack`, but not for the work that was queued after it."""
        self._ready.synchronize()

    def unpack(self, array: Any) -> None:
        if self._staged:
            self._packed.set(self.buffer)
        if len(self._rows):
            array[self._rows] = self._packed

"""The memory in which arrays over bodies live. It is the host's, unless `World.use_memory` selects another."""

from typing import Any, Protocol

import numpy as np


class MessageBuffer(Protocol):
    """A buffer that carries chosen rows of an array to or from MPI."""

    buffer: Any
    """The contiguous array that MPI reads or writes."""

    def pack(self, array: Any) -> None:
        """Start to copy the chosen rows of `array` into the buffer."""

    def wait(self) -> None:
        """Block until the copy that `pack` started has finished."""

    def unpack(self, array: Any) -> None:
        """Copy the buffer over the chosen rows of `array`."""


class ArrayMemory(Protocol):
    """A memory space for arrays, such as the host's or a GPU's."""

    xp: Any
    """The module that makes arrays in this memory, with the interface of NumPy."""
    asynchronous: bool
    """Whether work on arrays goes on after the call that asked for it has returned."""

    def to_host(self, array: Any) -> Any:
        """Return an array as a NumPy array, which may or may not be a copy."""

    def message_buffer(self, rows: Any, shape: tuple[int, ...], dtype: Any) -> MessageBuffer:
        """Return a buffer for the given row indices of arrays whose rows have this shape and type."""


class _HostBuffer:
    """The `MessageBuffer` for NumPy arrays."""

    def __init__(self, rows: Any, shape: tuple[int, ...], dtype: Any) -> None:
        self._rows, self.buffer = rows, np.empty((len(rows), *shape), dtype)
        self._whole_row = np.dtype((np.void, np.empty(shape, dtype).nbytes))  # NumPy scatters whole rows faster.
        self._whole_rows = self.buffer.view(self._whole_row)

    def pack(self, array: Any) -> None:
        if len(self._rows):
            array.take(self._rows, 0, self.buffer, "clip")

    def wait(self) -> None:
        """Return at once, because `pack` is synchronous."""

    def unpack(self, array: Any) -> None:
        if len(self._rows):
            array.view(self._whole_row).put(self._rows, self._whole_rows)


class HostMemory:
    """The `ArrayMemory` of NumPy arrays."""

    xp: Any = np
    asynchronous = False

    def to_host(self, array: Any) -> Any:
        """Return the array itself, which is already in host memory."""
        return array

    def message_buffer(self, rows: Any, shape: tuple[int, ...], dtype: Any) -> MessageBuffer:
        """Return a buffer for the given row indices of arrays whose rows have this shape and type."""
        return _HostBuffer(rows, shape, dtype)

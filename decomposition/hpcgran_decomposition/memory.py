"""Where the arrays live. It is the host's memory, unless a program gives its `World` another."""

from typing import Any, Protocol

import numpy as np


class MessageBuffer(Protocol):
    """Chosen rows of an array, on their way to or from MPI."""

    buffer: Any
    """What MPI reads or writes."""

    def pack(self, array: Any) -> None:
        """Begin to copy the rows into the buffer."""

    def wait(self) -> None:
        """Return when that is done."""

    def unpack(self, array: Any) -> None:
        """Copy the buffer over the rows."""


class ArrayMemory(Protocol):
    xp: Any
    """A module like NumPy."""
    queued: bool
    """Whether work on arrays goes on after the call that asked for it has returned."""

    def to_host(self, array: Any) -> Any: ...

    def parcel(self, rows: Any, shape: tuple[int, ...], dtype: Any) -> MessageBuffer:
        """For arrays in which each row has this shape and type."""


class _HostParcel:
    def __init__(self, rows: Any, shape: tuple[int, ...], dtype: Any) -> None:
        self._rows, self.buffer = rows, np.empty((len(rows), *shape), dtype)
        self._whole_row = np.dtype((np.void, np.empty(shape, dtype).nbytes))  # numpy scatters these faster
        self._whole_rows = self.buffer.view(self._whole_row)

    def pack(self, array: Any) -> None:
        if len(self._rows):
            array.take(self._rows, 0, self.buffer, "clip")

    def wait(self) -> None:
        pass

    def unpack(self, array: Any) -> None:
        if len(self._rows):
            array.view(self._whole_row).put(self._rows, self._whole_rows)


class Host:
    xp: Any = np
    queued = False

    def to_host(self, array: Any) -> Any:
        return array

    def parcel(self, rows: Any, shape: tuple[int, ...], dtype: Any) -> MessageBuffer:
        return _HostParcel(rows, shape, dtype)

"""The interface between the rest of the program and the CPU or GPU that it computes on."""

from collections.abc import Sequence
from typing import Any, Protocol

from .kernels import Kernel, Sets, SetSchedule


class Device(Protocol):
    """A processor that holds arrays and runs kernels. None of its methods is collective."""

    name: str
    """The kind of device, "cpu" or "gpu"."""
    xp: Any
    """The array module for this device's memory, NumPy or CuPy."""
    width: int
    """The number of items in a batch, which is the SIMD width on the CPU and 1 on a GPU."""
    tile_bits: int
    """The base-2 logarithm of the bodies in a tile, whose contacts are swept together to keep their rows in cache."""

    @property
    def stride(self) -> tuple[int, ...]:
        """A tuple as long as a batch, which a scalar kernel passes to `batch_from` to scan consecutive values."""

    @property
    def compile_seconds(self) -> float:
        """The time this process has spent compiling, loading, or waiting for another process to compile, in s."""

    def launch(self, kernel: Kernel, items: int | Sets, *arguments: Any) -> Sequence[float]:
        """Run a kernel over a number of independent items, or over one colour set after another.

        Return the kernel's totals. On a GPU the launch is asynchronous, and reading a total waits for it.
        """

    def wait(self) -> None:
        """Block until all launched kernels have finished."""

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        """Return an array of zeros that starts on a cache line, so that no batch or body row straddles two lines."""

    def to_host(self, array: Any) -> Any:
        """Return a device array as a NumPy array, which may or may not be a copy."""

    def group(self, keys: Any, count: int) -> tuple[Any, Any]:
        """Sort integer keys below `count` stably, and return the int32 arrays `(order, starts)`.

        The items with key k are `order[starts[k]:starts[k + 1]]`.
        """

    def colour(self, first: Any, second: Any, bodies: int) -> Any:
        """Return a small int32 colour for each pair of bodies, such that no two pairs of one colour share a body.

        A second index of `bodies` or more, such as a wall's, does not count as a shared body.
        """

    def schedule(self, bounds: Any, parts: list[int], first: Any, second: Any, bodies: int) -> SetSchedule | None:
        """Return a faster schedule for colour sets that gives the same result, or None if the device needs none.

        `bounds` delimits the sets, and `first` and `second` hold each item's bodies. Launches may start and stop only
        at the set numbers in `parts`. Call the schedule's `update` whenever the arrays have changed.
        """

    def compact(self, slots: Any, bounds: Any, packed_bounds: Any) -> None:
        """Turn flags of 1 and 0 into consecutive slots and -1, in place, as a stream compaction does.

        `bounds` delimits the colour sets before compaction, and `packed_bounds` receives their bounds after it.
        Unflagged items are also kept where they fill a set's last batch, and `was_flagged` tells them apart.
        """

"""What the rest of the program may ask of a device."""

from collections.abc import Sequence
from typing import Any, Protocol

from .kernels import Kernel, Sets


class Device(Protocol):
    name: str
    xp: Any
    """NumPy, or CuPy."""
    width: int
    """Items in a batch."""
    tile_bits: int
    """The contacts of 2 ** tile_bits bodies are swept together, so that their rows stay in cache."""

    @property
    def stride(self) -> tuple[int, ...]:
        """For kernels that scan runs of values."""

    @property
    def compile_seconds(self) -> float:
        """Spent by this process in compiling, loading, or waiting for another process to compile."""

    def launch(self, kernel: Kernel, items: int | Sets, *arguments: Any) -> Sequence[float]:
        """Run `kernel` for a count of independent items, or set after set. Reading its totals waits for it."""

    def wait(self) -> None:
        """Return when all that was launched is done."""

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        """An array that starts on a cache line, so that no batch or body row straddles two."""

    def to_host(self, array: Any) -> Any:
        """As a NumPy array, which may or may not be a copy."""

    def group(self, keys: Any, count: int) -> tuple[Any, Any]:
        """A stable sort of keys below `count`: key k's items are order[starts[k]:starts[k + 1]]."""

    def colour(self, first: Any, second: Any, bodies: int) -> Any:
        """A small number for each pair, never the same for two that share a body below `bodies`."""

    def schedule(self, bounds: Any, parts: list[int], first: Any, second: Any, bodies: int) -> Any:
        """None, or a quicker way through sets of pairs of bodies that gives the same result.

        Launches start and stop at `parts`. Call its `update` whenever the arrays have changed.
        """

    def compact(self, slots: Any, bounds: Any, packed_bounds: Any) -> None:
        """Turn flags of 1 and 0 into consecutive slots and -1, in place, and give each set its new bounds.

        Unflagged items are kept too where they fill a set's last batch, and `was_flagged` tells them apart.
        """

"""Sums of rows by key, taken in a fixed order so that they repeat bit for bit."""

from typing import Any

import numpy as np

from hpcgran.backend import Device, kernel
from hpcgran.state import Array

_CHUNK = 128
"""The most rows that one thread sums. The host adds up the chunks."""


@kernel()
def _sum_chunk(chunk: int, bounds: Array, order: Array, rows: Array, start: int, out: Array) -> None:
    for column in range(out.shape[1]):
        out[chunk, column] = 0.0
    for k in range(bounds[chunk], bounds[chunk + 1]):
        for column in range(out.shape[1]):
            out[chunk, column] += rows[order[k], start + column]


class SegmentedSum:
    """A plan for summing the rows that share a key, which can be applied to many arrays. It is not collective.

    `keys` holds an integer from 0 to `count` for each row. Rows whose key equals `count` are left out.
    """

    def __init__(self, device: Device, keys: Array, count: int) -> None:
        self._device = device
        self._order, starts = device.group(keys, count + 1)
        starts = device.to_host(starts)[:-1]
        self.present = (starts[1:] > starts[:-1]).nonzero()[0]
        """The keys that at least one row has, ascending, on the host."""
        bounds = np.array(sorted({*starts.tolist(), *range(0, starts[-1], _CHUNK)}))
        self._bounds, self._first_chunks = device.xp.asarray(bounds), bounds.searchsorted(starts[self.present])

    def totals(self, rows: Array, start: int, width: int) -> Any:
        """Return each present key's sum of `width` columns from `start`, (present, width) float64, on the host."""
        out = self._device.xp.empty((len(self._bounds) - 1, width))
        self._device.launch(_sum_chunk, len(out), self._bounds, self._order, rows, start, out)
        return np.add.reduceat(self._device.to_host(out), self._first_chunks) if len(out) else np.zeros((0, width))

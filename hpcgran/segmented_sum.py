"""Sums of rows by a key, in a fixed order, and with no thread given more than a short run."""

from typing import Any

import numpy as np

from hpcgran.backend import Device, kernel
from hpcgran.state import Array

_CHUNK = 128


@kernel()
def _sum_chunk(chunk: int, bounds: Array, order: Array, rows: Array, start: int, out: Array) -> None:
    for column in range(out.shape[1]):
        out[chunk, column] = 0.0
    for k in range(bounds[chunk], bounds[chunk + 1]):
        for column in range(out.shape[1]):
            out[chunk, column] += rows[order[k], start + column]


class SegmentedSum:
    """For rows with these keys. Those with a key of `count` are left out."""

    def __init__(self, device: Device, keys: Array, count: int) -> None:
        self._device, (self._order, starts) = device, device.group(keys, count + 1)
        starts = device.to_host(starts)[:-1]
        self.present = (starts[1:] > starts[:-1]).nonzero()[0]
        """The keys that some row has."""
        bounds = np.array(sorted({*starts.tolist(), *range(0, starts[-1], _CHUNK)}))
        self._bounds, self._firsts = device.xp.asarray(bounds), bounds.searchsorted(starts[self.present])

    def totals(self, rows: Array, start: int, width: int) -> Any:
        """(present, width) float64 on the host, of the columns from `start`."""
        out = self._device.xp.empty((len(self._bounds) - 1, width))
        self._device.launch(_sum_chunk, len(out), self._bounds, self._order, rows, start, out)
        return np.add.reduceat(self._device.to_host(out), self._firsts) if len(out) else np.zeros((0, width))

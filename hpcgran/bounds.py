"""The box around points that are spread over ranks."""

import math
from typing import TYPE_CHECKING, Any

from hpcgran.backend import Device, kernel
from hpcgran.state import Array

if TYPE_CHECKING:
    from hpcgran_decomposition import World


@kernel(totals=("max",) * 6)
def spread(i: int, position: Array, centre: tuple[float, float, float]) -> tuple[float, ...]:
    """How far the points reach from `centre`: down each axis, then up."""
    x, y, z = position[i, 0] - centre[0], position[i, 1] - centre[1], position[i, 2] - centre[2]
    return -x, -y, -z, x, y, z


def bounding_box(device: Device, world: "World", position: Array) -> tuple[Any, Any]:
    """The low and high corners, on the host; infinite and inside out if there are no points. Collective."""
    ends = [-math.inf] * 6
    if len(position):
        x, y, z = position[0].tolist()
        reach = device.launch(spread, len(position), position, (x, y, z))
        ends = [start + length for start, length in zip((-x, -y, -z, x, y, z), reach, strict=True)]
    low, high = world.max(ends).reshape(2, 3)
    return -low, high

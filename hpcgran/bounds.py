"""The bounding box of points that are distributed over ranks."""

import math
from typing import TYPE_CHECKING, Any

from hpcgran.backend import Device, kernel
from hpcgran.state import Array

if TYPE_CHECKING:  # Importing it at run time would start MPI.
    from hpcgran_decomposition import World


@kernel(totals=("max",) * 6)
def extent_from(i: int, position: Array, centre: tuple[float, float, float]) -> tuple[float, ...]:
    """Find how far the points extend from `centre`, along -x, -y and -z and then along x, y and z."""
    x, y, z = position[i, 0] - centre[0], position[i, 1] - centre[1], position[i, 2] - centre[2]
    return -x, -y, -z, x, y, z


def bounding_box(device: Device, world: "World", position: Array) -> tuple[Any, Any]:
    """Return the low and high corners of the box around all ranks' (n, 3) points, as host arrays. Collective.

    If no rank has a point, the low corner is +inf and the high one is -inf.
    """
    ends = [-math.inf] * 6
    if len(position):
        x, y, z = position[0].tolist()
        reach = device.launch(extent_from, len(position), position, (x, y, z))
        ends = [start + length for start, length in zip((-x, -y, -z, x, y, z), reach, strict=True)]
    low, high = world.max(ends).reshape(2, 3)
    return -low, high

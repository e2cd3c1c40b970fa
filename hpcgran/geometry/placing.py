"""The surfaces of a frame's bodies in the world frame, for pictures and output files. Plain spheres have none."""

from typing import Any

import numpy as np

from .catalogue import Catalogue
from .rotations import rotate
from .surfaces import Surface


def count_triangles(catalogue: Catalogue, shape: Any) -> int:
    """Return the number of triangles that `body_surfaces` makes for bodies whose kinds are the (n,) array `shape`."""
    counts = zip(catalogue.kinds, np.bincount(shape).tolist(), strict=False)
    return sum(count * len(kind.surface.triangles) for kind, count in counts if count and kind.solid)


def body_surfaces(catalogue: Catalogue, frame: Any) -> tuple[Surface, Any]:
    """Return the triangles of all of a frame's shaped bodies, and the frame's row for each triangle."""
    parts, owners, order = [], [np.zeros(0, int)], np.argsort(frame.shape, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(frame.shape[order])) + 1):
        if len(rows) and (kind := catalogue.kinds[frame.shape[rows[0]]]).solid:
            points, triangles = kind.surface
            axes = rotate(frame.orientation[rows, None], np.eye(3)) * frame.radius[rows, None, None]
            numbers = triangles + len(points) * np.arange(len(rows))[:, None, None]
            parts.append(Surface((points @ axes + frame.position[rows, None]).reshape(-1, 3), numbers.reshape(-1, 3)))
            owners.append(np.repeat(rows, len(triangles)))
    return Surface.joined(parts), np.concatenate(owners)

"""The surfaces of a frame's bodies, where they are. Plain spheres have none."""

from typing import Any

import numpy as np

from .catalogue import Catalogue
from .rotations import rotate
from .surfaces import Surface


def count_triangles(catalogue: Catalogue, shape: Any) -> int:
    counts = enumerate(np.bincount(shape).tolist())
    return sum(
        count * len(catalogue.kinds[k].surface.triangles) for k, count in counts if count and catalogue.kinds[k].solid
    )


def body_surfaces(catalogue: Catalogue, frame: Any) -> tuple[Surface, Any]:
    """And the frame's row for each triangle."""
    parts, owners, order = [], [np.zeros(0, int)], np.argsort(frame.shape, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(frame.shape[order])) + 1):
        if len(rows) and (kind := catalogue.kinds[frame.shape[rows[0]]]).solid:
            points, triangles = kind.surface
            axes = rotate(frame.orientation[rows, None], np.eye(3)) * frame.radius[rows, None, None]
            numbers = triangles + len(points) * np.arange(len(rows))[:, None, None]
            parts.append(Surface((points @ axes + frame.position[rows, None]).reshape(-1, 3), numbers.reshape(-1, 3)))
            owners.append(np.repeat(rows, len(triangles)))
    return Surface.joined(parts), np.concatenate(owners)

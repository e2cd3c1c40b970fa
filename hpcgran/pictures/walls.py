"""A scene's walls as triangles for drawing, at their positions at a given time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcgran.geometry.walls import wall_surface
from hpcgran.scene import Plane, Scene

_QUAD_BUDGET = 20_000  # A revolved wall with a long profile gets fewer sides, to stay near this many quadrilaterals.


def _moved(scene: Scene, index: int, points: Any, time: float) -> Any:
    """Return where the prescribed motion of wall `index` has carried its (n, 3) points at `time`."""
    if not scene.walls[index].motion:
        return points
    # Imported here so that drawing fixed walls does not start MPI.
    from hpcgran.model.prescribed_motion import WallMotion

    return WallMotion(scene, index).transform(points, time)


def curved_walls(scene: Scene, time: float) -> Iterator[Any]:
    """Yield the triangles of each wall that is not a plane, as (n, 3, 3) corners in world coordinates at `time`."""
    for index, wall in enumerate(scene.walls):
        if not isinstance(wall, Plane):
            sides = int(np.clip(_QUAD_BUDGET // len(getattr(wall, "profile", "-")), 24, 240))
            corners = wall_surface(wall, None, None, sides).corners
            yield _moved(scene, index, corners.reshape(-1, 3), time).reshape(-1, 3, 3)


def planes(scene: Scene, time: float, low: Any, high: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each plane wall at `time`: its (n, 3, 3) triangles around the box from `low` to `high`, and its normal."""
    for index, wall in enumerate(scene.walls):
        if isinstance(wall, Plane):
            point, tip = _moved(scene, index, np.array([wall.point, np.add(wall.point, wall.unit_normal)]), time)
            moved = wall.model_copy(update={"point": tuple(point), "normal": tuple(tip - point)})
            yield wall_surface(moved, low, high).corners, tip - point


def clipped(corners: Any, heights: Any) -> Any:
    """Return the parts of (n, 3, 3) triangles below a plane, given their corners' (n, 3) `heights` above it."""
    below = (heights < 0).sum(axis=1)
    crossing = np.flatnonzero(below % 3)
    # The corners are ordered so that `a` is the one that is alone on its side.
    order = np.argsort(heights[crossing], axis=1)
    order = np.where(below[crossing, None] == 1, order, order[:, ::-1])
    (a, b, c), h = corners[crossing[:, None], order].transpose(1, 0, 2), heights[crossing[:, None], order]
    ab, ac = (a + (end - a) * (h[:, :1] / (h[:, :1] - h[:, k, None])) for k, end in ((1, b), (2, c)))
    tip = below[crossing] == 1
    pieces = np.stack([a, ab, ac], axis=1)[tip], np.stack([ab, b, c], axis=1)[~tip], np.stack([ab, c, ac], axis=1)[~tip]
    return np.vstack([corners[below == 3], *pieces])

"""A scene's walls as triangles, wherever they are at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcgran.geometry.walls import wall_surface
from hpcgran.scene import Plane, Scene

_QUADS = 20_000  # in a revolved wall, at which its circles begin to get fewer sides


def _placed(scene: Scene, number: int, points: Any, time: float) -> Any:
    if not scene.walls[number].motion:
        return points
    from hpcgran.model.prescribed_motion import Drive

    return Drive(scene, number).placed(points, time)


def curved_walls(scene: Scene, time: float) -> Iterator[Any]:
    """The (n, 3, 3) corners of each wall that is not a plane."""
    for number, wall in enumerate(scene.walls):
        if not isinstance(wall, Plane):
            sides = int(np.clip(_QUADS // len(getattr(wall, "profile", "-")), 24, 240))
            corners = wall_surface(wall, None, None, sides).corners
            yield _placed(scene, number, corners.reshape(-1, 3), time).reshape(-1, 3, 3)


def planes(scene: Scene, time: float, low: Any, high: Any) -> Iterator[tuple[Any, Any]]:
    """Each plane's corners where it passes a box, and its normal."""
    for number, wall in enumerate(scene.walls):
        if isinstance(wall, Plane):
            point, tip = _placed(scene, number, np.array([wall.point, np.add(wall.point, wall.unit_normal)]), time)
            moved = wall.model_copy(update={"point": tuple(point), "normal": tuple(tip - point)})
            yield wall_surface(moved, low, high).corners, tip - point


def clipped(corners: Any, heights: Any) -> Any:
    """The parts of (n, 3, 3) triangles in which a height, given at their corners, is below zero."""
    below = (heights < 0).sum(axis=1)
    crossing = np.flatnonzero(below % 3)
    order = np.argsort(heights[crossing], axis=1)
    order = np.where(below[crossing, None] == 1, order, order[:, ::-1])  # the corner that is alone on its side first
    (a, b, c), h = corners[crossing[:, None], order].transpose(1, 0, 2), heights[crossing[:, None], order]
    ab, ac = (a + (end - a) * (h[:, :1] / (h[:, :1] - h[:, k, None])) for k, end in ((1, b), (2, c)))
    tip = below[crossing] == 1
    pieces = np.stack([a, ab, ac], axis=1)[tip], np.stack([ab, b, c], axis=1)[~tip], np.stack([ab, c, ac], axis=1)[~tip]
    return np.vstack([corners[below == 3], *pieces])

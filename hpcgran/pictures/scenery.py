"""A scene's walls as triangles, wherever they are at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from hpcgran.geometry.walls import wall_surface
from hpcgran.scene import Plane, Scene, Wall

_QUADS = 20_000  # in a revolved wall, at which its circles begin to get fewer sides


def _triangles(wall: Wall, low: Any, high: Any) -> Any:
    sides = int(np.clip(_QUADS // len(getattr(wall, "profile", "-")), 24, 240))
    return wall_surface(wall, low, high, sides).corners


def walls_at(scene: Scene, time: float, low: Any, high: Any) -> Iterator[tuple[Any, Any]]:
    """Each wall's (n, 3, 3) corners, and its normal if it is a plane. That is shown where it passes a box."""
    for number, wall in enumerate(scene.walls):
        corners, ray = _triangles(wall, low, high), np.array([(0, 0, 0), getattr(wall, "normal", (0, 0, 0))], float)
        if wall.motion:
            from hpcgran.engine.drives import Drive

            drive = Drive(scene, number)
            corners, ray = drive.placed(corners.reshape(-1, 3), time).reshape(-1, 3, 3), drive.placed(ray, time)
        yield corners, ray[1] - ray[0] if isinstance(wall, Plane) else None

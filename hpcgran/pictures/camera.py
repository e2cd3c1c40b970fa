"""What is in view, and where it falls in the picture."""

import math
from typing import Any

import numpy as np

from hpcgran.io.frames import Frame
from hpcgran.io.vtkhdf import surface
from hpcgran.scene import Plane, Scene

_TURN = math.radians(25)  # between the line of sight and the cut, so that the cut is seen at a slant


class Camera:
    """It looks from `azimuth` and `elevation`, in degrees, at the revolved walls and the box from `low` to `high`."""

    def __init__(
        self, scene: Scene, low: Any, high: Any, cut: str, azimuth: float, elevation: float, size: int
    ) -> None:
        self._scene, self._cut = scene, cut
        walls = [*scene.walls, *scene.gates]
        round_ = [surface(wall, low, high).reshape(-1, 3) for wall in walls if not isinstance(wall, Plane)]
        box = np.array(np.meshgrid(*zip(low, high, strict=True))).reshape(3, -1).T
        if round_:  # grains that have fallen far from the vessel would make it small
            ends = np.vstack(round_).min(axis=0), np.vstack(round_).max(axis=0)
            box[:, :2] = np.clip(
                box[:, :2], *((ends[0] + ends[1])[:2] / 2 + side * (ends[1] - ends[0])[:2] * 0.35 for side in (-1, 1))
            )
            box[:, 2] = np.clip(
                box[:, 2], *(ends[k][2] + side * 0.2 * (ends[1] - ends[0])[2] for k, side in ((0, -1), (1, 1)))
            )
            low, high = np.minimum(ends[0], box.min(axis=0)), np.maximum(ends[1], box.max(axis=0))
        self._surfaces, self._middle = [surface(wall, low, high) for wall in walls], (low + high) / 2
        turn, tilt = math.radians(azimuth), math.radians(elevation)
        right, towards = np.array([-math.sin(turn), math.cos(turn), 0]), np.array([math.cos(turn), math.sin(turn), 0])
        eye = towards * math.cos(tilt) + (0, 0, math.sin(tilt))
        self._axes = np.array([right, np.cross(right, eye), -eye])
        angles = {"none": [], "half": [turn - _TURN], "quarter": [turn - math.pi / 4, turn + math.pi / 4]}[cut]
        self._faces = np.array([(math.cos(angle), math.sin(angle), 0) for angle in angles]).reshape(-1, 3)
        seen = np.vstack([box, *(each.reshape(-1, 3) for each in self._surfaces)]) @ self._axes.T
        self._scale = 0.96 * size / np.ptp(seen[:, :2], axis=0).max()
        self._corner = seen.min(axis=0) - 0.02 * size / self._scale
        self.shape = tuple(
            int(2 * math.ceil((length * self._scale + 0.04 * size) / 4) * 2) for length in np.ptp(seen, axis=0)[1::-1]
        )

    def _kept(self, points: Any) -> Any:
        return ((points - self._middle) @ self._faces.T < 0).any(axis=1) | (self._cut == "none")

    def _pixels(self, points: Any) -> Any:
        return (points @ self._axes.T - self._corner) * self._scale

    def spheres(self, frame: Frame) -> tuple[Any, Any, Any]:
        """The rows of those that are not cut away, and their centres and radii in pixels."""
        rows = np.flatnonzero(self._kept(frame.position))
        return rows, self._pixels(frame.position[rows]), frame.radius[rows] * self._scale

    def triangles(self, time: float) -> Any:
        """(n, 3, 3), in pixels. A plane is left out if it is seen from within its solid."""
        parts = [np.zeros((0, 3, 3))]
        for number, (wall, grid) in enumerate(
            zip([*self._scene.walls, *self._scene.gates], self._surfaces, strict=True)
        ):
            a, b, c, d = (
                corner.reshape(-1, 3) for corner in (grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1])
            )
            corners = np.vstack([np.stack([a, b, c], axis=1), np.stack([a, c, d], axis=1)])
            normal = np.array([getattr(wall, "normal", (0, 0, 0)), (0, 0, 0)], float)
            if wall.motion:
                from hpcgran.engine.drives import Drive

                drive = Drive(self._scene, number)
                corners, normal = (
                    drive.placed(corners.reshape(-1, 3), time).reshape(-1, 3, 3),
                    drive.placed(normal, time),
                )
            if not isinstance(wall, Plane):
                parts.append(corners[self._kept(corners.mean(axis=1))])
            elif (normal[0] - normal[1]) @ self._axes[2] < 0:
                parts.append(corners)
        return self._pixels(np.vstack(parts))

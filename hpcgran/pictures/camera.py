"""What is in view, and where it falls in the picture."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from hpcgran.geometry.catalogue import catalogue_of
from hpcgran.geometry.placing import body_surfaces
from hpcgran.io.frames import Frame
from hpcgran.scene import Scene

from .scenery import clipped, curved_walls, planes

_TURN = math.radians(25)  # between the line of sight and the cut, so that the cut is seen at a slant
_BEYOND = 0.5  # of the walls' size; grains that have fallen further would make the vessel small
_DIRECTIONS = np.indices((3, 3, 3)).reshape(3, -1).T - 1.0


def _outline(scene: Scene, frame: Frame) -> Any:
    """Points that the picture must take in: curved walls, named bodies, and the grains near the walls."""
    grains, catalogue = frame.grains, catalogue_of(scene)
    centres, reach = grains.position, (grains.radius * catalogue.reaches[grains.shape]).max(initial=0)
    named = body_surfaces(catalogue, frame.part(~np.isin(frame.id, grains.id)))[0].points
    walls = [each.reshape(-1, 3) for each in curved_walls(scene, frame.time)]
    if walls:
        floored = len(walls) < len(scene.walls) and len(centres)  # then most grains may lie far from curved walls
        wanted = np.vstack([*walls, *(np.quantile(centres, (0.05, 0.95), axis=0) if floored else ())])
        low, high = wanted.min(axis=0), wanted.max(axis=0)
        room = _BEYOND * (high - low).max()
        centres = centres[((centres > low - room) & (centres < high + room)).all(axis=1)]
    outermost = centres[(centres @ _DIRECTIONS.T).argmax(axis=0)] if len(centres) else _DIRECTIONS[:0]
    return np.vstack([*walls, named, outermost + reach * _DIRECTIONS[: len(outermost)]])


class Camera:
    """It looks from `azimuth` and `elevation`, in degrees, at the grains and walls of some frames."""

    def __init__(
        self, scene: Scene, frames: Iterable[Frame], cut: str, azimuth: float, elevation: float, size: int
    ) -> None:
        times, outlines = zip(*((frame.time, _outline(scene, frame)) for frame in frames), strict=True)
        self._scene, self._cut, points = scene, cut, np.vstack(outlines)
        points = points if len(points) else np.array([(-1.0,) * 3, (1.0,) * 3])
        self._box = points.min(axis=0), points.max(axis=0)
        flat = [corners.reshape(-1, 3) for time in times for corners, _ in planes(scene, time, *self._box)]
        turn, tilt = math.radians(azimuth), math.radians(elevation)
        right, towards = np.array([-math.sin(turn), math.cos(turn), 0]), np.array([math.cos(turn), math.sin(turn), 0])
        eye = towards * math.cos(tilt) + (0, 0, math.sin(tilt))
        self._axes = np.array([right, np.cross(right, eye), -eye])
        angles = {"none": [], "half": [turn - _TURN], "quarter": [turn - math.pi / 4, turn + math.pi / 4]}[cut]
        self._faces = np.array([(math.cos(angle), math.sin(angle), 0) for angle in angles]).reshape(-1, 3)
        seen = np.vstack([points, *flat]) @ self._axes.T
        self._scale = 0.96 * size / np.ptp(seen[:, :2], axis=0).max()
        self._corner = seen.min(axis=0) - 0.02 * size / self._scale
        self.shape = tuple(
            int(2 * math.ceil((length * self._scale + 0.04 * size) / 4) * 2) for length in np.ptp(seen, axis=0)[1::-1]
        )

    def _kept(self, points: Any) -> Any:
        return ((points - np.mean(self._box, axis=0)) @ self._faces.T < 0).any(axis=1) | (self._cut == "none")

    def _pixels(self, points: Any) -> Any:
        return (points @ self._axes.T - self._corner) * self._scale

    def bodies(self, frame: Frame) -> tuple[Any, ...]:
        """The rows of those that are shown, and their centres and radii in pixels. Then the triangles of those with
        a shape, and each triangle's place among the rows. Named bodies are never cut away."""
        catalogue = catalogue_of(self._scene)
        shown = self._kept(frame.position) | ~np.isin(frame.id, frame.grains.id)
        rows = np.flatnonzero(shown & np.array([bool(kind.pieces) for kind in catalogue.kinds])[frame.shape])
        surface, owners = body_surfaces(catalogue, frame.part(rows))
        faces = self._pixels(surface.points)[surface.triangles]
        return rows, self._pixels(frame.position[rows]), frame.radius[rows] * self._scale, faces, owners

    def _cut_away(self, corners: Any) -> list[Any]:
        """What is left of some triangles."""
        parts = [corners] * (self._cut == "none")
        for face in self._faces:
            heights = (corners - np.mean(self._box, axis=0)) @ face
            parts.append(clipped(corners, heights))
            corners = clipped(corners, -heights)
        return parts

    def triangles(self, time: float) -> Any:
        """(n, 3, 3), in pixels. A plane is left out if it is seen from within its solid."""
        parts = [np.zeros((0, 3, 3))]
        for corners in curved_walls(self._scene, time):
            parts += self._cut_away(corners)
        parts += [corners for corners, normal in planes(self._scene, time, *self._box) if normal @ self._axes[2] < 0]
        return self._pixels(np.vstack(parts)) - (0, 0, 0.5)  # or a grain would show through the wall that it touches

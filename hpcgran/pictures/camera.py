"""The camera, which chooses what is in view and projects it to pixel coordinates."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from hpcgran.geometry.catalogue import catalogue_of
from hpcgran.geometry.placing import body_surfaces
from hpcgran.io.frames import Frame
from hpcgran.scene import Scene

from .walls import clipped, curved_walls, planes

_CUT_ANGLE = math.radians(25)  # The half cut is turned this far from the line of sight, so that it is seen at a slant.
_MAX_STRAY = 0.5  # Grains further out than this fraction of the walls' size are ignored, or the vessel would look tiny.
_DIRECTIONS = np.indices((3, 3, 3)).reshape(3, -1).T - 1.0  # The outermost grain is sought along each of these.


def _points_in_view(scene: Scene, frame: Frame) -> Any:
    """Return (n, 3) points that the picture must contain: curved walls, named bodies, and grains near the walls."""
    grains, catalogue = frame.grains, catalogue_of(scene)
    centres, reach = grains.position, (grains.radius * catalogue.reaches[grains.shape]).max(initial=0)
    named = body_surfaces(catalogue, frame.part(~np.isin(frame.id, grains.id)))[0].points
    walls = [each.reshape(-1, 3) for each in curved_walls(scene, frame.time)]
    if walls:
        has_planes = len(walls) < len(scene.walls) and len(centres)  # Most grains may then lie far from curved walls.
        wanted = np.vstack([*walls, *(np.quantile(centres, (0.05, 0.95), axis=0) if has_planes else ())])
        low, high = wanted.min(axis=0), wanted.max(axis=0)
        padding = _MAX_STRAY * (high - low).max()
        centres = centres[((centres > low - padding) & (centres < high + padding)).all(axis=1)]
    outermost = centres[(centres @ _DIRECTIONS.T).argmax(axis=0)] if len(centres) else _DIRECTIONS[:0]
    return np.vstack([*walls, named, outermost + reach * _DIRECTIONS[: len(outermost)]])


class Camera:
    """An orthographic camera with a cut-away, fitted so that the grains and walls of all `frames` are in view.

    It looks from `azimuth` and `elevation`, in degrees. `cut` removes the nearer "half" or "quarter", or "none". `size`
    is the picture's longer side in pixels. In pixel coordinates x is right, y is down and z is away from the eye.
    """

    def __init__(
        self, scene: Scene, frames: Iterable[Frame], cut: str, azimuth: float, elevation: float, size: int
    ) -> None:
        times, outlines = zip(*((frame.time, _points_in_view(scene, frame)) for frame in frames), strict=True)
        self._scene, self._cut, points = scene, cut, np.vstack(outlines)
        points = points if len(points) else np.array([(-1.0,) * 3, (1.0,) * 3])
        self._box = points.min(axis=0), points.max(axis=0)
        plane_corners = [corners.reshape(-1, 3) for time in times for corners, _ in planes(scene, time, *self._box)]
        turn, tilt = math.radians(azimuth), math.radians(elevation)
        right, towards = np.array([-math.sin(turn), math.cos(turn), 0]), np.array([math.cos(turn), math.sin(turn), 0])
        eye = towards * math.cos(tilt) + (0, 0, math.sin(tilt))
        self._axes = np.array([right, np.cross(right, eye), -eye])
        angles = {"none": [], "half": [turn - _CUT_ANGLE], "quarter": [turn - math.pi / 4, turn + math.pi / 4]}[cut]
        self._cut_normals = np.array([(math.cos(angle), math.sin(angle), 0) for angle in angles]).reshape(-1, 3)
        projected = np.vstack([points, *plane_corners]) @ self._axes.T
        self._scale = 0.96 * size / np.ptp(projected[:, :2], axis=0).max()
        self._origin = projected.min(axis=0) - 0.02 * size / self._scale
        extent = np.ptp(projected, axis=0)[1::-1]
        self.shape = tuple(int(2 * math.ceil((length * self._scale + 0.04 * size) / 4) * 2) for length in extent)
        """The picture's rows and columns. Each is a multiple of four, so it stays even when halved for a film."""

    def _survives_cut(self, points: Any) -> Any:
        return ((points - np.mean(self._box, axis=0)) @ self._cut_normals.T < 0).any(axis=1) | (self._cut == "none")

    def _to_pixels(self, points: Any) -> Any:
        return (points @ self._axes.T - self._origin) * self._scale

    def bodies(self, frame: Frame) -> tuple[Any, ...]:
        """Return the visible bodies of a frame in pixel coordinates, as (rows, centres, radii, triangles, owners).

        `rows` are their rows in the frame. `triangles`, (n, 3, 3), are the surfaces of those that are not spheres, and
        `owners` gives each triangle's body as an index into `rows`. Named bodies are never cut away.
        """
        catalogue = catalogue_of(self._scene)
        shown = self._survives_cut(frame.position) | ~np.isin(frame.id, frame.grains.id)
        rows = np.flatnonzero(shown & np.array([bool(kind.pieces) for kind in catalogue.kinds])[frame.shape])
        surface, owners = body_surfaces(catalogue, frame.part(rows))
        faces = self._to_pixels(surface.points)[surface.triangles]
        return rows, self._to_pixels(frame.position[rows]), frame.radius[rows] * self._scale, faces, owners

    def _clip_to_cut(self, corners: Any) -> list[Any]:
        """Return the parts of (n, 3, 3) triangles that the cut leaves, as a list of arrays."""
        parts = [corners] * (self._cut == "none")
        for normal in self._cut_normals:
            heights = (corners - np.mean(self._box, axis=0)) @ normal
            parts.append(clipped(corners, heights))
            corners = clipped(corners, -heights)
        return parts

    def wall_triangles(self, time: float) -> Any:
        """Return the walls at `time` as (n, 3, 3) triangles in pixel coordinates, without planes seen from behind."""
        parts = [np.zeros((0, 3, 3))]
        for corners in curved_walls(self._scene, time):
            parts += self._clip_to_cut(corners)
        parts += [corners for corners, normal in planes(self._scene, time, *self._box) if normal @ self._axes[2] < 0]
        # Walls move half a pixel towards the eye, or a grain would show through the wall that it touches.
        return self._to_pixels(np.vstack(parts)) - (0, 0, 0.5)

"""The space that a bed fills, which is a revolved vessel or a box, and the helpers that all measures share."""

import itertools
import math
from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.io.frames import Frame
from hpcgran.scene import Plane, Revolved, Scene
from hpcgran.scene.table import suggestion

Table = dict[str, Any]
"""The result of a measure: equally long NumPy columns, by name."""


def midpoints(edges: Any) -> Any:
    """Return the centre of each bin, given the bins' edges."""
    return (edges[1:] + edges[:-1]) / 2


def ratio(sums: Any, counts: Any) -> Any:
    """Return `sums / counts`, with NaN wherever the count is zero."""
    return np.divide(sums, counts, out=np.full(np.shape(sums), np.nan), where=np.asarray(counts) != 0)


def mean_diameter(frame: Frame) -> float:
    """Return the mean diameter of a frame's grains in m, or raise `InputError` if it has none."""
    if not len(frame):
        raise InputError(f"the frame at t = {frame.time:g} s has no grains; choose another")
    return 2 * float(frame.radius.mean())


def _vessel_index(scene: Scene, name: str | None) -> int | None:
    """Return the index in `scene.walls` of the vessel, or None if the container is a box.

    Without a `name`, the vessel is the wall that was filled, or else the widest revolved wall.
    """
    walls = enumerate(scene.walls)
    revolved = {scene.wall_names[k]: (wall.max_radius, -k) for k, wall in walls if isinstance(wall, Revolved)}
    if name is not None and name not in revolved:
        raise InputError(f"no revolved wall is named '{name}'; {suggestion(name, list(revolved))}")
    name = name or next((grains.fill for grains in scene.grains if grains.fill), None)
    name = name or max(revolved, key=revolved.__getitem__, default=None)
    return scene.wall_names.index(name) if name in revolved else None


class Container:
    """The geometry of the space that holds a bed: its axis, its cross-sections and the distance to its sides.

    `vessel` names a revolved wall, and defaults to the one that was filled or else the widest. Narrower capped walls on
    the same axis count as inner cores. Without a revolved wall, `wall` is None and the container is the box that the
    vertical planes and the periodic boundaries enclose.
    """

    def __init__(self, scene: Scene, vessel: str | None = None) -> None:
        self.scene, self.wall_index = scene, _vessel_index(scene, vessel)
        walls: list[Any] = scene.walls
        self.wall = None if self.wall_index is None else walls[self.wall_index]
        self._segments = np.zeros((0, 4))
        """The profile segments of the vessel and of its inner cores, (n, 4): r0, z0, r1, z1, in m."""
        if self.wall:
            coaxial = [each for each in scene.walls if isinstance(each, Revolved) and each.centre == self.wall.centre]
            cores = [each for each in coaxial if each.max_radius < self.wall.max_radius and each.capped]
            profiles = [wall.profile for wall in (self.wall, *cores)]
            self._segments = np.array([(*a, *b) for profile in profiles for a, b in itertools.pairwise(profile)])

    def revolved(self) -> Revolved:
        """Return the vessel's wall, or raise `InputError` if the container is a box."""
        if not self.wall:
            raise InputError("it needs a revolved vessel, and the scene has none")
        return self.wall

    def in_vessel_frame(self, points: Any, time: float) -> Any:
        """Return (n, 3) world points with the vessel's prescribed motion up to `time` undone."""
        if not (self.wall and self.wall.motion):
            return points
        # Imported here so that analysing a fixed vessel does not start MPI.
        from hpcgran.model.prescribed_motion import WallMotion

        return WallMotion(self.scene, self.wall_index or 0).transform(points, time, back=True)

    def cylindrical(self, points: Any, time: float) -> tuple[Any, Any]:
        """Return each point's distance r from the vessel's axis and its height z, in the vessel's frame, in m."""
        points = self.in_vessel_frame(points, time)
        return np.hypot(*(points[:, :2] - self.revolved().centre).T), points[:, 2]

    def radii(self, z: float) -> tuple[float, float]:
        """Return the inner and outer radius at height `z`, in m. Both are zero above and below the vessel."""
        r0, z0, r1, z1 = self._segments[(self._segments[:, 1] <= z) != (self._segments[:, 3] <= z)].T
        crossings = [0.0, 0.0, *np.sort(r0 + (z - z0) * (r1 - r0) / (z1 - z0)).tolist()]
        return crossings[-2], crossings[-1]

    def box(self, frame: Frame) -> Any:
        """Return the box's bounds in m, as [[low x, low y], [high x, high y]].

        A side that has neither a fixed plane nor a periodic boundary is placed where the bed ends.
        """
        xy = frame.position.T[:2]
        bounds = np.array([(xy - frame.radius).min(axis=1), (xy + frame.radius).max(axis=1)])
        for axis, span in enumerate(self.scene.domain.periodic.spans[:2]):
            planes = [wall for wall in self.scene.walls if isinstance(wall, Plane) and not wall.motion]
            for side, sign in enumerate((1, -1)):
                offsets = [sign * wall.point[axis] for wall in planes if wall.unit_normal[axis] == sign]
                bounds[side, axis] = span[side] if span else sign * max(offsets) if offsets else bounds[side, axis]
        return bounds

    def areas(self, frame: Frame, heights: Any) -> Any:
        """Return the area of the horizontal cross-section at each of `heights`, in m²."""
        if not self.wall:
            return np.full(len(heights), np.prod(np.diff(self.box(frame), axis=0)))
        return np.array([math.pi * (outer**2 - inner**2) for inner, outer in map(self.radii, heights)])

    def clearance(self, frame: Frame, z: float) -> Any:
        """Return the distance in m from each grain's centre to the nearest side of the cross-section at height `z`."""
        if not self.wall:
            low, high = self.box(frame)
            return np.minimum(frame.position[:, :2] - low, high - frame.position[:, :2]).min(axis=1)
        (inner, outer), r = self.radii(z), self.cylindrical(frame.position, frame.time)[0]
        return np.minimum(outer - r, r - inner if inner else np.inf)

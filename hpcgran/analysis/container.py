"""The shape of the space that a bed fills: a revolved vessel, or a box."""

import itertools
import math
from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.io.frames import Frame
from hpcgran.scene import Plane, Revolved, Scene
from hpcgran.scene.table import suggestion

Table = dict[str, Any]


def middles(edges: Any) -> Any:
    return (edges[1:] + edges[:-1]) / 2


def ratio(sums: Any, counts: Any) -> Any:
    """NaN where there is nothing to divide by."""
    return np.divide(sums, counts, out=np.full(np.shape(sums), np.nan), where=np.asarray(counts) != 0)


def mean_diameter(frame: Frame) -> float:
    if not len(frame):
        raise InputError(f"the frame at t = {frame.time:g} s has no grains; choose another")
    return 2 * float(frame.radius.mean())


def _choose(scene: Scene, name: str | None) -> int | None:
    """By default the revolved wall that was filled, or else the widest."""
    revolved = {
        scene.wall_names[k]: (wall.widest, -k) for k, wall in enumerate(scene.walls) if isinstance(wall, Revolved)
    }
    if name is not None and name not in revolved:
        raise InputError(f"no revolved wall is named '{name}'; {suggestion(name, list(revolved))}")
    name = name or next((grains.fill for grains in scene.grains if grains.fill), None)
    name = name or max(revolved, key=revolved.__getitem__, default=None)
    return scene.wall_names.index(name) if name in revolved else None


class Container:
    """`vessel` names a revolved wall. With none in the scene, it is the box of the upright planes and periods."""

    def __init__(self, scene: Scene, vessel: str | None = None) -> None:
        self.scene, self.number = scene, _choose(scene, vessel)
        walls: list[Any] = scene.walls
        self.wall = None if self.number is None else walls[self.number]
        self._edges = np.zeros((0, 4))
        if self.wall:
            coaxial = [each for each in scene.walls if isinstance(each, Revolved) and each.centre == self.wall.centre]
            cores = [each for each in coaxial if each.widest < self.wall.widest and each.capped]
            self._edges = np.array(
                [(*a, *b) for wall in (self.wall, *cores) for a, b in itertools.pairwise(wall.profile)]
            )

    def revolved(self) -> Revolved:
        if not self.wall:
            raise InputError("it needs a revolved vessel, and the scene has none")
        return self.wall

    def local(self, points: Any, time: float) -> Any:
        """In the frame in which the vessel stands as the scene gives it."""
        if not (self.wall and self.wall.motion):
            return points
        from hpcgran.model.prescribed_motion import Drive

        return Drive(self.scene, self.number or 0).placed(points, time, back=True)

    def cylindrical(self, points: Any, time: float) -> tuple[Any, Any]:
        """r and z."""
        points = self.local(points, time)
        return np.hypot(*(points[:, :2] - self.revolved().centre).T), points[:, 2]

    def radii(self, z: float) -> tuple[float, float]:
        """The inner and outer radius at a height. Both are zero where there is no vessel."""
        r0, z0, r1, z1 = self._edges[(self._edges[:, 1] <= z) != (self._edges[:, 3] <= z)].T
        crossings = [0.0, 0.0, *np.sort(r0 + (z - z0) * (r1 - r0) / (z1 - z0)).tolist()]
        return crossings[-2], crossings[-1]

    def box(self, frame: Frame) -> Any:
        """(2, 2): the low and high x and y. A side with no wall or period is where the bed ends."""
        ends = np.array(
            [(frame.position.T[:2] - frame.radius).min(axis=1), (frame.position.T[:2] + frame.radius).max(axis=1)]
        )
        for axis, span in enumerate(self.scene.domain.periodic.spans[:2]):
            planes = [wall for wall in self.scene.walls if isinstance(wall, Plane) and not wall.motion]
            for side, sign in enumerate((1, -1)):
                places = [sign * wall.point[axis] for wall in planes if wall.unit_normal[axis] == sign]
                ends[side, axis] = span[side] if span else sign * max(places) if places else ends[side, axis]
        return ends

    def areas(self, frame: Frame, heights: Any) -> Any:
        if not self.wall:
            return np.full(len(heights), np.prod(np.diff(self.box(frame), axis=0)))
        return np.array([math.pi * (outer**2 - inner**2) for inner, outer in map(self.radii, heights)])

    def clearance(self, frame: Frame, z: float) -> Any:
        """Each centre's distance from the sides, as they are at a height."""
        if not self.wall:
            low, high = self.box(frame)
            return np.minimum(frame.position[:, :2] - low, high - frame.position[:, :2]).min(axis=1)
        (inner, outer), r = self.radii(z), self.cylindrical(frame.position, frame.time)[0]
        return np.minimum(outer - r, r - inner if inner else np.inf)

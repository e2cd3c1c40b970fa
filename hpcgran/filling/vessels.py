"""The space that grains are poured into, and the extra walls that hold them until they have settled."""

import itertools
import math
from typing import Any

import numpy as np

from hpcgran.circulation.clearance import Obstacles
from hpcgran.collision.wall_tables import tabulate_walls
from hpcgran.scene import Mesh, Plane, Revolved, Scene, Wall
from hpcgran.scene.table import MAX_MAGNITUDE

from .enclosure import Enclosure

_CLEARANCE = 0.005
"""The distance, in diameters, by which a temporary wall stands back, so that a real wall there takes the load."""
_FENCES = 16
_COLLAR_HEIGHT = 1e5
"""The height of a collar, in radii of its vessel. It is taller than any loose stack of grains."""

Polyline = list[tuple[float, float]]


def _inside(lines: list[Polyline], centre: tuple[float, float], points: Any) -> Any:
    """Return whether a ray from each point, away from the axis, crosses the lines an odd number of times."""
    order = np.argsort(points[:, 2])
    r, z = np.hypot(*(points[order, :2] - centre).T), points[order, 2]
    odd = np.zeros(len(points), bool)
    for (r0, z0), (r1, z1) in (edge for line in lines for edge in itertools.pairwise(line)):
        level = slice(*np.searchsorted(z, sorted((z0, z1))))
        if z0 != z1:
            odd[order[level]] ^= r[level] < r0 + (z[level] - z0) * ((r1 - r0) / (z1 - z0))
    return odd


class Vessel:
    """The space that is filled: the inside of a revolved or mesh wall, or all that lies above a plane.

    `scene` is in the pouring frame, `name` is the wall's name, and `key` is the scene's key that errors cite. `low` and
    `high` bound the vessel in x and y, and `bottom` and `top` bound it in z.
    """

    def __init__(self, scene: Scene, name: str, key: str) -> None:
        self._scene, self.name, self.key = scene, name, key
        self._wall = wall = scene.walls[scene.wall_names.index(name)]
        self.temporary_walls: list[Wall] = []
        """A floor across any opening below, a collar on top of each rim, and a fence of planes around a mesh."""
        self.top = math.inf
        """No grain may come to rest above this."""
        self.open = True
        """Whether grains can be stacked above the top before they fall."""
        diameter = min(float(grains.diameters(0.5)) for grains in scene.grains if grains.fill == name)
        self._clearance = _CLEARANCE * diameter
        self._lines: list[Polyline] = []
        outlet = max((outlet.level for outlet in scene.outlets if outlet.inward > 0), default=-math.inf)
        if isinstance(wall, Plane):
            self.low, self.high, bottom = self._box()
        elif isinstance(wall, Mesh):
            bottom = self._enclose()
        else:
            self.low, self.high = (np.add(wall.centre, sign * wall.max_radius) for sign in (-1, 1))
            bottom = min(z for _, z in wall.profile)
            self._add_collars(wall, bottom)
        for axis, span in enumerate(scene.domain.periodic.spans[:2]):
            if span:
                self.low[axis], self.high[axis] = max(self.low[axis], span[0]), min(self.high[axis], span[1])
        self.axis = np.array(wall.centre) if isinstance(wall, Revolved) else (self.low + self.high) / 2
        walls = [*scene.walls, *scene.gates]
        floors = [each.point[2] for each in walls if isinstance(each, Plane) and each.unit_normal[2] == 1]
        self.bottom = max(bottom, outlet, *floors)
        if self.bottom not in floors:
            point = 0, 0, self.bottom - self._clearance
            self.temporary_walls.append(Plane(point=point, normal=(0, 0, 1), material=wall.material))
        self.obstacles = Obstacles(tabulate_walls(scene, self.temporary_walls))

    def _enclose(self) -> float:
        """Measure and fence a mesh, and return its lowest z. Nothing could guide grains in, so it is filled within."""
        periodic = list(map(bool, self._scene.domain.periodic.spans[:2]))
        number = self._scene.wall_names.index(self.name)
        self._inside = inside = Enclosure(tabulate_walls(self._scene), number, periodic)
        if not len(inside.inner_corners):
            remedy = "check that z is up in it, or close its sides, or fill a floor between planes"
            raise self._scene.input_error(self.key, f"the mesh '{self.name}' would not hold grains; {remedy}")
        low, high = inside.inner_corners.min(axis=0), inside.inner_corners.max(axis=0)
        self.low, self.high, self.top, self.open = low[:2], high[:2], high[2], False
        for angle in np.arange(_FENCES) * (2 * math.pi / _FENCES):  # These planes shut any opening in a side.
            outward = np.array([math.cos(angle), math.sin(angle), 0]).round(12)
            if not (outward[:2] * periodic).any():
                point = outward * ((inside.inner_corners @ outward).max() + self._clearance)
                fence = Plane(point=tuple(point), normal=tuple(-outward), material=self._wall.material)
                self.temporary_walls.append(fence)
        return float(low[2])

    def _add_collars(self, wall: Revolved, bottom: float) -> None:
        points = wall.profile
        ends = [] if points[0] == points[-1] else [(points[0], points[1]), (points[-1], points[-2])]
        highest = max(z for _, z in points)
        rims = [(r, z) for (r, z), (_, beside) in ends if r > 0 and z >= beside and z > bottom]
        # A narrow neck does not count as open, since the grains would have to be stacked too high above it.
        self.open = any(z == highest and 2 * r > wall.max_radius for r, z in rims)
        if any(z == highest for _, z in rims):  # A low inner rim, such as a standpipe's, gets a collar too.
            self.top = max(rims)[1]
            self._lines = [[(r, z), (r, min(z + _COLLAR_HEIGHT * wall.max_radius, MAX_MAGNITUDE))] for r, z in rims]
            collars = (Revolved(profile=line, centre=wall.centre, material=wall.material) for line in self._lines)
            self.temporary_walls += collars
        else:
            self.top = highest
        self._lines.append(points)

    def _box(self) -> tuple[Any, Any, float]:
        """Return the horizontal bounds and the lowest z of the space between the planes."""
        from scipy.optimize import linprog  # It is slow to load, and few scenes need it.

        planes = [wall for wall in self._scene.walls if isinstance(wall, Plane)]
        normals = np.array([plane.unit_normal for plane in planes])
        offsets = (normals * [plane.point for plane in planes]).sum(axis=1)
        bounds = [span or (None, None) for span in self._scene.domain.periodic.spans]
        ends = [linprog(way, -normals, -offsets, bounds=bounds) for way in (*np.eye(3), *-np.eye(3))]
        if any(end.status for end in ends[:5]):
            remedy = "enclose it with vertical planes or periodic axes, or fill a revolved wall"
            raise self._scene.input_error(self.key, f"the space above '{self.name}' would not hold grains; {remedy}")
        if not ends[5].status:
            self.open, self.top = False, -ends[5].fun
        return np.array([ends[0].fun, ends[1].fun]), -np.array([ends[3].fun, ends[4].fun]), ends[2].fun

    def volume(self) -> float:
        """Return an upper bound on the volume below the top, in m³."""
        if not isinstance(self._wall, Revolved):
            return float(np.prod(self.high - self.low)) * (self.top - self.bottom)
        volume = 0.0
        for (r0, z0), (r1, z1) in itertools.pairwise(self._wall.profile):
            volume += math.pi / 3 * (z1 - z0) * (r0 * r0 + r0 * r1 + r1 * r1)
        return abs(volume)

    def keeps(self, points: Any) -> Any:
        """Return whether each settled grain has stayed in. One may stand in an opening of a mesh, against a fence."""
        return (isinstance(self._wall, Mesh) or self.contains(points)) & (points[:, 2] <= self.top)

    def contains(self, points: Any) -> Any:
        """Return whether each point is inside the vessel or its collars, and outside any narrower wall with a cap."""
        wall = self._wall
        inside = self._inside.contains(points) if isinstance(wall, Mesh) else np.ones(len(points), bool)
        inside = _inside(self._lines, wall.centre, points) if isinstance(wall, Revolved) else inside
        for other in self._scene.walls:
            if isinstance(other, Revolved) and other.capped and 2 * other.max_radius < max(self.high - self.low):
                inside &= other is wall or ~_inside([other.profile], other.centre, points)
        return inside

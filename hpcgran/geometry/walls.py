"""The surfaces of walls as triangles, where the scene puts them and before any prescribed motion."""

import functools
from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.scene import Hole, Mesh, Plane, Scene, Wall
from hpcgran.scene.table import MAX_MAGNITUDE

from .meshes import read_mesh
from .rotations import rotate
from .surfaces import Surface

_RIM = 0.03
"""How ragged the rim of a hole may be shown, as a fraction of its radius."""


def mesh_surface(wall: Mesh) -> Surface:
    """Return the triangles of a mesh wall, scaled, rotated and positioned as the scene says."""
    mesh = read_mesh(wall.file)
    return mesh._replace(points=rotate(wall.orientation, mesh.points * wall.scale) + wall.position)


def check_meshes(scene: Scene) -> None:
    """Read each mesh wall of a scene, and raise InputError if one is unreadable, damaged or too large."""
    for k, wall in enumerate(scene.walls):
        try:
            if isinstance(wall, Mesh) and np.abs(mesh_surface(wall).points).max() > MAX_MAGNITUDE:
                raise InputError(f"reaches beyond {MAX_MAGNITUDE:g} m; check its scale")
        except InputError as error:
            raise scene.input_error(f"walls[{k}].file", str(error)) from None


def _cut_hole(surface: Surface, hole: Hole) -> Surface:
    """Return a surface with a hole cut in it.

    Triangles near the rim are halved until they are small, and those that then lie within the rim are left out.
    """
    kept, corners = [], surface.corners
    while len(corners):
        middle = corners[..., :2].mean(axis=1)
        size = np.linalg.norm(corners[..., :2] - middle[:, None], axis=2).max(axis=1)
        outside = np.linalg.norm(middle - hole.centre, axis=1) - hole.radius
        done = (np.abs(outside) >= size) | (size < _RIM * hole.radius)
        kept.append(corners[done & (outside > 0)])
        corners = corners[~done]
        first = np.linalg.norm((np.roll(corners, -1, axis=1) - corners)[..., :2], axis=2).argmax(axis=1)
        a, b, c = (corners[np.arange(len(first)), (first + k) % 3] for k in range(3))
        corners = np.vstack([np.stack([a, (a + b) / 2, c], axis=1), np.stack([(a + b) / 2, b, c], axis=1)])
    points = np.vstack([np.zeros((0, 3, 3)), *kept]).reshape(-1, 3)
    return Surface(points, np.arange(len(points)).reshape(-1, 3))


def wall_surface(wall: Wall, low: Any, high: Any, sides: int = 72) -> Surface:
    """Return the triangles that show a wall.

    A plane is shown where it passes the box from `low` to `high`. A revolved wall has `sides` facets round its axis,
    and its holes are cut out.
    """
    if isinstance(wall, Mesh):
        return mesh_surface(wall)
    if isinstance(wall, Plane):
        normal, middle = np.array(wall.unit_normal), (low + high) / 2
        across = np.linalg.svd(normal[None])[2][1:]
        u, v = across * (0.55 * np.abs(across) @ (high - low))[:, None]
        middle = middle - normal * ((middle - wall.point) @ normal)
        return Surface.of_grid(np.array([[middle - u - v, middle - u + v], [middle + u - v, middle + u + v]]))
    return functools.reduce(_cut_hole, wall.holes or (), Surface.revolved(wall.profile, sides, wall.centre))

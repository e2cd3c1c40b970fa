"""Walls as triangles, where the scene puts them."""

import functools
from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.scene import Hole, Mesh, Plane, Scene, Wall
from hpcgran.scene.table import LARGEST

from .meshes import read_mesh
from .rotations import rotate
from .surfaces import Surface

_RIM = 0.03  # of its radius: how ragged a hole is shown


def mesh_surface(wall: Mesh) -> Surface:
    mesh = read_mesh(wall.file)
    return mesh._replace(points=rotate(wall.orientation, mesh.points * wall.scale) + wall.position)


def check_meshes(scene: Scene) -> None:
    for k, wall in enumerate(scene.walls):
        try:
            if isinstance(wall, Mesh) and np.abs(mesh_surface(wall).points).max() > LARGEST:
                raise InputError(f"reaches beyond {LARGEST:g} m; check its scale")
        except InputError as error:
            raise scene.refusal(f"walls[{k}].file", str(error)) from None


def _pierced(surface: Surface, hole: Hole) -> Surface:
    """Triangles near the rim are halved until they are small, and those that then lie within it are left out."""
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
    """A plane is shown where it passes the box from `low` to `high`."""
    if isinstance(wall, Mesh):
        return mesh_surface(wall)
    if isinstance(wall, Plane):
        normal, middle = np.array(wall.unit_normal), (low + high) / 2
        across = np.linalg.svd(normal[None])[2][1:]
        u, v = across * (0.55 * np.abs(across) @ (high - low))[:, None]
        middle = middle - normal * ((middle - wall.point) @ normal)
        return Surface.of_grid(np.array([[middle - u - v, middle - u + v], [middle + u - v, middle + u + v]]))
    return functools.reduce(_pierced, wall.holes or (), Surface.revolved(wall.profile, sides, wall.centre))

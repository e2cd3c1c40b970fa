"""Walls as triangles, where the scene puts them."""

from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.scene import Mesh, Plane, Scene, Wall
from hpcgran.scene.table import LARGEST

from .meshes import read_mesh
from .rotations import rotate
from .surfaces import Surface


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
    return Surface.revolved(wall.profile, sides, wall.centre)

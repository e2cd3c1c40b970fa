"""The surfaces of walls as triangles, where the scene puts them and before any prescribed motion."""

from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.scene import Mesh, Plane, Scene, Wall
from hpcgran.scene.table import MAX_MAGNITUDE

from .holes import cut_holes
from .meshes import read_mesh
from .rotations import rotate
from .surfaces import Surface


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
    return cut_holes(Surface.revolved(wall.profile, sides, wall.centre), wall.holes)

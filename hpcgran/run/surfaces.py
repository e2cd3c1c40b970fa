"""The true shapes of bodies, and the loads on mesh walls, as surfaces for ParaView."""

from typing import Any

import numpy as np

from hpcgran.geometry.placing import body_surfaces, count_triangles
from hpcgran.geometry.surfaces import Surface
from hpcgran.geometry.walls import mesh_surface
from hpcgran.io.frames import MeshLoads
from hpcgran.io.vtkhdf import SurfaceWithFields
from hpcgran.scene import Mesh
from hpcgran.step.system import System

from . import views

MOST_TRIANGLES = 5_000_000
"""In a frame's surfaces, unless the scene asks for them."""


def _bodies(system: System) -> SurfaceWithFields | None:
    model = system.model
    frame, wanted = views.owned(system, system.time, 0), model.scene.output.surfaces
    if not wanted and model.world.total(count_triangles(model.catalogue, frame.shape)) > MOST_TRIANGLES:
        return None
    surface, row = body_surfaces(model.catalogue, frame)
    return SurfaceWithFields(
        surface, {name: getattr(frame, name)[row] for name in ("id", "tag", "material", "velocity")}
    )


def _walls(system: System, loads: MeshLoads, numbers: list[int]) -> SurfaceWithFields:
    """All on rank 0."""
    model, parts, forces = system.model, list[Surface](), list[Any]()
    if shares := model.world.gather_to_root(loads):
        loads, drives = (
            MeshLoads(*map(np.concatenate, zip(*shares, strict=True))),
            {each.number: each for each in model.wall_motions.each},
        )
        for number in numbers:
            surface = mesh_surface(model.scene.walls[number])  # type: ignore[arg-type]
            parts.append(
                surface._replace(points=drives[number].placed(surface.points, system.time))
                if number in drives
                else surface
            )
            forces.append(loads.per_triangle(number, len(surface.triangles)))
    surface, force = Surface.joined(parts), np.vstack([np.zeros((0, 3)), *forces])
    area, wall = (
        np.linalg.norm(surface.areas, axis=1),
        np.repeat(numbers[: len(parts)], list(map(len, forces))).astype(np.int32),
    )
    pressure = np.divide(np.abs((force * surface.areas).sum(axis=1)), area**2, out=0 * area, where=area > 0)
    return SurfaceWithFields(surface, {"wall": wall, "force": force, "pressure": pressure})


def surfaces(system: System, loads: MeshLoads | None) -> dict[str, SurfaceWithFields]:
    """This rank's share, by the name of its folder. Collective."""
    model, shown = system.model, dict[str, Any]()
    if model.scene.output.surfaces is not False:
        numbers = [
            k for k, wall in enumerate(model.scene.walls) if isinstance(wall, Mesh) and (wall.loads or wall.motion)
        ]
        shown["shapes"] = _bodies(system) if any(kind.solid for kind in model.catalogue.kinds) else None
        shown["meshes"] = _walls(system, loads, numbers) if numbers and loads else None
    return {name: each for name, each in shown.items() if each}

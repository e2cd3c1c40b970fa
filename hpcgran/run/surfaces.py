"""Builds triangle surfaces for ParaView: the true shapes of bodies, and mesh walls with their loads."""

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

MAX_TRIANGLES = 5_000_000
"""The number of triangles above which a frame leaves out the bodies' surfaces, unless the scene asks for them."""


def _body_surface(system: System) -> SurfaceWithFields | None:
    model = system.model
    frame, wanted = views.owned(system, system.time, 0), model.scene.output.surfaces
    if not wanted and model.world.total(count_triangles(model.catalogue, frame.shape)) > MAX_TRIANGLES:
        return None
    surface, row = body_surfaces(model.catalogue, frame)
    fields = {name: getattr(frame, name)[row] for name in ("id", "tag", "material", "velocity")}
    return SurfaceWithFields(surface, fields)


def _wall_surface(system: System, loads: MeshLoads, numbers: list[int]) -> SurfaceWithFields:
    """Return the given mesh walls with each triangle's force and pressure. The surface is empty except on rank 0."""
    model, parts, forces = system.model, list[Surface](), list[Any]()
    if shares := model.world.gather_to_root(loads):
        loads = MeshLoads(*map(np.concatenate, zip(*shares, strict=True)))
        motions = {motion.number: motion for motion in model.wall_motions.each}
        for number in numbers:
            surface = mesh_surface(model.scene.walls[number])  # type: ignore[arg-type]
            points = motions[number].transform(surface.points, system.time) if number in motions else surface.points
            parts.append(surface._replace(points=points))
            forces.append(loads.per_triangle(number, len(surface.triangles)))
    surface, force = Surface.joined(parts), np.vstack([np.zeros((0, 3)), *forces])
    area = np.linalg.norm(surface.areas, axis=1)
    wall = np.repeat(numbers[: len(parts)], list(map(len, forces))).astype(np.int32)
    pressure = np.divide(np.abs((force * surface.areas).sum(axis=1)), area**2, out=0 * area, where=area > 0)
    return SurfaceWithFields(surface, {"wall": wall, "force": force, "pressure": pressure})


def surfaces(system: System, loads: MeshLoads | None) -> dict[str, SurfaceWithFields]:
    """Return this rank's share of a frame's surfaces, by the name of the folder that each goes in. Collective."""
    model, walls = system.model, system.model.scene.walls
    if model.scene.output.surfaces is False:
        return {}
    numbers = [k for k, wall in enumerate(walls) if isinstance(wall, Mesh) and (wall.loads or wall.motion)]
    shapes = _body_surface(system) if any(kind.solid for kind in model.catalogue.kinds) else None
    meshes = _wall_surface(system, loads, numbers) if numbers and loads else None
    return {name: each for name, each in (("shapes", shapes), ("meshes", meshes)) if each}

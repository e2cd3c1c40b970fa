"""A run's own copy of its scene, and of the files that the scene names. Only rank 0 calls these functions."""

import json
import shutil

import numpy as np

from hpcgran.geometry.decomposition import convex_parts, stored_parts
from hpcgran.scene import Polyhedron, Scene

from .beds import FORCES_SUFFIX, bed_file, forces_file
from .files import atomic_write
from .layout import FolderLayout

_MAX_INLINE_ROWS = 1000
"""The longest list of positions that stays in scene.toml. A longer one is moved to a NumPy file."""


def copy_files(layout: FolderLayout, scene: Scene) -> Scene:
    """Copy the scene's files into the run's folder, and return a copy of the scene that names the copies.

    The convex parts of each polyhedron are stored beside its file, and long lists of positions become NumPy files.
    """
    scene = scene.changed()
    for name, table in scene.with_files().items():
        source = bed_file(table.file)
        path = layout.inputs / f"{name}{source.suffix}"
        if path != source:
            path.parent.mkdir(exist_ok=True)
            with atomic_write(path, durable=True) as partial:
                shutil.copyfile(source, partial)
            if forces := forces_file(source):
                with atomic_write(path.with_suffix(FORCES_SUFFIX), durable=True) as partial:
                    shutil.copyfile(forces, partial)
            if isinstance(table, Polyhedron):
                with atomic_write(stored_parts(path), durable=True) as partial:
                    partial.write_text(json.dumps([part.tolist() for part in convex_parts(source, table.concavity)]))
        table.file = path
    for k, grains in enumerate(scene.grains):
        if grains.positions is not None and len(grains.positions) > _MAX_INLINE_ROWS and grains.orientations is None:
            given = {"": grains.positions, "v": grains.velocities, "w": grains.angular_velocities}
            columns = {prefix: rows for prefix, rows in given.items() if rows is not None}
            grains.positions = grains.velocities = grains.angular_velocities = None
            grains.file, grains.unit = layout.inputs / f"grains-{k}.npy", "m"
            grains.columns = [prefix + axis for prefix in columns for axis in "xyz"]
            layout.inputs.mkdir(exist_ok=True)
            with atomic_write(grains.file, durable=True) as partial, partial.open("wb") as file:
                np.save(file, np.hstack(list(columns.values())))
    return scene


def write_scene(layout: FolderLayout, scene: Scene) -> None:
    """Write scene.toml. Files inside the run's folder are named relative to it, so that the folder can be moved."""
    scene = scene.changed()
    for table in scene.with_files().values():
        if table.file.is_relative_to(layout.root):
            table.file = table.file.relative_to(layout.root)
    with atomic_write(layout.scene, durable=True) as partial:
        partial.write_text(scene.to_toml(), encoding="utf-8")

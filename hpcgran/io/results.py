"""Reading a run's folder, finished or not."""

import copy
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, overload

from hpcgran.errors import InputError
from hpcgran.geometry.walls import mesh_surface
from hpcgran.scene import Mesh, Scene
from hpcgran.scene.table import suggestion

from .frames import Frame, count_bodies, read_frame
from .layout import FolderLayout
from .log import CONVERGENCE, PASSAGES, Log, column_names


class Frames(Sequence[Frame]):
    """In order of time. Each is read from the disk when it is asked for."""

    def __init__(self, paths: list[Path], named: int = 0) -> None:
        """With the count of `named` bodies, the frames are of the grains alone."""
        self._paths, self._named = paths, named

    def __len__(self) -> int:
        return len(self._paths)

    @cached_property
    def sizes(self) -> list[int]:
        """The count of bodies in each."""
        return [count_bodies(path) - self._named for path in self._paths]

    def number(self, index: int | None) -> int:
        """An index as users give it, which may count from the end and is by default the last."""
        if not -len(self) <= (index := -1 if index is None else index) < len(self):
            remedy = f"choose from 0 to {len(self) - 1}" if self._paths else "resume the run, which has none yet"
            raise InputError(f"there is no frame {index}; {remedy}")
        return index % len(self)

    @overload
    def __getitem__(self, index: int) -> Frame: ...
    @overload
    def __getitem__(self, index: slice) -> "Frames": ...
    def __getitem__(self, index: int | slice) -> "Frame | Frames":
        if isinstance(index, slice):
            return Frames(self._paths[index], self._named)
        frame = read_frame(self._paths[index])
        return frame.grains if self._named else frame


class Results:
    """What a run has written so far."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._layout = FolderLayout(folder)
        self.summary: dict[str, Any] = self._layout.read_summary()
        """Totals and versions, as of the newest checkpoint."""
        self.frames = Frames(self._layout.frame_paths())

    @cached_property
    def log(self) -> Log:
        """One row a step."""
        return Log.read(self._layout.log) if self._layout.log.exists() else Log(column_names(self.scene), [])

    @cached_property
    def convergence(self) -> Log:
        """One row an iteration, for the steps that were run with `solver.history`."""
        return Log.read(self._layout.convergence) if self._layout.convergence.exists() else Log(CONVERGENCE, [])

    @cached_property
    def passages(self) -> Log:
        """One row for each grain that went through an outlet or an inlet."""
        return Log.read(self._layout.passages) if self._layout.passages.exists() else Log(PASSAGES, [])

    @cached_property
    def scene(self) -> Scene:
        """As it was run, with the time step filled in."""
        return Scene.load(self._layout.scene)

    def of_grains(self) -> "Results":
        """The same results, with frames that leave out the named bodies."""
        results = copy.copy(self)
        results.frames = Frames(self._layout.frame_paths(), len(self.scene.placed("bodies")))
        return results

    def wall_loads(self, name: str, frame: int | None = None) -> tuple[Any, Any]:
        """Of a mesh wall, by default in the last frame: its triangles' corners as the scene places them, (n, 3, 3);
        and the force of the bodies on each, (n, 3) in N."""
        meshes = {
            key: (k, wall)
            for k, (key, wall) in enumerate(zip(self.scene.wall_names, self.scene.walls, strict=True))
            if isinstance(wall, Mesh)
        }
        if name not in meshes:
            raise InputError(f"no mesh wall is named '{name}'; {suggestion(name, list(meshes))}")
        corners, loads = mesh_surface(meshes[name][1]).corners, self.frames[self.frames.number(frame)].mesh_loads
        assert loads
        return corners, loads.on(meshes[name][0], len(corners))


def open_run(folder: str | os.PathLike[str]) -> Results:
    """Open the results in a folder. This needs no MPI launcher and compiles nothing."""
    return Results(folder)

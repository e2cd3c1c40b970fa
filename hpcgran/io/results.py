"""Reading a run's folder, whether or not the run has finished."""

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
    """A run's frames, in order of time. Each is read from the disk when it is asked for."""

    def __init__(self, paths: list[Path], named_bodies: int = 0) -> None:
        """Refer to the frames at `paths`. If the number of `named_bodies` is given, frames leave those bodies out."""
        self._paths, self._named_bodies = paths, named_bodies

    def __len__(self) -> int:
        return len(self._paths)

    @cached_property
    def sizes(self) -> list[int]:
        """The number of bodies in each frame."""
        return [count_bodies(path) - self._named_bodies for path in self._paths]

    def number(self, index: int | None) -> int:
        """Return the number from 0 of the frame that a user asks for. Raise InputError if there is no such frame.

        A negative index counts from the end, and None stands for the last frame.
        """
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
            return Frames(self._paths[index], self._named_bodies)
        frame = read_frame(self._paths[index])
        return frame.grains if self._named_bodies else frame


class Results:
    """The frames, logs, summary and scene that a run has written so far. `open_run` returns one of these."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._layout = FolderLayout(folder)
        self.summary: dict[str, Any] = self._layout.read_summary()
        """The run's totals and the versions of its packages, as of the newest checkpoint."""
        self.frames = Frames(self._layout.frame_paths())
        """The frames that existed when the results were opened, in order of time."""

    @cached_property
    def log(self) -> Log:
        """The columns of the log, with one row for each step."""
        return Log.read(self._layout.log) if self._layout.log.exists() else Log(column_names(self.scene), [])

    @cached_property
    def convergence(self) -> Log:
        """The solver's residuals, with one row for each iteration of the steps that were run with `solver.history`."""
        return Log.read(self._layout.convergence) if self._layout.convergence.exists() else Log(CONVERGENCE, [])

    @cached_property
    def passages(self) -> Log:
        """The record of grains that went through an outlet or an inlet, with one row for each passage."""
        return Log.read(self._layout.passages) if self._layout.passages.exists() else Log(PASSAGES, [])

    @cached_property
    def scene(self) -> Scene:
        """The scene as it was run, with the time step filled in."""
        return Scene.load(self._layout.scene)

    def of_grains(self) -> "Results":
        """Return a copy of these results whose frames leave out the named bodies."""
        results = copy.copy(self)
        results.frames = Frames(self._layout.frame_paths(), len(self.scene.instances("bodies")))
        return results

    def wall_loads(self, name: str, frame: int | None = None) -> tuple[Any, Any]:
        """Return the triangles of the mesh wall `name`, and the force of the bodies on each in one frame.

        The triangles are their corners as the scene places them, (n, 3, 3) in m. The forces are (n, 3), in N. By
        default the frame is the last.
        """
        walls = zip(self.scene.wall_names, self.scene.walls, strict=True)
        meshes = {key: (index, wall) for index, (key, wall) in enumerate(walls) if isinstance(wall, Mesh)}
        if name not in meshes:
            raise InputError(f"no mesh wall is named '{name}'; {suggestion(name, list(meshes))}")
        index, wall = meshes[name]
        corners, loads = mesh_surface(wall).corners, self.frames[self.frames.number(frame)].mesh_loads
        assert loads
        return corners, loads.per_triangle(index, len(corners))


def open_run(folder: str | os.PathLike[str]) -> Results:
    """Open the results in a run's folder. This needs no MPI launcher and compiles nothing."""
    return Results(folder)

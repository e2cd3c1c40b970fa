"""Writing a run's folder, so that whenever the job dies the folder can be read and resumed."""

import errno
import fcntl
import importlib.metadata
import json
import math
import os
import platform
import shutil
from collections.abc import Callable, Sequence
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.scene import Scene

from . import vtkhdf
from .checkpoints import Checkpoint, Damaged, Stored, read_checkpoint, write_checkpoint
from .files import FORMAT_VERSION, PARTIAL, replacing, sync
from .frames import Frame, write_frame
from .layout import Layout
from .log import CONVERGENCE, LogWriter, column_names

if TYPE_CHECKING:
    from hpcgran_decomposition import World

KEPT_CHECKPOINTS = 3
_MOST_INLINE = 1000  # positions that stay in scene.toml
_PACKAGES = ("hpcgran", "numpy", "numba", "h5py", "mpi4py")


class RunFolder:
    """Methods are collective unless they say otherwise. Rank 0 alone writes the small files."""

    def __init__(self, world: "World", path: str | os.PathLike[str]) -> None:
        self._world, self.layout = world, Layout(path)
        self._frames: list[tuple[float, int, int]] = []  # time, step and bodies of each
        self._synced = self._indexed = 0
        self._logs: list[LogWriter] = []
        self._lock: IO[str] | None = None

    def check_unused(self) -> None:
        def check() -> None:
            layout = self.layout
            if taken := layout.taken():
                remedy = "choose another folder" + (", or use `hpcgran resume`" if layout.checkpoint_paths() else "")
                raise InputError(f"{layout.name}: already holds results ({taken[0].name}); {remedy}")
            parent = next(path for path in (layout.root, *layout.root.parents) if path.exists())
            if not parent.is_dir() or not os.access(parent, os.W_OK):
                raise InputError(f"{layout.name}: {parent} is not a folder that you can write to; choose another")

        self._world.on_root(check)

    def lock(self) -> None:
        """Keep other jobs out. The system drops the lock when this process ends, however it ends."""

        def take() -> None:
            if self._lock:
                return
            file = self.layout.lock.open("w")
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:
                if error.errno in (errno.EAGAIN, errno.EACCES):  # otherwise this file system has no locks
                    file.close()
                    raise InputError(f"{self.layout.name}: another job is writing here; wait for it to end") from None
            if not all(log.untouched for log in self._logs):
                file.close()
                raise InputError(f"{self.layout.name}: another job has written here since; resume from it afresh")
            self._lock = file

        self._world.on_root(take)

    def unlock(self) -> None:
        """Not collective."""
        if self._lock:
            self._lock.close()
            self._lock = None

    def create(self, scene: Scene, first: Frame) -> None:
        """Start a folder that stands alone: the scene, copies of its files, and the first frame."""
        layout, world = self.layout, self._world
        world.on_root(lambda: layout.root.mkdir(parents=True, exist_ok=True))
        self.lock()
        self.check_unused()
        reach = np.concatenate([first.radius[:, None] - first.position, first.position + first.radius[:, None]], axis=1)
        low, high = world.max(reach.max(axis=0, initial=-np.inf)).reshape(2, 3)

        def fill() -> None:
            layout.frames.mkdir()
            layout.checkpoints.mkdir()
            self.write_scene(self._with_own_files(scene))
            if scene.walls:
                vtkhdf.write_walls(layout.walls, scene.walls, -low, high)
            self._open_logs(scene, (0, 0))

        world.on_root(fill)
        self.add_frame(first)

    def _with_own_files(self, scene: Scene) -> Scene:
        tables = []
        for k, grains in enumerate(scene.grains):
            path = self.layout.inputs / f"grains-{k}.csv"
            given = {"": grains.positions, "v": grains.velocities, "w": grains.angular_velocities}
            columns = {prefix: rows for prefix, rows in given.items() if rows is not None}
            if grains.file is None and len(columns.get("", ())) <= _MOST_INLINE:
                tables.append(grains)
                continue
            path.parent.mkdir(exist_ok=True)
            if grains.file is not None:
                shutil.copyfile(grains.file, path)
            else:
                header = ",".join(prefix + axis for prefix in columns for axis in "xyz")
                np.savetxt(path, np.hstack(list(columns.values())), "%.17g", ",", header=header, comments="")
            changes = dict.fromkeys(("positions", "velocities", "angular_velocities"))
            tables.append(grains.model_copy(update=changes | {"file": path.relative_to(self.layout.root)}))
        return scene.model_copy(update={"grains": tables})

    def write_scene(self, scene: Scene) -> None:
        """On rank 0. Files within this folder are named relative to it, so that it can be moved."""
        root, scene = self.layout.root, scene.changed()
        for grains in scene.grains:
            if grains.file is not None and grains.file.is_relative_to(root):
                grains.file = grains.file.relative_to(root)
        with replacing(self.layout.scene, durable=True) as partial:
            partial.write_text(scene.to_toml(), encoding="utf-8")

    def newest_checkpoint(self, warn: Callable[[str], None], latest: float = math.inf) -> Stored | None:
        """Up to step `latest`. Passes over any that is damaged, and says so."""
        for path in reversed(self._world.on_root(self.layout.checkpoint_paths)):
            try:
                if int(path.stem) <= latest:
                    return read_checkpoint(self._world, path)
            except Damaged as damage:
                if self._world.rank == 0:
                    warn(f"passing over {path}, which is damaged: {damage}")
        return None

    def rewind(self, scene: Scene, checkpoint: Checkpoint) -> None:
        """Remove what was written after a checkpoint, since the run will now write it again."""
        layout, values = self.layout, checkpoint.values
        self._frames = [(time, step, bodies) for time, step, bodies in values["frames"]]
        self._synced = len(self._frames)

        def cut() -> None:
            self.write_scene(scene)
            later = [path for path in layout.frame_paths() if int(path.stem) >= len(self._frames)]
            for path in (*reversed(later), *layout.root.glob(f"*/*{PARTIAL}")):
                path.unlink()
            self._open_logs(scene, values["log_bytes"])

        self._world.on_root(cut)

    def _open_logs(self, scene: Scene, lengths: Sequence[int]) -> None:
        self._logs = [
            LogWriter(self.layout.log, column_names(scene.wall_names, scene.outlet_names), lengths[0], always=True),
            LogWriter(self.layout.convergence, CONVERGENCE, lengths[1], always=False),
        ]

    def add_rows(self, step: Sequence[float], iterations: Sequence[Sequence[float]]) -> None:
        """Not collective."""
        for log, rows in zip(self._logs, ([step], iterations), strict=False):
            for row in rows:
                log.add(row)

    def flush_logs(self, durable: bool = False) -> list[int]:
        return self._world.on_root(lambda: [log.flush(durable) for log in self._logs])

    def add_frame(self, frame: Frame) -> None:
        bodies = write_frame(self._world, self.layout.frame(len(self._frames)), frame)
        self._frames.append((frame.time, frame.step, bodies))

    def add_checkpoint(self, step: int, checkpoint: Checkpoint) -> None:
        """All that the checkpoint counts on reaches the disk before it does."""
        layout = self.layout
        unsynced = [*map(layout.frame, range(self._synced, len(self._frames))), layout.frames]
        self._world.on_root(lambda: sync(*unsynced))
        self._synced = len(self._frames)
        values = checkpoint.values | {"frames": self._frames, "log_bytes": self.flush_logs(durable=True)}
        write_checkpoint(self._world, layout.checkpoint(step), checkpoint._replace(values=values))

        def prune() -> None:
            for path in [path for path in layout.checkpoint_paths() if int(path.stem) <= step][:-KEPT_CHECKPOINTS]:
                path.unlink()

        self._world.on_root(prune)

    def publish(self, summary: dict[str, Any], final: bool) -> None:
        """Write the summary and ParaView's time series. Until the `final` call the series may lag by a tenth."""
        layout = self.layout

        def write() -> None:
            versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
            extra = {"format_version": FORMAT_VERSION, "versions": versions | {"python": platform.python_version()}}
            with replacing(layout.summary, durable=True) as partial:
                partial.write_text(json.dumps(summary | extra, indent=2) + "\n", encoding="utf-8")
            if len(self._frames) <= self._indexed * (1 if final else 1.1):
                return
            names = [layout.frame(k).relative_to(layout.root).as_posix() for k in range(len(self._frames))]
            entries = [(name, time, bodies) for name, (time, _, bodies) in zip(names, self._frames, strict=True)]
            vtkhdf.write_series(layout.series, entries)
            files = [{"name": name, "time": time} for name, time, _ in entries]
            with replacing(layout.file_series) as partial:
                partial.write_text(json.dumps({"file-series-version": "1.0", "files": files}), encoding="utf-8")
            self._indexed = len(entries)

        self._world.on_root(write)

"""Writing a run's folder, so that whenever the job dies the folder can be read and resumed.

The summary is the last file that a new folder gets before any results. Without it `run` may start afresh, and with it
`resume` can go on: from a checkpoint, from a pour, or from the scene.
"""

import contextlib
import errno
import functools
import importlib.metadata
import json
import logging
import math
import os
import platform
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcgran.backend.allocator import release_memory
from hpcgran.errors import InputError, OutputError
from hpcgran.scene import Scene

from . import inputs, vtkhdf
from .checkpoints import Checkpoint, Damaged, Stored, read_checkpoint, write_checkpoint
from .files import FORMAT_VERSION, PARTIAL, release_hdf5_memory, replacing, sync
from .frames import Frame, write_frame
from .layout import FolderLayout
from .lock import FolderLock
from .log import CONVERGENCE, PASSAGES, LogWriter, column_names

if TYPE_CHECKING:
    from hpcgran_decomposition import World

KEPT_CHECKPOINTS = 3
_MOST_INDEXED = 1000  # frames in the series; a reader opens them all, and shows zeros once it can open no more
_PACKAGES = ("hpcgran", "numpy", "numba", "h5py", "mpi4py")


@functools.cache
def _versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in _PACKAGES} | {"python": platform.python_version()}


class RunFolder:
    """Methods are collective unless they say otherwise. Rank 0 alone writes the small files."""

    def __init__(self, world: "World", path: str | os.PathLike[str]) -> None:
        self._world, self.layout = world, FolderLayout(path)
        self._frames: list[tuple[float, int, int]] = []  # time, step and bodies of each
        self._synced = self._indexed = 0
        self._logs: list[LogWriter] = []
        self._lock, self._begun = FolderLock(self.layout), False
        self._first_on_machine = world.on_machine(None)[0] == 0

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Stop if another job has taken the folder, and explain a failure. That must be the same on all ranks."""
        try:
            self._world.on_root(self._lock.check)
            yield
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno not in (None, errno.EIO) else " ".join(str(error).split())
            remedy = "make room" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "mend that"
            then = f"`hpcgran resume {shlex.quote(self.layout.name)}`" if self._begun else "run again"
            raise OutputError(f"cannot write to {self.layout.name}: {cause}; {remedy}, then {then}") from None

    def check_unused(self) -> None:
        def check() -> None:
            layout = self.layout
            if taken := layout.taken():
                remedy = "choose another folder" + (", or use `hpcgran resume`" if layout.summary.exists() else "")
                raise InputError(f"{layout.name}: already holds results ({taken[0].name}); {remedy}")
            parent = next(path for path in (layout.root, *layout.root.parents) if path.exists())
            if not parent.is_dir() or not os.access(parent, os.W_OK):
                raise InputError(f"{layout.name}: {parent} is not a folder that you can write to; choose another")

        self._world.on_root(check)

    def lock(self) -> None:
        """Keep other jobs out."""
        with self._writing():
            self._world.on_root(self._lock.take)

    def unlock(self) -> None:
        """Not collective."""
        self._lock.release()

    def begin(self, scene: Scene, summary: dict[str, Any]) -> None:
        """Make a new folder stand alone, with the scene and copies of its files. Later calls do nothing."""
        layout = self.layout

        def fill() -> None:
            self._lock.claim()
            layout.frames.mkdir(exist_ok=True)
            layout.checkpoints.mkdir(exist_ok=True)
            inputs.write_scene(layout, inputs.with_own_files(layout, scene))
            self._write_summary(summary)
            sync(layout.root, layout.root.parent)

        if not self._begun:
            with self._writing():
                self._world.on_root(lambda: layout.root.mkdir(parents=True, exist_ok=True))
                self._world.on_root(self._lock.take)
                self.check_unused()
                self._world.on_root(fill)
            self._begun = True

    def take_over(self, scene: Scene) -> None:
        """Become the job that writes a locked folder, with this scene."""
        self._begun = True
        with self._writing():
            self._world.on_root(self._lock.claim)
            self._world.on_root(lambda: inputs.write_scene(self.layout, scene))

    def begin_results(self, scene: Scene, low: Any, high: Any) -> None:
        """Start at time 0. Planes are shown where they pass the box from `low` to `high`."""
        self.rewind(scene, {"frames": [], "log_bytes": [0, 0, 0], "clock": {"step": -1}})
        if walls := [*scene.walls, *scene.gates]:
            with self._writing():
                self._world.on_root(lambda: vtkhdf.write_walls(self.layout.walls, walls, low, high))

    def _sound(self, paths: Iterable[Path]) -> Stored | None:
        """The first checkpoint that is not damaged."""
        for path in paths:
            try:
                return read_checkpoint(self._world, path)
            except Damaged as damage:
                if self._world.rank == 0:
                    logging.getLogger("hpcgran").warning("passing over %s, which is damaged: %s", path, damage)
        return None

    def newest_checkpoint(self, latest: float = math.inf) -> Stored | None:
        """Up to step `latest`. Passes over any that is damaged, and says so."""
        return self._sound(
            path for path in self._world.on_root(self.layout.checkpoint_paths)[::-1] if int(path.stem) <= latest
        )

    def pouring_checkpoint(self) -> Stored | None:
        return self._sound([self.layout.pouring] if self._world.on_root(self.layout.pouring.exists) else [])

    def add_pouring(self, checkpoint: Checkpoint) -> None:
        with self._writing():
            write_checkpoint(self._world, self.layout.pouring, checkpoint)

    def drop_pouring(self) -> None:
        if self._begun:
            self._world.on_root(lambda: self.layout.pouring.unlink(missing_ok=True))

    def rewind(self, scene: Scene, values: dict[str, Any]) -> None:
        """Remove what was written after the checkpoint with these values, since the run will now write it again."""
        layout, lengths = self.layout, values["log_bytes"]
        self._frames = [(time, step, bodies) for time, step, bodies in values["frames"]]
        self._synced = len(self._frames)

        def cut() -> None:
            for path in layout.checkpoint_paths():
                if int(path.stem) > values["clock"]["step"]:  # it was passed over, and counts on frames that now go
                    path.replace(path.with_suffix(".damaged"))
            written = (path for folder in (*layout.surfaces, layout.frames) for path in layout.frame_paths(folder))
            later = [path for path in written if int(path.stem) >= len(self._frames)]
            for path in (*reversed(later), *layout.root.glob(f"*/*{PARTIAL}"), *layout.root.glob(f"*{PARTIAL}")):
                path.unlink()
            self._logs = [
                LogWriter(layout.log, column_names(scene), lengths[0], always=True),
                LogWriter(layout.convergence, CONVERGENCE, lengths[1], always=False),
                LogWriter(layout.passages, PASSAGES, lengths[2], always=False),
            ]

        with self._writing():
            self._world.on_root(cut)

    def add_rows(self, *tables: Sequence[Sequence[float]]) -> None:
        """To the log, the convergence history and the passages. Not collective."""
        for log, rows in zip(self._logs, tables, strict=False):
            log.add(rows)

    def flush_logs(self, durable: bool = False) -> list[int]:
        with self._writing():
            return self._world.on_root(lambda: [log.flush(durable) for log in self._logs])

    def add_frame(
        self,
        time: float,
        step: int,
        count: int,
        parts: Iterable[Frame],
        tables: dict[str, Any],
        surfaces: dict[str, vtkhdf.Shown],
    ) -> None:
        """As for `write_frame`. Each of `surfaces` goes to the folder of its name."""
        path = self.layout.frame(len(self._frames))
        with self._writing():
            for name, shown in surfaces.items():
                self._world.on_root(functools.partial((self.layout.root / name).mkdir, exist_ok=True))
                vtkhdf.write_surface(self._world, self.layout.root / name / path.name, shown)
            bodies = write_frame(self._world, path, count, parts, tables)
        self._frames.append((time, step, bodies))

    def add_checkpoint(self, step: int, checkpoint: Checkpoint) -> None:
        """All that the checkpoint counts on reaches the disk before it does."""
        layout = self.layout
        unsynced = [*map(layout.frame, range(self._synced, len(self._frames))), layout.frames, layout.root]
        values = checkpoint.values | {"frames": self._frames, "log_bytes": self.flush_logs(durable=True)}

        def prune() -> None:
            for path in layout.checkpoint_paths()[:-KEPT_CHECKPOINTS]:
                path.unlink()

        with self._writing():
            # Each machine caches its own ranks' rows.
            self._world.everywhere(lambda: sync(*filter(Path.exists, unsynced if self._first_on_machine else ())))
            self._synced = len(self._frames)
            write_checkpoint(self._world, layout.checkpoint(step), checkpoint._replace(values=values))
            self._world.on_root(prune)

    def _write_summary(self, summary: dict[str, Any]) -> None:
        extra = {"format_version": FORMAT_VERSION, "versions": _versions()}
        with replacing(self.layout.summary, durable=True) as partial:
            partial.write_text(json.dumps(summary | extra, indent=2) + "\n", encoding="utf-8")

    def publish(self, summary: dict[str, Any], final: bool) -> None:
        """Write the summary and ParaView's time series. Until the `final` call the series may lag by a tenth."""
        layout = self.layout

        def write() -> None:
            self._write_summary(summary)
            if len(self._frames) <= self._indexed * (1 if final else 1.1):
                return
            present = {int(path.stem): path.relative_to(layout.root).as_posix() for path in layout.frame_paths()}
            entries = [(present[k], time, bodies) for k, (time, _, bodies) in enumerate(self._frames) if k in present]
            if entries:  # a user may have removed some, to make room
                vtkhdf.write_series(layout.series, entries[:: -math.ceil(len(entries) / _MOST_INDEXED)][::-1])
                release_hdf5_memory()
                release_memory()
            vtkhdf.write_file_series(layout.file_series, [entry[:2] for entry in entries])
            for folder in filter(Path.exists, layout.surfaces):
                numbered = ((path, int(path.stem)) for path in layout.frame_paths(folder))
                files = [
                    (f"{folder.name}/{path.name}", self._frames[k][0]) for path, k in numbered if k < len(self._frames)
                ]
                vtkhdf.write_file_series(folder.with_suffix(".vtkhdf.series"), files)
            self._indexed = len(self._frames)

        with self._writing():
            self._world.on_root(write)

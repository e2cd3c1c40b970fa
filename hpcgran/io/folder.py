"""Writing a run's folder in such a way that it can be read and resumed, whenever the job dies.

The summary is the last file that a new folder gets before any results. Without it `hpcgran run` may start afresh. With
it `hpcgran resume` can continue: from a checkpoint, from an unfinished pour, or from the scene.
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
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcgran.backend.allocator import release_memory
from hpcgran.errors import InputError, OutputError
from hpcgran.scene import Scene

from . import inputs, vtkhdf
from .checkpoints import Checkpoint, Damaged, Stored, read_checkpoint, write_checkpoint
from .files import FORMAT_VERSION, PARTIAL, atomic_write, release_hdf5_memory, sync
from .frames import Forces, Frame, write_frame
from .layout import FolderLayout
from .lock import FolderLock
from .log import CONVERGENCE, PASSAGES, LogWriter, column_names
from .vtkhdf import SurfaceWithFields

if TYPE_CHECKING:
    from hpcgran_decomposition import World

KEPT_CHECKPOINTS = 3
_MAX_SERIES_FRAMES = 1000
"""The limit on frames in frames.vtkhdf. A reader opens them all, and shows zeros once it can open no more files."""
_PACKAGES = ("hpcgran", "numpy", "numba", "h5py", "mpi4py")


@functools.cache
def _versions() -> dict[str, str]:
    return {name: importlib.metadata.version(name) for name in _PACKAGES} | {"python": platform.python_version()}


class RunFolder:
    """The writer of a run's folder: its frames, checkpoints, logs and summary.

    The constructor and the methods are collective unless they say otherwise. Rank 0 alone writes the small files.
    """

    def __init__(self, world: "World", path: str | os.PathLike[str]) -> None:
        self._world, self.layout = world, FolderLayout(path)
        self._frames: list[tuple[float, int, int]] = []  # These are each frame's time, step and count of bodies.
        self._synced_frames = self._indexed_frames = 0
        self._logs: list[LogWriter] = []
        self._lock, self._begun = FolderLock(self.layout), False
        self._first_on_node = world.allgather_on_node(None)[0] == 0

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        """Check that no other job has taken the folder, and turn an OSError in this context into an OutputError.

        The code in the context must raise the same error on all ranks.
        """
        try:
            self._world.on_root(self._lock.check)
            yield
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno not in (None, errno.EIO) else " ".join(str(error).split())
            remedy = "make room" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "mend that"
            then = f"`hpcgran resume {shlex.quote(self.layout.name)}`" if self._begun else "run again"
            raise OutputError(f"cannot write to {self.layout.name}: {cause}; {remedy}, then {then}") from None

    def _write_on_root(self, action: Callable[[], Any]) -> Any:
        """Call `action` on rank 0 under the checks of `_writing`, and return its result on every rank."""
        with self._writing():
            return self._world.on_root(action)

    def check_unused(self) -> None:
        """Raise InputError if the folder already holds results, or cannot be created or written to."""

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
        """Lock the folder against other jobs. Raise InputError if another job holds the lock."""
        self._write_on_root(self._lock.take)

    def unlock(self) -> None:
        """Release the folder's lock. This is not collective."""
        self._lock.release()

    def begin(self, scene: Scene, summary: dict[str, Any]) -> None:
        """Create and lock a new folder, and write the scene, copies of its files and the summary into it.

        The folder then needs nothing outside itself. Later calls do nothing.
        """
        layout = self.layout

        def fill() -> None:
            self._lock.claim()
            layout.frames.mkdir(exist_ok=True)
            layout.checkpoints.mkdir(exist_ok=True)
            inputs.write_scene(layout, inputs.copy_files(layout, scene))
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
        """Become the job that writes an existing folder, which must be locked, and store `scene` as its scene."""
        self._begun = True
        with self._writing():
            self._world.on_root(self._lock.claim)
            self._world.on_root(lambda: inputs.write_scene(self.layout, scene))

    def begin_results(self, scene: Scene, low: Any, high: Any) -> None:
        """Start the results at time 0: discard any earlier ones, open the logs, and write the walls for ParaView.

        A plane is drawn where it crosses the box whose corners are `low` and `high`, in m.
        """
        self.rewind(scene, {"frames": [], "log_bytes": [0, 0, 0], "clock": {"step": -1}})
        if walls := [*scene.walls, *scene.gates]:
            self._write_on_root(lambda: vtkhdf.write_walls(self.layout.walls, walls, low, high))

    def _first_undamaged(self, paths: Iterable[Path]) -> Stored | None:
        """Read and return the first of these checkpoints that is not damaged, with a warning for each that is."""
        for path in paths:
            try:
                return read_checkpoint(self._world, path)
            except Damaged as damage:
                if self._world.rank == 0:
                    logging.getLogger("hpcgran").warning("passing over %s, which is damaged: %s", path, damage)
        return None

    def newest_checkpoint(self, latest: float = math.inf) -> Stored | None:
        """Return the newest undamaged checkpoint whose step is at most `latest`, or None if there is none.

        A damaged checkpoint is skipped with a warning.
        """
        paths = self._world.on_root(self.layout.checkpoint_paths)
        return self._first_undamaged(path for path in reversed(paths) if int(path.stem) <= latest)

    def read_pour_checkpoint(self) -> Stored | None:
        """Return the checkpoint of an unfinished pour, or None if it is absent or damaged."""
        return self._first_undamaged([self.layout.pouring] if self._world.on_root(self.layout.pouring.exists) else [])

    def write_pour_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Write the checkpoint of an unfinished pour, in place of any earlier one."""
        with self._writing():
            write_checkpoint(self._world, self.layout.pouring, checkpoint)

    def remove_pour_checkpoint(self) -> None:
        """Remove the checkpoint of the pour, if there is one."""
        if self._begun:
            self._world.on_root(lambda: self.layout.pouring.unlink(missing_ok=True))

    def rewind(self, scene: Scene, values: dict[str, Any]) -> None:
        """Remove the frames and log rows that came after a checkpoint, and open the logs to write them again.

        `values` is the checkpoint's header, which lists the frames and the lengths of the logs at its time.
        """
        layout, lengths = self.layout, values["log_bytes"]
        self._frames = [(time, step, bodies) for time, step, bodies in values["frames"]]
        self._synced_frames = len(self._frames)

        def truncate() -> None:
            for path in layout.checkpoint_paths():
                # A later checkpoint was skipped as damaged, and depends on frames that are about to be removed.
                if int(path.stem) > values["clock"]["step"]:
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

        self._write_on_root(truncate)

    def add_rows(self, *tables: Sequence[Sequence[float]]) -> None:
        """Buffer rows for the log, the convergence history and the passages, in that order. This is not collective."""
        for log, rows in zip(self._logs, tables, strict=False):
            log.add(rows)

    def flush_logs(self, durable: bool = False) -> list[int]:
        """Write the buffered rows, to the disk itself if `durable`, and return the length of each log in bytes."""
        return self._write_on_root(lambda: [log.flush(durable) for log in self._logs])

    def add_frame(
        self,
        time: float,
        step: int,
        count: int,
        parts: Iterable[Frame],
        tables: Forces,
        surfaces: dict[str, SurfaceWithFields],
    ) -> None:
        """Write the next frame, from this rank's `count` bodies in `parts` and the forces in `tables`.

        `write_frame` describes those arguments. Each of `surfaces` is written to the subfolder that its key names.
        """
        path = self.layout.frame(len(self._frames))
        with self._writing():
            for name, shown in surfaces.items():
                self._world.on_root(functools.partial((self.layout.root / name).mkdir, exist_ok=True))
                vtkhdf.write_surface(self._world, self.layout.root / name / path.name, shown)
            bodies = write_frame(self._world, path, count, parts, tables)
        self._frames.append((time, step, bodies))

    def add_checkpoint(self, step: int, checkpoint: Checkpoint) -> None:
        """Write a checkpoint for `step`, and remove all but the newest `KEPT_CHECKPOINTS`.

        The frames and log rows that the checkpoint depends on reach the disk before it does.
        """
        layout = self.layout
        unsynced = [*map(layout.frame, range(self._synced_frames, len(self._frames))), layout.frames, layout.root]
        values = checkpoint.values | {"frames": self._frames, "log_bytes": self.flush_logs(durable=True)}

        def prune() -> None:
            for path in layout.checkpoint_paths()[:-KEPT_CHECKPOINTS]:
                path.unlink()

        with self._writing():
            # Each node caches the rows that its own ranks wrote, so one rank on each must flush them.
            self._world.on_every_rank(lambda: sync(*filter(Path.exists, unsynced if self._first_on_node else ())))
            self._synced_frames = len(self._frames)
            write_checkpoint(self._world, layout.checkpoint(step), checkpoint._replace(values=values))
            self._world.on_root(prune)

    def _write_summary(self, summary: dict[str, Any]) -> None:
        extra = {"format_version": FORMAT_VERSION, "versions": _versions()}
        with atomic_write(self.layout.summary, durable=True) as partial:
            partial.write_text(json.dumps(summary | extra, indent=2) + "\n", encoding="utf-8")

    def publish(self, summary: dict[str, Any], final: bool) -> None:
        """Write the summary, and update ParaView's time series.

        Unless this call is `final`, the series is rewritten only when the frames have grown by more than a tenth.
        """
        layout = self.layout

        def write() -> None:
            self._write_summary(summary)
            if len(self._frames) <= self._indexed_frames * (1 if final else 1.1):
                return
            present = {int(path.stem): path.relative_to(layout.root).as_posix() for path in layout.frame_paths()}
            entries = [(present[k], time, bodies) for k, (time, _, bodies) in enumerate(self._frames) if k in present]
            if entries:  # A user may have removed frames to make room.
                vtkhdf.write_series(layout.series, entries[:: -math.ceil(len(entries) / _MAX_SERIES_FRAMES)][::-1])
                release_hdf5_memory()
                release_memory()
            vtkhdf.write_file_series(layout.file_series, [entry[:2] for entry in entries])
            for folder in filter(Path.exists, layout.surfaces):
                paths = [path for path in layout.frame_paths(folder) if int(path.stem) < len(self._frames)]
                files = [(f"{folder.name}/{path.name}", self._frames[int(path.stem)][0]) for path in paths]
                vtkhdf.write_file_series(folder.with_suffix(".vtkhdf.series"), files)
            self._indexed_frames = len(self._frames)

        self._write_on_root(write)

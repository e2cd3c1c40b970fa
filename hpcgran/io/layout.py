"""The names of the files in a run's folder."""

import json
import os
from pathlib import Path
from typing import Any

from hpcgran.errors import InputError

from .files import check_version


class FolderLayout:
    """The absolute paths of everything in a run's folder. It creates nothing, and no method is collective."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.name = os.fspath(root)
        """The folder's path as the user gave it, for messages."""
        self.root = root = Path(root).absolute()
        self.summary, self.scene, self.log = root / "summary.json", root / "scene.toml", root / "log.csv"
        self.frames, self.checkpoints, self.inputs = root / "frames", root / "checkpoints", root / "inputs"
        self.series, self.walls = root / "frames.vtkhdf", root / "walls.vtkhdf"
        self.file_series = root / "frames.vtkhdf.series"
        self.convergence, self.passages = root / "convergence.csv", root / "passages.csv"
        self.surfaces = root / "shapes", root / "meshes"
        self.pouring = self.checkpoints / "pouring.h5"
        self.lock = root / ".lock"

    def taken(self) -> list[Path]:
        """Return the existing paths that a new run would overwrite.

        The list is empty if an earlier start was cut short before it had written any results.
        """
        has_results = self.frame_paths() or self.checkpoint_paths() or self.pouring.exists() or self.log.exists()
        if self.lock.exists() and not has_results:
            return []
        ours = self.summary, self.scene, self.log, self.frames, self.checkpoints, self.inputs, self.series, self.walls
        return [path for path in (*ours, self.file_series, self.convergence, self.passages) if path.exists()]

    def frame(self, number: int) -> Path:
        """Return the path of the frame with this number, counted from 0."""
        return self.frames / f"{number:06d}.vtkhdf"

    def checkpoint(self, step: int) -> Path:
        """Return the path of the checkpoint for this step."""
        return self.checkpoints / f"{step:012d}.h5"

    @staticmethod
    def _numbered(folder: Path, suffix: str) -> list[Path]:
        paths = [path for path in folder.glob(f"*{suffix}") if path.stem.isdecimal()]
        return sorted(paths, key=lambda path: int(path.stem))

    def frame_paths(self, folder: Path | None = None) -> list[Path]:
        """Return the paths of the frames that exist, or of the surfaces in another `folder`, oldest first."""
        return self._numbered(folder or self.frames, ".vtkhdf")

    def checkpoint_paths(self) -> list[Path]:
        """Return the paths of the checkpoints that exist, oldest first, without that of a pour."""
        return self._numbered(self.checkpoints, ".h5")

    def read_summary(self) -> dict[str, Any]:
        """Return the contents of summary.json. Raise InputError if it is missing, damaged or of a newer format."""
        try:
            summary = json.loads(self.summary.read_text(encoding="utf-8"))
        except OSError as error:
            problem = f"cannot read {self.summary.name} ({error.strerror})"
            locked = self.lock.exists()
            remedy = "it never began, so run it again" if locked else "give a folder that `hpcgran run` wrote"
            raise InputError(f"{self.name}: {problem}; {remedy}") from None
        except ValueError:
            raise InputError(f"{self.summary} is damaged; restore it from a copy") from None
        check_version(self.summary, summary["format_version"])
        return summary

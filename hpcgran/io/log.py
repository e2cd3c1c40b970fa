"""The log: a CSV file with one row a step, which only ever grows by whole lines."""

import csv
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hpcgran.scene import Scene
from hpcgran.scene.assemblies import logged

_COUNTS = ("step", "bodies", "contacts", "substeps", "sweeps")
_FIXED = ("time", *_COUNTS, "residual", "overlap.mean", "overlap.max", "energy.kinetic", "energy.potential")
CONVERGENCE = ("step", "iteration", "residual")
PASSAGES = ("time", "id", "outlet", "inlet", "passes", "tag", "replaces")
_OF_BODY = [f"{what}.{axis}" for what in ("force", "torque") for axis in "xyz"]
_OF_JOINT = [*_OF_BODY, "position", "speed", "effort"]


def logged_parts(scene: Scene) -> list[dict[int, str]]:
    """The named bodies that have columns, by their places; and likewise the joints and springs."""
    kinds = scene.placed("bodies"), scene.placed("joints", "springs")
    return [{k: parts[k].name for k in logged(parts)} for parts in kinds]


def column_names(scene: Scene) -> list[str]:
    """A user's name always follows a prefix, so a spreadsheet cannot take it for a formula."""
    loaded = [*(f"wall.{name}" for name in scene.wall_names), *(f"outlet.{gate.name}" for gate in scene.gates)]
    returning = [name for name, outlet in zip(scene.outlet_names, scene.outlets, strict=True) if outlet.return_to]
    bodies, joints = logged_parts(scene)
    return [
        *_FIXED,
        *(f"{name}.force.{axis}" for name in loaded for axis in "xyz"),
        *(f"outlet.{name}.count" for name in scene.outlet_names),
        *(f"outlet.{name}.retired" for name in returning),
        *(f"inlet.{name}.{what}" for name in scene.inlet_names for what in ("count", "waiting")),
        *(f"body.{name}.{what}" for name in bodies.values() for what in _OF_BODY),
        *(["joint.error"] if scene.placed("joints", "springs") else []),
        *(f"joint.{name}.{what}" for name in joints.values() for what in _OF_JOINT),
    ]


class LogWriter:
    """Appends to a table after cutting it to `length` bytes. A table with no rows has only its header, or no file."""

    def __init__(self, path: Path, names: Sequence[str], length: int, always: bool) -> None:
        self._path, self._names = path, names
        self._pending: list[str] = []
        self.length = min(length, self._size())
        if path.exists() or always:
            with path.open("ab") as file:
                file.truncate(self.length)
            self.flush()

    def _size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def add(self, rows: Iterable[Sequence[float]]) -> None:
        self._pending += (",".join(map(repr, row)) + "\n" for row in rows)

    def flush(self, durable: bool = False) -> int:
        """Write the rows that were added. Returns the length of the file."""
        if not self._pending and not self._path.exists():
            return 0
        with self._path.open("a", encoding="utf-8", newline="") as file:
            file.truncate(self.length)  # a full disk may have cut the last attempt short
            if not self.length:  # quoted, or a spreadsheet that splits at semicolons would start a cell inside a name
                csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL).writerow(self._names)
            file.writelines(self._pending)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        self._pending, self.length = [], self._size()
        return self.length


class Log(Mapping[str, Any]):
    """Columns by name, as NumPy arrays. A wall's force is one (rows, 3) array."""

    def __init__(self, names: Sequence[str], rows: Any) -> None:
        rows = np.asarray(rows, np.float64).reshape(-1, len(names))
        self._columns: dict[str, Any] = {}
        for k, name in enumerate(names):
            if not name.endswith((".x", ".y", ".z")):
                whole = name in (*_COUNTS, "iteration", *PASSAGES[1:]) or name.startswith(("outlet.", "inlet."))
                self._columns[name] = rows[:, k].astype(np.int64 if whole else float)
            elif name.endswith(".x"):
                self._columns[name.removesuffix(".x")] = rows[:, k : k + 3]

    @classmethod
    def read(cls, path: Path) -> "Log":
        """A last line that a running or killed job has not finished is left out."""
        with path.open(encoding="utf-8", newline="") as file:
            names = next(csv.reader([file.readline()]), None) or list(_FIXED)
            lines = (line for line in file if line.endswith("\n"))
            first = next(lines, None)
            return cls(names, np.loadtxt(itertools.chain([first], lines), delimiter=",") if first else [])

    def __getitem__(self, name: str) -> Any:
        if name not in self._columns:
            raise KeyError(f"the log has no '{name}'; it has {', '.join(self._columns)}")
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

"""Writing and reading the logs: CSV files that only ever grow by whole lines. The main log has one row a step."""

import csv
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hpcgran.scene import Scene
from hpcgran.scene.assemblies import logged_indices

_COUNTS = ("step", "bodies", "contacts", "substeps", "sweeps")
_FIXED = ("time", *_COUNTS, "residual", "overlap.mean", "overlap.max", "energy.kinetic", "energy.potential")
CONVERGENCE = ("step", "iteration", "residual")
"""The columns of convergence.csv."""
PASSAGES = ("time", "id", "outlet", "inlet", "passes", "tag", "replaces")
"""The columns of passages.csv."""
_BODY_COLUMNS = [f"{what}.{axis}" for what in ("force", "torque") for axis in "xyz"]
_JOINT_COLUMNS = [*_BODY_COLUMNS, "position", "speed", "effort"]


def logged_parts(scene: Scene) -> list[dict[int, str]]:
    """Return the names of the logged parts by their indices: one dict for bodies, and one for joints and springs."""
    kinds = scene.instances("bodies"), scene.instances("joints", "springs")
    return [{k: parts[k].name for k in logged_indices(parts)} for parts in kinds]


def column_names(scene: Scene) -> list[str]:
    """Return the names of the columns of log.csv for a scene.

    A name that the user chose always follows a prefix, so that a spreadsheet cannot take it for a formula.
    """
    loaded = [*(f"wall.{name}" for name in scene.wall_names), *(f"outlet.{gate.name}" for gate in scene.gates)]
    returning = [name for name, outlet in zip(scene.outlet_names, scene.outlets, strict=True) if outlet.return_to]
    bodies, joints = logged_parts(scene)
    return [
        *_FIXED,
        *(f"{name}.force.{axis}" for name in loaded for axis in "xyz"),
        *(f"outlet.{name}.count" for name in scene.outlet_names),
        *(f"outlet.{name}.retired" for name in returning),
        *(f"inlet.{name}.{what}" for name in scene.inlet_names for what in ("count", "waiting")),
        *(f"body.{name}.{what}" for name in bodies.values() for what in _BODY_COLUMNS),
        *(["joint.error"] if scene.instances("joints", "springs") else []),
        *(f"joint.{name}.{what}" for name in joints.values() for what in _JOINT_COLUMNS),
        *(f"energy.{term}" for term in ("input", "friction", "impact", "error")),
        "retries",
    ]


class LogWriter:
    """Appends rows to a CSV file, after first truncating the file to `length` bytes.

    Until there is a row, the file is created, with only its header, only if `always` is true. A file that an earlier
    format version began keeps its own columns, which are the first of the present ones.
    """

    def __init__(self, path: Path, names: Sequence[str], length: int, always: bool) -> None:
        self._path, self._names = path, names
        self._pending: list[str] = []
        self.length = min(length, self._size())
        if self.length:
            with path.open(encoding="utf-8", newline="") as file:
                self._names = next(csv.reader(file))
        if path.exists() or always:
            with path.open("ab") as file:
                file.truncate(self.length)
            self.flush()

    def _size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def add(self, rows: Iterable[Sequence[float]]) -> None:
        """Buffer rows of numbers until the next `flush`."""
        self._pending += (",".join(map(repr, row[: len(self._names)])) + "\n" for row in rows)

    def flush(self, durable: bool = False) -> int:
        """Write the buffered rows, and return the file's length in bytes. `durable` also flushes them to the disk."""
        if not self._pending and not self._path.exists():
            return 0
        with self._path.open("a", encoding="utf-8", newline="") as file:
            file.truncate(self.length)  # A full disk may have cut the last write short.
            if not self.length:  # Without quotes, a spreadsheet that splits at semicolons could split a name.
                csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL).writerow(self._names)
            file.writelines(self._pending)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        self._pending, self.length = [], self._size()
        return self.length


class Log(Mapping[str, Any]):
    """The columns of a log, as NumPy arrays by name.

    Three columns that end in `.x`, `.y` and `.z`, such as those of a wall's force, are one (rows, 3) array under the
    name without that ending.
    """

    def __init__(self, names: Sequence[str], rows: Any) -> None:
        rows = np.asarray(rows, np.float64).reshape(-1, len(names))
        self._columns: dict[str, Any] = {}
        for k, name in enumerate(names):
            if not name.endswith((".x", ".y", ".z")):
                whole = name in (*_COUNTS, "retries", "iteration", *PASSAGES[1:]) or name.startswith(
                    ("outlet.", "inlet.")
                )
                self._columns[name] = rows[:, k].astype(np.int64 if whole else float)
            elif name.endswith(".x"):
                self._columns[name.removesuffix(".x")] = rows[:, k : k + 3]

    @classmethod
    def read(cls, path: Path) -> "Log":
        """Read a log from its CSV file. A last line that a running or killed job has not finished is left out."""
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

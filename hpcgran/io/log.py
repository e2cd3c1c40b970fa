"""The log: a CSV file with one row a step, which only ever grows by whole lines."""

import csv
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

_COUNTS = ("step", "bodies", "contacts", "substeps", "sweeps")
_FIXED = ("time", *_COUNTS, "residual", "overlap.mean", "overlap.max", "energy.kinetic", "energy.potential")
CONVERGENCE = ("step", "iteration", "residual")


def column_names(walls: Sequence[str], outlets: Sequence[str]) -> list[str]:
    """A user's name always follows a prefix, so a spreadsheet cannot take it for a formula."""
    forces = [f"wall.{name}.force.{axis}" for name in walls for axis in "xyz"]
    return [*_FIXED, *forces, *(f"outlet.{name}.count" for name in outlets)]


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

    @property
    def untouched(self) -> bool:
        """Whether the file is as this writer left it."""
        return self._size() == self.length

    def add(self, row: Sequence[float]) -> None:
        self._pending.append(",".join(map(repr, row)) + "\n")

    def flush(self, durable: bool = False) -> int:
        """Write the rows that were added. Returns the length of the file."""
        if not self._pending and not self._path.exists():
            return 0
        with self._path.open("a", encoding="utf-8", newline="") as file:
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
            if not name.startswith("wall."):
                whole = name in (*_COUNTS, "iteration") or name.startswith("outlet.")
                self._columns[name] = rows[:, k].astype(np.int64 if whole else float)
            elif name.endswith(".x"):
                self._columns[name.removesuffix(".x")] = rows[:, k : k + 3]

    @classmethod
    def read(cls, path: Path) -> "Log":
        """A last line that a running or killed job has not finished is left out."""
        with path.open(encoding="utf-8", newline="") as file:
            names = next(csv.reader([file.readline()]), None) or list(_FIXED)
            lines = [line for line in file if line.endswith("\n")]
        return cls(names, np.loadtxt(lines, delimiter=",") if lines else [])

    def __getitem__(self, name: str) -> Any:
        if name not in self._columns:
            raise KeyError(f"the log has no '{name}'; it has {', '.join(self._columns)}")
        return self._columns[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

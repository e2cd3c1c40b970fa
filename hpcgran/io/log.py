"""The log: a CSV file with one row a step, which only ever grows by whole lines."""

import csv
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

_COUNTS = ("step", "bodies", "contacts", "substeps", "sweeps")
_FIXED = ("time", *_COUNTS, "residual", "overlap.mean", "overlap.max", "energy.kinetic", "energy.potential")


def column_names(walls: Sequence[str], outlets: Sequence[str]) -> list[str]:
    """A user's name always follows a prefix, so a spreadsheet cannot take it for a formula."""
    forces = [f"wall.{name}.force.{axis}" for name in walls for axis in "xyz"]
    return [*_FIXED, *forces, *(f"outlet.{name}.count" for name in outlets)]


class LogWriter:
    """Appends to a log after cutting it to `length` bytes. A length of zero starts a new one."""

    def __init__(self, path: Path, names: Sequence[str], length: int) -> None:
        self._path, self._pending = path, io.StringIO()
        with path.open("ab") as file:
            file.truncate(min(length, file.tell()))
        if not path.stat().st_size:
            # Quoted, or a spreadsheet that splits at semicolons would start a new cell inside a name.
            csv.writer(self._pending, lineterminator="\n", quoting=csv.QUOTE_ALL).writerow(names)

    def add(self, row: Sequence[float]) -> None:
        self._pending.write(",".join(map(repr, row)) + "\n")

    def flush(self, durable: bool = False) -> int:
        """Write the rows that were added. Returns the length of the file."""
        with self._path.open("ab") as file:
            file.write(self._pending.getvalue().encode())
            file.flush()
            self._pending = io.StringIO()
            if durable:
                os.fsync(file.fileno())
            return file.tell()


class Log(Mapping[str, Any]):
    """Columns by name, as NumPy arrays. A wall's force is one (rows, 3) array."""

    def __init__(self, names: Sequence[str], rows: Any) -> None:
        rows = np.asarray(rows, np.float64).reshape(-1, len(names))
        self._columns: dict[str, Any] = {}
        for k, name in enumerate(names):
            if not name.startswith("wall."):
                self._columns[name] = rows[:, k].astype(np.int64 if name in _COUNTS or k >= len(_FIXED) else float)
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

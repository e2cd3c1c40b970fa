"""Reading a bed of grains from a text table, a Serpent, LAMMPS or NumPy file, or a frame of an earlier run.

Each rank reads only its own share of the rows.
"""

import contextlib
import logging
import mmap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.io.files import open_hdf5
from hpcgran.io.layout import FolderLayout
from hpcgran.scene import Grains
from hpcgran.scene.grains import METRES

from . import binary, lammps
from .headings import TITLE_LINES, Heading, bed_unit_factors, find_layout, parse_heading
from .rows import SOURCE, TextTable, read_rows, skip_lines, split_lines
from .values import check_values

if TYPE_CHECKING:
    from hpcgran_decomposition import World

Columns = dict[str, Any]
"""This rank's rows of a bed, as one array for each column, by the column's name."""

FORCES_SUFFIX = ".forces.h5"
"""The suffix of the copy of a frame's checkpoint, which a run keeps beside its copy of the frame."""

_SERPENT = [parse_heading(name) for name in ("x", "y", "z", "radius", "type")]


@contextlib.contextmanager
def _memory_map(world: "World", path: Path) -> Iterator[Any]:
    """Yield a file's bytes, mapped read-only into memory. This is collective."""

    def open_map() -> Any:
        try:
            with path.open("rb") as file:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}; paths are relative to the scene file") from None

    data = world.on_every_rank(open_map)
    with contextlib.closing(data) if data else contextlib.nullcontext():
        yield data


def _sort_by_id(world: "World", path: Path, columns: Columns, row_word: str = "line") -> Columns:
    """Redistribute the rows so that their ids ascend through the ranks, and return this rank's. This is collective.

    The bed then depends neither on the order of the file nor on the number of ranks that wrote it. A repeated id
    raises InputError, which calls its rows by `row_word`.
    """
    from hpcgran_decomposition import Migration  # Importing this package starts MPI.

    ids = columns["id"].astype(float)
    low, high = world.max([-ids.min(initial=np.inf), ids.max(initial=-np.inf)]) * (-1, 1)
    migration = Migration(world, ((ids - low) * world.size // (high - low + 1)).astype(np.int32))
    migration.reorder(np.argsort(migration.move(ids)))
    columns = {name: migration.move(np.ascontiguousarray(column)) for name, column in columns.items()}
    repeats = columns["id"][1:][np.diff(columns["id"]) == 0][:1]
    found = [(int(each), *np.sort(columns[SOURCE][columns["id"] == each])[:2].tolist()) for each in repeats]
    for repeated, first, second in (each for share in world.allgather(found) for each in share):
        problem = f"{row_word} {second} has the same id, {repeated}, as {row_word} {first}"
        raise InputError(f"{path}: {problem}; give one frame of one bed")
    return columns


def _scaled(columns: Columns, factors: dict[str, float]) -> Columns:
    """Return the columns, with each of those in `factors` multiplied by its factor."""
    return columns | {name: columns[name] * factor for name, factor in factors.items()}


def _skip_empty_places(world: "World", path: Path, columns: Columns, universe: int | str | None) -> Columns:
    """Return a Serpent bed without its rows of radius 0, which stand for places that hold no pebble.

    Rank 0 logs how many there were. This is collective.
    """
    empty = columns["radius"] == 0
    if (count := int(world.total(empty.sum()))) and world.rank == 0:
        rows = f"{count:,} row{'s' * (count > 1)}" + ("" if universe is None else f" of universe {universe}")
        logging.getLogger("hpcgran").warning("%s: skipped %s with a radius of 0", path, rows)
    return {name: column[~empty] for name, column in columns.items()} if count else columns


class _BedReader:
    """Reads one bed file, with one collective method for each format. Each returns this rank's rows in SI units."""

    def __init__(self, world: "World", grains: Grains, path: Path, data: Any) -> None:
        self._world, self._path, self._data = world, path, data
        self._given_headings = [parse_heading(name) for name in grains.columns] if grains.columns else None
        self._selected_type = None if grains.select is None else str(grains.select)
        unit = grains.unit or ("cm" if grains.format == "serpent" else "m")
        self._metres = METRES[unit] if isinstance(unit, str) else unit
        self.unit_stated = grains.unit is not None
        """Whether the scene or the file says what the unit of length is."""
        self.row_word = "line"
        """What an error message calls a row, before its number in the column `SOURCE`."""

    def _factors(self, headings: list[Heading]) -> dict[str, float]:
        """Return the factor to SI units of each column that a bed uses, and note whether the file states its unit."""
        self.unit_stated |= any(unit for name, unit in headings if name == "x")
        if self._selected_type is not None and "type" not in dict(headings):
            raise InputError(f"{self._path}: has no column named type to select by; add one, or remove select")
        return bed_unit_factors(self._path, headings, self._metres)

    def _read_text(self, table: TextTable, kind: str | None, *extra: str) -> Columns:
        scale = self._factors(table.headings) | dict.fromkeys(extra, 1.0)
        columns = read_rows(self._world, self._path, self._data, table, list(scale), kind)
        return _scaled(columns, scale)

    def _select(self, columns: Columns) -> Columns:
        """Return only the rows whose type the scene selects, or all rows if it selects none."""
        if self._selected_type is None:
            return columns
        wanted = columns["type"] == (int(self._selected_type) if self._selected_type.isdecimal() else np.nan)
        return {name: column[wanted] for name, column in columns.items()}

    def read_table(self, given: list[Heading] | None) -> Columns:
        """Read a text table. Any `given` headings take the place of the scene's and the file's own."""
        head = split_lines(self._data[: skip_lines(self._data, 0, 2 * TITLE_LINES)])
        line, separator, headings = find_layout(self._path, head, given or self._given_headings)
        rows = TextTable(skip_lines(self._data, 0, line), len(self._data), line + 1, separator, headings)
        return self._read_text(rows, self._selected_type)

    def read_lammps(self, find: Callable[[Path, Any], tuple[int, list[TextTable]]]) -> Columns:
        """Read a LAMMPS data or dump file, whose tables `find` locates, in order of id if it has ids."""
        world, path = self._world, self._path
        count, (atoms, *others) = world.on_root(lambda: find(path, self._data))
        names = dict(atoms.headings)
        columns = self._read_text(atoms, None, *(name for name in ("id", "type") if name in names))
        # Ids and types decide which rows are kept, so they are checked in every row.
        check_values(world, path, {name: columns[name] for name in ("id", "type", SOURCE) if name in columns}, "line")
        columns = _sort_by_id(world, path, columns) if "id" in names else columns
        if (found := int(world.total(len(columns["x"])))) != count:
            raise InputError(f"{path}: says that it has {count:,} atoms, and has {found:,}; is it cut short?")
        for table in others:
            velocities = read_rows(world, path, self._data, table, [name for name, _ in table.headings], None)
            check_values(world, path, velocities, "line")
            velocities = _sort_by_id(world, path, velocities)
            if world.any([not np.array_equal(velocities["id"], columns["id"])])[0]:
                raise InputError(f"{path}: Velocities and Atoms have different ids; is it cut short?")
            columns = _scaled(velocities, dict.fromkeys(("vx", "vy", "vz"), self._metres)) | columns
        return self._select(columns)

    def read_array(self) -> Columns:
        """Read a NumPy file."""
        self.row_word = "row"
        arrays, headings = self._world.on_every_rank(lambda: binary.open_array(self._path, self._given_headings))
        scale = self._factors(headings) | ({} if self._selected_type is None else {"type": 1.0})
        wanted = {name: array for (name, _), array in zip(headings, arrays, strict=False) if name in scale}
        if not {"x", "y", "z"} <= set(wanted):
            raise InputError(f"{self._path}: has no fields x, y and z; name them")
        columns = self._world.on_every_rank(lambda: binary.read_columns(self._world, self._path, wanted))
        return self._select(_scaled(columns, scale))

    def read_frame(self) -> Columns:
        """Read the grains in a frame of an earlier run, in order of id."""
        self.unit_stated, self.row_word = True, "grain"
        columns = self._world.on_every_rank(lambda: binary.read_frame_columns(self._world, self._path))
        return self._select(_sort_by_id(self._world, self._path, columns, self.row_word))


def bed_file(path: Path) -> Path:
    """Return the file that a bed is read from: the last frame if `path` is a run's folder, and otherwise `path`."""
    return (FolderLayout(path).frame_paths() or [path])[-1]


def forces_file(frame: Path) -> Path | None:
    """Return the checkpoint that holds the contact forces of a bed's file, if that is a frame and has one.

    It lies in the frame's run folder or, where a later run keeps a copy of the frame, beside that copy.
    """
    layout, path = FolderLayout(frame.absolute().parent.parent), frame.with_suffix(FORCES_SUFFIX)
    if frame.absolute() in layout.frame_paths():
        with open_hdf5(frame) as file:
            path = layout.checkpoint(int(file.attrs["step"]))
    return path if frame.suffix == ".vtkhdf" and path.exists() else None


def read_bed(world: "World", grains: Grains) -> tuple[Columns, bool]:
    """Read the file of a `[[grains]]` table, and return this rank's rows and whether their unit was stated.

    This is collective, and each rank's rows follow those of the rank before. The columns are x, y and z, and any of
    diameter, radius, vx to vz, wx to wz, tag, passes and orientation that the file has, in SI units. A bad value
    raises InputError on all ranks, with its line in a text file or its row in an array.
    """
    path = world.on_root(lambda: grains.file and bed_file(grains.file))
    with _memory_map(world, path) as data:
        reader = _BedReader(world, grains, path, data)
        if data[:6] == b"\x93NUMPY":
            columns = reader.read_array()
        elif data[:4] == b"\x89HDF":
            columns = reader.read_frame()
        elif lammps.is_dump(data) or lammps.is_data(data):
            columns = reader.read_lammps(lammps.dump_tables if lammps.is_dump(data) else lammps.data_tables)
        else:
            columns = reader.read_table(_SERPENT if grains.format == "serpent" else None)
            if grains.format == "serpent":
                columns = _skip_empty_places(world, path, columns, grains.select)
    check_values(world, path, columns, reader.row_word)
    del columns[SOURCE]
    if not world.total(len(columns["x"])):
        wanted = "" if grains.select is None else f" of type {grains.select}"
        raise InputError(f"{grains.file}: has no rows{wanted}; add one row for each grain")
    return columns, reader.unit_stated

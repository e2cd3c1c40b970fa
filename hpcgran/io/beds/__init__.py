"""Reads a bed from any of the files that people keep one in. Each rank reads only its share."""

import contextlib
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.io.layout import FolderLayout
from hpcgran.scene import Grains
from hpcgran.scene.grains import METRES

from . import binary, lammps
from .headings import TITLE_LINES, Heading, factors, find_layout, heading
from .rows import Rows, lines_of, read_rows, skip_lines

if TYPE_CHECKING:
    from hpcgran_decomposition import World

Columns = dict[str, Any]

_SERPENT = [heading(name) for name in ("x", "y", "z", "radius", "type")]


@contextlib.contextmanager
def _mapped(world: "World", path: Path) -> Iterator[Any]:
    def open_map() -> Any:
        try:
            with path.open("rb") as file:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if path.stat().st_size else b""
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}; paths are relative to the scene file") from None

    data = world.everywhere(open_map)
    with contextlib.closing(data) if data else contextlib.nullcontext():
        yield data


def _by_id(world: "World", path: Path, columns: Columns) -> Columns:
    """Rows in order of id, so that neither a file's order nor its writer's ranks matter."""
    from hpcgran_decomposition import Migration

    ids = columns["id"].astype(float)
    low, high = world.max([-ids.min(initial=np.inf), ids.max(initial=-np.inf)]) * (-1, 1)
    migration = Migration(world, ((ids - low) * world.size // (high - low + 1)).astype(np.int32))
    migration.reorder(np.argsort(migration.move(ids)))
    columns = {name: migration.move(np.ascontiguousarray(column)) for name, column in columns.items()}
    if world.total(np.sum(np.diff(columns["id"]) == 0)):
        raise InputError(f"{path}: two rows have the same id; give one frame of one bed")
    return columns


class _Bed:
    def __init__(self, world: "World", grains: Grains, path: Path, data: Any) -> None:
        self._world, self._path, self._data = world, path, data
        self._given = [heading(name) for name in grains.columns] if grains.columns else None
        self._kind = None if grains.select is None else str(grains.select)
        unit = grains.unit or ("cm" if grains.format == "serpent" else "m")
        self._metres = METRES[unit] if isinstance(unit, str) else unit
        self.stated = grains.unit is not None
        """Whether the scene or the file says what the unit of length is."""

    def _factors(self, headings: list[Heading]) -> dict[str, float]:
        self.stated |= any(unit for name, unit in headings if name == "x")
        if self._kind is not None and "type" not in dict(headings):
            raise InputError(f"{self._path}: has no column named type to select by; add one, or remove select")
        return factors(self._path, headings, self._metres)

    def _text(self, table: Rows, kind: str | None, *extra: str) -> Columns:
        scale = self._factors(table.headings) | dict.fromkeys(extra, 1.0)
        columns = read_rows(self._world, self._path, self._data, table, list(scale), kind)
        return {name: column * scale[name] for name, column in columns.items()}

    def _selected(self, columns: Columns) -> Columns:
        if self._kind is None:
            return columns
        wanted = columns["type"] == (int(self._kind) if self._kind.isdecimal() else np.nan)
        return {name: column[wanted] for name, column in columns.items()}

    def table(self, given: list[Heading] | None) -> Columns:
        head = lines_of(self._data[: skip_lines(self._data, 0, 2 * TITLE_LINES)])
        line, separator, headings = find_layout(self._path, head, given or self._given)
        return self._text(
            Rows(skip_lines(self._data, 0, line), len(self._data), line + 1, separator, headings), self._kind
        )

    def lammps(self, find: Any) -> Columns:
        world, path = self._world, self._path
        count, (atoms, *others) = world.on_root(lambda: find(path, self._data))
        names = dict(atoms.headings)
        columns = self._text(atoms, None, *(name for name in ("id", "type") if name in names))
        columns = _by_id(world, path, columns) if "id" in names else columns
        if (found := int(world.total(len(columns["x"])))) != count:
            raise InputError(f"{path}: says that it has {count:,} atoms, and has {found:,}; is it cut short?")
        for table in others:
            speeds = read_rows(world, path, self._data, table, [name for name, _ in table.headings], None)
            speeds = _by_id(world, path, speeds)
            if world.any([not np.array_equal(speeds["id"], columns["id"])])[0]:
                raise InputError(f"{path}: Velocities and Atoms have different ids; is it cut short?")
            columns |= {name: column * (self._metres if name[0] == "v" else 1) for name, column in speeds.items()}
        return self._selected(columns)

    def array(self) -> Columns:
        arrays, headings = self._world.everywhere(lambda: binary.open_array(self._path, self._given))
        scale = self._factors(headings) | ({} if self._kind is None else {"type": 1.0})
        wanted = {name: array for (name, _), array in zip(headings, arrays, strict=False) if name in scale}
        if not {"x", "y", "z"} <= set(wanted):
            raise InputError(f"{self._path}: has no fields x, y and z; name them")
        columns = self._world.everywhere(lambda: binary.read_columns(self._world, self._path, wanted))
        return self._selected({name: column * scale[name] for name, column in columns.items()})

    def frame(self) -> Columns:
        self.stated = True
        columns = self._world.everywhere(lambda: binary.read_frame_columns(self._world, self._path))
        return self._selected(_by_id(self._world, self._path, columns))


def bed_file(path: Path) -> Path:
    """A run's folder stands for its last frame."""
    return (FolderLayout(path).frame_paths() or [path])[-1]


def read_bed(world: "World", grains: Grains) -> tuple[Columns, bool]:
    """This rank's rows, which follow those of the rank before, and whether their unit was stated. Collective.

    The columns are x, y, z and, where present, diameter, radius, vx to vz, wx to wz, tag, passes and orientation, in
    SI units.
    """
    path = world.on_root(lambda: grains.file and bed_file(grains.file))
    with _mapped(world, path) as data:
        bed = _Bed(world, grains, path, data)
        if data[:6] == b"\x93NUMPY":
            columns = bed.array()
        elif data[:4] == b"\x89HDF":
            columns = bed.frame()
        elif lammps.is_dump(data) or lammps.is_data(data):
            columns = bed.lammps(lammps.dump_tables if lammps.is_dump(data) else lammps.data_tables)
        else:
            columns = bed.table(_SERPENT if grains.format == "serpent" else None)
    if not world.total(len(columns["x"])):
        wanted = "" if grains.select is None else f" of type {grains.select}"
        raise InputError(f"{grains.file}: has no rows{wanted}; add one row for each grain")
    return columns, bed.stated

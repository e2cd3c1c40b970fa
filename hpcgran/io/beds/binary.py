"""Reading beds from NumPy files and from the frames of an earlier run. Each rank reads its own share of the rows."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.io.frames import read_frame_rows
from hpcgran.scene.table import MAX_MAGNITUDE

from .headings import Heading, parse_heading
from .rows import SOURCE

if TYPE_CHECKING:
    from hpcgran_decomposition import World


def open_array(path: Path, given: list[Heading] | None) -> tuple[list[Any], list[Heading]]:
    """Map a NumPy file into memory, and return its columns, which are not yet read, and their headings.

    The headings are those that are `given`, or else the array's field names, or else x, y and z.
    """
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path}: is not a whole array of numbers ({error}); save it again") from None
    if array.dtype.names and array.ndim == 1:
        return [array[name] for name in array.dtype.names], given or [parse_heading(name) for name in array.dtype.names]
    headings = given or [parse_heading(name) for name in "xyz"]
    if array.ndim != 2 or array.shape[1] != len(headings):
        remedy = 'save rows of x, y, z, or name its columns, such as columns = ["x", "y", "z", "radius"]'
        raise InputError(f"{path}: holds an array of shape {array.shape}; {remedy}")
    return list(array.T), headings


def read_columns(world: "World", path: Path, columns: dict[str, Any]) -> dict[str, Any]:
    """Return this rank's share of memory-mapped columns as float64. Raise InputError if a value in it is not finite.

    The column `SOURCE` is added, with the rows' indices. This is not collective, so a rank may raise alone.
    """
    rows = world.even_slice(len(columns["x"]))
    for name, column in columns.items():
        if column.dtype.kind not in "iuf" or column.ndim != 1:
            raise InputError(f"{path}: column {name} does not hold one number a row; save it so")
        if (bad := np.flatnonzero(~(np.abs(column[rows], dtype=float) <= MAX_MAGNITUDE))).size:
            raise InputError(f"{path}: row {rows.start + bad[0]} has no finite {name}; correct or remove it")
    share = {name: np.array(column[rows], float) for name, column in columns.items()}
    return share | {SOURCE: np.arange(rows.start, rows.stop)}


def read_frame_columns(world: "World", path: Path) -> dict[str, Any]:
    """Return the grains in this rank's share of a frame, as a bed's columns. The material's index is the `type`.

    The column `SOURCE` repeats the ids. This is not collective.
    """
    try:
        frame = read_frame_rows(path, world.even_slice).grains
    except (OSError, KeyError):
        raise InputError(f"{path}: is not a whole frame; give a file from a run's frames folder") from None
    vectors = {"": frame.position, "v": frame.velocity, "w": frame.angular_velocity}
    columns = {prefix + axis: rows[:, k] for prefix, rows in vectors.items() for k, axis in enumerate("xyz")}
    columns |= {name: getattr(frame, name) for name in ("id", "radius", "orientation", "tag", "passes")}
    return columns | {"type": frame.material, SOURCE: frame.id}

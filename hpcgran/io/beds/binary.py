"""Beds in NumPy's files and in an earlier run's frames. Each rank reads its own share of the rows."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.io.frames import read_part
from hpcgran.scene.table import LARGEST

from .headings import Heading, heading

if TYPE_CHECKING:
    from hpcgran_decomposition import World


def open_array(path: Path, given: list[Heading] | None) -> tuple[list[Any], list[Heading]]:
    """Its columns, not yet read, and their headings."""
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path}: is not a whole array of numbers ({error}); save it again") from None
    if array.dtype.names and array.ndim == 1:
        return [array[name] for name in array.dtype.names], given or [heading(name) for name in array.dtype.names]
    headings = given or [heading(name) for name in "xyz"]
    if array.ndim != 2 or array.shape[1] != len(headings):
        remedy = 'save rows of x, y, z, or name its columns, such as columns = ["x", "y", "z", "radius"]'
        raise InputError(f"{path}: holds an array of shape {array.shape}; {remedy}")
    return list(array.T), headings


def read_columns(world: "World", path: Path, columns: dict[str, Any]) -> dict[str, Any]:
    rows = world.share(len(columns["x"]))
    for name, column in columns.items():
        if column.dtype.kind not in "iuf" or column.ndim != 1:
            raise InputError(f"{path}: column {name} does not hold one number a row; save it so")
        if (bad := np.flatnonzero(~(np.abs(column[rows], dtype=float) <= LARGEST))).size:
            raise InputError(f"{path}: row {rows.start + bad[0]} has no finite {name}; correct or remove it")
    return {name: np.array(column[rows], float) for name, column in columns.items()}


def read_frame_columns(world: "World", path: Path) -> dict[str, Any]:
    try:
        frame = read_part(path, world.share)
    except (OSError, KeyError):
        raise InputError(f"{path}: is not a whole frame; give a file from a run's frames folder") from None
    frame = frame.grains
    vectors = {"": frame.position, "v": frame.velocity, "w": frame.angular_velocity}
    columns = {prefix + axis: rows[:, k] for prefix, rows in vectors.items() for k, axis in enumerate("xyz")}
    return columns | {
        "id": frame.id,
        "radius": frame.radius,
        "orientation": frame.orientation,
        "type": frame.material,
        "tag": frame.tag,
        "passes": frame.passes,
    }

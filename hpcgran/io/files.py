"""Files that are whole or absent, and HDF5 files that all ranks write at once."""

import contextlib
import math
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from hpcgran.errors import InputError

if TYPE_CHECKING:
    from hpcgran_decomposition import World

FORMAT_VERSION = 1
"""Of the run folder, its frames and its checkpoints."""

PARTIAL = ".partial"


def check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, newer than this hpcgran's {FORMAT_VERSION}; upgrade hpcgran"
        )


def open_hdf5(path: Path, mode: str = "r") -> Any:
    """Without HDF5's locks, which many cluster file systems lack. No file changes once it has its name."""
    return h5py.File(path, mode, locking=False)


def sync(*paths: Path) -> None:
    """Make files, or the names in folders, outlast a crash of the machine."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _partial(path: Path) -> Path:
    return path.with_name(path.name + PARTIAL)


@contextlib.contextmanager
def replacing(path: Path, durable: bool = False) -> Iterator[Path]:
    """Give a temporary name to write to, and rename it to `path` if all goes well."""
    try:
        yield _partial(path)
        if durable:
            sync(_partial(path))
        _partial(path).replace(path)
    finally:
        _partial(path).unlink(missing_ok=True)


def _allocate(file: Any, name: str, rows: int, like: Any) -> int:
    """Make a contiguous dataset with its place fixed but nothing written. Returns its offset in the file."""
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    shape = (rows, *like.shape[1:])
    return file.create_dataset(name, shape, like.dtype, dcpl=properties, fill_time="never").id.get_offset() or 0


def write_together(
    world: "World", path: Path, arrays: dict[str, Any], describe: Callable[[Any], None], durable: bool
) -> None:
    """Write one HDF5 file in which each dataset holds all ranks' rows, in rank order. Collective.

    Rank 0 lays the file out and `describe` adds to it; then every rank writes its own rows with MPI-IO.
    """
    counts = np.array(world.gather([len(array) for array in arrays.values()]))

    def lay_out() -> list[int]:
        with open_hdf5(_partial(path), "w") as file:
            file.attrs["format_version"] = FORMAT_VERSION
            sizes = zip(arrays.items(), counts.sum(axis=0), strict=True)
            offsets = [_allocate(file, name, rows, array) for (name, array), rows in sizes]
            describe(file)
        return offsets

    def publish() -> None:
        _partial(path).replace(path)
        if durable:
            sync(path.parent)

    try:
        places = zip(world.on_root(lay_out), counts[: world.rank].sum(axis=0).tolist(), arrays.values(), strict=True)
        pieces = [(offset + row * array.itemsize * math.prod(array.shape[1:]), array) for offset, row, array in places]
        world.write(_partial(path), pieces, durable)
        world.on_root(publish)
    finally:
        if world.rank == 0:
            _partial(path).unlink(missing_ok=True)

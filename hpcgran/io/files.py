"""Files that are whole or absent, and HDF5 files that all ranks write at once."""

import contextlib
import ctypes
import io
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import h5py
import numpy as np

from hpcgran.errors import InputError

if TYPE_CHECKING:
    from hpcgran_decomposition import World

FORMAT_VERSION = 4
"""Of the run folder, its frames and its checkpoints."""

PARTIAL = ".partial"


def check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, newer than this hpcgran's {FORMAT_VERSION}; upgrade hpcgran"
        )


def open_hdf5(path: Path) -> Any:
    """For reading, without HDF5's locks, which many cluster file systems lack. No file changes once it has its name."""
    return h5py.File(path, locking=False)


class _Sketch(io.RawIOBase):
    """A file in memory that keeps only the bytes that were written, however far apart."""

    def __init__(self) -> None:
        self.pieces: list[tuple[int, bytes]] = []
        self.size = self._place = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._place = offset + (0, self._place, self.size)[whence]
        return self._place

    def write(self, data: Any) -> int:
        self.pieces.append((self._place, bytes(data)))
        self.size = max(self.size, self.seek(len(data), os.SEEK_CUR))
        return len(data)

    def readinto(self, buffer: Any) -> int:
        start, stop = self._place, self.seek(len(buffer), os.SEEK_CUR)
        found = bytearray(len(buffer))
        for offset, data in self.pieces:
            if (low := max(start, offset)) < (high := min(stop, offset + len(data))):
                found[low - start : high - start] = data[low - offset : high - offset]
        buffer[:] = found
        return len(buffer)

    def truncate(self, size: int | None = None) -> int:
        self.size = size or 0
        return self.size


@contextlib.contextmanager
def create_hdf5(path: Path) -> Iterator[Any]:
    """HDF5 writes to memory, and the system does the rest. The library does not recover from a full disk."""
    sketch = _Sketch()
    with h5py.File(sketch, "w") as file:
        yield file
    with path.open("wb") as out:
        for offset, data in sketch.pieces:
            out.seek(offset)
            out.write(data)
        out.truncate(sketch.size)


def release_hdf5_memory() -> None:
    """The library keeps freed blocks for reuse, scattered through the heap. h5py has no name for this call."""
    ctypes.CDLL(h5py.h5.__file__).H5garbage_collect()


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


Block = dict[str, Any]
"""Some rows of each dataset, by name. A later block may leave out the last datasets."""


def write_together(world: "World", path: Path, arrays: Block, describe: Callable[[Any], None], durable: bool) -> None:
    """Write one HDF5 file in which each dataset holds all ranks' rows, in rank order. Collective.

    Rank 0 lays the file out and `describe` adds to it; then every rank writes its own rows with MPI-IO.
    """
    write_blocks(world, path, [len(array) for array in arrays.values()], [arrays], describe, durable)


def write_blocks(
    world: "World", path: Path, rows: list[int], blocks: Iterable[Block], describe: Callable[[Any], None], durable: bool
) -> None:
    """As `write_together`, for so many `rows` of each dataset in one block or more, which may reuse their arrays."""
    counts, blocks = np.array(world.gather(rows)), iter(blocks)
    first = next(blocks)

    def lay_out() -> list[int]:
        with create_hdf5(_partial(path)) as file:
            file.attrs["format_version"] = FORMAT_VERSION
            sizes = zip(first.items(), counts.sum(axis=0), strict=True)
            offsets = [_allocate(file, name, rows, array) for (name, array), rows in sizes]
            describe(file)
        return offsets

    def pieces(offsets: list[int]) -> Iterator[tuple[int, Any]]:
        starts = zip(offsets, counts[: world.rank].sum(axis=0).tolist(), first.values(), strict=True)
        places = [offset + row * array.itemsize * math.prod(array.shape[1:]) for offset, row, array in starts]
        for block in itertools.chain([first], blocks):
            for k, array in enumerate(block.values()):
                yield places[k], array
                places[k] += array.nbytes

    def publish() -> None:
        _partial(path).replace(path)
        if durable:
            sync(path.parent)

    try:
        world.write(_partial(path), pieces(world.on_root(lay_out)), durable)
        world.on_root(publish)
    finally:
        if world.rank == 0:
            _partial(path).unlink(missing_ok=True)

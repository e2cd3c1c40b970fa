"""Atomic writing of files, so that each is complete or absent, and HDF5 files that all ranks write at once."""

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

FORMAT_VERSION = 5
"""The version of the format of a run's folder, its frames and its checkpoints."""

PARTIAL = ".partial"
"""The suffix that a file's name has until the file is complete."""


def check_version(path: Path, version: int) -> None:
    """Raise InputError if the file at `path` has a format version that is newer than this release can read."""
    if version > FORMAT_VERSION:
        problem = f"has format version {version}, newer than this hpcgran's {FORMAT_VERSION}"
        raise InputError(f"{path} {problem}; upgrade hpcgran")


def open_hdf5(path: Path) -> Any:
    """Open an HDF5 file for reading, without HDF5's locks, which many cluster file systems lack.

    That is safe because no file changes once it has its final name.
    """
    return h5py.File(path, locking=False)


class _SparseBuffer(io.RawIOBase):
    """A file in memory that stores only the bytes that were written, however far apart they are."""

    def __init__(self) -> None:
        self.pieces: list[tuple[int, bytes]] = []
        self.size = self._offset = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self.size)[whence]
        return self._offset

    def write(self, data: Any) -> int:
        self.pieces.append((self._offset, bytes(data)))
        self.size = max(self.size, self.seek(len(data), os.SEEK_CUR))
        return len(data)

    def readinto(self, buffer: Any) -> int:
        start, stop = self._offset, self.seek(len(buffer), os.SEEK_CUR)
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
    """Yield a new h5py file in memory, and write it to `path` when the context ends.

    The HDF5 library does not recover from a full disk, so the disk is written by Python, which raises OSError.
    """
    in_memory = _SparseBuffer()
    with h5py.File(in_memory, "w") as file:
        yield file
    with path.open("wb") as out:
        for offset, data in in_memory.pieces:
            out.seek(offset)
            out.write(data)
        out.truncate(in_memory.size)


def release_hdf5_memory() -> None:
    """Make the HDF5 library free the blocks that it keeps for reuse, which are scattered through the heap.

    h5py does not wrap this call.
    """
    ctypes.CDLL(h5py.h5.__file__).H5garbage_collect()


def sync(*paths: Path) -> None:
    """Flush files, or the entries of folders, to the disk, so that they survive a crash of the computer."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _partial(path: Path) -> Path:
    return path.with_name(path.name + PARTIAL)


@contextlib.contextmanager
def atomic_write(path: Path, durable: bool = False) -> Iterator[Path]:
    """Yield a temporary path to write to, and rename it to `path` if the context ends without an error.

    With `durable`, the contents reach the disk before the file is renamed.
    """
    try:
        yield _partial(path)
        if durable:
            sync(_partial(path))
        _partial(path).replace(path)
    finally:
        _partial(path).unlink(missing_ok=True)


def _allocate(file: Any, name: str, rows: int, like: Any) -> int:
    """Reserve a contiguous dataset of `rows` rows like those of `like`, unwritten. Return its offset in bytes."""
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    shape = (rows, *like.shape[1:])
    return file.create_dataset(name, shape, like.dtype, dcpl=properties, fill_time="never").id.get_offset() or 0


Block = dict[str, Any]
"""Some rows of each dataset, by the dataset's name. A block after the first may leave out the last datasets."""


def write_parallel(world: "World", path: Path, arrays: Block, annotate: Callable[[Any], None], durable: bool) -> None:
    """Write one HDF5 file in which each dataset holds the rows of all ranks, in rank order. This is collective.

    Rank 0 lays the file out, and calls `annotate` to add to the open file. Every rank then writes its own `arrays`
    with MPI-IO. With `durable`, the file is on the disk when this returns.
    """
    write_blocks(world, path, [len(array) for array in arrays.values()], [arrays], annotate, durable)


def write_blocks(
    world: "World", path: Path, rows: list[int], blocks: Iterable[Block], annotate: Callable[[Any], None], durable: bool
) -> None:
    """Write one HDF5 file from rows that every rank supplies in one or more blocks. This is collective.

    `rows` is this rank's total number of rows in each dataset. Each block is written before the next is requested, so
    the blocks may reuse their arrays. The file, `annotate` and `durable` are as in `write_parallel`.
    """
    counts, blocks = np.array(world.allgather(rows)), iter(blocks)
    first = next(blocks)

    def lay_out() -> list[int]:
        with create_hdf5(_partial(path)) as file:
            file.attrs["format_version"] = FORMAT_VERSION
            sizes = zip(first.items(), counts.sum(axis=0), strict=True)
            offsets = [_allocate(file, name, rows, array) for (name, array), rows in sizes]
            annotate(file)
        return offsets

    def pieces(offsets: list[int]) -> Iterator[tuple[int, Any]]:
        starts = zip(offsets, counts[: world.rank].sum(axis=0).tolist(), first.values(), strict=True)
        cursors = [offset + row * array.itemsize * math.prod(array.shape[1:]) for offset, row, array in starts]
        for block in itertools.chain([first], blocks):
            for k, array in enumerate(block.values()):
                yield cursors[k], array
                cursors[k] += array.nbytes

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

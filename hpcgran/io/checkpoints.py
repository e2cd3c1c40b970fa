"""Checkpoints: tables of bodies and of the forces on them, with checksums, readable on any number of ranks."""

import json
import math
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hpcgran.backend import Cpu, kernel
from hpcgran.errors import InputError

from .files import FORMAT_VERSION, check_version, open_hdf5, write_parallel
from .upgrades import stored_table_name, upgrade_bodies, upgrade_multibody, upgrade_values

if TYPE_CHECKING:
    from hpcgran_decomposition import World

_BLOCK = 1 << 16  # The checksum is taken in blocks of this many 32-bit words.


class Checkpoint(NamedTuple):
    """One rank's share of a checkpoint. Each field but the first is a table of arrays by name."""

    values: dict[str, Any]
    """The values that are the same on every rank, in a form that JSON can hold."""
    bodies: dict[str, Any]
    """One row for each grain. The columns that are named after the next two tables count its rows in them."""
    sphere_contacts: dict[str, Any]
    """The warm-start cache of the sphere pipeline, in order of grain."""
    manifold_points: dict[str, Any]
    """The warm-start cache of the grains' manifold points, in order of grain."""
    multibody: dict[str, Any]
    """The named bodies and their joints, which every rank holds whole."""


class Stored(NamedTuple):
    """A checkpoint that has been read from the disk."""

    checkpoint: Checkpoint
    same_ranks: bool
    """True if each rank has exactly the share that it wrote."""


class Damaged(Exception):
    """A checkpoint is not as it was written. Every rank raises this together."""


@kernel()
def _sum_words(block: int, words: Any, first: int, sums: Any) -> None:
    plain = weighted = np.uint64(0)
    part = words[block * _BLOCK : (block + 1) * _BLOCK]
    for k in range(len(part)):
        plain += np.uint64(part[k])
        weighted += np.uint64(part[k]) * np.uint64(np.uint32(k))
    sums[block] = np.uint64(2) * (weighted + plain * np.uint64(first + block * _BLOCK)) + plain


def _checksum(array: Any, first_row: int) -> int:
    """Return the sum of word k of a dataset times 2 k + 1, modulo 2⁶⁴. The sums of its parts add up to the whole's."""
    words = np.ascontiguousarray(array).reshape(-1).view(np.uint32)
    sums = np.empty(-(-len(words) // _BLOCK), np.uint64)
    Cpu().launch(_sum_words, len(sums), words, first_row * array.itemsize * math.prod(array.shape[1:]) // 4, sums)
    return int(sums.sum())


def _datasets(world: "World", group: str, table: dict[str, Any], replicated: bool) -> dict[str, Any]:
    """Return this rank's rows of a table, by their paths in the file. Rank 0 has all of a replicated table."""
    return {f"{group}/{name}": rows[:0] if replicated and world.rank else rows for name, rows in table.items()}


def _checksums(world: "World", arrays: dict[str, Any]) -> dict[str, list[Any]]:
    """Return each dataset's type and checksum, over all ranks. Collective."""
    counts = np.array(world.allgather([len(array) for array in arrays.values()]))
    rows = zip(arrays.values(), counts[: world.rank].sum(axis=0).tolist(), strict=True)
    sums = world.sum(np.array([_checksum(array, row) for array, row in rows], np.uint64)).tolist()
    return {name: [array.dtype.str, total] for (name, array), total in zip(arrays.items(), sums, strict=True)}


def write_checkpoint(world: "World", path: Path, checkpoint: Checkpoint) -> None:
    """Write a checkpoint, which is safely on the disk before it gets its name. Collective."""
    arrays: dict[str, Any] = {}
    for group in Checkpoint._fields[1:]:
        arrays |= _datasets(world, group, getattr(checkpoint, group), group == "multibody")
    shares = world.allgather(len(checkpoint.bodies["id"]))
    contents = {"values": checkpoint.values, "shares": shares, "datasets": _checksums(world, arrays)}
    header = json.dumps(contents | {"format_version": FORMAT_VERSION}).encode()

    def describe(file: Any) -> None:
        file["header"] = np.frombuffer(header, np.uint8)
        file.attrs["header_crc32"] = zlib.crc32(header)

    write_parallel(world, path, arrays, describe, durable=True)


def _agreed(world: "World", path: Path, read: Any) -> Any:
    """Read from the file on every rank. If any rank cannot, all raise."""

    def attempt() -> Any:
        try:
            with open_hdf5(path) as file:
                return read(file)
        except (InputError, PermissionError):
            raise
        except (OSError, KeyError, ValueError, TypeError, RuntimeError, MemoryError) as error:
            raise Damaged(str(error).strip("'\"")) from None

    return world.on_every_rank(attempt)


def _read_header(path: Path, file: Any) -> dict[str, Any]:
    text = file["header"][()].tobytes()
    if zlib.crc32(text) != file.attrs["header_crc32"]:
        raise ValueError("its header has changed")
    header = {"format_version": 1} | json.loads(text)  # The file's attribute of this name has no checksum.
    check_version(path, header["format_version"])
    return header


def read_checkpoint(world: "World", path: Path) -> Stored:
    """Read this rank's share of a checkpoint. Raise `Damaged` unless every byte is as it was written. Collective."""
    header = _agreed(world, path, lambda file: _read_header(path, file))
    version, shares = header["format_version"], header["shares"]

    def read_table(name: str, counts: list[int] | None) -> dict[str, Any]:
        """Read and check a table, of which each rank takes its count of rows or, with no counts, all."""
        group = stored_table_name(name, version)
        rows = slice(sum(counts[: world.rank]), sum(counts[: world.rank + 1])) if counts else slice(None)
        paths = [each for each in header["datasets"] if each.startswith(f"{group}/")]
        table = _agreed(world, path, lambda file: {each.partition("/")[2]: file[each][rows] for each in paths})
        for each, found in _checksums(world, _datasets(world, group, table, not counts)).items():
            if found != header["datasets"][each]:
                raise Damaged(f"the checksum of {each} is wrong")
        return table

    even = np.diff(np.arange(world.size + 1) * sum(shares) // world.size).tolist()
    bodies, multibody = (
        read_table("bodies", shares if len(shares) == world.size else even),
        read_table("multibody", None),
    )
    upgrade_bodies(bodies, version)
    upgrade_multibody(multibody, version)
    upgrade_values(header["values"], version)
    names = "sphere_contacts", "manifold_points"
    spheres, points = (read_table(name, world.allgather(int(np.sum(bodies.get(name, 0))))) for name in names)
    return Stored(Checkpoint(header["values"], bodies, spheres, points, multibody), len(shares) == world.size)

"""Checkpoints: tables of bodies and of the forces on them, with checksums, readable on any number of ranks."""

import json
import math
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hpcgran.errors import InputError

from .files import check_version, open_hdf5, write_together

if TYPE_CHECKING:
    from hpcgran_decomposition import World

_BLOCK = 1 << 16  # words summed at once, few enough to stay in cache


class Checkpoint(NamedTuple):
    """One rank's share."""

    values: dict[str, Any]
    """The same on every rank, and fit for JSON."""
    bodies: dict[str, Any]
    """Arrays with one row a body. `load_count` says how many rows of `loads` each has."""
    loads: dict[str, Any]


class Stored(NamedTuple):
    checkpoint: Checkpoint
    same_ranks: bool
    """Whether each rank has exactly the share that it wrote."""


class Damaged(Exception):
    """Raised on every rank."""


def _checksum(array: Any, first_row: int) -> int:
    """The sum of word k of a dataset times 2 k + 1, modulo 2⁶⁴. The sums of its parts add up to the whole's."""
    words = np.ascontiguousarray(array).reshape(-1).view(np.uint32)
    first = first_row * array.itemsize * math.prod(array.shape[1:]) // 4
    weights, total = 2 * np.arange(min(_BLOCK, len(words)), dtype=np.uint64) + 1, 0
    for start in range(0, len(words), _BLOCK):
        block = words[start : start + _BLOCK].astype(np.uint64)
        total += int(block @ weights[: len(block)]) + 2 * (first + start) * int(block.sum())
    return total % 2**64


def _datasets(checkpoint: Checkpoint) -> dict[str, Any]:
    return {
        f"{table}/{name}": array for table in ("bodies", "loads") for name, array in getattr(checkpoint, table).items()
    }


def _checksums(world: "World", arrays: dict[str, Any]) -> dict[str, list[Any]]:
    """Each dataset's type and checksum, over all ranks. Collective."""
    counts = np.array(world.gather([len(array) for array in arrays.values()]))
    rows = zip(arrays.values(), counts[: world.rank].sum(axis=0).tolist(), strict=True)
    sums = world.sum(np.array([_checksum(array, row) for array, row in rows], np.uint64)).tolist()
    return {name: [array.dtype.str, total] for (name, array), total in zip(arrays.items(), sums, strict=True)}


def write_checkpoint(world: "World", path: Path, checkpoint: Checkpoint) -> None:
    """It is on the disk before it has its name. Collective."""
    arrays = _datasets(checkpoint)
    shares = world.gather(len(checkpoint.bodies["id"]))
    header = json.dumps({"values": checkpoint.values, "shares": shares, "datasets": _checksums(world, arrays)}).encode()

    def describe(file: Any) -> None:
        file["header"] = np.frombuffer(header, np.uint8)
        file.attrs["header_crc32"] = zlib.crc32(header)

    write_together(world, path, arrays, describe, durable=True)


def _agreed(world: "World", path: Path, read: Any) -> Any:
    """Read from the file on every rank. If any rank cannot, all raise."""
    problem: Exception | None = None
    result = None
    try:
        with open_hdf5(path) as file:
            result = read(file)
    except InputError as error:
        problem = error
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, MemoryError) as error:
        problem = Damaged(str(error).strip("'\""))
    if problem := next(filter(None, world.gather(problem)), None):
        raise problem
    return result


def read_checkpoint(world: "World", path: Path) -> Stored:
    """Each rank reads only its share. Raises `Damaged` unless every byte is as it was written. Collective."""

    def table(file: Any, header: dict[str, Any], name: str, start: int, count: int) -> dict[str, Any]:
        paths = [each for each in header["datasets"] if each.startswith(f"{name}/")]
        return {each.partition("/")[2]: file[each][start : start + count] for each in paths}

    def read_bodies(file: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        check_version(path, file.attrs["format_version"])
        text = file["header"][()].tobytes()
        if zlib.crc32(text) != file.attrs["header_crc32"]:
            raise ValueError("its header has changed")
        header = json.loads(text)
        shares = header["shares"]
        if len(shares) != world.size:
            shares = np.diff(np.arange(world.size + 1) * sum(shares) // world.size).tolist()
        return header, table(file, header, "bodies", sum(shares[: world.rank]), shares[world.rank])

    header, bodies = _agreed(world, path, read_bodies)
    counts = world.gather(int(bodies["load_count"].sum()))
    loads = _agreed(
        world, path, lambda file: table(file, header, "loads", sum(counts[: world.rank]), counts[world.rank])
    )
    checkpoint = Checkpoint(header["values"], bodies, loads)
    for name, found in _checksums(world, _datasets(checkpoint)).items():
        if found != header["datasets"][name]:
            raise Damaged(f"the checksum of {name} is wrong")
    return Stored(checkpoint, len(header["shares"]) == world.size)

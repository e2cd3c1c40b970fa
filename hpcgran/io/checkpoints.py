"""Checkpoints: tables of bodies and of the forces on them, with checksums, readable on any number of ranks."""

import json
import math
import sys
import zlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hpcgran.backend import Cpu, kernel
from hpcgran.errors import InputError

from .files import FORMAT_VERSION, check_version, open_hdf5, write_together
from .upgrades import upgrade_bodies, upgrade_values

if TYPE_CHECKING:
    from hpcgran_decomposition import World

_BLOCK = 1 << 16  # words


class Checkpoint(NamedTuple):
    """One rank's share."""

    values: dict[str, Any]
    """The same on every rank, and fit for JSON."""
    bodies: dict[str, Any]
    """Arrays with one row a body. `load_count` and `trace_count` say how many rows of the next two each has."""
    loads: dict[str, Any]
    traces: dict[str, Any]
    machine: dict[str, Any]
    """The named bodies and their joints, whole on every rank."""


class Stored(NamedTuple):
    checkpoint: Checkpoint
    same_ranks: bool
    """Whether each rank has exactly the share that it wrote."""


class Damaged(Exception):
    """Raised on every rank."""


@kernel()
def _sum_words(block: int, words: Any, first: int, sums: Any) -> None:
    plain = weighted = np.uint64(0)
    part = words[block * _BLOCK : (block + 1) * _BLOCK]
    for k in range(len(part)):
        plain += np.uint64(part[k])
        weighted += np.uint64(part[k]) * np.uint64(np.uint32(k))
    sums[block] = np.uint64(2) * (weighted + plain * np.uint64(first + block * _BLOCK)) + plain


def _checksum(array: Any, first_row: int) -> int:
    """The sum of word k of a dataset times 2 k + 1, modulo 2⁶⁴. The sums of its parts add up to the whole's."""
    words = np.ascontiguousarray(array).reshape(-1).view(np.uint32)
    sums = np.empty(-(-len(words) // _BLOCK), np.uint64)
    Cpu().launch(_sum_words, len(sums), words, first_row * array.itemsize * math.prod(array.shape[1:]) // 4, sums)
    return int(sums.sum())


def _datasets(world: "World", checkpoint: Checkpoint) -> dict[str, Any]:
    """This rank's rows of each. Those of the machine are rank 0's."""
    checkpoint = checkpoint._replace(
        machine={name: rows[:0] if world.rank else rows for name, rows in checkpoint.machine.items()}
    )
    return {
        f"{table}/{name}": array
        for table in Checkpoint._fields[1:]
        for name, array in getattr(checkpoint, table).items()
    }


def _checksums(world: "World", arrays: dict[str, Any]) -> dict[str, list[Any]]:
    """Each dataset's type and checksum, over all ranks. Collective."""
    counts = np.array(world.gather([len(array) for array in arrays.values()]))
    rows = zip(arrays.values(), counts[: world.rank].sum(axis=0).tolist(), strict=True)
    sums = world.sum(np.array([_checksum(array, row) for array, row in rows], np.uint64)).tolist()
    return {name: [array.dtype.str, total] for (name, array), total in zip(arrays.items(), sums, strict=True)}


def write_checkpoint(world: "World", path: Path, checkpoint: Checkpoint) -> None:
    """It is on the disk before it has its name. Collective."""
    arrays = _datasets(world, checkpoint)
    shares = world.gather(len(checkpoint.bodies["id"]))
    contents = {"values": checkpoint.values, "shares": shares, "datasets": _checksums(world, arrays)}
    header = json.dumps(contents | {"format_version": FORMAT_VERSION}).encode()

    def describe(file: Any) -> None:
        file["header"] = np.frombuffer(header, np.uint8)
        file.attrs["header_crc32"] = zlib.crc32(header)

    write_together(world, path, arrays, describe, durable=True)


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

    return world.everywhere(attempt)


def read_checkpoint(world: "World", path: Path) -> Stored:
    """Each rank reads only its share. Raises `Damaged` unless every byte is as it was written. Collective."""

    def table(file: Any, header: dict[str, Any], name: str, start: int, count: int) -> dict[str, Any]:
        paths = [each for each in header["datasets"] if each.startswith(f"{name}/")]
        return {each.partition("/")[2]: file[each][start : start + count] for each in paths}

    def read_bodies(file: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        text = file["header"][()].tobytes()
        if zlib.crc32(text) != file.attrs["header_crc32"]:
            raise ValueError("its header has changed")
        header = json.loads(text)
        check_version(path, header.get("format_version", 1))  # the attribute has no checksum
        shares = header["shares"]
        if len(shares) != world.size:
            shares = np.diff(np.arange(world.size + 1) * sum(shares) // world.size).tolist()
        return header, table(file, header, "bodies", sum(shares[: world.rank]), shares[world.rank])

    header, bodies = _agreed(world, path, read_bodies)

    def attached(name: str, count: str) -> dict[str, Any]:
        counts = world.gather(int(np.sum(bodies.get(count, 0))))
        return _agreed(
            world, path, lambda file: table(file, header, name, sum(counts[: world.rank]), counts[world.rank])
        )

    machine = _agreed(world, path, lambda file: table(file, header, "machine", 0, sys.maxsize))
    checkpoint = Checkpoint(
        header["values"], bodies, attached("loads", "load_count"), attached("traces", "trace_count"), machine
    )
    for name, found in _checksums(world, _datasets(world, checkpoint)).items():
        if found != header["datasets"][name]:
            raise Damaged(f"the checksum of {name} is wrong")
    upgrade_bodies(bodies, header.get("format_version", 1))
    upgrade_values(header["values"], header.get("format_version", 1))
    return Stored(checkpoint, len(header["shares"]) == world.size)

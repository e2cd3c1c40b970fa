"""Frames: the bodies at one time, one VTKHDF file each."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import vtkhdf
from .files import check_version, open_hdf5, write_blocks
from .upgrades import upgrade_bodies

if TYPE_CHECKING:
    from hpcgran_decomposition import World


class ContactForces(NamedTuple):
    """The contacts that carry a force, one row each, in no particular order."""

    first: Any
    """A body's id."""
    second: Any
    """The other's, or -1 - k for the k-th of the walls and then the gates."""
    point: Any
    normal: Any
    """From the second to the first."""
    force: Any
    """On the first, in N."""


@dataclasses.dataclass(frozen=True, eq=False)
class Frame:
    """The moving bodies at one time, as NumPy arrays with one row each, in SI units and the world frame."""

    time: float
    step: int
    id: Any
    position: Any
    orientation: Any
    """Quaternions (w, x, y, z)."""
    velocity: Any
    angular_velocity: Any
    radius: Any
    mass: Any
    material: Any
    """Each body's place in the scene's materials."""
    tag: Any
    passes: Any
    """How often each has left by an outlet and come back."""
    contacts: ContactForces | None = None
    """In a frame that was written with `output.contacts`."""

    def __len__(self) -> int:
        return len(self.id)

    def __repr__(self) -> str:
        return f"Frame(time={self.time:g}, bodies={len(self)})"

    @classmethod
    def merged(cls, parts: list["Frame"]) -> "Frame":
        """The parts' bodies together, sorted by id."""
        order = np.argsort(np.concatenate([part.id for part in parts]))
        arrays = {name: np.concatenate([getattr(part, name) for part in parts])[order] for name in _DATASETS}
        return cls(parts[0].time, parts[0].step, **arrays, contacts=parts[0].contacts)


_DATASETS = {
    field.name: "VTKHDF/Points" if field.name == "position" else f"VTKHDF/PointData/{field.name}"
    for field in dataclasses.fields(Frame)[2:-1]
}


def write_frame(world: "World", path: Path, count: int, parts: Iterable[Frame], contacts: ContactForces | None) -> int:
    """Write every rank's `count` bodies, which come in at least one part. Returns their sum. Collective."""
    counts, parts = world.gather(count), iter(parts)
    first, forces = (
        next(parts),
        {f"contacts/{name}": rows for name, rows in contacts._asdict().items()} if contacts else {},
    )

    def blocks() -> Iterator[dict[str, Any]]:
        row = sum(counts[: world.rank])
        for part in itertools.chain([first], parts):
            arrays = {dataset: getattr(part, name) for name, dataset in _DATASETS.items()}
            arrays["VTKHDF/Vertices/Connectivity"] = np.arange(row, row := row + len(part))
            yield arrays | (forces if part is first else {})

    def describe(file: Any) -> None:
        vtkhdf.describe(file, [sum(counts)], "Vertices", [vtkhdf.one_cell(sum(counts))])
        file.attrs["time"], file.attrs["step"] = first.time, first.step

    write_blocks(
        world, path, [count] * (len(_DATASETS) + 1) + [*map(len, forces.values())], blocks(), describe, durable=False
    )
    return sum(counts)


def read_part(path: Path, choose: Callable[[int], slice], contacts: bool = False) -> Frame:
    """The rows that `choose` picks, given their count, in the file's order."""
    with open_hdf5(path) as file:
        check_version(path, file.attrs["format_version"])
        rows = choose(len(file[_DATASETS["id"]]))
        arrays = {name: file[dataset][rows] for name, dataset in _DATASETS.items() if dataset in file}
        upgrade_bodies(arrays, file.attrs["format_version"])
        if contacts and "contacts" in file:
            arrays["contacts"] = ContactForces(*(file["contacts"][name][()] for name in ContactForces._fields))
        return Frame(float(file.attrs["time"]), int(file.attrs["step"]), **arrays)


def count_bodies(path: Path) -> int:
    with open_hdf5(path) as file:
        return len(file[_DATASETS["id"]])


def read_frame(path: Path) -> Frame:
    return Frame.merged([read_part(path, slice, contacts=True)])

"""Frames: the bodies at one time, one VTKHDF file each."""

import dataclasses
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hpcgran.errors import InputError
from hpcgran.scene.table import suggestion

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


class MeshLoads(NamedTuple):
    """The forces of bodies on mesh walls, one row for each contact."""

    wall: Any
    """Its place in the scene."""
    triangle: Any
    """Its place in the wall's file."""
    force: Any

    def on(self, wall: int, triangles: int) -> Any:
        """(triangles, 3): the sum on each, in N."""
        total, rows = np.zeros((triangles, 3)), self.wall == wall
        np.add.at(total, self.triangle[rows], self.force[rows])
        return total


class BodyState(NamedTuple):
    id: int
    position: Any
    """Of the centre of mass."""
    orientation: Any
    velocity: Any
    angular_velocity: Any
    mass: float


class Names(NamedTuple):
    """Named bodies have consecutive ids."""

    first: int
    places: dict[str, int]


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
    """Of the sphere of equal volume."""
    mass: Any
    material: Any
    """Each body's place in the scene's materials."""
    tag: Any
    passes: Any
    """How often each has left by an outlet and come back."""
    shape: Any
    """0 for a sphere. Other kinds of body are numbered in the order in which the scene first has them."""
    contacts: ContactForces | None = None
    """In a frame that was written with `output.contacts`."""
    mesh_loads: MeshLoads | None = None
    """In a stored frame of a scene with a mesh wall."""
    names: Names = Names(0, {})  # noqa: RUF009

    def body(self, name: str) -> BodyState:
        """One of the scene's named bodies."""
        if name not in self.names.places:
            raise InputError(f"no body is named '{name}'; {suggestion(str(name), list(self.names.places)[:100])}")
        number = self.names.first + self.names.places[name]
        row = int(np.searchsorted(self.id, number))
        return BodyState(number, *(getattr(self, field)[row] for field in BodyState._fields[1:]))

    @property
    def grains(self) -> "Frame":
        """Without the named bodies, and without the contacts among those alone."""
        if not self.names.places:
            return self
        contacts = self.contacts and ContactForces(
            *(each[self._unnamed(self.contacts.first)] for each in self.contacts)
        )
        return dataclasses.replace(self.part(self._unnamed(self.id)), contacts=contacts, names=Names(0, {}))

    def part(self, rows: Any) -> "Frame":
        """Some of its bodies, by their rows or a mask."""
        return dataclasses.replace(self, **{name: getattr(self, name)[rows] for name in _DATASETS})

    def _unnamed(self, ids: Any) -> Any:
        return (ids < self.names.first) | (ids >= self.names.first + len(self.names.places))

    def __len__(self) -> int:
        return len(self.id)

    def __repr__(self) -> str:
        return f"Frame(time={self.time:g}, bodies={len(self)})"

    @classmethod
    def merged(cls, parts: list["Frame"]) -> "Frame":
        """The parts' bodies together, sorted by id."""
        order = np.argsort(np.concatenate([part.id for part in parts]), kind="stable")
        if len(parts) == 1:
            return parts[0] if (order[1:] > order[:-1]).all() else parts[0].part(order)
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])[order] for name in _DATASETS
        }
        return dataclasses.replace(parts[0], **arrays)


_DATASETS = {
    field.name: "VTKHDF/Points" if field.name == "position" else f"VTKHDF/PointData/{field.name}"
    for field in dataclasses.fields(Frame)[2:-3]
}


def write_frame(world: "World", path: Path, count: int, parts: Iterable[Frame], tables: dict[str, Any]) -> int:
    """Write every rank's `count` bodies, which come in at least one part. Returns their sum. Collective.

    `tables` may hold this rank's share of `contacts` and of `mesh_loads`.
    """
    counts, parts = world.gather(count), iter(parts)
    first = next(parts)
    forces = {f"{key}/{name}": rows for key, table in tables.items() if table for name, rows in table._asdict().items()}

    def blocks() -> Iterator[dict[str, Any]]:
        row = sum(counts[: world.rank])
        for part in itertools.chain([first], parts):
            arrays = {dataset: getattr(part, name) for name, dataset in _DATASETS.items()}
            arrays["VTKHDF/Vertices/Connectivity"] = np.arange(row, row := row + len(part))
            yield arrays | (forces if part is first else {})

    def describe(file: Any) -> None:
        vtkhdf.describe(file, [sum(counts)], "Vertices", [vtkhdf.one_cell(sum(counts))])
        file.attrs["time"], file.attrs["step"] = first.time, first.step
        if first.names.places:
            file["names"] = np.frombuffer(json.dumps(list(first.names.places)).encode(), np.uint8)
            file["names"].attrs["first_id"] = first.names.first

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
        for key, table in (("contacts", ContactForces), ("mesh_loads", MeshLoads)):
            if contacts and key in file:
                arrays[key] = table(*(file[key][name][()] for name in table._fields))
        if "names" in file:
            places = {name: k for k, name in enumerate(json.loads(file["names"][()].tobytes()))}
            arrays["names"] = Names(int(file["names"].attrs["first_id"]), places)
        return Frame(float(file.attrs["time"]), int(file.attrs["step"]), **arrays)


def count_bodies(path: Path) -> int:
    with open_hdf5(path) as file:
        return len(file[_DATASETS["id"]])


def read_frame(path: Path) -> Frame:
    return Frame.merged([read_part(path, slice, contacts=True)])

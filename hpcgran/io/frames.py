"""Frames: the state of all bodies at one time, in memory and as one VTKHDF file each."""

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
    """The contacts that carry a force, as arrays with one row for each contact, in no particular order."""

    first: Any
    """The id of the first body, (n,)."""
    second: Any
    """The id of the second body, or -1 - k for the k-th of the walls and then the gates, (n,)."""
    point: Any
    """The contact point, (n, 3), in m."""
    normal: Any
    """The unit normal, which points from the second body to the first, (n, 3)."""
    force: Any
    """The force on the first body, (n, 3), in N."""


class MeshLoads(NamedTuple):
    """The forces of bodies on mesh walls, as arrays with one row for each contact."""

    wall: Any
    """The index of the wall in the scene, (n,)."""
    triangle: Any
    """The index of the triangle in the wall's file, (n,)."""
    force: Any
    """The force on the triangle, (n, 3), in N."""

    def per_triangle(self, wall: int, triangles: int) -> Any:
        """Return the total force on each triangle of the wall with the index `wall`, (triangles, 3), in N."""
        total, rows = np.zeros((triangles, 3)), self.wall == wall
        np.add.at(total, self.triangle[rows], self.force[rows])
        return total


Forces = dict[str, Any]
"""A rank's share of a frame's forces: any ContactForces under "contacts", and any MeshLoads under "mesh_loads"."""


class BodyState(NamedTuple):
    """The state of one named body in a frame, in SI units and the world's axes."""

    id: int
    position: Any
    """The position of the centre of mass, (3,), in m."""
    orientation: Any
    """The orientation as a quaternion (w, x, y, z)."""
    velocity: Any
    angular_velocity: Any
    mass: float


class BodyNames(NamedTuple):
    """The names of the named bodies, whose ids are consecutive."""

    first: int
    """The id of the first named body."""
    places: dict[str, int]
    """The index of each named body among them, by name. Its id is `first` plus this index."""


@dataclasses.dataclass(frozen=True, eq=False)
class Frame:
    """The state of the bodies at one time, as NumPy arrays with one row for each body, in SI units and world axes."""

    time: float
    """The simulated time, in s."""
    step: int
    """The number of steps that had been taken."""
    id: Any
    """The global id of each body, which it keeps for the whole run, (n,)."""
    position: Any
    """The position of the centre of mass, (n, 3), in m."""
    orientation: Any
    """The orientation as a quaternion (w, x, y, z), (n, 4)."""
    velocity: Any
    """The velocity of the centre of mass, (n, 3), in m/s."""
    angular_velocity: Any
    """The angular velocity, (n, 3), in rad/s."""
    radius: Any
    """The radius of the sphere that has the body's volume, (n,), in m."""
    mass: Any
    """The mass, (n,), in kg."""
    material: Any
    """The index of the body's material in the scene, (n,)."""
    tag: Any
    """The whole number that labels the body, (n,)."""
    passes: Any
    """The number of times that the body has left by an outlet and come back, (n,)."""
    shape: Any
    """The kind of body, (n,): 0 for a sphere. Other kinds are numbered in the order in which the scene first has them.
    """
    contacts: ContactForces | None = None
    """The contact forces if the frame was written with `output.contacts`, and otherwise None."""
    mesh_loads: MeshLoads | None = None
    """The forces on mesh walls if this is a stored frame of a scene that has such a wall, and otherwise None."""
    names: BodyNames = BodyNames(0, {})  # noqa: RUF009
    """The names and ids of the named bodies."""

    def body(self, name: str) -> BodyState:
        """Return the state of a named body, or raise InputError if there is none. The frame must be sorted by id."""
        if name not in self.names.places:
            raise InputError(f"no body is named '{name}'; {suggestion(str(name), list(self.names.places)[:100])}")
        number = self.names.first + self.names.places[name]
        row = int(np.searchsorted(self.id, number))
        return BodyState(number, *(getattr(self, field)[row] for field in BodyState._fields[1:]))

    @property
    def grains(self) -> "Frame":
        """This frame without the named bodies, and without the contacts in which no grain takes part."""
        if not self.names.places:
            return self
        contacts = self.contacts
        if contacts:
            contacts = ContactForces(*(column[self._is_grain(contacts.first)] for column in contacts))
        return dataclasses.replace(self.part(self._is_grain(self.id)), contacts=contacts, names=BodyNames(0, {}))

    def part(self, rows: Any) -> "Frame":
        """Return a frame of the bodies that row indices, a slice or a mask choose. It keeps all the contacts."""
        return dataclasses.replace(self, **{name: getattr(self, name)[rows] for name in _DATASETS})

    def _is_grain(self, ids: Any) -> Any:
        return (ids < self.names.first) | (ids >= self.names.first + len(self.names.places))

    def __len__(self) -> int:
        return len(self.id)

    def __repr__(self) -> str:
        return f"Frame(time={self.time:g}, bodies={len(self)})"

    @classmethod
    def merged(cls, parts: list["Frame"]) -> "Frame":
        """Return one frame of the bodies of all `parts`, sorted by id. Its other fields are the first part's."""
        order = np.argsort(np.concatenate([part.id for part in parts]), kind="stable")
        if len(parts) == 1:
            return parts[0] if (order[1:] > order[:-1]).all() else parts[0].part(order)
        joined = (np.concatenate([getattr(part, name) for part in parts])[order] for name in _DATASETS)
        return dataclasses.replace(parts[0], **dict[str, Any](zip(_DATASETS, joined, strict=True)))


_DATASETS = {
    field.name: "VTKHDF/Points" if field.name == "position" else f"VTKHDF/PointData/{field.name}"
    for field in dataclasses.fields(Frame)[2:-3]
}
"""The HDF5 dataset that stores each of a frame's per-body arrays."""


def write_frame(world: "World", path: Path, count: int, parts: Iterable[Frame], tables: Forces) -> int:
    """Write a frame to which each rank gives `count` bodies, and return the total of all ranks. This is collective.

    This rank's bodies come in one or more `parts`, and its share of the forces is in `tables`.
    """
    counts, parts = world.allgather(count), iter(parts)
    first = next(parts)
    forces = {f"{key}/{name}": rows for key, table in tables.items() if table for name, rows in table._asdict().items()}

    def blocks() -> Iterator[dict[str, Any]]:
        row = sum(counts[: world.rank])
        for part in itertools.chain([first], parts):
            arrays = {dataset: getattr(part, name) for name, dataset in _DATASETS.items()}
            arrays["VTKHDF/Vertices/Connectivity"] = np.arange(row, row := row + len(part))
            yield arrays | (forces if part is first else {})

    def annotate(file: Any) -> None:
        vtkhdf.write_structure(file, [sum(counts)], "Vertices", [vtkhdf.single_cell_offsets(sum(counts))])
        file.attrs["time"], file.attrs["step"] = first.time, first.step
        if first.names.places:
            file["names"] = np.frombuffer(json.dumps(list(first.names.places)).encode(), np.uint8)
            file["names"].attrs["first_id"] = first.names.first

    rows = [count] * (len(_DATASETS) + 1) + [*map(len, forces.values())]
    write_blocks(world, path, rows, blocks(), annotate, durable=False)
    return sum(counts)


def read_frame_rows(path: Path, choose: Callable[[int], slice], with_forces: bool = False) -> Frame:
    """Read some of a frame's bodies, in the order of the file.

    `choose` is given the number of bodies, and returns the slice to read. With `with_forces`, any contact forces and
    mesh loads are read too, in full.
    """
    with open_hdf5(path) as file:
        check_version(path, file.attrs["format_version"])
        rows = choose(len(file[_DATASETS["id"]]))
        arrays = {name: file[dataset][rows] for name, dataset in _DATASETS.items() if dataset in file}
        upgrade_bodies(arrays, file.attrs["format_version"])
        for key, table in (("contacts", ContactForces), ("mesh_loads", MeshLoads)):
            if with_forces and key in file:
                arrays[key] = table(*(file[key][name][()] for name in table._fields))
        if "names" in file:
            places = {name: k for k, name in enumerate(json.loads(file["names"][()].tobytes()))}
            arrays["names"] = BodyNames(int(file["names"].attrs["first_id"]), places)
        return Frame(float(file.attrs["time"]), int(file.attrs["step"]), **arrays)


def count_bodies(path: Path) -> int:
    """Return the number of bodies in a frame's file, without reading them."""
    with open_hdf5(path) as file:
        return len(file[_DATASETS["id"]])


def read_frame(path: Path) -> Frame:
    """Read a whole frame with its forces, and return it sorted by id."""
    return Frame.merged([read_frame_rows(path, slice, with_forces=True)])

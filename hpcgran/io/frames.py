"""Frames: the bodies at one time, one VTKHDF file each."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from . import vtkhdf
from .files import check_version, open_hdf5, write_together

if TYPE_CHECKING:
    from hpcgran_decomposition import World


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

    def __len__(self) -> int:
        return len(self.id)

    def __repr__(self) -> str:
        return f"Frame(time={self.time:g}, bodies={len(self)})"

    @classmethod
    def merged(cls, parts: list["Frame"]) -> "Frame":
        """The parts' bodies together, sorted by id."""
        order = np.argsort(np.concatenate([part.id for part in parts]))
        arrays = {name: np.concatenate([getattr(part, name) for part in parts])[order] for name in _DATASETS}
        return cls(parts[0].time, parts[0].step, **arrays)


_DATASETS = {
    field.name: "VTKHDF/Points" if field.name == "position" else f"VTKHDF/PointData/{field.name}"
    for field in dataclasses.fields(Frame)[2:]
}


def write_frame(world: "World", path: Path, frame: Frame) -> int:
    """Write every rank's part of a frame. Returns the number of bodies. Collective."""
    counts = world.gather(len(frame))
    arrays = {dataset: getattr(frame, name) for name, dataset in _DATASETS.items()}
    arrays["VTKHDF/Vertices/Connectivity"] = sum(counts[: world.rank]) + np.arange(len(frame))

    def describe(file: Any) -> None:
        vtkhdf.describe(file, [sum(counts)], "Vertices", [vtkhdf.one_cell(sum(counts))])
        file.attrs["time"], file.attrs["step"] = frame.time, frame.step

    write_together(world, path, arrays, describe, durable=False)
    return sum(counts)


def read_frame(path: Path) -> Frame:
    with open_hdf5(path) as file:
        check_version(path, file.attrs["format_version"])
        arrays = {name: file[dataset][()] for name, dataset in _DATASETS.items()}
        return Frame.merged([Frame(float(file.attrs["time"]), int(file.attrs["step"]), **arrays)])

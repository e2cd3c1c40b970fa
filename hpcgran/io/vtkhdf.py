"""Writing files in the VTKHDF PolyData layout, which ParaView reads."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import h5py
import numpy as np

from hpcgran.geometry.surfaces import Surface
from hpcgran.geometry.walls import wall_surface
from hpcgran.scene import Wall

from .files import atomic_write, create_hdf5, open_hdf5, write_parallel

if TYPE_CHECKING:
    from hpcgran_decomposition import World

_CELL_KINDS = ("Vertices", "Lines", "Polygons", "Strips")


def write_structure(file: Any, points: Sequence[int], kind: str, cells: Sequence[Any]) -> Any:
    """Write the attributes, counts and cell offsets of PolyData to an open HDF5 file, and return its VTKHDF group.

    `points` holds the number of points in each part, and `cells` the offsets of each part's cells, which are all of one
    `kind`. The caller writes the points, their data, and the connectivity of that kind.
    """
    root = file.require_group("VTKHDF")
    root.attrs["Version"] = (2, 0)
    root.attrs["Type"] = np.bytes_("PolyData")
    root["NumberOfPoints"] = np.array(points, np.int64)
    empty, *others = (each for each in _CELL_KINDS if each != kind)
    for each, offsets in ((kind, cells), (empty, [[0]] * len(cells))):
        group = root.require_group(each)
        group["NumberOfCells"] = np.array([len(part) - 1 for part in offsets], np.int64)
        group["NumberOfConnectivityIds"] = np.array([part[-1] for part in offsets], np.int64)
        group["Offsets"] = np.concatenate(offsets, dtype=np.int64)
    root[empty]["Connectivity"] = np.zeros(0, np.int64)
    for each in others:  # VTK's reader needs all four kinds of cell, even if they are empty.
        root[each] = root[empty]
    return root


def single_cell_offsets(points: int) -> list[int]:
    """Return the offsets of one vertex cell that holds all points, which makes ParaView show them without a filter."""
    return [0, points] if points else [0]


def write_series(path: Path, frames: Sequence[tuple[str, float, int]]) -> None:
    """Write a time series that refers to frame files through virtual datasets, and so copies no data.

    Each frame is given as its path relative to this file, its time, and its number of points.
    """
    names, times, counts = zip(*frames, strict=True)
    starts = np.cumsum([0, *counts])
    with open_hdf5(path.parent / names[0]) as first:
        datasets = ["Points", "Vertices/Connectivity", *(f"PointData/{name}" for name in first["VTKHDF/PointData"])]
        kinds = {name: (first["VTKHDF"][name].shape[1:], first["VTKHDF"][name].dtype) for name in datasets}
    with atomic_write(path) as partial, create_hdf5(partial) as file:
        root = write_structure(file, counts, "Vertices", [single_cell_offsets(count) for count in counts])
        steps = root.create_group("Steps")
        for dataset, (shape, dtype) in kinds.items():
            layout = h5py.VirtualLayout((starts[-1], *shape), dtype)
            for name, start, count in zip(names, starts, counts, strict=False):
                if count:
                    layout[start : start + count] = h5py.VirtualSource(name, f"VTKHDF/{dataset}", (count, *shape))
            root.create_virtual_dataset(dataset, layout)
            if dataset.startswith("PointData/"):
                steps[dataset.replace("PointData", "PointDataOffsets")] = starts[:-1]
        steps.attrs["NSteps"] = len(frames)
        steps["Values"], steps["PointOffsets"] = times, starts[:-1]
        steps["PartOffsets"], steps["NumberOfParts"] = np.arange(len(frames)), np.ones(len(frames), np.int64)
        steps["CellOffsets"] = np.outer(np.cumsum([0, *np.sign(counts)])[:-1], (1, 0, 0, 0))
        steps["ConnectivityIdOffsets"] = np.outer(starts[:-1], (1, 0, 0, 0))


class SurfaceWithFields(NamedTuple):
    """A triangulated surface, with the fields that ParaView can show on it."""

    surface: Surface
    fields: dict[str, Any]
    """The arrays to show, by name, each with one row for each triangle."""


def write_surface(world: "World", path: Path, shown: SurfaceWithFields) -> None:
    """Write the triangles of all ranks, with their fields, to one file. This is collective."""
    (points, triangles), sizes = shown.surface, np.array(world.allgather(list(map(len, shown.surface))))
    arrays = {"VTKHDF/Points": points, "VTKHDF/Polygons/Connectivity": triangles.ravel() + sizes[: world.rank, 0].sum()}
    for name, rows in shown.fields.items():
        arrays[f"VTKHDF/CellData/{name}"] = np.ascontiguousarray(rows, np.float32 if rows.dtype == float else None)
    count, offsets = sizes[:, 0].sum(), 3 * np.arange(sizes[:, 1].sum() + 1)
    annotate = functools.partial(write_structure, points=[count], kind="Polygons", cells=[offsets])
    write_parallel(world, path, arrays, annotate, durable=False)


def write_walls(path: Path, walls: Sequence[Wall], low: Any, high: Any) -> None:
    """Write the walls as triangles, with each wall's index in the scene as the point field `wall`.

    A plane is drawn where it crosses the box whose corners are `low` and `high`, in m.
    """
    low, high = (low, high) if np.isfinite(low).all() else (-np.ones(3), np.ones(3))
    parts = [wall_surface(wall, low, high) for wall in walls]
    points, triangles = Surface.joined(parts)
    with atomic_write(path) as partial, create_hdf5(partial) as file:
        root = write_structure(file, [len(points)], "Polygons", [3 * np.arange(len(triangles) + 1)])
        root["Points"], root["Polygons/Connectivity"] = points, triangles.ravel()
        root["PointData/wall"] = np.repeat(np.arange(len(walls)), [len(part.points) for part in parts])


def write_file_series(path: Path, files: Sequence[tuple[str, float]]) -> None:
    """Write a ParaView `.series` file, which lists files by their relative paths and their times."""
    with atomic_write(path) as partial:
        listed = [{"name": name, "time": time} for name, time in files]
        partial.write_text(json.dumps({"file-series-version": "1.0", "files": listed}), encoding="utf-8")

"""The VTKHDF PolyData layout, which ParaView reads."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import h5py
import numpy as np

from hpcgran.geometry.surfaces import Surface
from hpcgran.geometry.walls import wall_surface
from hpcgran.scene import Wall

from .files import create_hdf5, open_hdf5, replacing, write_together

if TYPE_CHECKING:
    from hpcgran_decomposition import World

_CELL_KINDS = ("Vertices", "Lines", "Polygons", "Strips")


def describe(file: Any, points: Sequence[int], kind: str, cells: Sequence[Any]) -> Any:
    """Write all but the points, their data, and the connectivity of `kind`. `cells` holds each part's offsets."""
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
    for each in others:  # the reader wants all four kinds, even if empty
        root[each] = root[empty]
    return root


def one_cell(points: int) -> list[int]:
    """The offsets of a single vertex cell that holds all points, so that they show without a filter."""
    return [0, points] if points else [0]


def write_series(path: Path, frames: Sequence[tuple[str, float, int]]) -> None:
    """A time series over frame files, each given as (path relative to this file, time, points). It copies no data."""
    names, times, counts = zip(*frames, strict=True)
    starts = np.cumsum([0, *counts])
    with open_hdf5(path.parent / names[0]) as first:
        datasets = ["Points", "Vertices/Connectivity", *(f"PointData/{name}" for name in first["VTKHDF/PointData"])]
        kinds = {name: (first["VTKHDF"][name].shape[1:], first["VTKHDF"][name].dtype) for name in datasets}
    with replacing(path) as partial, create_hdf5(partial) as file:
        root = describe(file, counts, "Vertices", [one_cell(count) for count in counts])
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


class Shown(NamedTuple):
    surface: Surface
    fields: dict[str, Any]
    """With a row for each triangle."""


def write_surface(world: "World", path: Path, shown: Shown) -> None:
    """Every rank's triangles in one file. Collective."""
    (points, triangles), sizes = shown.surface, np.array(world.gather(list(map(len, shown.surface))))
    arrays = {"VTKHDF/Points": points, "VTKHDF/Polygons/Connectivity": triangles.ravel() + sizes[: world.rank, 0].sum()}
    arrays |= {
        f"VTKHDF/CellData/{name}": np.ascontiguousarray(rows, np.float32 if rows.dtype == float else None)
        for name, rows in shown.fields.items()
    }
    count, offsets = sizes[:, 0].sum(), 3 * np.arange(sizes[:, 1].sum() + 1)
    write_together(world, path, arrays, lambda file: describe(file, [count], "Polygons", [offsets]), durable=False)


def write_walls(path: Path, walls: Sequence[Wall], low: Any, high: Any) -> None:
    """Triangles, with each wall's place in the scene as the point field `wall`."""
    low, high = (low, high) if np.isfinite(low).all() else (-np.ones(3), np.ones(3))
    parts = [wall_surface(wall, low, high) for wall in walls]
    points, triangles = Surface.joined(parts)
    with replacing(path) as partial, create_hdf5(partial) as file:
        root = describe(file, [len(points)], "Polygons", [3 * np.arange(len(triangles) + 1)])
        root["Points"], root["Polygons/Connectivity"] = points, triangles.ravel()
        root["PointData/wall"] = np.repeat(np.arange(len(walls)), [len(part.points) for part in parts])


def write_file_series(path: Path, files: Sequence[tuple[str, float]]) -> None:
    """ParaView's list of files and their times."""
    with replacing(path) as partial:
        listed = [{"name": name, "time": time} for name, time in files]
        partial.write_text(json.dumps({"file-series-version": "1.0", "files": listed}), encoding="utf-8")

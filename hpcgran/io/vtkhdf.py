"""The VTKHDF PolyData layout, which ParaView reads."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hpcgran.scene import Plane, Wall

from .files import create_hdf5, open_hdf5, replacing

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


def surface(wall: Wall, low: Any, high: Any, sides: int = 72) -> Any:
    """A grid of points on a wall. A plane is shown where it passes the box from `low` to `high`."""
    if isinstance(wall, Plane):
        normal, middle = np.array(wall.unit_normal), (low + high) / 2
        across = np.linalg.svd(normal[None])[2][1:]
        u, v = across * (0.55 * np.abs(across) @ (high - low))[:, None]
        middle = middle - normal * ((middle - wall.point) @ normal)
        return np.array([[middle - u - v, middle - u + v], [middle + u - v, middle + u + v]])
    (r, z), angle = np.array(wall.profile).T[..., None], np.linspace(0, 2 * math.pi, sides + 1)
    return np.stack([wall.centre[0] + r * np.cos(angle), wall.centre[1] + r * np.sin(angle), z + 0 * angle], axis=-1)


def write_walls(path: Path, walls: Sequence[Wall], low: Any, high: Any) -> None:
    """Quadrilaterals, with each wall's place in the scene as the point field `wall`."""
    low, high = (low, high) if np.isfinite(low).all() else (-np.ones(3), np.ones(3))
    surfaces, quads, count = [surface(wall, low, high) for wall in walls], [], 0
    for grid in surfaces:
        index = count + np.arange(grid[..., 0].size).reshape(grid.shape[:2])
        quads.append(np.stack([index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]], axis=-1).ravel())
        count += index.size
    connectivity = np.concatenate(quads)
    with replacing(path) as partial, create_hdf5(partial) as file:
        root = describe(file, [count], "Polygons", [np.arange(0, len(connectivity) + 1, 4)])
        root["Points"] = np.concatenate([grid.reshape(-1, 3) for grid in surfaces])
        root["Polygons/Connectivity"] = connectivity
        root["PointData/wall"] = np.repeat(np.arange(len(walls)), [grid[..., 0].size for grid in surfaces])

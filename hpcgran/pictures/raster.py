"""Draws spheres and triangles by parallel projection, and lights them.

Coordinates are in pixels: x to the right, y down, and z away from the eye. Each item of a kernel is one row.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from hpcgran.backend import Cpu, Vec3, cross, inlined, kernel, length, vector
from hpcgran.state import Array

_LIGHT = np.array([-0.35, -0.6, -0.72], np.float32)  # towards it
_LEAST_RADIUS = 0.75  # so that a tiny grain still covers a pixel


class Canvas(NamedTuple):
    depth: Array
    normal: Array
    shown: Array
    """(rows, columns) int32: a body's number, -1 for nothing, or -2 for a wall."""


@inlined
def _paint(canvas: Canvas, row: int, column: int, depth: float, normal: Vec3, shown: int) -> None:
    if depth < canvas.depth[row, column]:
        canvas.depth[row, column], canvas.shown[row, column] = depth, shown
        canvas.normal[row, column, 0], canvas.normal[row, column, 1] = normal.x, normal.y
        canvas.normal[row, column, 2] = normal.z


@kernel()
def _draw_spheres(row: int, canvas: Canvas, spans: Array, centre: Array, radius: Array) -> None:
    for k in range(spans[0, row], spans[1, row]):
        y = row - centre[k, 1]
        square = radius[k] * radius[k] - y * y
        if square > 0:
            half = math.sqrt(square)
            for column in range(
                max(int(centre[k, 0] - half + 1), 0), min(int(centre[k, 0] + half + 1), canvas.depth.shape[1])
            ):
                x = column - centre[k, 0]
                z = -math.sqrt(max(square - x * x, 0.0))
                _paint(canvas, row, column, centre[k, 2] + z, Vec3(x, y, z) * (1 / radius[k]), k)


@kernel()
def _draw_triangles(row: int, canvas: Canvas, spans: Array, corners: Array, shown: Array) -> None:
    for k in range(spans[0, row], spans[1, row]):
        left, right = math.inf, -math.inf
        for side in range(3):
            a, b = vector(corners[k], side, 0), vector(corners[k], (side + 1) % 3, 0)
            if (a.y <= row) != (b.y <= row):
                x = a.x + (row - a.y) * (b.x - a.x) / (b.y - a.y)
                left, right = min(left, x), max(right, x)
        if left < right:
            a = vector(corners[k], 0, 0)
            normal = cross(vector(corners[k], 1, 0) - a, vector(corners[k], 2, 0) - a)
            normal = normal * (-math.copysign(1.0, normal.z) / length(normal))
            for column in range(max(int(left + 1), 0), min(int(right + 1), canvas.depth.shape[1])):
                depth = a.z - (normal.x * (column - a.x) + normal.y * (row - a.y)) / normal.z
                _paint(canvas, row, column, depth, normal, shown[k])


def _add_triangles(canvas: Canvas, corners: Any, shown: Any) -> None:
    """In classes of like height, so that a row looks at few that miss it."""
    top, height, rows = corners[..., 1].min(axis=1), np.ptp(corners[..., 1], axis=1), np.arange(len(canvas.depth))
    classes = np.ceil(np.log2(height + 1) / 2)
    for number in np.unique(classes):
        members = np.flatnonzero(classes == number)
        members = members[np.argsort(top[members])]
        spans = np.searchsorted(top[members], rows + np.array([[-(4.0**number)], [1]]))
        Cpu().launch(_draw_triangles, len(rows), canvas, spans, corners[members], shown[members].astype(np.int32))


def _hidden(depth: Any, drawn: Any, radius: float) -> Any:
    """How far each pixel lies behind its surroundings, from 0 to 1. Hollows get less light."""
    hidden = np.zeros(depth.shape, np.float32)
    for reach in (radius, 4 * radius):
        size = 2 * math.ceil(reach) + 1
        cover = ndimage.uniform_filter(drawn.astype(np.float32), size)  # light also comes from beyond the outline
        around = ndimage.uniform_filter(np.where(drawn, depth, 0), size) / np.maximum(cover, 1e-6)
        hidden += cover**3 * np.clip((np.where(drawn, depth, around) - around) / (1.5 * reach), 0, 0.5)
    return hidden


def draw(shape: tuple[int, int], centre: Any, radius: Any, colours: Any, faces: Any, owners: Any, walls: Any) -> Any:
    """(rows, columns, 3) from 0 to 1, on white.

    `colours` has a row for each body. Those that are `owners` of the triangles in `faces` are not drawn as spheres.
    """
    canvas = Canvas(np.full(shape, np.inf, np.float32), np.zeros((*shape, 3), np.float32), np.full(shape, -1, np.int32))
    order, rows = np.argsort(centre[:, 1]), np.arange(shape[0])
    centre, radius, owners = centre[order], np.maximum(radius[order], _LEAST_RADIUS), np.argsort(order)[owners]
    usual = float(np.median(radius)) if len(radius) else 1.0
    radius[owners] = 0
    spans = np.searchsorted(centre[:, 1], rows + radius.max(initial=0) * np.array([[-1], [1]]))
    Cpu().launch(_draw_spheres, shape[0], canvas, spans, centre, radius)
    _add_triangles(canvas, faces, owners)
    grains = canvas.shown >= 0
    hidden = _hidden(canvas.depth, grains, min(usual, shape[0] / 40))
    _add_triangles(canvas, walls, np.full(len(walls), -2))

    lit = np.maximum(canvas.normal @ _LIGHT, 0)
    light = np.where(canvas.shown >= 0, (0.45 + 0.62 * lit) * (1 - 0.75 * hidden), 0.74 + 0.26 * lit)
    palette = np.vstack([colours[order], (0.88, 0.9, 0.93), (9, 9, 9)]).astype(np.float32)
    return np.minimum(palette[canvas.shown] * light[..., None] + (0.22 * lit**30 * (canvas.shown >= 0))[..., None], 1)

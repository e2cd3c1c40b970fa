"""A z-buffer rasteriser for spheres and triangles in orthographic projection, with simple lighting.

Coordinates are in pixels: x to the right, y down, and z away from the eye. Each kernel item draws one row of pixels, so
no two items write to the same place.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage

from hpcgran.backend import Cpu, Vec3, cross, inlined, kernel, length, vector
from hpcgran.state import Array

_LIGHT = np.array([-0.35, -0.6, -0.72], np.float32)  # This points towards the light.
_MIN_RADIUS = 0.75  # A tiny grain is drawn with this radius, so that it still covers a pixel.


class Canvas(NamedTuple):
    """The z-buffer: the surface nearest to the eye that has been drawn at each pixel."""

    depth: Array
    """The z of the nearest surface, (rows, columns) float32, and infinite where there is none."""
    normal: Array
    """The unit normal of that surface, (rows, columns, 3) float32."""
    owner: Array
    """The index of that surface's body, (rows, columns) int32, or -1 for the background and -2 for a wall."""


@inlined
def _paint(canvas: Canvas, row: int, column: int, depth: float, normal: Vec3, owner: int) -> None:
    """Record a surface at a pixel, if it is nearer than what is there."""
    if depth < canvas.depth[row, column]:
        canvas.depth[row, column], canvas.owner[row, column] = depth, owner
        canvas.normal[row, column, 0], canvas.normal[row, column, 1] = normal.x, normal.y
        canvas.normal[row, column, 2] = normal.z


@kernel()
def _draw_spheres(row: int, canvas: Canvas, spans: Array, centre: Array, radius: Array) -> None:
    """Draw one row of pixels from the spheres `spans[0, row]` up to `spans[1, row]`, which may cross it."""
    for k in range(spans[0, row], spans[1, row]):
        y = row - centre[k, 1]
        square = radius[k] * radius[k] - y * y
        if square > 0:
            half = math.sqrt(square)
            left, right = centre[k, 0] - half, centre[k, 0] + half
            for column in range(max(int(left + 1), 0), min(int(right + 1), canvas.depth.shape[1])):
                x = column - centre[k, 0]
                z = -math.sqrt(max(square - x * x, 0.0))
                _paint(canvas, row, column, centre[k, 2] + z, Vec3(x, y, z) * (1 / radius[k]), k)


@kernel()
def _draw_triangles(row: int, canvas: Canvas, spans: Array, corners: Array, owner: Array) -> None:
    """Draw one row of pixels from the triangles `spans[0, row]` up to `spans[1, row]`, which may cross it."""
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
                _paint(canvas, row, column, depth, normal, owner[k])


def _add_triangles(canvas: Canvas, corners: Any, owner: Any) -> None:
    """Draw (n, 3, 3) triangles in groups of similar height, so that each row tests few that miss it."""
    top, height, rows = corners[..., 1].min(axis=1), np.ptp(corners[..., 1], axis=1), np.arange(len(canvas.depth))
    classes = np.ceil(np.log2(height + 1) / 2)
    for number in np.unique(classes):
        members = np.flatnonzero(classes == number)
        members = members[np.argsort(top[members])]
        spans = np.searchsorted(top[members], rows + np.array([[-(4.0**number)], [1]]))
        Cpu().launch(_draw_triangles, len(rows), canvas, spans, corners[members], owner[members].astype(np.int32))


def _ambient_occlusion(depth: Any, drawn: Any, radius: float) -> Any:
    """Return how far each pixel lies behind its surroundings, from 0 to 1, so that hollows get less light."""
    occlusion = np.zeros(depth.shape, np.float32)
    for reach in (radius, 4 * radius):
        size = 2 * math.ceil(reach) + 1
        coverage = ndimage.uniform_filter(drawn.astype(np.float32), size)  # Light also comes past the outline.
        around = ndimage.uniform_filter(np.where(drawn, depth, 0), size) / np.maximum(coverage, 1e-6)
        occlusion += coverage**3 * np.clip((np.where(drawn, depth, around) - around) / (1.5 * reach), 0, 0.5)
    return occlusion


def draw(shape: tuple[int, int], centre: Any, radius: Any, colours: Any, faces: Any, owners: Any, walls: Any) -> Any:
    """Return a lit picture of bodies and walls on white, as (rows, columns, 3) RGB values from 0 to 1.

    `shape` is the rows and columns. `centre`, `radius` and `colours` have a row for each body. `faces` and `walls` are
    (n, 3, 3) triangles. `owners` gives the body of each of the `faces`, and those bodies are not drawn as spheres.
    """
    canvas = Canvas(np.full(shape, np.inf, np.float32), np.zeros((*shape, 3), np.float32), np.full(shape, -1, np.int32))
    order, rows = np.argsort(centre[:, 1]), np.arange(shape[0])
    centre, radius, owners = centre[order], np.maximum(radius[order], _MIN_RADIUS), np.argsort(order)[owners]
    median_radius = float(np.median(radius)) if len(radius) else 1.0
    radius[owners] = 0
    spans = np.searchsorted(centre[:, 1], rows + radius.max(initial=0) * np.array([[-1], [1]]))
    Cpu().launch(_draw_spheres, shape[0], canvas, spans, centre, radius)
    _add_triangles(canvas, faces, owners)
    grains = canvas.owner >= 0
    occlusion = _ambient_occlusion(canvas.depth, grains, min(median_radius, shape[0] / 40))
    _add_triangles(canvas, walls, np.full(len(walls), -2))

    diffuse = np.maximum(canvas.normal @ _LIGHT, 0)
    light = np.where(canvas.owner >= 0, (0.45 + 0.62 * diffuse) * (1 - 0.75 * occlusion), 0.74 + 0.26 * diffuse)
    # The last two rows serve the owners -2 and -1. The background's is so bright that it clips to white.
    palette = np.vstack([colours[order], (0.88, 0.9, 0.93), (9, 9, 9)]).astype(np.float32)
    specular = 0.22 * diffuse**30 * (canvas.owner >= 0)
    return np.minimum(palette[canvas.owner] * light[..., None] + specular[..., None], 1)

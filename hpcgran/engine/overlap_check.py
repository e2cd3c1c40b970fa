"""Refuses a scene whose grains start too deep in each other, or in a wall, to be moved apart."""

import functools
from typing import Any

import numpy as np
from hpcgran_decomposition import THICKNESS, Halo, Migration, Shape, World, balanced_cuts, wrap

from hpcgran.backend import Cpu
from hpcgran.collision.broadphase import Triple, find_pairs, image_shift
from hpcgran.collision.walls import tabulate
from hpcgran.errors import InputError
from hpcgran.scene import Scene

from .clearance import touching_walls
from .grains import Spheres

DEEPEST = 0.1
"""The most starting overlap, as a fraction of the smaller diameter."""

_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x27D4EB2F165667C5], np.uint64)


def _crowded(position: Any, radius: Any) -> tuple[Any, Any, Any]:
    """Some pairs of like size in one small cell. If none overlaps deeply, a full search takes linear time."""
    power = np.floor(np.log2(radius))[:, None]
    cells = np.hstack([np.floor(position / 2**power), power]).astype(np.int64).view(np.uint64)
    keys = (cells * _MIXERS).sum(axis=1)
    order = np.argsort(keys)
    same = np.flatnonzero(np.diff(keys[order]) == 0)
    return order[same], order[same + 1], 0.0


def _close(position: Any, radius: Any, period: Triple) -> tuple[Any, Any, Any]:
    reach = radius - DEEPEST * radius.min(initial=np.inf)
    found = find_pairs(Cpu(), position, reach, np.zeros(len(radius), np.uint8), period)
    return found.first, found.second, np.transpose(image_shift(found.image.astype(int), period))


def check_overlaps(world: World, scene: Scene, spheres: Spheres, first_ids: list[int], shape: Shape) -> None:
    """The spheres may be on any rank. Each checks one subdomain of a grid of this shape. Collective."""
    periods, position = scene.domain.periodic.spans, spheres.position.copy()
    wrap(position, periods)
    thickness = THICKNESS * float(world.max(spheres.radius.max(initial=0)))
    grid = balanced_cuts(world, position, np.ones(len(position), int), shape, periods, thickness)
    ids, position, radius = map(Migration(world, grid.owner(position)).move, (spheres.id, position, spheres.radius))
    halo = Halo(world, grid, position, radius)
    ids, position, radius = halo.extend(ids), halo.extend_positions(position), halo.extend(radius)
    x, y, z = (length * (parts == 1) for length, parts in zip(scene.domain.periodic.lengths, shape, strict=True))

    def refusal(index: int, other: str, depth: Any) -> InputError:
        table = int(np.searchsorted(first_ids, ids[index], side="right")) - 1
        return scene.refusal(
            f"grains[{table}]",
            f"grain {ids[index]} at {position[index].tolist()} overlaps {other} by {depth.max():.0%} "
            f"of its diameter; at most {DEEPEST:.0%} can be taken up, so check the diameter and units, or move it",
        )

    def check() -> None:
        for search in (_crowded, functools.partial(_close, period=(x, y, z))):
            i, j, shift = search(position, radius)
            distance = np.linalg.norm(position[i] + shift - position[j], axis=1)
            depth = (radius[i] + radius[j] - distance) / (2 * np.minimum(radius[i], radius[j]))
            if depth.max(initial=0) > DEEPEST:
                small, large = sorted((i[depth.argmax()], j[depth.argmax()]), key=lambda k: (radius[k], ids[k]))
                raise refusal(small, f"grain {ids[large]} at {position[large].tolist()}", depth)
        walls = tabulate(Cpu(), [*scene.walls, *scene.gates], list(scene.materials))
        body, wall, gap = touching_walls(walls, position[: halo.owned], radius[: halo.owned])
        if (depth := -gap / (2 * radius[body])).max(initial=0) > DEEPEST:
            names = [
                *(f"wall '{name}'" for name in scene.wall_names),
                *(f"the gate of '{gate.name}'" for gate in scene.gates),
            ]
            raise refusal(body[depth.argmax()], names[wall[depth.argmax()]], depth)

    world.everywhere(check)

"""Refuses a scene whose grains start too deep in each other, or in a wall, to be moved apart."""

from typing import Any

import numpy as np
from hpcgran_decomposition import wrap

from hpcgran.backend import Cpu, kernel, vector
from hpcgran.collision.broadphase import find_pairs, image_shift
from hpcgran.collision.walls import MERIDIANS, WALL, Walls, find_features, tabulate, wall_contact
from hpcgran.scene import Scene
from hpcgran.state import Array

from .grains import Spheres

DEEPEST = 0.1
"""The most starting overlap, as a fraction of the smaller diameter."""

_MIXERS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x27D4EB2F165667C5], np.uint64)


@kernel()
def _wall_gaps(k: int, walls: Walls, position: Array, radius: Array, body: Array, feature: Array, gap: Array) -> None:
    gap[k] = wall_contact(walls, feature[k], vector(position, body[k], 0), radius[body[k]])[1]


def touching_walls(walls: Walls, position: Any, radius: Any) -> tuple[Any, Any, Any]:
    """The sphere, wall and gap of each overlap between the two."""
    body, feature = find_features(Cpu(), walls, position, radius)
    gap = np.empty(len(body))
    Cpu().launch(_wall_gaps, len(body), walls, position, radius, body, feature, gap)
    return body[gap < 0], walls.links[feature[gap < 0] // MERIDIANS, WALL], gap[gap < 0]


def lengths(scene: Scene) -> tuple[float, float, float]:
    """Of the periodic axes, and zero for the others."""
    x, y, z = (span[1] - span[0] if span else 0.0 for span in scene.domain.periodic.spans)
    return x, y, z


def _crowded(position: Any, radius: Any) -> tuple[Any, Any, Any]:
    """Some pairs of like size in one small cell. If none overlaps deeply, a full search takes linear time."""
    power = np.floor(np.log2(radius))[:, None]
    cells = np.hstack([np.floor(position / 2**power), power]).astype(np.int64).view(np.uint64)
    keys = (cells * _MIXERS).sum(axis=1)
    order = np.argsort(keys)
    same = np.flatnonzero(np.diff(keys[order]) == 0)
    return order[same], order[same + 1], 0.0


def _close(scene: Scene, position: Any, radius: Any) -> tuple[Any, Any, Any]:
    found = find_pairs(
        Cpu(), position, radius - DEEPEST * radius.min(), np.zeros(len(radius), np.uint8), lengths(scene)
    )
    return found.first, found.second, np.transpose(image_shift(found.image.astype(int), lengths(scene)))


def check_overlaps(scene: Scene, spheres: Spheres, first_ids: list[int]) -> None:
    if not len(spheres.id):
        return
    position, radius = spheres.position.copy(), spheres.radius
    wrap(position, scene.domain.periodic.spans)

    def refuse(index: int, other: str, depth: Any) -> None:
        table = int(np.searchsorted(first_ids, spheres.id[index], side="right")) - 1
        raise scene.refusal(
            f"grains[{table}]",
            f"grain {spheres.id[index]} at {spheres.position[index].tolist()} overlaps {other} by {depth.max():.0%} "
            f"of its diameter; at most {DEEPEST:.0%} can be taken up, so check the diameter and units, or move it",
        )

    for search in (_crowded, lambda *both: _close(scene, *both)):
        i, j, shift = search(position, radius)
        distance = np.linalg.norm(position[i] + shift - position[j], axis=1)
        depth = (radius[i] + radius[j] - distance) / (2 * np.minimum(radius[i], radius[j]))
        if depth.max(initial=0) > DEEPEST:
            small, large = sorted((i[depth.argmax()], j[depth.argmax()]), key=lambda k: (radius[k], k))
            refuse(small, f"grain {spheres.id[large]} at {spheres.position[large].tolist()}", depth)
    body, wall, gap = touching_walls(tabulate(Cpu(), scene.walls, list(scene.materials)), position, radius)
    depth = -gap / (2 * radius[body])
    if depth.max(initial=0) > DEEPEST:
        refuse(body[depth.argmax()], f"wall '{scene.wall_names[wall[depth.argmax()]]}'", depth)

"""On the host: which spheres overlap a wall, and which places are free."""

from typing import Any

import numpy as np
from hpcgran_decomposition import wrap

from hpcgran.backend import Cpu, kernel, vector
from hpcgran.collision.broadphase import find_pairs
from hpcgran.collision.walls import MERIDIANS, WALL, Walls, find_features, wall_contact
from hpcgran.scene import Scene
from hpcgran.state import Array


@kernel()
def _wall_gaps(k: int, walls: Walls, position: Array, radius: Array, body: Array, feature: Array, gap: Array) -> None:
    gap[k] = wall_contact(walls, feature[k], vector(position, body[k], 0), radius[body[k]])[1]


def touching_walls(walls: Walls, position: Any, radius: Any) -> tuple[Any, Any, Any]:
    """The sphere, wall and gap of each overlap between the two."""
    body, feature = find_features(Cpu(), walls, position, radius)
    gap = np.empty(len(body))
    Cpu().launch(_wall_gaps, len(body), walls, position, radius, body, feature, gap)
    return body[gap < 0], walls.links[feature[gap < 0] // MERIDIANS, WALL], gap[gap < 0]


def clear_places(
    scene: Scene, walls: Walls, places: Any, reach: float, position: Any, radius: Any, among_themselves: bool = False
) -> Any:
    """The places, in order, at which a sphere of radius `reach` meets no wall and none of the given spheres."""
    places = np.delete(places, touching_walls(walls, places, np.full(len(places), reach))[0], axis=0)
    if not len(places) or not (len(radius) or among_themselves):
        return places
    position, radius = np.vstack([position, places]), np.r_[radius, np.full(len(places), reach)]
    wrap(position, scene.domain.periodic.spans)
    given = len(radius) - len(places)
    kind = np.where(np.arange(len(radius)) < given, 1, 0 if among_themselves else 2).astype(np.uint8)
    pairs = find_pairs(Cpu(), position, radius, kind, scene.domain.periodic.lengths)  # of unlike kinds only
    return np.delete(places, np.maximum(pairs.first, pairs.second) - given, axis=0)

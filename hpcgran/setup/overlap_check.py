"""Refuses a scene whose grains start too deep in each other, a wall or a body, to be moved apart."""

from typing import Any

import numpy as np
from hpcgran_decomposition import THICKNESS, Halo, Migration, Shape, World, balanced_cuts, wrap

from hpcgran.backend import Cpu
from hpcgran.circulation.clearance import Obstacles, at_rest
from hpcgran.collision import manifold_points
from hpcgran.collision.broadphase import Triple, find_pairs, image_shift
from hpcgran.collision.detection import Lookahead
from hpcgran.collision.pairs import LocalBodies
from hpcgran.collision.sets import Sharing
from hpcgran.collision.shapes import PlacedBodies
from hpcgran.errors import InputError
from hpcgran.grains.shape_pipeline import list_candidates
from hpcgran.grains.table import GrainTable, outer_radii
from hpcgran.model.model import Model
from hpcgran.multibody.system import MultibodySystem
from hpcgran.scene import Scene

MAX_INITIAL_OVERLAP = 0.1
"""The deepest overlap that is allowed at time 0, as a fraction of the smaller diameter."""

_CORE = 0.05
"""The fraction of its radius within which, if most shaped grains have another, a full search could take for ever."""
_HASH_FACTORS = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x27D4EB2F165667C5], np.uint64)


def _crowded_pairs(position: Any, radius: Any) -> tuple[Any, Any, Any]:
    """Return some pairs of like size that share a small cell. If none overlaps deeply, a full search is linear."""
    power = np.floor(np.log2(radius))[:, None]
    cells = np.hstack([np.floor(position / 2**power), power]).astype(np.int64).view(np.uint64)
    keys = (cells * _HASH_FACTORS).sum(axis=1)
    order = np.argsort(keys)
    same = np.flatnonzero(np.diff(keys[order]) == 0)
    return order[same], order[same + 1], 0.0


def _close_pairs(position: Any, radius: Any, period: Triple) -> tuple[Any, Any, Any]:
    """Return every pair of spheres that could overlap too deeply, with the shift between their periodic images."""
    reach = radius - MAX_INITIAL_OVERLAP * radius.min(initial=np.inf)
    found = find_pairs(Cpu(), position, reach, np.zeros(len(radius), np.uint8), period)
    return found.first, found.second, np.transpose(image_shift(found.image.astype(int), period))


def too_deep(scene: Scene, key: str, what: str, other: int | str, depth: float) -> InputError:
    """Return the error for an overlap of `depth` diameters between `what` and `other`, reported at the scene's `key`.

    `other` is a description, or the key of a wall or a named body as `collision.manifold_points` defines it.
    """
    if isinstance(other, int) and other <= manifold_points.NAMED_KEY:
        other = f"'{scene.instances('bodies')[manifold_points.NAMED_KEY - other].name}'"
    elif isinstance(other, int):
        names = [f"wall '{name}'" for name in scene.wall_names] + [f"the gate of '{gate.name}'" for gate in scene.gates]
        other = names[-1 - other]
    remedy = f"at most {MAX_INITIAL_OVERLAP:.0%} can be taken up, so check the diameter and units, or move it"
    return scene.input_error(key, f"{what} overlaps {other} by {depth:.0%} of its diameter; {remedy}")


Gaps = tuple[Any, Any, Any]
"""The columns of some pairs: a grain's index, another grain's index or an obstacle's key, and their gap in m."""


def _sphere_gaps(pairs: tuple[Any, Any, Any], position: Any, radius: Any) -> Gaps:
    i, j, shift = pairs
    return i, j, np.linalg.norm(position[i] + shift - position[j], axis=1) - radius[i] - radius[j]


def _point_gaps(found: manifold_points.ManifoldPoints) -> Gaps:
    return found.body, found.partner, found.values[:, manifold_points.GAP]


def _shape_gaps(model: Model, placed: PlacedBodies, local: LocalBodies, period: Triple, owned: int) -> Gaps:
    cpu = Cpu(lanes=False)
    candidates, cached = list_candidates(Cpu(), local, period, owned), manifold_points.no_cached_points(cpu)
    detector = manifold_points.PointDetector(cpu, len(local.id))
    return _point_gaps(detector.find(model.host_tables, placed, placed, candidates, Lookahead(0.0, 0.0), cached)[0])


def check_overlaps(
    world: World, model: Model, multibody: MultibodySystem | None, given: GrainTable, first_ids: list[int], shape: Shape
) -> None:
    """Raise `InputError` if a given grain starts too deep in another grain, a wall or a named body. Collective.

    The grains may start on any rank. Each rank checks one subdomain of a grid of ranks of this `shape`.
    """
    scene, position, only_spheres = model.scene, given.position.copy(), model.catalogue.plain
    wrap(position, model.periods)
    outer = outer_radii(scene, given.radius, given.shape)
    thickness = THICKNESS * float(world.max(outer.max(initial=0)))
    grid = balanced_cuts(world, position, np.ones(len(position), int), shape, model.periods, thickness)
    columns = position, outer, given.id, given.radius, *([] if only_spheres else [given.shape, given.orientation])
    position, *others = map(Migration(world, grid.owner(position)).move, columns)
    halo = Halo(world, grid, position, others[0])
    position, (outer, ids, radius, *shaped) = halo.extend_positions(position), map(halo.extend, others)
    x, y, z = (length * (parts == 1) for length, parts in zip(scene.domain.periodic.lengths, shape, strict=True))

    def refuse(i: Any, j: Any, gap: Any) -> None:
        depth = -gap / (2 * np.minimum(radius[i], radius[np.where(j < 0, i, j)]))
        if depth.max(initial=0) > MAX_INITIAL_OVERLAP:
            own, other = int(i[depth.argmax()]), int(j[depth.argmax()])
            own, other = (own, other) if other < 0 else sorted((own, other), key=lambda k: (radius[k], ids[k]))
            first, second = (f"grain {ids[k]} at {position[k].tolist()}" for k in (own, max(other, 0)))
            table = int(np.searchsorted(first_ids, ids[own], side="right")) - 1
            raise too_deep(scene, f"grains[{table}]", first, other if other < 0 else second, depth.max())

    def check() -> None:
        if only_spheres:
            refuse(*_sphere_gaps(_crowded_pairs(position, radius), position, radius))
            refuse(*_sphere_gaps(_close_pairs(position, radius, (x, y, z)), position, radius))
            obstacles = Obstacles(model.host_tables.walls, multibody)
            return refuse(*obstacles.overlaps(position[: halo.owned], radius[: halo.owned]))
        if len((crowded := _crowded_pairs(position, _CORE * radius))[0]) > 0.5 * len(radius) > 10:
            refuse(*_sphere_gaps(crowded, position, radius))
        placed, zeros = at_rest(position, radius, *shaped), np.zeros(len(radius), np.uint8)
        local = LocalBodies(ids, zeros, radius, position, outer, zeros, Sharing(zeros, zeros, zeros))
        refuse(*_shape_gaps(model, placed, local, (x, y, z), halo.owned))
        if multibody:
            refuse(*_point_gaps(multibody.detector.touching(placed)))

    world.on_every_rank(check)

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
"""The most starting overlap, as a fraction of the smaller diameter."""

_CORE = 0.05  # of its radius: where most shaped grains are this near another, a full search could take for ever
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
    reach = radius - MAX_INITIAL_OVERLAP * radius.min(initial=np.inf)
    found = find_pairs(Cpu(), position, reach, np.zeros(len(radius), np.uint8), period)
    return found.first, found.second, np.transpose(image_shift(found.image.astype(int), period))


def too_deep(scene: Scene, key: str, what: str, other: int | str, depth: float) -> InputError:
    """`other` may be the key of a wall or a named body, as `collision.manifold` has it."""
    if isinstance(other, int) and other <= manifold_points.NAMED_KEY:
        other = f"'{scene.instances('bodies')[manifold_points.NAMED_KEY - other].name}'"
    elif isinstance(other, int):
        names = [
            *(f"wall '{name}'" for name in scene.wall_names),
            *(f"the gate of '{gate.name}'" for gate in scene.gates),
        ]
        other = names[-1 - other]
    remedy = f"at most {MAX_INITIAL_OVERLAP:.0%} can be taken up, so check the diameter and units, or move it"
    return scene.input_error(key, f"{what} overlaps {other} by {depth:.0%} of its diameter; {remedy}")


Gaps = tuple[Any, Any, Any]
"""A grain, another or else the key of an obstacle, and the gap."""


def _of_spheres(pairs: tuple[Any, Any, Any], position: Any, radius: Any) -> Gaps:
    i, j, shift = pairs
    return i, j, np.linalg.norm(position[i] + shift - position[j], axis=1) - radius[i] - radius[j]


def _of_touches(found: manifold_points.ManifoldPoints) -> Gaps:
    return found.body, found.partner, found.values[:, manifold_points.GAP]


def _of_shapes(model: Model, placed: PlacedBodies, local: LocalBodies, period: Triple, owned: int) -> Gaps:
    cpu = Cpu(lanes=False)
    candidates, cached = list_candidates(Cpu(), local, period, owned), manifold_points.no_cached_points(cpu)
    detector = manifold_points.PointDetector(cpu, len(local.id))
    return _of_touches(detector.find(model.host_tables, placed, placed, candidates, Lookahead(0.0, 0.0), cached)[0])


def check_overlaps(
    world: World,
    model: Model,
    multibody: MultibodySystem | None,
    grains: GrainTable,
    first_ids: list[int],
    shape: Shape,
) -> None:
    """The grains may be on any rank. Each checks one subdomain of a grid of this shape. Collective."""
    scene, position, round_ = model.scene, grains.position.copy(), model.catalogue.plain
    wrap(position, model.periods)
    outer = outer_radii(scene, grains.radius, grains.shape)
    grid = balanced_cuts(
        world,
        position,
        np.ones(len(position), int),
        shape,
        model.periods,
        THICKNESS * float(world.max(outer.max(initial=0))),
    )
    columns = position, outer, grains.id, grains.radius, *([] if round_ else [grains.shape, grains.orientation])
    position, *others = map(Migration(world, grid.owner(position)).move, columns)
    halo = Halo(world, grid, position, others[0])
    position, (outer, ids, radius, *turned) = halo.extend_positions(position), map(halo.extend, others)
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
        if round_:
            refuse(*_of_spheres(_crowded(position, radius), position, radius))
            refuse(*_of_spheres(_close(position, radius, (x, y, z)), position, radius))
            return refuse(
                *Obstacles(model.host_tables.walls, multibody).overlaps(position[: halo.owned], radius[: halo.owned])
            )
        if len((crowded := _crowded(position, _CORE * radius))[0]) > 0.5 * len(radius) > 10:
            refuse(*_of_spheres(crowded, position, radius))
        placed, nowhere = at_rest(position, radius, *turned), np.zeros(len(radius), np.uint8)
        local = LocalBodies(ids, nowhere, radius, position, outer, nowhere, Sharing(nowhere, nowhere, nowhere))
        refuse(*_of_shapes(model, placed, local, (x, y, z), halo.owned))
        if multibody:
            refuse(*_of_touches(multibody.detector.touching(placed)))

    world.on_every_rank(check)

"""Carries the contact forces of an earlier run over to a scene that reads its bed. Every function is collective.

A bed's forces are not determined by its positions. A solve that starts from none finds others, and the bed shifts.
"""

import collections
import logging
from pathlib import Path
from typing import Any

import numpy as np

from hpcgran.circulation.clearance import Obstacles
from hpcgran.collision.broadphase import UNSHIFTED
from hpcgran.collision.manifold_points import ARM, CACHED_ROW
from hpcgran.collision.pairs import IMAGES
from hpcgran.collision.walls import MERIDIANS, WALL
from hpcgran.filling.held_grains import EarlierBeds
from hpcgran.grains.keyed_forces import joined, look_up
from hpcgran.grains.table import GrainTable, masses
from hpcgran.io.beds import bed_file, forces_file, read_bed
from hpcgran.io.checkpoints import Checkpoint, Damaged, read_checkpoint
from hpcgran.model.model import Model
from hpcgran.multibody.system import MultibodySystem
from hpcgran.state import CachedForces, WarmStartCache

_PROBE = 0.02  # An obstacle is looked for this many radii beyond a contact. No loaded contact has so wide a gap.
_NO_IDS = np.zeros(0, np.int64)
_NO_FORCES = WarmStartCache(*(CachedForces(_NO_IDS, _NO_IDS, np.zeros((0, width))) for width in (3, CACHED_ROW)))


def _matching_keys(model: Model, obstacles: Obstacles, keys: Any, centre: Any, radius: Any) -> Any:
    """Return the present key of the obstacle for each earlier key, or 0 if it is gone.

    The scene may have other walls, in another order. So each contact has a probe, a sphere that reaches just past it,
    and an earlier obstacle is taken to be the one into which its probes reach deepest.
    """
    probe, found, gap = obstacles.overlaps(centre, radius)
    pairs, which = np.unique(np.column_stack([keys[probe], found]), axis=0, return_inverse=True)
    depths = collections.defaultdict[tuple[int, ...], float](float)
    for share in model.world.allgather((pairs.tolist(), np.bincount(which.ravel(), -gap).tolist())):
        for pair, depth in zip(*share, strict=True):
            depths[tuple(pair)] += depth
    best = {old: new for old, new in sorted(depths, key=lambda pair: (depths[pair], pair))}
    return np.array([best.get(key, 0) for key in keys.tolist()], np.int64)


def _by_segment(model: Model) -> Obstacles:
    """Return the walls as obstacles in which each segment counts as a wall of its own."""
    walls = model.host_tables.walls
    links = walls.links.copy()
    links[:, WALL] = np.arange(len(links))
    return Obstacles(walls._replace(links=links, poses=walls.poses[walls.links[:, WALL]]))


class _EarlierRun:
    """The forces in a checkpoint, for those of its grains that the scene takes. Their earlier `ids` match `grains`."""

    def __init__(self, model: Model, obstacles: Obstacles, stored: Checkpoint, ids: Any, grains: GrainTable) -> None:
        self._model, self._obstacles, self._stored, self._ids = model, obstacles, stored, ids
        mass = masses(model.scene, grains.material, grains.radius) / model.scales.mass_unit
        self._rows = np.column_stack([grains.id, mass, grains.radius, grains.position])

    def _now(self, ids: Any) -> tuple[Any, ...]:
        """Return whether the scene takes each grain, and its new id, mass, radius and position."""
        found, rows = look_up(self._model.world.on_host(), self._ids, self._rows, ids)
        return found, rows[:, 0].astype(np.int64), rows[:, 1], rows[:, 2], rows[:, 3:]

    def _convert(self, name: str, to_spheres: bool) -> CachedForces:
        """Return one table of the checkpoint, for the sphere pipeline or else as manifold points."""
        bodies, table, of_spheres = self._stored.bodies, getattr(self._stored, name), name == "sphere_contacts"
        first = np.repeat(np.arange(len(bodies["id"])), bodies[name])
        key, row = table["partner"], np.zeros((len(first), CACHED_ROW))
        row[:, : table["force"].shape[1]] = table["force"][:, :CACHED_ROW]
        other = np.where(key < 0, -1 - (-1 - key) // MERIDIANS, key // IMAGES) if of_spheres else key
        taken, body, mass, radius, centre = self._now(bodies["id"][first])
        paired, partner, _, _, other_centre = self._now(np.maximum(other, 0))
        row[:, :ARM] *= (mass * bodies["motion"][first, 3])[:, None]  # The mass unit and the density may have changed.

        inward = -row[:, :3] / np.maximum(np.linalg.norm(row[:, :3], axis=1, keepdims=True), np.finfo(float).tiny)
        if of_spheres:
            row[:, ARM : ARM + 3] = inward * radius[:, None]
            probes = centre + _PROBE * row[:, ARM : ARM + 3], radius
        else:
            probes = centre + row[:, ARM : ARM + 3], _PROBE * radius
        outer, inner = taken & (other < 0), taken & (other >= 0) & paired
        obstacles = _by_segment(self._model) if to_spheres else self._obstacles
        partner[outer] = _matching_keys(self._model, obstacles, other[outer], probes[0][outer], probes[1][outer])
        outer &= partner < 0

        # Of two equal grains the one with the lower id comes first, so a pair whose order has changed is given twice.
        swapped = inner & ((body < partner) != (bodies["id"][first] < other))
        offset, lengths = (centre - other_centre)[swapped], np.array(self._model.scene.domain.periodic.lengths)
        reverse, reverse_key = row[swapped], body[swapped]
        reverse[:, :ARM] *= -1
        reverse[:, ARM : ARM + 3] += offset - lengths * np.round(offset / np.where(lengths, lengths, 1))
        reverse_body, kept = partner[swapped], outer | inner
        if to_spheres:
            meridian, reverse_key = (-1 - key) % MERIDIANS, reverse_key * IMAGES + UNSHIFTED
            partner = np.where(key < 0, -1 - ((-1 - partner) * MERIDIANS + meridian), partner * IMAGES + key % IMAGES)
        force = np.vstack([row[kept], reverse])[:, : 3 if to_spheres else CACHED_ROW]
        return CachedForces(np.r_[body[kept], reverse_body], np.r_[partner[kept], reverse_key], force)

    def forces(self) -> list[WarmStartCache]:
        """Return the forces that the present model can use, keyed by the new ids."""
        model, parts = self._model, []
        if model.sphere_pipeline:
            parts.append(_NO_FORCES._replace(spheres=self._convert("sphere_contacts", to_spheres=True)))
        else:
            parts.append(_NO_FORCES._replace(points=self._convert("sphere_contacts", to_spheres=False)))
        if model.caches_points and self._stored.manifold_points:
            parts.append(_NO_FORCES._replace(points=self._convert("manifold_points", to_spheres=False)))
        return parts


def earlier_beds(
    model: Model, multibody: MultibodySystem | None, given: GrainTable, first_ids: list[int]
) -> EarlierBeds:
    """Return the tables of grains that come from earlier runs with their forces, and those forces."""
    world, grains, sources = model.world, model.scene.grains, dict[Path, list[int]]()
    for k, path in enumerate(
        world.on_root(lambda: [each.file and forces_file(bed_file(each.file)) for each in grains])
    ):
        if path:
            sources.setdefault(path, []).append(k)
    tables, parts, obstacles = [], [_NO_FORCES], Obstacles(model.host_tables.walls, multibody)
    for path, numbers in sources.items():
        try:
            stored = read_checkpoint(world, path).checkpoint
        except Damaged as damage:
            if world.rank == 0:
                logging.getLogger("hpcgran").warning("taking no forces from %s, which is damaged: %s", path, damage)
            continue
        ids = np.concatenate([read_bed(world, grains[k])[0]["id"] for k in numbers])
        own = given.part(np.isin(np.searchsorted(first_ids, given.id, "right") - 1, numbers))
        parts += _EarlierRun(model, obstacles, stored, ids, own).forces()
        tables += numbers
    return EarlierBeds(tables, joined(*parts))

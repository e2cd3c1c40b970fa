"""Shares the bodies out among the ranks, and sorts them, ahead of a new neighbour list."""

from hpcgran_decomposition import THICKNESS, Grid, Migration, balanced_cuts, wrap

from hpcgran.collision.cells import spatial_order
from hpcgran.model.model import Model
from hpcgran.state import Array, Bodies, CachedForces, WarmStartCache

from .margins import Margins

_CELL = 1.25  # Bodies are sorted by cells that are this many mean diameters across.


def redistribute(
    model: Model, bodies: Bodies, cache: WarmStartCache, margins: Margins, work: Array
) -> tuple[Bodies, WarmStartCache, Grid]:
    """Drop the bodies that left, anchor the rest, share out their `work` evenly, and sort them in space. Collective.

    Return this rank's new bodies, their warm-start cache, and the grid of subdomains.
    """
    device, world, xp = model.device, model.world, model.device.xp
    wrap(bodies.position, model.periods)
    present = bodies.outlet == 0
    thickness = THICKNESS * margins.least_reach
    grid = balanced_cuts(world, bodies.position, work * present, model.rank_grid, model.periods, thickness)
    margins.assign(grid.thinnest)
    if any(model.periods):
        bodies.position[:] -= bodies.anchor
        wrap(bodies.anchor, model.periods)
        bodies.position[:] += bodies.anchor

    # Only the anchors move at first. The rest follow straight to their sorted places.
    migration = Migration(world, xp.where(present, grid.owner(bodies.anchor, xp), -1))
    anchors = migration.move(bodies.anchor)
    migration.reorder(spatial_order(device, anchors, _CELL * model.scales.mean) if len(anchors) else xp.arange(0))
    spheres = CachedForces(*migration.move_attached(*cache.spheres)) if model.sphere_pipeline else cache.spheres
    points = CachedForces(*migration.move_attached(*cache.points)) if model.caches_points else cache.points
    return bodies.map(migration.move), WarmStartCache(spheres, points), grid

"""Everything that lasts as long as one neighbour list: ghosts, messages, pairs and the solver's arrays."""

from functools import cached_property
from typing import Any, NamedTuple

from hpcgran_decomposition import THICKNESS, Grid, Halo, Migration, Relay, balanced_cuts, wrap

from hpcgran.backend import ROW
from hpcgran.collision.cells import spatial_order
from hpcgran.collision.narrowphase import Overlaps, detect
from hpcgran.collision.pairs import Local, NeighbourList
from hpcgran.solver.coarse import CoarseCorrection
from hpcgran.solver.coarse_grid import CoarseGrid
from hpcgran.solver.spheres import SphereProblem
from hpcgran.state import Array, Bodies, Loads

from .drives import Allowance
from .margins import Margins
from .model import Model

_BODY_COST, _CONTACT_COST = 2, 4  # over that of a pair on the list
_FINENESS = 256
_CELL = 1.25  # mean diameters across the cells by which bodies are sorted


def anchor(model: Model, bodies: Bodies, loads: Loads, margins: Margins, work: Array) -> tuple[Bodies, Loads, Grid]:
    """Drop the bodies that left, share out the `work` of the rest evenly, and sort them along space. Collective."""
    device, world, xp = model.device, model.world, model.device.xp
    wrap(bodies.position, model.periods)
    present = bodies.outlet == 0
    grid = balanced_cuts(
        world, bodies.position, work * present, model.shape, model.periods, THICKNESS * margins.least_reach
    )
    margins.assign(grid.thinnest)
    if any(model.periods):
        bodies.position[:] -= bodies.anchor
        wrap(bodies.anchor, model.periods)
        bodies.position[:] += bodies.anchor

    # Only the anchors move at first. The rest follow straight to their sorted places.
    migration = Migration(world, xp.where(present, grid.owner(bodies.anchor, xp), -1))
    anchors = migration.move(bodies.anchor)
    migration.reorder(spatial_order(device, anchors, _CELL * model.scales.mean) if len(anchors) else xp.arange(0))
    return bodies.map(migration.move), Loads(*migration.move_attached(*loads)), grid


class Listing(NamedTuple):
    """What a list depends on, besides the bodies' anchors, margins and order."""

    grid: Grid
    walls: Allowance


class Neighbourhood:
    """A pure function of the bodies and a listing, so a restart rebuilds it exactly. Collective."""

    def __init__(self, model: Model, bodies: Bodies, loads: Loads, listing: Listing) -> None:
        self._model, self._bodies, self.listing = model, bodies, listing
        device, reach = model.device, bodies.radius + bodies.margin
        self._halo = halo = Halo(model.world, listing.grid, bodies.anchor, reach)
        self.anchors = halo.extend_positions(bodies.anchor)
        ids, material, radius, reach, free = (
            halo.extend(array) for array in (bodies.id, bodies.material, bodies.radius, reach, bodies.motion[:, 3] > 0)
        )
        local = Local(ids, material, radius, self.anchors, reach, free, halo.shared, halo.above)
        self.relay = Relay(halo, ids, device.zeros((ROW,), model.real))
        if model.drives:
            self._pose_walls(model.drives.listed(listing.walls))
        self.near = NeighbourList(device, local, bodies.size, model.surroundings, self.relay.phases, model.real)
        self.near.recall(Loads(*halo.extend_attached(*loads)))
        onto_cone = model.scene.solver.friction_law == "convex"
        self.problem = SphereProblem(
            device, model.world, self.relay, self.near.pairs, self.near.layout, halo.count, self.near.rows, onto_cone
        )
        self.probes = self.problem.body_rows()

    @cached_property
    def coarse(self) -> CoarseCorrection:
        """Built when a solver first asks. Collective."""
        model = self._model
        grid = CoarseGrid(
            model.device, model.world, self.anchors, self._bodies.radius, model.scales.mean, model.periods, model.real
        )
        return CoarseCorrection(self.problem, grid)

    def _pose_walls(self, poses: Any) -> None:
        self._model.surroundings.walls.poses[: len(poses)] = self._model.device.xp.asarray(poses)

    def drive_rows(self, keep: float) -> None:
        """Give the problem the velocities of moving walls, where they meet bodies."""
        if count := len(self.near.driven):
            self.problem.free[self.near.rows - count : self.near.rows] = self.near.driven * keep

    def detect(self, time: float, h: float) -> Overlaps:
        """Find normals and gaps from the owned bodies' probes. Collective, but the totals are this rank's."""
        model = self._model
        if model.drives:
            self._pose_walls(model.drives.poses(time, h))
        self.relay.refresh(self.probes)
        return detect(model.device, self.near, model.surroundings.walls, self.anchors, self.probes, model.real(h))

    def work(self) -> Array:
        """What each owned body adds to the cost of a step, in integers. It bears a share of the ghosts' pairs too."""
        xp, owned, pairs = self._model.device.xp, self._bodies.size, self.near.pairs
        if self._model.world.size == 1 or not owned:
            return xp.ones(owned, "int64")
        counts = xp.bincount(2 * pairs.first + (pairs.slot > 0), minlength=2 * self.near.rows)[: 2 * self._halo.count]
        work = counts[::2] + (1 + _CONTACT_COST) * counts[1::2]
        work[:owned] += _BODY_COST
        return work[:owned] * round(_FINENESS * int(work.sum()) / int(work[:owned].sum()))

    def loads(self) -> Loads:
        """The contact forces, on the ranks that own their bodies. Collective."""
        return Loads(*self._halo.return_attached(*self.near.loads()))

"""The general pipeline, for grains of any shape under any contact law.

Its neighbour list holds pairs of bounding spheres, so no rotation can make the list out of date.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcgran.backend import Device, kernel
from hpcgran.collision import manifold_points, shapes
from hpcgran.collision.broadphase import BroadPhasePairs, find_pairs, image_shift
from hpcgran.collision.detection import CandidatePairs, Lookahead
from hpcgran.collision.manifold_points import CACHED_ROW, NAMED_KEY, ManifoldPoints, PointDetector
from hpcgran.collision.narrowphase import OverlapTotals
from hpcgran.collision.pairs import LocalBodies, smaller_first
from hpcgran.collision.shapes import PlacedBodies
from hpcgran.collision.triangles import NUMBER
from hpcgran.collision.walls import KIND_OF, MESH, Walls
from hpcgran.dynamics import grains
from hpcgran.dynamics.integration import Move
from hpcgran.model.model import Instant, Model
from hpcgran.participant import Detection, LoadedContacts, Substep
from hpcgran.segmented_sum import SegmentedSum
from hpcgran.solver.assembly import AssemblyInput
from hpcgran.solver.points import PointProblem
from hpcgran.state import Array, Bodies, CachedForces, WarmStartCache

from .pipeline import ListLayout, Pipeline
from .table import empty_cache


@kernel()
def _orient(k: int, local: LocalBodies, found: BroadPhasePairs) -> None:
    first, second, image = smaller_first(local, found.first[k], found.second[k], found.image[k])
    found.first[k], found.second[k], found.image[k] = first, second, image


def list_candidates(
    device: Device, local: LocalBodies, period: tuple[float, float, float], owned: int
) -> CandidatePairs:
    """Return the pairs of local grains whose reaches overlap. The first `owned` grains meet the walls too."""
    xp, found = device.xp, find_pairs(device, local.anchor, local.reach, local.sharing.above, period)
    device.launch(_orient, len(found.first), local, found)
    order, starts = device.group(xp.where(found.first == found.second, len(local.id), found.first), len(local.id) + 1)
    shifts, boxes = xp.asarray(np.array([image_shift(k, period) for k in range(27)], float)), xp.zeros((0, 6))
    listed = found.second.take(order), found.image.take(order).astype("int32")
    return CandidatePairs(starts, *listed, shifts, boxes, boxes, xp.zeros(0, "int64"), False, owned)


def select_cached(device: Device, cached: CachedForces, wanted: Array, bodies: int) -> CachedForces:
    """Return the wanted manifold points in order of body, with only the columns that outlive a step."""
    rows = device.xp.flatnonzero(wanted)
    rows = rows.take(device.group(cached.body.take(rows), bodies)[0])
    return CachedForces(
        cached.body.take(rows), cached.partner.take(rows), cached.force[:, :CACHED_ROW].take(rows, axis=0)
    )


def loaded_points(
    device: Device, walls: Walls, first: PlacedBodies, found: ManifoldPoints, only_meshes: bool
) -> LoadedContacts:
    """Return the manifold points that carry a force, or only those of them that lie on mesh walls."""
    xp, second, values = device.xp, found.links[:, manifold_points.SECOND], found.values
    on_mesh, triangle = second < 0, found.links[:, manifold_points.TRIANGLE]
    if len(walls.meshes):
        on_mesh &= walls.links[:, KIND_OF].take(xp.maximum(-1 - second, 0)) == MESH
        triangle = xp.where(on_mesh, walls.triangles[:, NUMBER].take(triangle), -1).astype("int32")
    else:
        triangle = xp.full(len(second), -1, "int32")
    rows = xp.flatnonzero((values[:, :3] != 0).any(axis=1) & (triangle >= (0 if only_meshes else -1)))
    own, values = found.links[:, manifold_points.FIRST].take(rows), values.take(rows, axis=0)
    point = first.places[:, :3].take(own, axis=0) + values[:, manifold_points.ARM : manifold_points.ARM + 3]
    vectors = point, values[:, manifold_points.NORMAL : manifold_points.NORMAL + 3], values[:, :3]
    columns = first.labels[:, shapes.KEY].take(own), found.partner.take(rows), *vectors, triangle.take(rows)
    return LoadedContacts(*map(device.to_host, columns))


class ShapePipeline(Pipeline):
    """The grains' participant for any shapes. It finds manifold points, and colours them, afresh in each step."""

    problem: PointProblem

    def __init__(self, model: Model, bodies: Bodies, cache: WarmStartCache, layout: ListLayout) -> None:
        super().__init__(model, bodies, layout)
        device, xp, local, count = model.device, model.device.xp, self._local, self._halo.count
        self._candidates = list_candidates(device, local, model.local_period, bodies.size)
        labels = xp.arange(count), local.id, self._halo.extend(bodies.shape), local.material, local.free
        places = xp.zeros((count, shapes.PLACE_ROW))
        places[:, shapes.RADIUS] = local.radius
        self._placed = PlacedBodies(places, xp.stack([each.astype("int64") for each in labels], axis=1))
        self._detector = PointDetector(device, count)
        cached = CachedForces(*self._halo.extend_attached(*cache.points))
        self._cached, self._solved = select_cached(device, cached, cached.partner > NAMED_KEY, count), False
        laws = model.scene.solver.friction_law == "convex", model.has_rolling_friction, model.cohesion_reach > 0
        self.problem = PointProblem(device, model.world, self._relay, local.sharing, model.real, *laws)
        self.kinematics, self.rotations = self.problem.body_rows(), self.problem.body_rows()

    def detect(self, now: Instant) -> Detection:
        self._launch(grains.describe_rotation, self.bodies.size, self.bodies, self.rotations)
        return super().detect(now)

    def _find_contacts(self, now: Instant) -> OverlapTotals:
        placed, lookahead, self._tables = self._placed, Lookahead(now.h, self._model.cohesion_reach), now.tables
        self._relay.update_ghosts(self.kinematics)
        self._relay.update_ghosts(self.rotations)
        self._launch(grains.place, self._halo.count, self._anchors, self.kinematics, self.rotations, placed)
        self._manifold, found = self._detector.find(
            now.tables, placed, placed, self._candidates, lookahead, self._cached
        )
        return found

    def assemble(self, substep: Substep, contacts: int) -> None:
        problem, placed, h = self.problem, self._placed, substep.stabilisation.h
        self._free_motion(substep)
        self._relay.update_ghosts(problem.free)
        self._launch(grains.free_rotation, self._halo.count, placed, self._kinds, h, problem.free, problem.mobility)
        mode = substep.stabilisation, substep.positions_only, self._model.isotropic_steps
        problem.assemble(contacts, AssemblyInput(self._tables, placed, placed, self._manifold, *mode))

    def _describe_trial(self, move: Move) -> Sequence[float]:
        self._cached, self._solved = self._manifold.cached, True
        arguments = self._kinds, self.problem.motion, move, self._model.outlets, self.kinematics, self.rotations
        return self._launch(grains.try_shaped_move, self.bodies.size, self.bodies, *arguments)

    def wall_forces(self) -> Any:
        device, partner, walls = self._model.device, self._cached.partner, len(self._tables.walls.poses)
        sums, forces = (
            SegmentedSum(device, device.xp.where(partner < 0, -1 - partner, walls), walls),
            np.zeros((walls, 3)),
        )
        forces[sums.present] = sums.totals(self._cached.force, manifold_points.FORCE, 3)
        return forces

    def loaded_contacts(self, only_meshes: bool) -> LoadedContacts:
        return loaded_points(self._model.device, self._tables.walls, self._placed, self._manifold, only_meshes)

    def placed(self, index: Array) -> PlacedBodies:
        return PlacedBodies(*(array.take(index, axis=0) for array in self._placed))

    def _counts(self) -> tuple[Array, Array]:
        xp, count = self._model.device.xp, self._halo.count
        ends = xp.searchsorted(self._manifold.body, xp.arange(count + 1, dtype="int32"))
        return xp.diff(self._candidates.starts)[:count].astype("int64"), xp.diff(ends)

    def cache(self) -> WarmStartCache:
        # Until the first solve, ghosts still hold copies of their owners' forces, which must not be sent back.
        current = self._cached.body < (self._halo.count if self._solved else self.bodies.size)
        kept = select_cached(self._model.device, self._cached, current, self._halo.count)
        return empty_cache(self._model)._replace(points=CachedForces(*self._halo.return_attached(*kept)))

"""The neighbourhood of grains of any shape, under any law. Its list is of bounding spheres, which no turn outdates."""

from collections.abc import Sequence

import numpy as np

from hpcgran.backend import Device, kernel
from hpcgran.collision import manifold_points, shapes
from hpcgran.collision.broadphase import Found, find_pairs, image_shift
from hpcgran.collision.detection import CandidatePairs, Lookahead
from hpcgran.collision.manifold_points import NAMED, CollisionTables, ManifoldPoints, PointDetector
from hpcgran.collision.narrowphase import OverlapTotals
from hpcgran.collision.pairs import LocalBodies, smaller_first
from hpcgran.collision.shapes import PlacedBodies
from hpcgran.collision.triangles import NUMBER
from hpcgran.collision.walls import KIND_OF, MESH
from hpcgran.dynamics import rotation
from hpcgran.dynamics.integration import Move
from hpcgran.model.model import Model
from hpcgran.segmented_sum import SegmentedSum
from hpcgran.solver.assembly import AssemblyInput
from hpcgran.solver.bias import Stabilisation
from hpcgran.solver.points import PointProblem
from hpcgran.state import Array, Bodies, CachedForces, WarmStartCache

from .pipeline import Listing, LoadedContacts, Pipeline
from .table import empty_cache


@kernel()
def _orient(k: int, local: LocalBodies, found: Found) -> None:
    found.first[k], found.second[k], found.image[k] = smaller_first(
        local, found.first[k], found.second[k], found.image[k]
    )


def list_candidates(
    device: Device, local: LocalBodies, period: tuple[float, float, float], owned: int
) -> CandidatePairs:
    xp, found = device.xp, find_pairs(device, local.anchor, local.reach, local.sharing.above, period)
    device.launch(_orient, len(found.first), local, found)
    order, starts = device.group(xp.where(found.first == found.second, len(local.id), found.first), len(local.id) + 1)
    shifts, boxes = xp.asarray(np.array([image_shift(k, period) for k in range(27)], float)), xp.zeros((0, 6))
    listed = found.second.take(order), found.image.take(order).astype("int32")
    return CandidatePairs(starts, *listed, shifts, boxes, boxes, xp.zeros(0, "int64"), False, owned)


def blank_places(device: Device, local: LocalBodies, kind: Array) -> PlacedBodies:
    """With their labels and radii."""
    xp = device.xp
    columns = xp.arange(len(kind)), local.id, kind, local.material, local.free
    places = xp.zeros((len(kind), shapes.PLACE_ROW))
    places[:, shapes.RADIUS] = local.radius
    return PlacedBodies(places, xp.stack([each.astype("int64") for each in columns], axis=1))


def select_cached(device: Device, traces: CachedForces, wanted: Array, bodies: int) -> CachedForces:
    """In order of body, and without any column that is not remembered."""
    rows = device.xp.flatnonzero(wanted)
    rows = rows.take(device.group(traces.body.take(rows), bodies)[0])
    return CachedForces(
        traces.body.take(rows),
        traces.partner.take(rows),
        traces.force[:, : manifold_points.CACHED_ROW].take(rows, axis=0),
    )


def describe(
    device: Device, tables: CollisionTables, first: PlacedBodies, found: ManifoldPoints, only_meshes: bool
) -> LoadedContacts:
    """The touches that carry a force."""
    xp, second, values = device.xp, found.links[:, manifold_points.SECOND], found.values
    on_mesh, triangle = second < 0, found.links[:, manifold_points.TRIANGLE]
    if len(tables.walls.meshes):
        on_mesh &= tables.walls.links[:, KIND_OF].take(xp.maximum(-1 - second, 0)) == MESH
        triangle = xp.where(on_mesh, tables.walls.triangles[:, NUMBER].take(triangle), -1).astype("int32")
    else:
        triangle = xp.full(len(second), -1, "int32")
    rows = xp.flatnonzero((values[:, :3] != 0).any(axis=1) & (triangle >= (0 if only_meshes else -1)))
    own, values = found.links[:, manifold_points.FIRST].take(rows), values.take(rows, axis=0)
    point = first.places[:, :3].take(own, axis=0) + values[:, manifold_points.ARM : manifold_points.ARM + 3]
    vectors = point, values[:, manifold_points.NORMAL : manifold_points.NORMAL + 3], values[:, :3]
    columns = first.labels[:, shapes.KEY].take(own), found.partner.take(rows), *vectors, triangle.take(rows)
    return LoadedContacts(*map(device.to_host, columns))


class ShapePipeline(Pipeline):
    problem: PointProblem

    def __init__(self, model: Model, bodies: Bodies, forces: WarmStartCache, listing: Listing) -> None:
        super().__init__(model, bodies, listing)
        device, local, self._kinds = model.device, self._local, model.tables.shapes.kinds
        self._candidates = list_candidates(device, local, model.surroundings.period, bodies.size)
        self._placed = blank_places(device, local, self._halo.extend(bodies.shape))
        self._detector = PointDetector(device, model.tables, len(local.id))
        traces = CachedForces(*self._halo.extend_attached(*forces.traces))
        self._memory = select_cached(device, traces, traces.partner > NAMED, len(local.id))
        self._solved = False
        convex = model.scene.solver.friction_law == "convex"
        self.problem = PointProblem(
            device, model.world, self.relay, local.sharing, model.real, convex, model.rolls, model.sticks
        )
        self.kinematics, self.turns = self.problem.body_rows(), self.problem.body_rows()
        self._trial = device.xp.empty((bodies.size, 4))

    def look(self, h: float) -> Sequence[float]:
        self._launch(rotation.probe_turn, self._bodies.size, self._bodies, self.turns)
        return super().look(h)

    def try_move(self, move: Move) -> Sequence[float]:
        arguments = self._bodies, self._kinds, self.problem.motion, move, self.kinematics, self.turns, self._trial
        return self._launch(rotation.try_turn, self._bodies.size, *arguments)

    def commit(self, move: Move) -> Sequence[float]:
        totals = super().commit(move)
        energy = self._launch(
            rotation.commit_turn, self._bodies.size, self._bodies, self._kinds, self.turns, self._trial
        )
        return *totals[:4], *energy, *totals[5:]

    def detect(self, h: float) -> OverlapTotals:
        self.relay.refresh(self.kinematics)
        self.relay.refresh(self.turns)
        self._launch(rotation.place, self._halo.count, self.anchors, self.kinematics, self.turns, self._placed)
        lookahead = Lookahead(h, self._model.attraction)
        self.manifold, found = self._detector.find(
            self._placed, self._placed, self._candidates, lookahead, self._memory
        )
        return found

    def pose(self, count: int, stabilisation: Stabilisation, keep: float, applied: Array | None) -> None:
        problem, model = self.problem, self._model
        self._free_motion(stabilisation.h, keep, applied)
        self.relay.refresh(problem.free)
        self._launch(
            rotation.free_turn,
            self._halo.count,
            self._placed,
            self._kinds,
            stabilisation.h,
            problem.free,
            problem.mobility,
        )
        problem.pack(
            count,
            AssemblyInput(model.tables, self._placed, self._placed, self.manifold, stabilisation, keep, model.one_step),
        )

    def unpack(self, h: float) -> Sequence[float]:
        self._memory, self._solved = CachedForces(*self.manifold[:3]), True
        return self.problem.unpack(h)

    def wall_forces(self) -> list[float]:
        device, partner, walls = self._model.device, self._memory.partner, len(self._model.tables.walls.poses)
        tally, forces = (
            SegmentedSum(device, device.xp.where(partner < 0, -1 - partner, walls), walls),
            np.zeros((walls, 3)),
        )
        forces[tally.present] = tally.totals(self._memory.force, manifold_points.FORCE, 3)
        return forces.ravel().tolist()

    def touching(self, only_meshes: bool) -> LoadedContacts:
        return describe(self._model.device, self._model.tables, self._placed, self.manifold, only_meshes)

    def placed(self, index: Array) -> PlacedBodies:
        return PlacedBodies(*(array.take(index, axis=0) for array in self._placed))

    def _counts(self) -> tuple[Array, Array]:
        xp, count = self._model.device.xp, self._halo.count
        ends = xp.searchsorted(self.manifold.body, xp.arange(count + 1, dtype="int32"))
        return xp.diff(self._candidates.starts)[:count].astype("int64"), xp.diff(ends)

    def forces(self) -> WarmStartCache:
        """Until a solve, each rank remembers all that it was given, and so the owner's copy is the one to keep."""
        device, memory = self._model.device, self._memory
        kept = select_cached(
            device, memory, memory.body < (self._halo.count if self._solved else self._bodies.size), self._halo.count
        )
        return empty_cache(self._model)._replace(traces=CachedForces(*self._halo.return_attached(*kept)))

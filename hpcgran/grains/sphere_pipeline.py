"""The neighbourhood of spheres under friction and restitution alone. Each pair on the list has one contact."""

import itertools
from collections.abc import Sequence

from hpcgran.backend import Vec3, column, kernel, vector
from hpcgran.collision import shapes
from hpcgran.collision.convex import axes_of
from hpcgran.collision.manifold_points import no_cached_points
from hpcgran.collision.narrowphase import OverlapTotals, detect
from hpcgran.collision.pairs import NeighbourList
from hpcgran.collision.shapes import PlacedBodies, set_place
from hpcgran.collision.sphere_meshes import name_triangles
from hpcgran.collision.walls import MERIDIANS, WALL
from hpcgran.dynamics.rotation import wide
from hpcgran.model.model import Model
from hpcgran.solver.bias import Stabilisation
from hpcgran.solver.spheres import SphereProblem
from hpcgran.state import Array, Bodies, CachedForces, WarmStartCache

from .pipeline import Listing, LoadedContacts, Pipeline


@kernel(totals=("sum",) * 3)
def _total_force(k: int, pairs: Array, start: int, force: Array) -> tuple[float, float, float]:
    f = column(force, pairs[start + k])
    return f.x, f.y, f.z


@kernel()
def _place(k: int, index: Array, bodies: Bodies, kinematics: Array, out: PlacedBodies) -> None:
    i, zero = index[k], Vec3(0.0, 0.0, 0.0)
    centre = vector(bodies.anchor, i, 0) + vector(kinematics, i, 0)
    set_place(out.places, k, centre, axes_of(1.0, zero), bodies.radius[i], wide(kinematics, i, 4), zero)
    out.places[k, shapes.ENVELOPE], labels = kinematics[i, 3], out.labels[k]
    labels[shapes.INDEX], labels[shapes.KEY], labels[shapes.KIND] = i, bodies.id[i], 0
    labels[shapes.MATERIAL], labels[shapes.FREE] = bodies.material[i], bodies.motion[i, 3] > 0


class SpherePipeline(Pipeline):
    problem: SphereProblem

    def __init__(self, model: Model, bodies: Bodies, forces: WarmStartCache, listing: Listing) -> None:
        super().__init__(model, bodies, listing)
        if model.drives:
            model.pose_walls(model.drives.listed(listing.walls))
        self.near = near = NeighbourList(model.device, self._local, bodies.size, model.surroundings, model.real)
        near.recall(CachedForces(*self._halo.extend_attached(*forces.loads)))
        rows = self._halo.count, near.rows, model.scene.solver.friction_law == "convex"
        self.problem = SphereProblem(model.device, model.world, self.relay, near.pairs, near.layout, *rows)
        if model.rebounds:
            self.problem.restitution = near.restitution(self._local.material, model.surroundings)
        self.kinematics = self.problem.body_rows()
        self.turns = self.kinematics[:0]
        del self._local

    def detect(self, h: float) -> OverlapTotals:
        model = self._model
        self.relay.refresh(self.kinematics)
        return detect(model.device, self.near, model.surroundings.walls, self.anchors, self.kinematics, model.real(h))

    def pose(self, count: int, stabilisation: Stabilisation, keep: float, applied: Array | None) -> None:
        self._free_motion(stabilisation.h, keep, applied)
        if driven := len(self.near.driven):
            self.problem.free[self.near.rows - driven : self.near.rows] = self.near.driven * keep
        self.problem.pack(count, stabilisation, keep, self.kinematics)

    def unpack(self, h: float) -> Sequence[float]:
        return self.problem.unpack(h)

    def wall_forces(self) -> list[float]:
        near, spans = self.near, itertools.pairwise(self.near.wall_starts)
        forces = [
            self._launch(_total_force, stop - start, near.on_walls, start, near.pairs.force) for start, stop in spans
        ]
        return list(itertools.chain(*forces))

    def touching(self, only_meshes: bool) -> LoadedContacts:
        device, near, walls = self._model.device, self.near, self._model.surroundings.walls
        xp, pairs = device.xp, near.pairs
        loaded = (
            near.on_meshes[(pairs.force.take(near.on_meshes, axis=1) != 0).any(axis=0)]
            if only_meshes
            else near.loaded()
        )
        first, second, segment = (
            pairs.first.take(loaded),
            pairs.second.take(loaded),
            pairs.feature.take(loaded) // MERIDIANS,
        )
        on_wall, triangle = second >= len(near.ids), xp.full(len(loaded), -1, "int32")
        partner = near.ids.take(xp.where(on_wall, first, second))
        partner[on_wall] = -1 - walls.links[:, WALL].take(segment[on_wall])
        normal, kinematics = pairs.normal.take(loaded, axis=1).T, self.kinematics.take(first, axis=0)
        point = self.anchors.take(first, axis=0) + kinematics[:, :3] - normal * kinematics[:, 7:]
        if only_meshes:
            reach = kinematics[:, 7] / 4 + xp.maximum(pairs.gap.take(loaded), 0)
            self._launch(name_triangles, len(loaded), walls, segment, point.copy(), reach.astype("float64"), triangle)
        columns = near.ids.take(first), partner, point, normal, pairs.force.take(loaded, axis=1).T, triangle
        return LoadedContacts(*map(device.to_host, columns))

    def placed(self, index: Array) -> PlacedBodies:
        xp = self._model.device.xp
        out = PlacedBodies(xp.empty((len(index), shapes.PLACE_ROW)), xp.empty((len(index), shapes.LABEL_ROW), "int64"))
        self._launch(_place, len(index), index, self._bodies, self.kinematics, out)
        return out

    def _counts(self) -> tuple[Array, Array]:
        pairs, bincount = self.near.pairs, self._model.device.xp.bincount
        counts = bincount(2 * pairs.first + (pairs.slot > 0), minlength=2 * self.near.rows)[: 2 * self._halo.count]
        return counts[::2] + counts[1::2], counts[1::2]

    def forces(self) -> WarmStartCache:
        return WarmStartCache(
            CachedForces(*self._halo.return_attached(*self.near.loads())), no_cached_points(self._model.device)
        )

"""The neighbourhood of spheres under friction and restitution alone. Each pair on the list has one contact."""

import itertools
from collections.abc import Sequence

from hpcgran.backend import Vec3, column, kernel, vector
from hpcgran.collision import shapes
from hpcgran.collision.convex import axes_of
from hpcgran.collision.narrowphase import Overlaps, detect
from hpcgran.collision.pairs import NeighbourList
from hpcgran.collision.shapes import Placed, set_place
from hpcgran.collision.sphere_meshes import name_triangles
from hpcgran.collision.touches import no_traces
from hpcgran.collision.walls import MERIDIANS, WALL
from hpcgran.solver.bias import Recovery
from hpcgran.solver.spheres import SphereProblem
from hpcgran.state import Array, Bodies, Forces, Loads

from .model import Model
from .neighbourhood import Listing, Neighbourhood, Touching
from .turning import wide


@kernel(totals=("sum",) * 3)
def _total_force(k: int, pairs: Array, start: int, force: Array) -> tuple[float, float, float]:
    f = column(force, pairs[start + k])
    return f.x, f.y, f.z


@kernel()
def _place(k: int, index: Array, bodies: Bodies, probes: Array, out: Placed) -> None:
    i, zero = index[k], Vec3(0.0, 0.0, 0.0)
    centre = vector(bodies.anchor, i, 0) + vector(probes, i, 0)
    set_place(out.places, k, centre, axes_of(1.0, zero), bodies.radius[i], wide(probes, i, 4), zero)
    out.places[k, shapes.ENVELOPE], labels = probes[i, 3], out.labels[k]
    labels[shapes.INDEX], labels[shapes.KEY], labels[shapes.KIND] = i, bodies.id[i], 0
    labels[shapes.MATERIAL], labels[shapes.FREE] = bodies.material[i], bodies.motion[i, 3] > 0


class AmongSpheres(Neighbourhood):
    problem: SphereProblem

    def __init__(self, model: Model, bodies: Bodies, forces: Forces, listing: Listing) -> None:
        super().__init__(model, bodies, listing)
        if model.drives:
            model.pose_walls(model.drives.listed(listing.walls))
        self.near = near = NeighbourList(model.device, self._local, bodies.size, model.surroundings, model.real)
        near.recall(Loads(*self._halo.extend_attached(*forces.loads)))
        rows = self._halo.count, near.rows, model.scene.solver.friction_law == "convex"
        self.problem = SphereProblem(model.device, model.world, self.relay, near.pairs, near.layout, *rows)
        if model.rebounds:
            self.problem.restitution = near.restitution(self._local.material, model.surroundings)
        self.probes = self.problem.body_rows()
        self.turns = self.probes[:0]
        del self._local

    def detect(self, h: float) -> Overlaps:
        model = self._model
        self.relay.refresh(self.probes)
        return detect(model.device, self.near, model.surroundings.walls, self.anchors, self.probes, model.real(h))

    def pose(self, count: int, recovery: Recovery, keep: float, applied: Array | None) -> None:
        self._free_motion(recovery.h, keep, applied)
        if driven := len(self.near.driven):
            self.problem.free[self.near.rows - driven : self.near.rows] = self.near.driven * keep
        self.problem.pack(count, recovery, keep, self.probes)

    def unpack(self, h: float) -> Sequence[float]:
        return self.problem.unpack(h)

    def wall_forces(self) -> list[float]:
        near, spans = self.near, itertools.pairwise(self.near.wall_starts)
        forces = [
            self._launch(_total_force, stop - start, near.on_walls, start, near.pairs.force) for start, stop in spans
        ]
        return list(itertools.chain(*forces))

    def touching(self, only_meshes: bool) -> Touching:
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
        normal, probes = pairs.normal.take(loaded, axis=1).T, self.probes.take(first, axis=0)
        point = self.anchors.take(first, axis=0) + probes[:, :3] - normal * probes[:, 7:]
        if only_meshes:
            reach = probes[:, 7] / 4 + xp.maximum(pairs.gap.take(loaded), 0)
            self._launch(name_triangles, len(loaded), walls, segment, point.copy(), reach.astype("float64"), triangle)
        columns = near.ids.take(first), partner, point, normal, pairs.force.take(loaded, axis=1).T, triangle
        return Touching(*map(device.to_host, columns))

    def placed(self, index: Array) -> Placed:
        xp = self._model.device.xp
        out = Placed(xp.empty((len(index), shapes.PLACE_ROW)), xp.empty((len(index), shapes.LABEL_ROW), "int64"))
        self._launch(_place, len(index), index, self._bodies, self.probes, out)
        return out

    def _counts(self) -> tuple[Array, Array]:
        pairs, bincount = self.near.pairs, self._model.device.xp.bincount
        counts = bincount(2 * pairs.first + (pairs.slot > 0), minlength=2 * self.near.rows)[: 2 * self._halo.count]
        return counts[::2] + counts[1::2], counts[1::2]

    def forces(self) -> Forces:
        return Forces(Loads(*self._halo.return_attached(*self.near.loads())), no_traces(self._model.device))

"""The fast pipeline, for spheres under friction and restitution alone. Each listed pair has one contact."""

import itertools
from typing import Any

import numpy as np

from hpcgran.backend import Vec3, column, kernel, vector
from hpcgran.collision import shapes
from hpcgran.collision.convex import axes_of
from hpcgran.collision.manifold_points import no_cached_points
from hpcgran.collision.narrowphase import OverlapTotals, detect
from hpcgran.collision.pairs import NeighbourList, Surroundings
from hpcgran.collision.shapes import PlacedBodies, set_place
from hpcgran.collision.sphere_meshes import find_triangle_numbers
from hpcgran.collision.walls import MERIDIANS, WALL
from hpcgran.dynamics.rotation import wide
from hpcgran.model.model import Instant, Model
from hpcgran.participant import LoadedContacts, Substep
from hpcgran.solver.spheres import SphereProblem
from hpcgran.state import Array, Bodies, CachedForces, WarmStartCache

from .pipeline import ListLayout, Pipeline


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
    """The grains' participant for spheres. Its pairs are coloured once for each neighbour list."""

    problem: SphereProblem

    def __init__(self, model: Model, bodies: Bodies, cache: WarmStartCache, layout: ListLayout) -> None:
        super().__init__(model, bodies, layout)
        tables = (
            model.posed_tables(model.wall_motions.poses_for_list(layout.walls))[0]
            if model.wall_motions
            else model.tables
        )
        around = Surroundings(tables.walls, tables.laws, model.local_period)
        self.neighbours = near = NeighbourList(model.device, self._local, bodies.size, around, model.real)
        near.load_cache(CachedForces(*self._halo.extend_attached(*cache.spheres)))
        restitution = near.restitution(self._local.material, around) if model.has_restitution else None
        arguments = near.pairs, near.layout, self._halo.count, near.rows, model.scene.solver.friction_law == "convex"
        self.problem = SphereProblem(model.device, model.world, self._relay, *arguments, restitution)
        self.kinematics = self.problem.body_rows()
        self.rotations = self.kinematics[:0]
        del self._local

    def _find_contacts(self, now: Instant) -> OverlapTotals:
        self._relay.update_ghosts(self.kinematics)
        self._walls, h = now.tables.walls, self._model.real(now.h)
        return detect(self._model.device, self.neighbours, self._walls, self._anchors, self.kinematics, h)

    def assemble(self, substep: Substep, contacts: int) -> None:
        self._free_motion(substep)
        near = self.neighbours
        if len(near.wall_motion):
            rows = slice(near.rows - len(near.wall_motion), near.rows)
            self.problem.set_free_motion(rows, 0 if substep.positions_only else near.wall_motion)
        self.problem.assemble(contacts, substep.stabilisation, substep.positions_only, self.kinematics)

    def wall_forces(self) -> Any:
        near, spans = self.neighbours, itertools.pairwise(self.neighbours.wall_starts)
        totals = [
            self._launch(_total_force, end - start, near.on_walls, start, near.pairs.force) for start, end in spans
        ]
        return np.array([list(total) for total in totals]).reshape(-1, 3)

    def loaded_contacts(self, only_meshes: bool) -> LoadedContacts:
        device, near, walls = self._model.device, self.neighbours, self._walls
        xp, pairs = device.xp, near.pairs
        if only_meshes:
            loaded = near.on_meshes[(pairs.force.take(near.on_meshes, axis=1) != 0).any(axis=0)]
        else:
            loaded = near.loaded()
        first, second = pairs.first.take(loaded), pairs.second.take(loaded)
        segment = pairs.feature.take(loaded) // MERIDIANS
        on_wall, triangle = second >= len(near.ids), xp.full(len(loaded), -1, "int32")
        partner = near.ids.take(xp.where(on_wall, first, second))
        partner[on_wall] = -1 - walls.links[:, WALL].take(segment[on_wall])
        normal, kinematics = pairs.normal.take(loaded, axis=1).T, self.kinematics.take(first, axis=0)
        point = self._anchors.take(first, axis=0) + kinematics[:, :3] - normal * kinematics[:, 7:]
        if only_meshes:
            reach = kinematics[:, 7] / 4 + xp.maximum(pairs.gap.take(loaded), 0)
            self._launch(
                find_triangle_numbers, len(loaded), walls, segment, point.copy(), reach.astype("float64"), triangle
            )
        columns = near.ids.take(first), partner, point, normal, pairs.force.take(loaded, axis=1).T, triangle
        return LoadedContacts(*map(device.to_host, columns))

    def placed(self, index: Array) -> PlacedBodies:
        xp = self._model.device.xp
        out = PlacedBodies(xp.empty((len(index), shapes.PLACE_ROW)), xp.empty((len(index), shapes.LABEL_ROW), "int64"))
        self._launch(_place, len(index), index, self.bodies, self.kinematics, out)
        return out

    def _counts(self) -> tuple[Array, Array]:
        near, bincount = self.neighbours, self._model.device.xp.bincount
        counts = bincount(2 * near.pairs.first + (near.pairs.slot > 0), minlength=2 * near.rows)[: 2 * self._halo.count]
        return counts[::2] + counts[1::2], counts[1::2]

    def cache(self) -> WarmStartCache:
        spheres = CachedForces(*self._halo.return_attached(*self.neighbours.cached_forces()))
        return WarmStartCache(spheres, no_cached_points(self._model.device))

"""The neighbourhood of grains of any shape, under any law. Its list is of bounding spheres, which no turn outdates."""

from collections.abc import Sequence

import numpy as np

from hpcgran.backend import Device, kernel
from hpcgran.collision import shapes, touches
from hpcgran.collision.broadphase import Found, find_pairs, image_shift
from hpcgran.collision.detection import Pace, Partners
from hpcgran.collision.narrowphase import Overlaps
from hpcgran.collision.pairs import Local, smaller_first
from hpcgran.collision.shapes import Placed
from hpcgran.collision.touches import NAMED, Detector, Setting, Touches
from hpcgran.collision.triangles import NUMBER
from hpcgran.collision.walls import KIND_OF, MESH
from hpcgran.solver.bias import Recovery
from hpcgran.solver.points import PointProblem
from hpcgran.solver.posing import Posing
from hpcgran.state import Array, Bodies, Forces, Loads

from . import turning
from .grains import no_forces
from .integration import Move
from .model import Model
from .neighbourhood import Listing, Neighbourhood, Touching
from .tally import Tally


@kernel()
def _orient(k: int, local: Local, found: Found) -> None:
    found.first[k], found.second[k], found.image[k] = smaller_first(
        local, found.first[k], found.second[k], found.image[k]
    )


def list_partners(device: Device, local: Local, period: tuple[float, float, float], owned: int) -> Partners:
    xp, found = device.xp, find_pairs(device, local.anchor, local.reach, local.sharing.above, period)
    device.launch(_orient, len(found.first), local, found)
    order, starts = device.group(xp.where(found.first == found.second, len(local.id), found.first), len(local.id) + 1)
    shifts, boxes = xp.asarray(np.array([image_shift(k, period) for k in range(27)], float)), xp.zeros((0, 6))
    listed = found.second.take(order), found.image.take(order).astype("int32")
    return Partners(starts, *listed, shifts, boxes, boxes, xp.zeros(0, "int64"), False, owned)


def blank_places(device: Device, local: Local, kind: Array) -> Placed:
    """With their labels and radii."""
    xp = device.xp
    columns = xp.arange(len(kind)), local.id, kind, local.material, local.free
    places = xp.zeros((len(kind), shapes.PLACE_ROW))
    places[:, shapes.RADIUS] = local.radius
    return Placed(places, xp.stack([each.astype("int64") for each in columns], axis=1))


def chosen_traces(device: Device, traces: Loads, wanted: Array, bodies: int) -> Loads:
    """In order of body, and without any column that is not remembered."""
    rows = device.xp.flatnonzero(wanted)
    rows = rows.take(device.group(traces.body.take(rows), bodies)[0])
    return Loads(
        traces.body.take(rows), traces.partner.take(rows), traces.force[:, : touches.TRACE_ROW].take(rows, axis=0)
    )


def describe(device: Device, setting: Setting, first: Placed, found: Touches, only_meshes: bool) -> Touching:
    """The touches that carry a force."""
    xp, second, values = device.xp, found.links[:, touches.SECOND], found.values
    on_mesh, triangle = second < 0, found.links[:, touches.TRIANGLE]
    if len(setting.walls.meshes):
        on_mesh &= setting.walls.links[:, KIND_OF].take(xp.maximum(-1 - second, 0)) == MESH
        triangle = xp.where(on_mesh, setting.walls.triangles[:, NUMBER].take(triangle), -1).astype("int32")
    else:
        triangle = xp.full(len(second), -1, "int32")
    rows = xp.flatnonzero((values[:, :3] != 0).any(axis=1) & (triangle >= (0 if only_meshes else -1)))
    own, values = found.links[:, touches.FIRST].take(rows), values.take(rows, axis=0)
    point = first.places[:, :3].take(own, axis=0) + values[:, touches.ARM : touches.ARM + 3]
    vectors = point, values[:, touches.NORMAL : touches.NORMAL + 3], values[:, :3]
    columns = first.labels[:, shapes.KEY].take(own), found.partner.take(rows), *vectors, triangle.take(rows)
    return Touching(*map(device.to_host, columns))


class AmongShapes(Neighbourhood):
    problem: PointProblem

    def __init__(self, model: Model, bodies: Bodies, forces: Forces, listing: Listing) -> None:
        super().__init__(model, bodies, listing)
        device, local, self._kinds = model.device, self._local, model.setting.shapes.kinds
        self._partners = list_partners(device, local, model.surroundings.period, bodies.size)
        self._placed = blank_places(device, local, self._halo.extend(bodies.shape))
        self._detector = Detector(device, model.setting, len(local.id))
        traces = Loads(*self._halo.extend_attached(*forces.traces))
        self._memory = chosen_traces(device, traces, traces.partner > NAMED, len(local.id))
        self._solved = False
        convex = model.scene.solver.friction_law == "convex"
        self.problem = PointProblem(
            device, model.world, self.relay, local.sharing, model.real, convex, model.rolls, model.sticks
        )
        self.probes, self.turns = self.problem.body_rows(), self.problem.body_rows()
        self._trial = device.xp.empty((bodies.size, 4))

    def look(self, h: float) -> Sequence[float]:
        self._launch(turning.probe_turn, self._bodies.size, self._bodies, self.turns)
        return super().look(h)

    def try_move(self, move: Move) -> Sequence[float]:
        arguments = self._bodies, self._kinds, self.problem.motion, move, self.probes, self.turns, self._trial
        return self._launch(turning.try_turn, self._bodies.size, *arguments)

    def commit(self, move: Move) -> Sequence[float]:
        totals = super().commit(move)
        energy = self._launch(
            turning.commit_turn, self._bodies.size, self._bodies, self._kinds, self.turns, self._trial
        )
        return *totals[:4], *energy, *totals[5:]

    def detect(self, h: float) -> Overlaps:
        self.relay.refresh(self.probes)
        self.relay.refresh(self.turns)
        self._launch(turning.place, self._halo.count, self.anchors, self.probes, self.turns, self._placed)
        pace = Pace(h, self._model.attraction)
        self.touches, found = self._detector.find(self._placed, self._placed, self._partners, pace, self._memory)
        return found

    def pose(self, count: int, recovery: Recovery, keep: float, applied: Array | None) -> None:
        problem, model = self.problem, self._model
        self._free_motion(recovery.h, keep, applied)
        self.relay.refresh(problem.free)
        self._launch(
            turning.free_turn, self._halo.count, self._placed, self._kinds, recovery.h, problem.free, problem.mobility
        )
        problem.pack(
            count, Posing(model.setting, self._placed, self._placed, self.touches, recovery, keep, model.one_step)
        )

    def unpack(self, h: float) -> Sequence[float]:
        self._memory, self._solved = Loads(*self.touches[:3]), True
        return self.problem.unpack(h)

    def wall_forces(self) -> list[float]:
        device, partner, walls = self._model.device, self._memory.partner, len(self._model.setting.walls.poses)
        tally, forces = Tally(device, device.xp.where(partner < 0, -1 - partner, walls), walls), np.zeros((walls, 3))
        forces[tally.present] = tally.totals(self._memory.force, touches.FORCE, 3)
        return forces.ravel().tolist()

    def touching(self, only_meshes: bool) -> Touching:
        return describe(self._model.device, self._model.setting, self._placed, self.touches, only_meshes)

    def placed(self, index: Array) -> Placed:
        return Placed(*(array.take(index, axis=0) for array in self._placed))

    def _counts(self) -> tuple[Array, Array]:
        xp, count = self._model.device.xp, self._halo.count
        ends = xp.searchsorted(self.touches.body, xp.arange(count + 1, dtype="int32"))
        return xp.diff(self._partners.starts)[:count].astype("int64"), xp.diff(ends)

    def forces(self) -> Forces:
        """Until a solve, each rank remembers all that it was given, and so the owner's copy is the one to keep."""
        device, memory = self._model.device, self._memory
        kept = chosen_traces(
            device, memory, memory.body < (self._halo.count if self._solved else self._bodies.size), self._halo.count
        )
        return no_forces(self._model)._replace(traces=Loads(*self._halo.return_attached(*kept)))

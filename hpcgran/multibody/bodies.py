"""A scene's named bodies as arrays, and their state. Each array has one more row at its end, for the world."""

from typing import Any

import numpy as np

from hpcgran.backend import ROW, Cpu
from hpcgran.collision import shapes
from hpcgran.collision.manifold_points import NAMED_KEY
from hpcgran.dynamics import integration, named_bodies
from hpcgran.dynamics.integration import ENVELOPE, Move
from hpcgran.dynamics.named_bodies import NamedState
from hpcgran.dynamics.totals import BodyTotals
from hpcgran.geometry.catalogue import SPHERE_INERTIA, catalogue_of
from hpcgran.geometry.rotations import IDENTITY, product, rotate
from hpcgran.model.forces import mass_of
from hpcgran.model.model import Model
from hpcgran.model.prescribed_motion import BodyMotion
from hpcgran.scene import Body, Scene
from hpcgran.scene.bodies import WORLD


def _describe(scene: Scene, body: Body) -> list[float]:
    """Return a body's pose and velocities in its assembly, then its shape, material, freedom, radius, mass, volume."""
    catalogue = catalogue_of(scene)
    kind, material = catalogue.of(body), list(scene.materials).index(body.material) if body.material else 0
    centre = body.position or np.add(body.origin or (0, 0, 0), rotate(body.orientation, kind.centre))
    labels = catalogue.number(body), material, not (body.fixed or body.motion)
    sizes = kind.radius, mass_of(scene, body), kind.solid.volume if kind.solid else 0.0
    return [*centre, *body.orientation, *body.velocity, *body.angular_velocity, *labels, *sizes]


class NamedBodies:
    """The constants and the state of all named bodies. Every rank holds them whole, on the host."""

    def __init__(self, model: Model, cpu: Cpu) -> None:
        scene, fluid = model.scene, model.scene.fluid
        self._launch, self._kinds = cpu.launch, model.host_tables.shapes.kinds
        self.instances = instances = scene.instances("bodies")
        self.count, self.names = len(instances), {each.name: k for k, each in enumerate(instances)}
        self.rows_by_name = self.names | {WORLD: self.count}
        known = {
            key: _describe(scene, body) for key, body in {id(each.table): each.table for each in instances}.items()
        }
        rows = np.array(
            [*(known[id(each.table)] for each in instances), [0, 0, 0, *IDENTITY, *[0] * 9, 1, 1, 0]], float
        )
        shift = np.array([*(each.position for each in instances), (0, 0, 0)], float)
        turn, index = np.array([*(each.orientation for each in instances), IDENTITY]), np.arange(len(rows))
        kind, material, free, radius, self.mass, volume = rows[:, 13:].T
        self.radius, self.labels = (
            radius,
            np.column_stack([index, NAMED_KEY - index, kind, material, free]).astype(np.int64),
        )
        motion = np.zeros((len(rows), ROW))
        motion[:, :3], motion[:, 4:7] = rotate(turn, rows[:, 7:10]), rotate(turn, rows[:, 10:13]) * radius[:, None]
        motion[:, 3] = free * model.scales.mass_unit / self.mass
        motion[:, 7] = motion[:, 3] / SPHERE_INERTIA
        pose = shift + rotate(turn, rows[:, :3]), product(turn, rows[:, 3:7])
        envelope = ENVELOPE * radius + model.gravity * model.dt**2
        gravity = np.outer(1 - fluid.density * volume / self.mass, scene.run.gravity)
        drag = (fluid.drag + 6 * np.pi * fluid.viscosity * radius) * (volume > 0) / self.mass
        self.state = NamedState(*pose, motion, envelope, radius.copy(), kind.astype(int), gravity, drag, index < 0)
        self.trial = self.state._replace(**{name: array.copy() for name, array in self.arrays().items()})
        """The state after the move that was last tried."""
        kinds = catalogue_of(scene).kinds
        solid = np.array([bool(each.pieces) for each in kinds])[self.state.shape]
        self.outline = self._kinds[self.state.shape, shapes.TURNING_REACH] * solid
        """The speed of each body's outline over its spin. It is zero for a sphere and for a body with no shape."""
        self.smallest = 2 * float(radius[solid & self.free].min(initial=np.inf))
        """The diameter of the smallest free body that has a shape, in m, or infinity if there is none."""
        self._pivots, driven = self.state.position.copy(), (k for k, each in enumerate(instances) if each.table.motion)
        self.paths = {k: BodyMotion(scene, instances[k]) for k in driven}
        """The prescribed motion of each body that has one."""

    @property
    def free(self) -> Any:
        """Whether forces can move each body, which is false if it is fixed or follows a prescribed motion."""
        return self.labels[:, shapes.FREE] > 0

    def mark_jointed(self, rows: Any) -> None:
        """Record that some bodies are held by joints, which changes how their spin is integrated."""
        self.state.jointed[rows] = True

    def freeze(self) -> None:
        """Fix every body where it stands."""
        self.state.motion[:] = self.trial.motion[:] = self.labels[:, shapes.FREE] = 0
        self.paths = {}

    def follow_paths(self, time: float, h: float, out: Any = None) -> None:
        """Give the bodies with a prescribed motion their velocities for a substep, in `out` or else in their state."""
        out = self.state.motion if out is None else out
        for k, path in self.paths.items():
            rows = path.at([time, time + h])
            out[k, :3] = (path.moved_point(self._pivots[k], rows[1]) - self.state.position[k]) / h
            out[k, 4:7] = np.multiply(path.axis, (rows[1, 3] - rows[0, 3]) / h * self.radius[k])

    def set_velocity(self, rows: Any, column: int, values: Any) -> None:
        """Set some bodies' velocities if `column` is 0, or their angular velocities if it is 4."""
        self.state.motion[rows, column : column + 3] = values * (self.radius[rows, None] if column else 1)

    def try_move(self, motion: Any, move: Move) -> float:
        """Put the state to which some rows of motion lead in `trial`. Return a sum that is finite if they all are."""
        return self._launch(named_bodies.try_move, self.count, self.state, self._kinds, motion, move, self.trial)[0]

    def commit(self, move: Move) -> BodyTotals:
        """Make the trial state the present one, and return the totals over all named bodies."""
        return BodyTotals(
            *self._launch(named_bodies.commit_move, self.count, self.state, self._kinds, move, self.trial)
        )

    def displace(self, motion: Any, h: float) -> float:
        """Move the bodies by some rows of motion for a time `h`, but not their velocities. Return the energy gained."""
        return self._launch(named_bodies.displace, self.count, self.state, motion, h)[0]

    def widen_envelopes(self, motion: Any, h: float) -> None:
        """Make the envelopes cover the impacts of a rejected attempt, which solved for these rows of motion."""
        self._launch(integration.widen_envelope, self.count, self.state, self._kinds, motion, h)

    def arrays(self) -> dict[str, Any]:
        """Return the arrays of the state that change during a run, by name. They are not copies."""
        return {name: getattr(self.state, name) for name in ("position", "orientation", "motion", "envelope")}

    def restore(self, arrays: dict[str, Any]) -> None:
        """Take the state from the arrays of a checkpoint."""
        for name, array in self.arrays().items():
            array[:] = arrays[name]

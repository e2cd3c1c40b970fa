"""A scene's named bodies and applied forces as arrays. Each array of bodies has one more row, for the world."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hpcgran.backend import ROW
from hpcgran.collision import shapes
from hpcgran.collision.manifold_points import NAMED
from hpcgran.dynamics.integration import ENVELOPE
from hpcgran.geometry.catalogue import INERTIA, Catalogue
from hpcgran.geometry.rotations import UNTURNED, inverse, product, rotate
from hpcgran.scene import Body, Scene
from hpcgran.scene.assemblies import Instance
from hpcgran.scene.bodies import WORLD
from hpcgran.state import Array

from .joints.time_laws import TimeLaws

RADIUS, WEIGHT, DRAG, JOINTED = 0, 1, 4, 5
"""Columns of `constants`: m; gravity less buoyancy; the rate at which drag slows it; and 1 if it has a joint."""

BODY, TURNS_WITH, LAWS = 0, 1, 2
"""Columns of the table of forces. The last six are rows of the schedule."""


class State(NamedTuple):
    """As the fields of `Bodies` with these names, in float64."""

    position: Array
    orientation: Array
    motion: Array
    envelope: Array


def mass_of(scene: Scene, catalogue: Catalogue, body: Body) -> float:
    solid = catalogue.of(body).solid
    return body.mass or scene.materials[body.material or ""].density * (solid.volume if solid else 0.0)


def _own_row(scene: Scene, catalogue: Catalogue, body: Body) -> list[float]:
    kind, material = catalogue.of(body), list(scene.materials).index(body.material) if body.material else 0
    centre = body.position or np.add(body.origin or (0, 0, 0), rotate(body.orientation, kind.centre))
    labels = catalogue.number(body), material, not (body.fixed or body.motion)
    sizes = kind.radius, mass_of(scene, catalogue, body), kind.solid.volume if kind.solid else 0.0
    return [*centre, *body.orientation, *body.velocity, *body.angular_velocity, *labels, *sizes]


class Parts:
    def __init__(self, scene: Scene, catalogue: Catalogue, mass_unit: float) -> None:
        self.placed = placed = scene.placed("bodies")
        self.names = {part.name: k for k, part in enumerate(placed)}
        self.numbers = self.names | {WORLD: len(placed)}
        known = {
            key: _own_row(scene, catalogue, body)
            for key, body in {id(part.table): part.table for part in placed}.items()
        }
        rows = np.array([*(known[id(part.table)] for part in placed), [0, 0, 0, *UNTURNED, *[0] * 9, 1, 1, 0]], float)
        shift = np.array([*(part.position for part in placed), (0, 0, 0)], float)
        turn = np.array([*(part.orientation for part in placed), UNTURNED])
        kind, material, free, radius, self.mass, volume = rows[:, 13:].T
        self.radius = radius
        self.labels = np.zeros((len(rows), shapes.LABEL_ROW), np.int64)
        self.labels[:] = np.column_stack([np.arange(len(rows)), NAMED - np.arange(len(rows)), kind, material, free])
        motion, fluid = np.zeros((len(rows), ROW)), scene.fluid
        motion[:, :3], motion[:, 4:7] = rotate(turn, rows[:, 7:10]), rotate(turn, rows[:, 10:13]) * radius[:, None]
        motion[:, 3] = free * mass_unit / self.mass
        motion[:, 7] = motion[:, 3] / INERTIA
        self.start = State(shift + rotate(turn, rows[:, :3]), product(turn, rows[:, 3:7]), motion, ENVELOPE * radius)
        weight = np.outer(1 - fluid.density * volume / self.mass, scene.run.gravity)
        drag = (fluid.drag + 6 * np.pi * fluid.viscosity * radius) * (volume > 0) / self.mass
        self.constants = np.column_stack([radius, weight, drag, 0 * drag])

    def forces(self, forces: Sequence[Instance], schedule: TimeLaws) -> tuple[Any, Any]:
        """Their table, and their points in their bodies' axes."""
        table, points = np.zeros((len(forces), LAWS + 6), np.int64), np.zeros((len(forces), 3))
        for k, part in enumerate(forces):
            body, force = self.numbers[part.named(part.table.body)], part.table
            laws = [schedule.slot(law, f"the force '{part.name}'") for law in (*force.force, *force.torque)]
            table[k] = body, force.axes == "body", *laws
            if force.point:
                arm = part.position + rotate(part.orientation, np.array(force.point)) - self.start.position[body]
                points[k] = rotate(inverse(self.start.orientation[body]), arm)
        return table, points

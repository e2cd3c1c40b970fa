"""Evaluates the prescribed motion of walls and named bodies, on the host.

The motion is known in advance, so no wall outruns the neighbour list.
"""

import itertools
import math
from typing import Any

import numpy as np

from hpcgran.backend import Vec3
from hpcgran.collision import poses
from hpcgran.errors import InputError, SimulationError
from hpcgran.geometry.catalogue import catalogue_of
from hpcgran.geometry.rotations import rotate
from hpcgran.geometry.walls import mesh_surface
from hpcgran.io.motions import read_motion
from hpcgran.scene import Mesh, Motion, Plane, Revolved, Scene
from hpcgran.scene.assemblies import Instance
from hpcgran.scene.formulas import formula
from hpcgran.scene.table import MAX_MAGNITUDE, unit_vector

from .sampling import WINDOW, longest_resolving_step, sample_times, sustained

_LIST_STEPS = 12  # A neighbour list should last this many steps.

WallMargins = list[list[float]]
"""A row for each moving wall: its x, y, z and angle when a list was built, and how far it may shift and turn."""


class PrescribedMotion:
    """The prescribed motion of a wall or a named body: a turn about a fixed axis, and a translation.

    `key` is the scene's key for the motion, which errors cite.
    """

    curved = True
    """False for a plane, which has no far side for a body to pass to."""

    def __init__(self, scene: Scene, motion: Motion, key: str) -> None:
        self.axis, self.centre, self.key = unit_vector(motion.axis), motion.centre, key
        texts = enumerate((motion.x, motion.y, motion.z, motion.angle))
        self._formulas = {place: formula(text) for place, text in texts if text}
        self._table: Any
        try:
            self._table, self._spacing = read_motion(motion.file) if motion.file else (None, math.inf)
        except InputError as error:
            raise scene.input_error(f"{key}.file", str(error)) from None
        self._start, self.lever = self._raw(np.zeros(1)), 0.0
        """`lever` is how far the shape moves, in m, for a radian of turn. It is 0 for a turn about its own axis."""

    def _raw(self, times: Any) -> Any:
        rows = self._table(times) if self._table else np.zeros((len(times), 4))
        with np.errstate(all="ignore"):
            for place, function in self._formulas.items():
                rows[:, place] += function(times)
        return rows

    def at(self, times: Any) -> Any:
        """Return the shift in x, y and z, in m, and the angle, in rad, at each time.

        Before time 0 they are all zero.
        """
        times = np.maximum(times, 0.0)
        with np.errstate(all="ignore"):
            rows = self._raw(times) - self._start
        if not (finite := (np.abs(rows) <= MAX_MAGNITUDE).all(axis=1)).all():
            problem = f"is not a finite number below {MAX_MAGNITUDE:g} at t = {times[finite.argmin()]:g} s"
            raise SimulationError(f"{self.key} {problem}")
        return rows

    def around(self, time: float, h: float) -> Any:
        """Return rows like those of `at`, for `sampling.WINDOW` about a substep. They need not be finite."""
        return self._raw(np.maximum(time + h * WINDOW, 0.0))

    def retreats(self, rows: Any) -> bool:
        """Return whether the shape can meet no body as it moves through these consecutive rows from `at`."""
        return False

    def moved_point(self, point: Any, row: Any) -> Any:
        """Return the position to which the motion carries a point, given a row from `at`."""
        turn = math.cos(row[3] / 2), *np.multiply(self.axis, math.sin(row[3] / 2))
        return self.centre + row[:3] + rotate(turn, point - self.centre)

    def travel(self, change: Any) -> Any:
        """Return a bound on how far the shape moves, in m, for each difference between rows from `at`."""
        return np.linalg.norm(change[..., :3], axis=-1) + self.lever * np.abs(change[..., 3])

    def longest_step(self, step: float, travel: float) -> float:
        """Return the longest time step that resolves any oscillation, and moves the shape no further than `travel`.

        Only motion that is sustained during the first thousand steps of length `step` counts. Substeps follow the rest.
        """
        times = sample_times(step)
        rates = np.diff(self.at(times), axis=0) / times[1]
        with np.errstate(divide="ignore"):
            return min(self._spacing, longest_resolving_step(rates, times[1]), travel / sustained(self.travel(rates)))


class BodyMotion(PrescribedMotion):
    """The prescribed motion of a named body."""

    def __init__(self, scene: Scene, part: Instance) -> None:
        body, kind = part.table, catalogue_of(scene).of(part.table)
        super().__init__(scene, body.motion, f"{part.key}.motion")
        centre = body.position or np.add(body.origin or (0, 0, 0), rotate(body.orientation, kind.centre))
        arm = np.add(part.position, rotate(part.orientation, centre)) - self.centre
        self.lever = kind.reach * kind.radius + float(np.linalg.norm(np.cross(arm, self.axis)))


class WallMotion(PrescribedMotion):
    """The prescribed motion of the wall with index `number`."""

    def __init__(self, scene: Scene, number: int) -> None:
        wall, self.number, points = scene.walls[number], number, [np.zeros((0, 3))]
        assert wall.motion
        super().__init__(scene, wall.motion, f"walls[{number}].motion")
        self.curved = isinstance(wall, Revolved | Mesh)
        self._normal = unit_vector(wall.normal) if isinstance(wall, Plane) else None
        if isinstance(wall, Mesh):
            points.append(mesh_surface(wall).points)
        if isinstance(wall, Revolved) and (any(self.axis[:2]) or wall.centre != self.centre[:2] or wall.holes):
            heights = [z for _, z in wall.profile]
            ends = *((c - wall.max_radius, c + wall.max_radius) for c in wall.centre), (min(heights), max(heights))
            points.append(np.array(list(itertools.product(*ends))))
        self.lever = float(np.linalg.norm(np.cross(np.vstack(points) - self.centre, self.axis), axis=1).max(initial=0))

    def retreats(self, rows: Any) -> bool:
        if self._normal is None or (rows[:, 3].any() and np.cross(self.axis, self._normal).any()):
            return False
        return bool((np.diff(rows[:, :3] @ self._normal) <= 0).all())

    def transform(self, points: Any, time: float, back: bool = False) -> Any:
        """Return where (n, 3) points of the wall are at a time.

        With `back`, take points from there to the wall's frame.
        """
        table = _pose_table([self], [[*self.at([time])[0], *[0.0] * 10]], self.number + 1)
        x, y, z = (poses.in_wall_frame if back else poses.in_world)(table, self.number, Vec3(*points.T))
        return np.column_stack([x, y, z])


def _pose_table(motions: list[WallMotion], rows: list[list[float]], walls: int) -> Any:
    table = np.zeros((walls, poses.POSE_ROW))
    table[:, poses.COSINE] = 1
    for motion, (x, y, z, angle, *rest) in zip(motions, rows, strict=True):
        table[motion.number] = *motion.axis, *motion.centre, x, y, z, math.cos(angle), math.sin(angle), *rest
    return table


class WallMotions:
    """The prescribed motions of all walls that move, listed in `each`. It is false if no wall moves."""

    def __init__(self, scene: Scene) -> None:
        self.each = [WallMotion(scene, k) for k, wall in enumerate(scene.walls) if wall.motion]
        self._walls = len(scene.walls)

    def __bool__(self) -> bool:
        return bool(self.each)

    def margins(self, time: float, h: float, diameter: float) -> WallMargins:
        """Return the walls' margins for a neighbour list that is built at `time`.

        They cover the coming step of length h, and further steps for as long as a wall stays within `diameter`.
        """
        margins = []
        for motion in self.each:
            rows = motion.at(time + h * np.arange(_LIST_STEPS + 1))
            change = (rows - rows[0])[1:]
            change = change[: 1 + np.logical_and.accumulate(motion.travel(change) < diameter)[1:].sum()]
            reach = np.linalg.norm(change[:, :3], axis=1).max(), np.abs(change[:, 3]).max()
            margins.append([*rows[0].tolist(), *(1.01 * float(each) for each in reach)])
        return margins

    def stay_within(self, margins: WallMargins, time: float) -> bool:
        """Return whether every wall is still within its margins at a time."""
        changes = ((each.at([time])[0] - row[:4], row[4:]) for each, row in zip(self.each, margins, strict=True))
        return all(math.hypot(*change[:3]) <= shift and abs(change[3]) <= turn for change, (shift, turn) in changes)

    def moved(self, time: float, h: float) -> bool:
        """Return whether any wall moved in the step of length h that ended at `time`."""
        return any(np.diff(motion.at([time - h, time]), axis=0).any() for motion in self.each)

    def poses_for_list(self, margins: WallMargins) -> Any:
        """Return the table of `collision.poses` for building a neighbour list: with margins, and no velocities."""
        return _pose_table(self.each, [[*row[:4], *[0.0] * 8, *row[4:]] for row in margins], self._walls)

    def poses(self, time: float, h: float) -> Any:
        """Return the table of `collision.poses` at a time, with the mean velocities over the steps before and after."""
        samples = (motion.at([time - h, time, time + h]) for motion in self.each)
        rows = [[*sample[1], *(np.diff(sample, axis=0) / h).ravel(), 0.0, 0.0] for sample in samples]
        return _pose_table(self.each, rows, self._walls)

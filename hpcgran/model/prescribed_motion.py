"""The motion of walls, worked out on the host. It is known in advance, so no wall outruns the neighbour list."""

import itertools
import math
from typing import Any

import numpy as np

from hpcgran.backend import Vec3
from hpcgran.collision import poses
from hpcgran.errors import InputError, SimulationError
from hpcgran.geometry.rotations import rotate
from hpcgran.geometry.walls import mesh_surface
from hpcgran.io.motions import read_motion
from hpcgran.scene import Mesh, Motion, Revolved, Scene
from hpcgran.scene.formulas import formula
from hpcgran.scene.table import MAX_MAGNITUDE, unit_vector

_LIFE = 12  # steps that a neighbour list should last
_STEPS_PER_CYCLE = 25
_SAMPLED_STEPS, _SAMPLES_PER_STEP = 1000, 7.3  # no round frequency is a multiple of that rate

WallMargins = list[list[float]]
"""For each moving wall: its x, y, z and angle when a list was built, and how far it may shift and turn from there."""


def sample_times(step: float) -> Any:
    return np.arange(_SAMPLED_STEPS * _SAMPLES_PER_STEP) * (step / _SAMPLES_PER_STEP)


def shortest_period(rates: Any, interval: float) -> float:
    """A step that follows any shaking in these columns of evenly sampled rates."""
    spread, changes = rates.std(axis=0), np.diff(rates, axis=0).std(axis=0) / interval
    varies = spread > 1e-6 * np.abs(rates).max(axis=0)
    pulsation = (changes[varies] / spread[varies]).max(initial=0.0)
    return 2 * np.pi / _STEPS_PER_CYCLE / pulsation if pulsation else math.inf


class PrescribedMotion:
    """The motion of a wall or a body, which the scene has under `key`."""

    def __init__(self, scene: Scene, motion: Motion, key: str) -> None:
        self.axis, self.centre, self._key = unit_vector(motion.axis), motion.centre, key
        texts = enumerate((motion.x, motion.y, motion.z, motion.angle))
        self._formulas = {place: formula(text) for place, text in texts if text}
        self._table: Any
        try:
            self._table, self._spacing = read_motion(motion.file) if motion.file else (None, math.inf)
        except InputError as error:
            raise scene.input_error(f"{key}.file", str(error)) from None
        self._start, self.lever = self._raw(np.zeros(1)), 0.0
        """How far its shape moves for a radian of turn. A turn about its own axis moves it nowhere."""

    def _raw(self, times: Any) -> Any:
        rows = self._table(times) if self._table else np.zeros((len(times), 4))
        with np.errstate(all="ignore"):
            for place, function in self._formulas.items():
                rows[:, place] += function(times)
        return rows

    def at(self, times: Any) -> Any:
        """Rows of x, y, z and angle. Before time 0 it stands still."""
        times = np.maximum(times, 0.0)
        with np.errstate(all="ignore"):
            rows = self._raw(times) - self._start
        if not (sound := (np.abs(rows) <= MAX_MAGNITUDE).all(axis=1)).all():
            problem = f"is not a finite number below {MAX_MAGNITUDE:g} at t = {times[sound.argmin()]:g} s"
            raise SimulationError(f"{self._key} {problem}")
        return rows

    def carried(self, point: Any, row: Any) -> Any:
        """Where a point that moves with it is, given a row from `at`."""
        turn = math.cos(row[3] / 2), *np.multiply(self.axis, math.sin(row[3] / 2))
        return self.centre + row[:3] + rotate(turn, point - self.centre)

    def travel(self, change: Any) -> Any:
        return np.linalg.norm(change[..., :3], axis=-1) + self.lever * np.abs(change[..., 3])

    def longest_step(self, step: float, travel: float) -> float:
        """One that follows any shaking, and moves the wall no further than `travel`. It looks at the first thousand."""
        times = sample_times(step)
        rates = np.diff(self.at(times), axis=0) / times[1]
        with np.errstate(divide="ignore"):
            return min(self._spacing, shortest_period(rates, times[1]), travel / self.travel(rates).max())


class WallMotion(PrescribedMotion):
    """One wall's."""

    def __init__(self, scene: Scene, number: int) -> None:
        wall, self.number, points = scene.walls[number], number, [np.zeros((0, 3))]
        assert wall.motion
        super().__init__(scene, wall.motion, f"walls[{number}].motion")
        self.curved = isinstance(wall, Revolved | Mesh)
        if isinstance(wall, Mesh):
            points.append(mesh_surface(wall).points)
        if isinstance(wall, Revolved) and (any(self.axis[:2]) or wall.centre != self.centre[:2] or wall.holes):
            heights = [z for _, z in wall.profile]
            ends = *((c - wall.max_radius, c + wall.max_radius) for c in wall.centre), (min(heights), max(heights))
            points.append(np.array(list(itertools.product(*ends))))
        self.lever = float(np.linalg.norm(np.cross(np.vstack(points) - self.centre, self.axis), axis=1).max(initial=0))

    def placed(self, points: Any, time: float, back: bool = False) -> Any:
        """Where points of the wall are at a time; or, going `back`, where the scene gives those that are there."""
        table = _pose_table([self], [[*self.at([time])[0], *[0.0] * 10]], self.number + 1)
        x, y, z = (poses.in_wall_frame if back else poses.in_world)(table, self.number, Vec3(*points.T))
        return np.column_stack([x, y, z])


def _pose_table(drives: list[WallMotion], rows: list[list[float]], walls: int) -> Any:
    table = np.zeros((walls, poses.POSE_ROW))
    table[:, poses.COSINE] = 1
    for drive, (x, y, z, angle, *rest) in zip(drives, rows, strict=True):
        table[drive.number] = *drive.axis, *drive.centre, x, y, z, math.cos(angle), math.sin(angle), *rest
    return table


class WallMotions:
    """Those of all walls that move. False if none does."""

    def __init__(self, scene: Scene) -> None:
        self.each = [WallMotion(scene, k) for k, wall in enumerate(scene.walls) if wall.motion]
        self._walls = len(scene.walls)

    def __bool__(self) -> bool:
        return bool(self.each)

    def margins(self, time: float, h: float, diameter: float) -> WallMargins:
        """For a list built now. It covers the coming step, and more of them while a wall stays within a diameter."""
        allowance = []
        for drive in self.each:
            rows = drive.at(time + h * np.arange(_LIFE + 1))
            change = (rows - rows[0])[1:]
            change = change[: 1 + np.logical_and.accumulate(drive.travel(change) < diameter)[1:].sum()]
            reach = np.linalg.norm(change[:, :3], axis=1).max(), np.abs(change[:, 3]).max()
            allowance.append([*rows[0].tolist(), *(1.01 * float(each) for each in reach)])
        return allowance

    def stay_within(self, allowance: WallMargins, time: float) -> bool:
        changes = (drive.at([time])[0] - row[:4] for drive, row in zip(self.each, allowance, strict=True))
        return all(
            math.hypot(*c[:3]) <= row[4] and abs(c[3]) <= row[5] for c, row in zip(changes, allowance, strict=True)
        )

    def curved_travel(self, time: float, h: float) -> float:
        """The furthest that a revolved or mesh wall moves in the coming step."""
        moves = (drive.travel(np.diff(drive.at([time, time + h]), axis=0))[0] for drive in self.each if drive.curved)
        return max(moves, default=0.0)

    def moved(self, time: float, h: float) -> bool:
        """In the step that has just ended."""
        return any(np.diff(drive.at([time - h, time]), axis=0).any() for drive in self.each)

    def poses_for_list(self, allowance: WallMargins) -> Any:
        """The poses for building a list."""
        return _pose_table(self.each, [[*row[:4], *[0.0] * 8, *row[4:]] for row in allowance], self._walls)

    def poses(self, time: float, h: float) -> Any:
        samples = (drive.at([time - h, time, time + h]) for drive in self.each)
        return _pose_table(
            self.each, [[*rows[1], *(np.diff(rows, axis=0) / h).ravel(), 0.0, 0.0] for rows in samples], self._walls
        )

"""The longest default step that a scene's named bodies allow."""

import math
from typing import Any

import numpy as np

from hpcgran.geometry.catalogue import catalogue_of
from hpcgran.multibody.bodies import mass_of
from hpcgran.multibody.joints.building import coordinate
from hpcgran.multibody.joints.rows import TWIST
from hpcgran.scene import Body, Scene
from hpcgran.scene.laws import of_time

from .prescribed_motion import Path, sample_times, shortest_period

_STEP_TURN = 0.1  # radians
_STEP_SWING = 0.15  # radians of a spring's cycle
_STIFF = 0.1  # a spring that would shorten the step to less than this share of itself is left to act implicitly


def _motor_step(joint: Any, step: float, travel: float) -> float:
    what, law = joint.motor.drive
    if callable(law):
        return math.inf
    times = sample_times(step)
    with np.errstate(all="ignore"):
        values = np.nan_to_num(np.broadcast_to(of_time(law)(times), times.shape), nan=0, posinf=0, neginf=0)
        rates = np.diff(values) / times[1] if what == "position" else values
        usual = np.abs(rates).max() if what == "speed" else np.percentile(np.abs(rates), 99) * (what == "position")
        turns = (coordinate(joint) or (0,))[0] == TWIST
        period = shortest_period(rates[:, None], times[1]) if isinstance(law, str) else math.inf
        return min(max(period, _STIFF * step), (_STEP_TURN if turns else travel) / usual)


def _spring_step(scene: Scene, spring: Any, bodies: list[Body], turns: bool) -> float:
    catalogue = catalogue_of(scene)
    steps = np.diff(spring.curve or [[0, 0], [1, spring.stiffness or 0]], axis=0)
    stiffness = np.abs(steps[:, 1] / steps[:, 0]).min()
    masses = (
        mass_of(scene, catalogue, body) * (0.4 * catalogue.of(body).radius ** 2 if turns else 1) for body in bodies
    )
    response = sum(1 / mass for mass in masses)
    return _STEP_SWING / math.sqrt(stiffness * response) if stiffness and response else math.inf


def longest_step(scene: Scene, step: float, travel: float) -> float:
    """`step` is what gravity alone allows, and `travel` is how far a body may go in one."""
    limits, catalogue, placed = [step], catalogue_of(scene), scene.placed("bodies")
    bodies = {part.name: part.table for part in placed if not (part.table.fixed or part.table.motion)}
    for part in {id(part.table): part for part in placed}.values():
        body, kind = part.table, catalogue.of(part.table)
        limits += [travel / speed] if (speed := math.hypot(*body.velocity)) else []
        limits += [_STEP_TURN / spin] if (spin := math.hypot(*body.angular_velocity)) and not kind.round else []
        if body.motion:
            path = Path(scene, body.motion, f"{part.key}.motion")
            path.lever = kind.reach * kind.radius + math.dist(body.position or body.origin or (0, 0, 0), path.centre)
            limits.append(path.longest_step(step, travel))
        drag = (scene.fluid.drag + 6 * math.pi * scene.fluid.viscosity * kind.radius) / mass_of(scene, catalogue, body)
        limits += [0.1 / drag] if drag and kind.solid else []
    for part in {id(part.table): part for part in scene.placed("joints", "springs")}.values():
        table = part.table
        limits += [_motor_step(table, step, travel)] if getattr(table, "motor", None) else []
        if spring := getattr(table, "spring", table):
            ends = [bodies[whole] for name in table.bodies if (whole := part.named(name)) in bodies]
            wanted = _spring_step(scene, spring, ends, (coordinate(table) or (0,))[0] == TWIST)
            limits += [wanted] if wanted > _STIFF * step else []
    return min(limits)

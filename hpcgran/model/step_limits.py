"""The default time step, and the limits that gravity, walls, drag, motors and springs set on it."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from hpcgran.geometry.catalogue import catalogue_of
from hpcgran.scene import Body, Elastic, Joint, Motor, Scene
from hpcgran.scene.laws import as_function

from .forces import fastest_drag, grain_materials, largest_acceleration, mass_of, reference_gravity
from .prescribed_motion import BodyMotion, WallMotions
from .sampling import longest_resolving_step, sample_times, sustained
from .scales import Scales, common_speed

STEP_FACTOR = 0.042
"""The default step in units of sqrt(d / g). Longer steps slow a discharge by 2 % or more, and loosen its bed."""

STEP_TRAVEL = 0.25
"""The furthest, in diameters, that a body with the `common_speed` moves in a default step."""

_ROUND_RATES = (16, 20, 25, 30, 40, 50, 80, 100)  # These numbers of steps, times a power of ten, make up a second.
_EARTH_GRAVITY = 9.81
_STEP_DRAG = 0.1  # In a default step, drag takes at most this fraction of a grain's velocity relative to the fluid.
_STEP_TURN = 0.1  # In a default step, a body or a motor turns by at most this many radians.
_STEP_PHASE = 0.15  # A default step spans at most this many radians of a spring's cycle.
_STIFF = 0.1  # A spring that would shorten the step to less than this fraction is left to act implicitly.


class StepLimit(NamedTuple):
    """A limit on the default time step, in s, and the words that tell a user what sets it."""

    step: float
    cause: str


def _motor_step(joint: Joint, motor: Motor, step: float, travel: float) -> float:
    what, law = motor.mode_and_law
    if callable(law):
        return math.inf
    times = sample_times(step)
    with np.errstate(all="ignore"):
        values = np.nan_to_num(np.broadcast_to(as_function(law)(times), times.shape), nan=0, posinf=0, neginf=0)
        rates = np.diff(values) / times[1] if what == "position" else values
        usual = sustained(rates) * (what != "force")
        period = longest_resolving_step(rates[:, None], times[1]) if isinstance(law, str) else math.inf
        return min(max(period, _STIFF * step), (_STEP_TURN if joint.is_angular else travel) / usual)


def _spring_step(scene: Scene, spring: Elastic, bodies: list[Body], turns: bool) -> float:
    catalogue = catalogue_of(scene)
    steps = np.diff(spring.curve or [[0, 0], [1, spring.stiffness or 0]], axis=0)
    stiffness = np.abs(steps[:, 1] / steps[:, 0]).min()
    masses = (mass_of(scene, body) * (0.4 * catalogue.of(body).radius ** 2 if turns else 1) for body in bodies)
    inverse_mass = sum(1 / mass for mass in masses)
    return _STEP_PHASE / math.sqrt(stiffness * inverse_mass) if stiffness and inverse_mass else math.inf


def _multibody_limits(scene: Scene, grains: int, step: float, travel: float) -> list[tuple[float, str]]:
    """Return the limits that named bodies, motors and springs set on the step, in s, each with its cause.

    `step` is what gravity alone allows, and `travel` is how far a body may go in one step.
    """
    limits, catalogue, instances = list[tuple[float, str]](), catalogue_of(scene), scene.instances("bodies")
    bodies = {part.name: part.table for part in instances if not (part.table.fixed or part.table.motion)}
    for part in {id(part.table): part for part in instances}.values():
        body, kind = part.table, catalogue.of(part.table)
        if speed := math.hypot(*body.velocity):
            limits.append((travel / common_speed(speed, speed / (grains + 1)), f"{part.key}.velocity"))
        if (spin := math.hypot(*body.angular_velocity)) and not kind.round:
            limits.append((_STEP_TURN / spin, f"{part.key}.angular_velocity"))
        if body.motion:
            limits.append((BodyMotion(scene, part).longest_step(step, travel), f"{part.key}.motion"))
        drag = (scene.fluid.drag + 6 * math.pi * scene.fluid.viscosity * kind.radius) / mass_of(scene, body)
        limits += [(_STEP_DRAG / drag, f"the fluid's drag on {part.key}")] if drag and kind.solid else []
    for part in {id(part.table): part for part in scene.instances("joints", "springs")}.values():
        table = part.table
        if getattr(table, "motor", None):
            limits.append((_motor_step(table, table.motor, step, travel), f"{part.key}.motor"))
        if spring := getattr(table, "spring", table):
            ends = [bodies[whole] for name in table.bodies if (whole := part.full_name(name)) in bodies]
            wanted = _spring_step(scene, spring, ends, isinstance(table, Joint) and table.is_angular)
            limits += [(wanted, f"the stiffness of {part.key}")] if wanted > _STIFF * step else []
    return limits


def tightest_limit(scene: Scene, scales: Scales) -> StepLimit:
    """Return the limit that sets a scene's default time step."""
    names, travel = grain_materials(scene), STEP_TRAVEL * scales.smallest
    gravity = reference_gravity(scene, largest_acceleration(scene, scales.smallest, names))
    size, cause = scales.smallest, "gravity and the smallest body" if gravity else "the size of the smallest body"
    step = STEP_FACTOR * math.sqrt(size / (gravity or _EARTH_GRAVITY))
    limits = [(step, cause), *((each.longest_step(step, travel), each.key) for each in WallMotions(scene).each)]
    limits += (
        [(travel / scales.fastest, "the speed of the grains at the start or at an inlet")] if scales.fastest else []
    )
    limits += [(_STEP_DRAG / rate, "the fluid's drag")] if (rate := fastest_drag(scene, size, names)) else []
    if scene.has_bodies:
        catalogue = catalogue_of(scene)
        sizes = [2 * catalogue.of(part.table).radius for part in scene.instances("bodies") if not part.table.fixed]
        step = STEP_FACTOR * math.sqrt(min([size, *sizes]) / (gravity or _EARTH_GRAVITY))
        limits += [(step, cause), *_multibody_limits(scene, scales.bodies, step, travel)]
    return StepLimit(*min(limits))


def default_step(scene: Scene, scales: Scales) -> float:
    """Return a scene's default time step, in s, such that a round number of them makes up a second.

    It never depends on the duration or the output, so those cannot change the motion.
    """
    limit = 1.05 * tightest_limit(scene, scales).step
    decade = math.floor(math.log10(limit))
    steps = (float(Fraction(10) ** (decade + 2) / rate) for rate in _ROUND_RATES)
    return next((dt for dt in steps if dt <= limit), 10.0**decade)

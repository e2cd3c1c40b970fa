"""The default time step, and the limits that gravity, walls, drag, motors and springs set on it."""

import math

import numpy as np

from hpcgran.geometry.catalogue import catalogue_of
from hpcgran.scene import Body, Elastic, Joint, Motor, Scene
from hpcgran.scene.laws import as_function

from .forces import fastest_drag, grain_materials, largest_acceleration, mass_of, reference_gravity
from .prescribed_motion import PrescribedMotion, WallMotions, sample_times, shortest_period
from .scales import Scales

STEP_FACTOR = 0.05
"""The default step in units of sqrt(d / g). Longer steps slow a discharge by more than 5 %."""

STEP_TRAVEL = 0.25
"""The furthest, in diameters, that the fastest grain at the start moves in a default step."""

_ROUND_STEPS = (6.25, 5.0, 4.0, 3.125, 2.5, 2.0, 1.25, 1.0)  # Each divides a round interval between frames.
_EARTH_GRAVITY = 9.81
_STEP_DRAG = 0.1  # In a default step, drag takes at most this fraction of a grain's velocity relative to the fluid.
_STEP_TURN = 0.1  # In a default step, a body or a motor turns by at most this many radians.
_STEP_PHASE = 0.15  # A default step spans at most this many radians of a spring's cycle.
_STIFF = 0.1  # A spring that would shorten the step to less than this fraction is left to act implicitly.


def _motor_step(joint: Joint, motor: Motor, step: float, travel: float) -> float:
    what, law = motor.mode_and_law
    if callable(law):
        return math.inf
    times = sample_times(step)
    with np.errstate(all="ignore"):
        values = np.nan_to_num(np.broadcast_to(as_function(law)(times), times.shape), nan=0, posinf=0, neginf=0)
        rates = np.diff(values) / times[1] if what == "position" else values
        usual = np.abs(rates).max() if what == "speed" else np.percentile(np.abs(rates), 99) * (what == "position")
        period = shortest_period(rates[:, None], times[1]) if isinstance(law, str) else math.inf
        return min(max(period, _STIFF * step), (_STEP_TURN if joint.is_angular else travel) / usual)


def _spring_step(scene: Scene, spring: Elastic, bodies: list[Body], turns: bool) -> float:
    catalogue = catalogue_of(scene)
    steps = np.diff(spring.curve or [[0, 0], [1, spring.stiffness or 0]], axis=0)
    stiffness = np.abs(steps[:, 1] / steps[:, 0]).min()
    masses = (mass_of(scene, body) * (0.4 * catalogue.of(body).radius ** 2 if turns else 1) for body in bodies)
    inverse_mass = sum(1 / mass for mass in masses)
    return _STEP_PHASE / math.sqrt(stiffness * inverse_mass) if stiffness and inverse_mass else math.inf


def _multibody_step(scene: Scene, step: float, travel: float) -> float:
    """Return the longest step that named bodies, motors and springs allow, in s.

    `step` is what gravity alone allows, and `travel` is how far a body may go in one step.
    """
    limits, catalogue, instances = [step], catalogue_of(scene), scene.instances("bodies")
    bodies = {part.name: part.table for part in instances if not (part.table.fixed or part.table.motion)}
    for part in {id(part.table): part for part in instances}.values():
        body, kind = part.table, catalogue.of(part.table)
        limits += [travel / speed] if (speed := math.hypot(*body.velocity)) else []
        limits += [_STEP_TURN / spin] if (spin := math.hypot(*body.angular_velocity)) and not kind.round else []
        if body.motion:
            path = PrescribedMotion(scene, body.motion, f"{part.key}.motion")
            path.lever = kind.reach * kind.radius + math.dist(body.position or body.origin or (0, 0, 0), path.centre)
            limits.append(path.longest_step(step, travel))
        drag = (scene.fluid.drag + 6 * math.pi * scene.fluid.viscosity * kind.radius) / mass_of(scene, body)
        limits += [0.1 / drag] if drag and kind.solid else []
    for part in {id(part.table): part for part in scene.instances("joints", "springs")}.values():
        table = part.table
        limits += [_motor_step(table, table.motor, step, travel)] if getattr(table, "motor", None) else []
        if spring := getattr(table, "spring", table):
            ends = [bodies[whole] for name in table.bodies if (whole := part.full_name(name)) in bodies]
            wanted = _spring_step(scene, spring, ends, isinstance(table, Joint) and table.is_angular)
            limits += [wanted] if wanted > _STIFF * step else []
    return min(limits)


def default_step(scene: Scene, scales: Scales) -> float:
    """Return a scene's default time step, in s, as a round number.

    It never depends on the duration or the output, so those cannot change the motion.
    """
    names = grain_materials(scene)
    gravity = reference_gravity(scene, largest_acceleration(scene, scales.smallest, names))
    limits = [STEP_FACTOR * math.sqrt(scales.smallest / (gravity or _EARTH_GRAVITY))]
    limits += [motion.longest_step(limits[0], STEP_TRAVEL * scales.smallest) for motion in WallMotions(scene).each]
    limits += [STEP_TRAVEL * scales.smallest / scales.fastest] if scales.fastest else []
    limits += [_STEP_DRAG / rate] if (rate := fastest_drag(scene, scales.smallest, names)) else []
    if scene.has_bodies:
        catalogue = catalogue_of(scene)
        sizes = [2 * catalogue.of(part.table).radius for part in scene.instances("bodies") if not part.table.fixed]
        limits.append(STEP_FACTOR * math.sqrt(min(sizes, default=math.inf) / (gravity or _EARTH_GRAVITY)))
        limits.append(_multibody_step(scene, min(limits[0], limits[-1]), STEP_TRAVEL * scales.smallest))
    limit = 1.05 * min(limits)
    decade = math.floor(math.log10(limit))
    return next((dt for step in _ROUND_STEPS if (dt := float(f"{step}e{decade}")) <= limit), 10.0**decade)

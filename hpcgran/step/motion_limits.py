"""The limits that the present motion of walls and bodies sets on the length of a substep."""

import math
from typing import Any

import numpy as np

from hpcgran.backend import Cpu, cross, kernel, unsigned, vector
from hpcgran.collision.convex import axes_at, to_world
from hpcgran.collision.shapes import AXES, CENTRE, RADIUS
from hpcgran.dynamics.integration import norm
from hpcgran.dynamics.rotation import MAX_TURN
from hpcgran.model import sampling
from hpcgran.model.prescribed_motion import PrescribedMotion
from hpcgran.multibody.joints import rows as r
from hpcgran.multibody.joints.rows import JointTables
from hpcgran.multibody.system import MultibodySystem
from hpcgran.state import Array

from .controller import MAX_HALVINGS
from .system import System

_MAX_TRAVEL = 0.5  # An outline that moves more diameters in a substep could pass a body sideways.
_MAX_STRAY = 0.005  # A path may leave the straight line of a substep by this many diameters. A longer jump is refused.
_MAX_CORIOLIS = 0.004  # A slider may drift by this share of its size in a substep, which costs 0.1 % of its energy.
_ZOOMS = 4  # A jump is looked for in this many ever shorter parts of a substep.

_HOST = Cpu(lanes=False)


@kernel(totals=("max", "max"))
def _sweep_rates(
    i: int, motion: Array, before: Array, outline: Array, radius: Array, jointed: Array
) -> tuple[float, float]:
    """Return the speed of a free body's outline that detection cannot foresee, and its rate of turn if jointed.

    Detection looks ahead along straight lines, at the velocities of the step `before`.
    """
    if motion[i, 3] == 0:
        return 0.0, 0.0
    spin, change = norm(vector(motion, i, 4)), norm(vector(motion, i, 0) - vector(before, i, 0))
    return (spin * outline[i] + change, spin / radius[i]) if jointed[i] else (spin * outline[i], 0.0)


@kernel(totals=("max",))
def _coriolis_rate(k: int, sliders: Array, joints: JointTables, places: Array, motion: Array) -> tuple[float]:
    """Return the angular velocity of a sliding joint's guide times the speed of sliding across it, over its size."""
    joint = unsigned(joints.rows[sliders[k], r.OWNER])
    a, b = unsigned(joints.bodies[joint, 0]), unsigned(joints.bodies[joint, 1])
    arm = to_world(axes_at(places, a, AXES), vector(joints.frames, joint, 0))
    own, guide = vector(motion, a, 4) * (1 / places[a, RADIUS]), vector(motion, b, 4) * (1 / places[b, RADIUS])
    carried = vector(motion, b, 0) + cross(guide, vector(places, a, CENTRE) + arm - vector(places, b, CENTRE))
    sliding = vector(motion, a, 0) + cross(own, arm) - carried
    return (norm(cross(guide, sliding)) / joints.work[sliders[k], r.SCALE],)


def _smallest(system: System) -> float:
    """Return the diameter of the smallest body that can be struck, in m."""
    of_grains = system.model.scales.smallest if system.model.scene.has_grains else math.inf
    return min(of_grains, system.multibody.bodies.smallest) if system.multibody else of_grains


def _distance(path: PrescribedMotion, change: Any, diameter: float) -> Any:
    """Return how far changes in a path move its surface, in m. A turn does so even if it leaves the shape in place."""
    return path.travel(change) + max(diameter - path.lever, 0.0) * np.abs(change[..., 3])


def _jumps(path: PrescribedMotion, time: float, h: float, diameter: float) -> bool:
    """Return whether a path has a jump in a substep, which unlike a kink keeps its length in any shorter time."""
    for _ in range(_ZOOMS):
        lengths = _distance(path, np.diff(path.around(time, h)[sampling.SUBSTEP], axis=0), diameter)
        h *= sampling.WINDOW[1]
        time += h * lengths.argmax()
    return lengths.max() > _MAX_STRAY * diameter


def _path_objection(path: PrescribedMotion, time: float, h: float, diameter: float, shortest: bool) -> str | None:
    """Return why a substep cannot follow a prescribed motion. The `shortest` substep need not resolve its shaking."""
    samples = path.around(time, h)
    rows = samples[sampling.SUBSTEP]
    if not np.isfinite(rows).all():
        return None  # `PrescribedMotion.at` raises the error when a step needs such a value.
    strays = _distance(path, sampling.off_chord(samples), diameter).max() > _MAX_STRAY * diameter
    if strays and not path.retreats(rows) and (not shortest or _jumps(path, time, h, diameter)):
        return f"{path.key} jumps at t = {time:.6g} s; spread that change over some time"
    if path.curved and path.travel(rows[-1] - rows[0]) > _MAX_TRAVEL * diameter:
        return f"{path.key} moves too far in a step"
    return f"{path.key} oscillates too fast" if not shortest and sampling.oscillates_too_fast(samples) else None


def _body_objection(multibody: MultibodySystem, motion: Any, h: float, diameter: float) -> str | None:
    """Return why a substep is too long for the free named bodies, if they have these rows of motion."""
    bodies, joints = multibody.bodies, multibody.joints
    arguments = motion, bodies.state.motion, bodies.outline, bodies.state.radius, bodies.state.jointed
    speed, rate = _HOST.launch(_sweep_rates, bodies.count, *arguments)
    if rate * h > MAX_TURN:
        return "a jointed body turns too fast; a motor's law may jump"
    if speed * h > _MAX_TRAVEL * diameter:
        return "the outline of a named body moves too far in a step; a motor's law may jump"
    if len(sliders := joints.sliders):
        (rate,) = _HOST.launch(
            _coriolis_rate, len(sliders), sliders, joints.tables, multibody.detector.unwrapped, motion
        )
        if rate * h * h > _MAX_CORIOLIS:
            return "a joint slides too fast along a guide that turns"
    return None


def objection(system: System, h: float) -> str | None:
    """Return why a substep of length `h` from now would be too long for the motion, or None.

    It reads only what all ranks hold alike, so they agree without a message.
    """
    model, multibody, time = system.model, system.multibody, system.time
    if not (multibody or model.wall_motions):
        return None
    diameter, shortest = _smallest(system), h <= model.dt / 2**MAX_HALVINGS
    if multibody and (reason := _body_objection(multibody, multibody.bodies.state.motion, h, diameter)):
        return reason
    paths = [*model.wall_motions.each, *(multibody.bodies.paths.values() if multibody else ())]
    for path in paths:
        if reason := _path_objection(
            path, time, h, diameter if diameter < math.inf else model.scales.smallest, shortest
        ):
            return reason
    if multibody and multibody.driven and multibody.joints.has_formulas and not shortest:
        samples = multibody.joints.formulas_at(np.maximum(time + h * sampling.WINDOW, 0.0))
        return "a law of time oscillates too fast" if sampling.oscillates_too_fast(samples) else None
    return None


def solved_objection(system: System) -> str | None:
    """Return why the substep that was just solved is too long for what motors, forces or impacts did in it, or None."""
    multibody = system.multibody
    return _body_objection(multibody, multibody.solver.work.motion, system.h, _smallest(system)) if multibody else None

"""Removal of all overlap from a frame, which the geometry of a neutronics code cannot contain."""

from typing import Any

import numpy as np
from hpcgran_decomposition import World, wrap

from hpcgran.backend import Cpu
from hpcgran.errors import SimulationError
from hpcgran.grains.table import GrainTable, empty_cache, make_bodies
from hpcgran.io.frames import Frame
from hpcgran.model.model import build_model
from hpcgran.model.scales import Scales
from hpcgran.scene import Material, Scene, Solver
from hpcgran.step.stepper import Stepper
from hpcgran.step.system import System

_INFLATIONS = (1e-3, 1e-4, 2e-5)
"""The fractions by which the radii are inflated, tried in turn. A tightly wedged bed allows only a small one."""
_MAX_ROUNDS, _SWEEPS = 25, 32  # The rounds of projection for each inflation, and the sweeps in the first of them.
_UNUSED: dict[str, Any] = {key: [] for key in ("pairs", "bodies", "joints", "springs", "forces", "placements")}
"""The scene's tables that are emptied, because only grains and walls take part."""


def separated(frame: Frame, scene: Scene) -> Any:
    """Return new (n, 3) centres for a frame's grains, with gaps of at least a millionth of the smaller diameter.

    The grains are inflated slightly, and projected out of overlap until the overlap that is left is less than the
    inflation. It runs on this rank alone, and raises `SimulationError` if the bed is wedged too tightly.
    """
    if not len(frame):
        return frame.position
    diameter = 2 * frame.radius
    smallest, mean, largest = float(diameter.min()), float(diameter.mean()), float(diameter.max())
    scales = Scales(len(frame), smallest, mean, largest, 0.0, mean**3)
    # All materials get one density, so that light grains do not do all the moving.
    materials = {name: Material(density=1, friction=0) for name in scene.materials}
    changes = {"solver": Solver(overlap_tolerance=1e-6), "materials": materials, "fluid": type(scene.fluid)()}
    scene = scene.model_copy(update=changes | _UNUSED)
    model, position = build_model(Cpu(), World.alone(), scene, scales, (1, 1, 1)), frame.position
    for inflation in _INFLATIONS:
        radius = frame.radius * (1 + inflation)
        spheres = GrainTable.of(np.arange(len(frame)), frame.material, 0, 0, radius, 0, position=position)
        system = System(model, None, make_bodies(model, spheres), empty_cache(model), model.dt / 16, frame.time)
        stepper, rounds = Stepper(system), 0
        # Depths are in diameters and walls are not inflated, so the depth must be less than half the inflation.
        while not (clear := system.detected.depths.worst < 0.4 * inflation) and rounds < _MAX_ROUNDS:
            rounds += 1
            stepper.project(_SWEEPS * min(rounds, 8))
        position = system.bodies.position[np.argsort(system.bodies.id)]
        if clear:
            wrap(position, model.periods)
            return position
    raise SimulationError(f"the grains at t = {frame.time:g} s cannot be moved apart; they have too little room")

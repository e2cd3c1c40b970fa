"""Moves a frame's grains just clear of each other and of the walls, as a neutronics code needs them."""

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

_SWELLINGS = (1e-3, 1e-4, 2e-5)  # of each radius; a bed that is wedged tight allows only a small one
_ROUNDS, _SWEEPS = 25, 32
_WITHOUT: dict[str, Any] = {key: [] for key in ("pairs", "bodies", "joints", "springs", "forces", "placements")}


def separated(frame: Frame, scene: Scene) -> Any:
    """New centres, with gaps of at least a millionth of the smaller diameter.

    The grains are swollen a little, and projected out of overlap until all that is left is less than the swelling.
    """
    if not len(frame):
        return frame.position
    diameter = 2 * frame.radius
    scales = Scales(
        len(frame),
        float(diameter.min()),
        float(diameter.mean()),
        float(diameter.max()),
        0.0,
        float(diameter.mean()) ** 3,
    )
    alike = {
        name: Material(density=1, friction=0) for name in scene.materials
    }  # so that light grains do not take all the moving
    scene = scene.model_copy(
        update={"solver": Solver(overlap_tolerance=1e-6), "materials": alike, "fluid": type(scene.fluid)(), **_WITHOUT}
    )
    model, position = build_model(Cpu(), World.alone(), scene, scales, (1, 1, 1)), frame.position
    for swelling in _SWELLINGS:
        spheres = GrainTable.of(
            np.arange(len(frame)), frame.material, 0, 0, frame.radius * (1 + swelling), 0, position=position
        )
        system = System(model, None, make_bodies(model, spheres), empty_cache(model), model.dt / 16, frame.time)
        stepper, rounds = Stepper(system), 0
        while (
            not (clear := system.detected.depths.worst < 0.4 * swelling) and rounds < _ROUNDS
        ):  # a wall takes only half
            rounds += 1
            stepper.project(_SWEEPS * min(rounds, 8))
        position = system.bodies.position[np.argsort(system.bodies.id)]
        if clear:
            wrap(position, model.periods)
            return position
    raise SimulationError(
        f"the grains at t = {frame.time:g} s cannot be moved apart; they are squeezed into too little room"
    )

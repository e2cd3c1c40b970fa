"""From a scene to a system that can step. All that can refuse a scene happens here, before anything is written."""

import math
import os
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from hpcgran_decomposition import THICKNESS, Shape, World, choose_shape, thinnest_period

from hpcgran.backend import Device
from hpcgran.collision.broadphase import MOST_SPHERES
from hpcgran.scene import Scene

from .grains import Spheres, make_bodies, measure, no_loads, read_grains
from .margins import LEAST_SKIN
from .model import Model, Scales, default_step
from .overlap_check import check_overlaps
from .pouring import pour
from .scattering import scatter
from .system import System
from .vessels import Vessel

MOST_SIZE_RATIO = 1000
MOST_STEPS = 1e10
BYTES_PER_BODY = {"single": 1250, "double": 2000}
"""At the peak, while the neighbour list of a dense bed is renewed."""
BYTES_PER_RANK = 250e6


def memory_needed(scene: Scene, scales: Scales, ranks: int) -> float:
    """Bytes on each rank, about."""
    return BYTES_PER_RANK + BYTES_PER_BODY[scene.solver.precision] * scales.bodies / ranks


def check_limits(scene: Scene, scales: Scales, ranks: int) -> None:
    if scales.largest > MOST_SIZE_RATIO * scales.smallest:
        problem = f"diameters run from {scales.smallest:g} to {scales.largest:g} m, past the limit of"
        raise scene.refusal("grains", f"{problem} {MOST_SIZE_RATIO} to 1; check the units")
    if (steps := scene.run.duration / (scene.run.dt or default_step(scene, scales))) > MOST_STEPS:
        problem = f"takes {steps:.2g} steps, past the limit of {MOST_STEPS:.0e}; shorten it, or lengthen run.dt"
        raise scene.refusal("run.duration", problem)
    needed, present = (memory_needed(scene, scales, ranks), os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    if needed > present or scales.bodies / ranks > MOST_SPHERES / 2:
        problem = f"{scales.bodies:,} grains need {needed / 1e9:.0f} GB on each of {ranks} rank(s), and a rank is"
        limits = f"limited to this machine's {present / 1e9:.0f} GB and {MOST_SPHERES // 2:,} grains"
        raise scene.refusal("grains", f"{problem} {limits}; use more machines or fewer grains")
    for axis, span in zip("xyz", scene.domain.periodic.spans, strict=True):
        if span and span[1] - span[0] < 2 * scales.largest * (1 - 1e-12):
            problem = f"the period is thinner than its halo; make it at least {2 * scales.largest:g} m, two diameters"
            raise scene.refusal(f"domain.periodic.{axis}", problem)


def rank_grid(scene: Scene, scales: Scales, extent: list[float], ranks: int) -> Shape:
    """How many subdomains along each axis, for bodies that span `extent`."""
    periods, given = scene.domain.periodic.spans, scene.domain.ranks
    thickness = THICKNESS * scales.largest / 2 * (1 + LEAST_SKIN)
    if given and math.prod(given) != ranks:
        problem = f"{list(given)} needs {math.prod(given)} ranks, and there are {ranks}; change or remove it"
        raise scene.refusal("domain.ranks", problem)
    sides = [span[1] - span[0] if span else side for span, side in zip(periods, extent, strict=True)]
    shape = given or choose_shape(ranks, sides, periods, thickness)
    if shape is None or thinnest_period(shape, periods) < thickness:
        problem = f"on {ranks} ranks a subdomain would be thinner than its halo needs, {thickness:g} m"
        raise scene.refusal(
            "domain.ranks" if given else "domain.periodic", f"{problem}; use fewer ranks, or longer periods"
        )
    return shape


class Plan(NamedTuple):
    """A checked scene. The spheres are on rank 0 alone."""

    scales: Scales
    shape: Shape
    first_ids: list[int]
    vessels: list[Vessel]
    placed: Spheres
    loose: Spheres


def _vessels(scene: Scene) -> list[Vessel]:
    keys: dict[str, str] = {}
    for k, grains in enumerate(scene.grains):
        if grains.fill is not None:
            keys.setdefault(grains.fill, f"grains[{k}].fill")
            if scene.run.gravity[2] >= 0 or scene.domain.periodic.z:
                remedy = "give positions or a file instead"
                raise scene.refusal(
                    f"grains[{k}].fill", f"pouring needs gravity down a z that is not periodic; {remedy}"
                )
    return [Vessel(scene, name, key) for name, key in keys.items()]


def plan(scene: Scene, ranks: int) -> Plan:
    """Read and check all of a scene. Not collective."""
    placed, first_ids = read_grains(scene)
    scales = measure(scene, placed)
    check_limits(scene, scales, ranks)
    check_overlaps(scene, placed, first_ids)
    vessels, loose = _vessels(scene), Spheres.joined([])
    random = np.random.default_rng(scene.run.seed)
    for vessel in vessels:
        loose = Spheres.joined([loose, scatter(scene, vessel, first_ids, Spheres.joined([placed, loose]), random)])
    extent = np.ptp(np.vstack([placed.position, loose.position]), axis=0).tolist()
    return Plan(scales, rank_grid(scene, scales, extent, ranks), first_ids, vessels, placed, loose)


def share_plan(world: World, scene: Scene) -> Plan:
    """Plan on rank 0. Collective."""
    whole = world.on_root(lambda: plan(scene, world.size), share=False)
    nothing = Spheres.joined([])
    outline = world.on_root(lambda: whole._replace(placed=nothing, loose=nothing))
    return whole or outline


def start(device: Device, world: World, scene: Scene, checked: Plan, progress: Callable[[float], None]) -> System:
    """The state at time 0, with the bodies shared out. `progress` hears how far any pouring is. Collective."""
    model = Model.build(device, world, scene, checked.scales, checked.shape)
    if checked.vessels:
        bodies, loads = pour(model, checked.loose, checked.placed, checked.vessels, checked.first_ids, progress)
    else:
        bodies, loads = make_bodies(model, checked.placed), no_loads(model)
    return System(model, bodies, loads, model.dt)

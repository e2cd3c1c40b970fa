"""The limits that a scene must keep to, whether it is started, resumed or steered."""

import os

from hpcgran.collision.broadphase import MAX_SPHERES
from hpcgran.model.forces import fastest_drag, grain_materials
from hpcgran.model.model import fits_sphere_pipeline
from hpcgran.model.scales import Scales
from hpcgran.model.step_limits import default_step
from hpcgran.scene import Scene

MAX_SIZE_RATIO = 1000
"""The limit on the ratio of the largest grain's diameter to the smallest's."""
MAX_STEPS, MAX_METERED_STEPS = 1e10, 1e12
BYTES_PER_BODY = {"single": 1250, "double": 2000}
"""The peak memory for one sphere in each precision, reached while a dense bed's neighbour list is rebuilt."""
BYTES_PER_SHAPE = 6000
"""The peak memory for one grain outside the sphere pipeline."""
BYTES_PER_RANK = 250e6
"""The memory that a rank needs with no grains."""


def memory_needed(scene: Scene, scales: Scales, ranks: int) -> float:
    """Return an estimate of the peak memory of each rank, in bytes."""
    per_body = BYTES_PER_BODY[scene.solver.precision] if fits_sphere_pipeline(scene) else BYTES_PER_SHAPE
    return BYTES_PER_RANK + per_body * scales.bodies / ranks


def max_steps(scene: Scene) -> float:
    """Return the limit on a run's number of steps. It is higher with a metered outlet, where most steps are skipped."""
    return MAX_METERED_STEPS if scene.gates else MAX_STEPS


def check_tags(scene: Scene, tags: set[int]) -> None:
    """Raise `InputError` if an outlet could return a grain with one of these tags that none of its inlets takes."""
    inlets = dict(zip(scene.inlet_names, scene.inlets, strict=True))
    for k, outlet in enumerate(scene.outlets):
        lists = [inlets[name].takes for name in outlet.return_to or ()]
        if lists and None not in lists and (left := tags.difference(*lists)):  # type: ignore[arg-type]
            problem = f"none of its inlets takes tag {min(left)}; add it to one's takes"
            raise scene.input_error(f"outlets[{k}].return_to", problem)


def check_limits(scene: Scene, scales: Scales, ranks: int) -> None:
    """Raise `InputError` if the size ratio, steps, drag, memory or periods of a scene are past their limits."""
    if scene.has_grains and scales.largest > MAX_SIZE_RATIO * scales.smallest:
        problem = f"diameters run from {scales.smallest:g} to {scales.largest:g} m, past the limit of"
        raise scene.input_error("grains", f"{problem} {MAX_SIZE_RATIO} to 1; check the units")
    dt = scene.run.dt or default_step(scene, scales)
    if (steps := scene.run.duration / dt) > max_steps(scene):
        problem = f"takes {steps:.2g} steps, past the limit of {max_steps(scene):.0e}; shorten it, or lengthen run.dt"
        raise scene.input_error("run.duration", problem)
    if dt * (rate := fastest_drag(scene, scales.smallest, grain_materials(scene))) > 1:
        remedy = f"remove it, or make it at most {1 / rate:.2g} s"
        raise scene.input_error("run.dt", f"is too long for the fluid's drag; {remedy}")
    needed, present = (memory_needed(scene, scales, ranks), os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    if needed > present or scales.bodies / ranks > MAX_SPHERES / 2:
        problem = f"{scales.bodies:,} grains need {needed / 1e9:.0f} GB on each of {ranks} rank(s), and a rank is"
        limits = f"limited to this machine's {present / 1e9:.0f} GB and {MAX_SPHERES // 2:,} grains"
        raise scene.input_error("grains", f"{problem} {limits}; use more machines or fewer grains")
    for axis, span in zip("xyz", scene.domain.periodic.spans, strict=True):
        if span and span[1] - span[0] < 2 * scales.largest * (1 - 1e-12) * scene.has_grains:
            problem = f"the period is thinner than its halo; make it at least {2 * scales.largest:g} m, two diameters"
            raise scene.input_error(f"domain.periodic.{axis}", problem)

"""The `example` and `check` commands, which show a scene without running it."""

import json
import re

from hpcgran_decomposition import World

from hpcgran.errors import InputError
from hpcgran.scene import Scene, examples
from hpcgran.scene.table import suggestion


def show_example(name: str | None, is_root: bool) -> None:
    """Print the shipped scene `name`, or the list of all if it is None. Only the root rank prints."""
    shipped = {key: path.read_text(encoding="utf-8") for key, path in examples().items()}
    if name is not None and name not in shipped:
        raise InputError(f"no shipped scene is named '{name}'; {suggestion(name, list(shipped))}")
    listing = "".join(f"{key:22}{text.splitlines()[0].removeprefix('# ')}\n" for key, text in shipped.items())
    if is_root and name:
        # The paths become absolute, so that a copy finds the scene's files wherever it is saved.
        folder, part = examples()[name].parent, re.compile(r'"(parts/[^"]+)"')
        print(part.sub(lambda file: json.dumps(str(folder / file[1]), ensure_ascii=False), shipped[name]), end="")
    elif is_root:
        print(listing, end="")


def check_scene(source: str, settings: list[str], ranks: int | None) -> None:
    """Validate a scene with `settings` applied, and print its plan for `ranks`, by default this job's. Collective."""
    # These load the compiler, which the `example` command does not need.
    from hpcgran.model.step_limits import tightest_limit
    from hpcgran.setup.limits import memory_needed
    from hpcgran.setup.plan import Plan, plan
    from hpcgran.step.clock import Clock

    world = World()
    scene, count = world.on_root(lambda: Scene.load(source, settings)), ranks or world.size

    def report(run_plan: Plan) -> None:
        scales, poured = run_plan.scales, sum(sum(zone.expected) for zone in run_plan.filling.zones)
        about = "about " * any(zone.height is not None for zone in run_plan.filling.zones)
        sizes = f"{scales.smallest:g}" + (f" to {scales.largest:g}" if scales.largest > scales.smallest else "")
        print(f"{source} is valid")
        grains = f"{about}{scales.bodies:,} of diameter {sizes} m" + f", {poured:,} of them poured" * bool(poured)
        named = f"{len(scene.instances('bodies')):,} named, with {len(scene.instances('joints')):,} joints"
        print(f"  bodies     {'; '.join([grains] * scene.has_grains + [named] * scene.has_bodies)}")
        cause = "run.dt" if scene.run.dt else tightest_limit(scene, scales).cause
        print(f"  time step  {run_plan.dt:g} s, {Clock(run_plan.dt).steps_in(scene.run.duration):,} steps")
        print(f"  set by     {cause}")
        print(f"  memory     about {memory_needed(scene, scales, count) / 1e6:,.0f} MB on each rank")
        print(f"  rank grid  {' x '.join(map(str, run_plan.shape))}")

    collective_plan = plan(scene, count, world) if count == world.size else None
    world.on_root(lambda: report(collective_plan or plan(scene, count)))

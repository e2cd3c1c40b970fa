"""The commands that run nothing."""

import json
import re
from typing import Any

from hpcgran_decomposition import World

from hpcgran.errors import InputError
from hpcgran.scene import Scene, examples
from hpcgran.scene.table import suggestion


def show_example(name: str | None, root: bool) -> None:
    shipped = {key: path.read_text(encoding="utf-8") for key, path in examples().items()}
    if name is not None and name not in shipped:
        raise InputError(f"no shipped scene is named '{name}'; {suggestion(name, list(shipped))}")
    listing = "".join(f"{key:22}{text.splitlines()[0].removeprefix('# ')}\n" for key, text in shipped.items())
    if root and name:  # a copy, wherever it is saved, must find the files that come with the scene
        folder = examples()[name].parent
        print(
            re.sub(
                r'"(parts/[^"]+)"', lambda file: json.dumps(str(folder / file[1]), ensure_ascii=False), shipped[name]
            ),
            end="",
        )
    elif root:
        print(listing, end="")


def check_scene(source: str, settings: list[str], ranks: int | None) -> None:
    from hpcgran.setup.plan import memory_needed, plan
    from hpcgran.step.clock import Clock

    world = World()
    scene, count = world.on_root(lambda: Scene.load(source, settings)), ranks or world.size

    def report(checked: Any) -> None:
        scales, poured = checked.scales, sum(sum(zone.expected) for zone in checked.filling.zones)
        about = "about " * any(zone.height is not None for zone in checked.filling.zones)
        sizes = f"{scales.smallest:g}" + (f" to {scales.largest:g}" if scales.largest > scales.smallest else "")
        print(f"{source} is valid")
        grains = f"{about}{scales.bodies:,} of diameter {sizes} m" + f", {poured:,} of them poured" * bool(poured)
        named = f"{len(scene.placed('bodies')):,} named, with {len(scene.placed('joints')):,} joints"
        print(f"  bodies     {'; '.join([grains] * scene.has_grains + [named] * scene.has_bodies)}")
        print(f"  time step  {checked.dt:g} s, {Clock(checked.dt).steps_in(scene.run.duration):,} steps")
        print(f"  memory     about {memory_needed(scene, scales, count) / 1e6:,.0f} MB on each rank")
        print(f"  rank grid  {' x '.join(map(str, checked.shape))}")

    shared = plan(scene, count, world) if count == world.size else None
    world.on_root(lambda: report(shared or plan(scene, count)))

"""The commands that run nothing."""

from hpcgran_decomposition import World

from hpcgran.errors import InputError
from hpcgran.scene import Scene, examples
from hpcgran.scene.table import suggestion


def show_example(name: str | None, root: bool) -> None:
    shipped = {key: path.read_text(encoding="utf-8") for key, path in examples().items()}
    if name is not None and name not in shipped:
        raise InputError(f"no shipped scene is named '{name}'; {suggestion(name, list(shipped))}")
    listing = "".join(f"{key:12}{text.splitlines()[0].removeprefix('# ')}\n" for key, text in shipped.items())
    if root:
        print(listing if name is None else shipped[name], end="")


def check_scene(source: str, settings: list[str], ranks: int | None) -> None:
    from hpcgran.engine.clock import Clock
    from hpcgran.engine.model import default_step
    from hpcgran.engine.setup import memory_needed, plan

    world = World()

    def check() -> None:
        scene, count = Scene.load(source, settings), ranks or world.size
        checked = plan(scene, count)
        scales, dt = checked.scales, scene.run.dt or default_step(scene, checked.scales)
        sizes = f"{scales.smallest:g}" + (f" to {scales.largest:g}" if scales.largest > scales.smallest else "")
        poured = f", {len(checked.loose.id):,} of them poured" if checked.vessels else ""
        print(f"{source} is valid")
        print(f"  bodies     {scales.bodies:,} of diameter {sizes} m{poured}")
        print(f"  time step  {dt:g} s, {Clock(dt).steps_in(scene.run.duration):,} steps")
        print(f"  memory     about {memory_needed(scene, scales, count) / 1e6:,.0f} MB on each rank")
        print(f"  rank grid  {' x '.join(map(str, checked.shape))}")

    world.on_root(check)

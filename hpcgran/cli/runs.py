"""The `run` and `resume` commands, which step a simulation and show its progress."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hpcgran_decomposition import World

from hpcgran.scene import Scene
from hpcgran.simulation import Simulation

from .progress import ProgressDisplay


def _run_with_progress(create: Callable[..., Simulation], folder: Path) -> None:
    display = ProgressDisplay(World().rank == 0)
    try:
        simulation = create(on_pouring=display.on_pouring)
        display.close()
        display.start(simulation, simulation.scene.run.duration)
        simulation.run(callback=display.on_step)
    finally:
        display.close()
    display.print_timings(simulation)
    display.print_line(f"Results are in {folder}. ParaView opens {folder / 'frames.vtkhdf'}.")


def run_scene(source: str, folder: Path, settings: list[str], **options: Any) -> None:
    """Run the scene file or shipped scene `source` into `folder`. `options` go to `Simulation`. Collective."""
    scene = World().on_root(lambda: Scene.load(source, settings))
    _run_with_progress(lambda **more: Simulation(scene, folder, **options, **more), folder)


def resume_run(folder: Path, settings: list[str], **options: Any) -> None:
    """Continue the run in `folder` to its duration. `options` go to `Simulation.resume`. Collective."""
    _run_with_progress(lambda **more: Simulation.resume(folder, settings, **options, **more), folder)

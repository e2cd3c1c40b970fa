"""The commands that step a simulation."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hpcgran_decomposition import World

from hpcgran.scene import Scene
from hpcgran.simulation import Simulation

from .display import Display


def _drive(make: Callable[..., Simulation], folder: Path) -> None:
    display = Display(World().rank == 0)
    try:
        simulation = make(on_pouring=display.poured)
        display.close()
        display.start(simulation, simulation.scene.run.duration)
        simulation.run(callback=display.stepped)
    finally:
        display.close()
    display.table(simulation)
    display.say(f"Results are in {folder}. ParaView opens {folder / 'frames.vtkhdf'}.")


def run_scene(source: str, folder: Path, settings: list[str], **options: Any) -> None:
    scene = World().on_root(lambda: Scene.load(source, settings))
    _drive(lambda **more: Simulation(scene, folder, **options, **more), folder)


def resume_run(folder: Path, settings: list[str], **options: Any) -> None:
    _drive(lambda **more: Simulation.resume(folder, settings, **options, **more), folder)

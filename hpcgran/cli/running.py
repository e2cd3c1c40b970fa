"""The commands that step a simulation."""

import signal
from pathlib import Path

from hpcgran_decomposition import World

from hpcgran.scene import Scene
from hpcgran.simulation import Simulation

from .display import Display

STOPPED = 75
"""The exit status of a run that stopped at a checkpoint and can be resumed."""


def _drive(simulation: Simulation, folder: Path, display: Display) -> None:
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(each, lambda *_: simulation.stop())
    end = simulation.scene.run.duration
    display.start(simulation, end)
    try:
        simulation.run(callback=display.stepped)
    finally:
        display.close()
    display.table(simulation)
    if simulation.time < end - simulation.dt / 2:
        display.say(f"Stopped at a checkpoint, at t = {simulation.time:g} s. `hpcgran resume {folder}` goes on.")
        raise SystemExit(STOPPED)
    display.say(f"Results are in {folder}. ParaView opens {folder / 'frames.vtkhdf'}.")


def run_scene(source: str, folder: Path, device: str, settings: list[str]) -> None:
    world = World()
    scene = world.on_root(lambda: Scene.load(source, settings))
    display = Display(world.rank == 0)
    try:
        simulation = Simulation(scene, folder, device=device, on_pouring=display.poured)
    finally:
        display.close()
    _drive(simulation, folder, display)


def resume_run(folder: Path, device: str, settings: list[str]) -> None:
    simulation = Simulation.resume(folder, settings, device=device)
    _drive(simulation, folder, Display(simulation.rank == 0))

"""Helpers that run hpcgran for the benchmarks, mostly through its command line, as users do."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import hpcgran

from .beds import WORK, Bed
from .measures import DrainResult, measure_drain


def command(*arguments: object, ranks: int = 1, module: str = "hpcgran") -> list[str]:
    """Return the command line that runs `module` with `arguments`, under mpiexec if there are several ranks."""
    return [*(["mpiexec", "-n", str(ranks)] if ranks > 1 else []), sys.executable, "-m", module, *map(str, arguments)]


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """Yield a temporary folder in benchmarks/.work, which is removed afterwards."""
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        yield Path(folder)


@contextlib.contextmanager
def completed_run(scene: hpcgran.Scene, ranks: int = 1) -> Iterator[hpcgran.Results]:
    """Run a scene through the command line, and yield its results, which are removed afterwards."""
    with scratch() as folder:
        (folder / "scene.toml").write_text(scene.to_toml())
        line = command("run", folder / "scene.toml", "-o", folder / "out", ranks=ranks)
        subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
        yield hpcgran.open_run(folder / "out")


def peak_memory_gb(*arguments: object) -> float:
    """Run an hpcgran command on one rank, and return its peak resident memory in GB."""
    with subprocess.Popen(command(*arguments), stdout=subprocess.DEVNULL) as job:
        _, status, usage = os.wait4(job.pid, 0)
    if status:
        raise SystemExit(f"hpcgran {arguments[0]} failed")
    return usage.ru_maxrss * 1024 / 1e9


def copy_million(folder: Path) -> tuple[float, float]:
    """Copy the shipped scene `million` at time 0 to `folder`, and return the GB and seconds that its pour took.

    The pour is done once and cached.
    """
    poured, record = WORK / "million", WORK / "million/peak"
    if not record.exists():
        shutil.rmtree(poured, ignore_errors=True)
        started = time.perf_counter()
        peak = peak_memory_gb("run", "million", "-o", poured, "--set", "run.duration=0")
        record.write_text(f"{peak} {time.perf_counter() - started}")
    shutil.copytree(poured, folder)
    peak, seconds = map(float, record.read_text().split())
    return peak, seconds


def drain(bed: Bed, duration: float, ranks: int = 1, *settings: str) -> DrainResult:
    """Drain a bed in hpcgran with the KEY=VALUE `settings`, and return its measures."""
    with completed_run(bed.scene(duration).changed(*settings), ranks) as run:
        snapshots = ((frame.time, frame.position, frame.radius) for frame in run.frames)
        return measure_drain(bed, run.summary["stepping_seconds"], snapshots, duration)


def interleaved_costs(simulations: list[hpcgran.Simulation], duration: float) -> list[float]:
    """Run each simulation for `duration`, and return its wall seconds for each simulated second.

    They take turns of a tenth of a simulated second, so that all meet the same load on the machine.
    """
    seconds = [0.0] * len(simulations)
    for _ in range(round(duration / 0.1)):
        for k, simulation in enumerate(simulations):
            started = time.perf_counter()
            simulation.run(0.1)
            seconds[k] += time.perf_counter() - started
    return [each / duration for each in seconds]

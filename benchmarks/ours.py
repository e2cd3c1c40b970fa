"""Runs hpcgran as users do, through its command line."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import hpcgran

from .beds import WORK, Bed
from .measures import Drain, judge


def command(*arguments: object, ranks: int = 1, module: str = "hpcgran") -> list[str]:
    return [*(["mpiexec", "-n", str(ranks)] if ranks > 1 else []), sys.executable, "-m", module, *map(str, arguments)]


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    WORK.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        yield Path(folder)


@contextlib.contextmanager
def finished(scene: hpcgran.Scene, ranks: int = 1) -> Iterator[hpcgran.Results]:
    with scratch() as folder:
        (folder / "scene.toml").write_text(scene.to_toml())
        line = command("run", folder / "scene.toml", "-o", folder / "out", ranks=ranks)
        subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
        yield hpcgran.open_run(folder / "out")


def drain(bed: Bed, duration: float, ranks: int = 1, *settings: str) -> Drain:
    with finished(bed.scene(duration).changed(*settings), ranks) as run:
        snapshots = ((frame.time, frame.position, frame.radius) for frame in run.frames)
        return judge(bed, run.summary["stepping_seconds"], snapshots, duration)

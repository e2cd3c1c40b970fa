"""Benchmarks of the shipped scenes through the command line, most of them on two ranks."""

import subprocess
import time

import numpy as np

import hpcgran

from . import ours
from .beds import Bed
from .measures import target


def _timed(*arguments: object, ranks: int = 2) -> float:
    started = time.perf_counter()
    subprocess.run(ours.command(*arguments, ranks=ranks), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def fills(bed: Bed) -> None:
    """Time the whole command that fills a reactor core and lets it settle."""
    for name, limit in (("htr10", 30), ("htr-pm", 900)):
        with ours.scratch() as folder:
            seconds = _timed("run", name, "-o", folder / "out", "--set", "run.duration=0")
            run = hpcgran.open_run(folder / "out")
            packing = hpcgran.analysis.packing_fraction(run.frames[0], run.scene)["packing_fraction"][0]
        print(f"  {name} packs to {packing:.3f}")
        target(f"seconds to fill {name}", seconds, high=limit)


def handover(bed: Bed) -> None:
    """Time the analysis, exports and picture of one frame of a million flowing pebbles with its contact forces."""
    with ours.scratch() as folder:
        ours.copy_million(folder / "out")
        _timed("resume", folder / "out", "--set", "run.duration=0.4", "--set", "output.contacts=true")
        target("seconds to analyse", _timed("analyze", folder / "out", ranks=1), high=20)
        for kind in ("serpent", "openmc", "lammps", "csv"):
            target(
                f"seconds to export for {kind}",
                _timed("export", folder / "out", "--format", kind, "-o", folder / kind, ranks=1),
                high=30,
            )
        print(f"  a picture takes {_timed('render', folder / 'out', '-o', folder / 'bed.png', ranks=1):.1f} s")


def hourglass(bed: Bed) -> None:
    """Time all 180 s of the shipped hourglass."""
    with ours.scratch() as folder:
        seconds = _timed("run", "hourglass", "-o", folder / "out")
        run = hpcgran.open_run(folder / "out")
        above = [int(np.sum(frame.position[:, 2] > 0)) for frame in run.frames[::30]]
        print(f"  spheres in the upper bulb, every 30 s: {above}; mean overlap {run.log['overlap.mean'].mean():.4%}")
    target("seconds for the hourglass", seconds, high=600)


def cycles(bed: Bed) -> None:
    """Run an hour of HTR-10, which discharges a pebble a minute and returns each to the top."""
    inlet = "inlets=[{name='top', centre=[0, 0, 2.5], radius=0.1}]"
    settings = inlet, "outlets.chute.rate=0.0166667", "outlets.chute.return_to=top", "run.duration=3600", "output={}"
    with ours.completed_run(hpcgran.Scene.load("htr10", settings), ranks=2) as run:
        summary, count = run.summary, run.log["outlet.chute.count"][-1]
    taken = (summary["steps"] - summary["skipped_steps"]) * summary["dt"]
    wall_time = summary["stepping_seconds"]
    print(f"  {count} pebbles in {wall_time:.0f} s; each needs {taken / count:.1f} s of simulated motion")


def column(bed: Bed) -> None:
    """Measure how far graphite strays into the fuel in the core's straight part, over 30 s of refuelling."""
    with ours.completed_run(hpcgran.Scene.load("refuelling", ["run.duration=30"])) as run:
        _check_column(run.frames[0], run.frames[-1])


def _check_column(first: hpcgran.Frame, last: hpcgran.Frame) -> None:
    rows = np.flatnonzero(
        (last.passes == 0) & (last.position[:, 2] > 2.5) & (last.position[:, 2] < 4.5) & (last.tag == 1)
    )
    start, end = first.position[last.id[rows]], last.position[rows]
    radial_move = np.hypot(*end[:, :2].T) - np.hypot(*start[:, :2].T)
    sank = np.mean(start[:, 2] - end[:, 2]) / 0.06
    print(f"  {len(first):,} pebbles; the column sank {sank:.1f} diameters")
    target("root mean square radial displacement, in diameters", np.sqrt(np.mean(radial_move**2)) / 0.06, high=0.5)

"""Benchmarks that compare hpcgran with LAMMPS and Chrono, and its solver settings with each other."""

import math

import numpy as np

from . import ours, peers
from .beds import BEDS, GRAVITY, SMALL, WORK, Bed
from .measures import DrainResult, target

_YARDSTICK_STIFFNESS = 1e5  # In m g / d. It gives LAMMPS a mean overlap just over 0.02 % on the standard bed.
_SPEEDUPS: list[float] = []  # The speed-ups that `standard` has measured. The first sets the target of `others`.


def _show(name: str, drain: DrainResult) -> DrainResult:
    print(f"  {name:36}{drain}", flush=True)
    return drain


def standard(bed: Bed) -> None:
    """Drain 40,000 pebbles for 3 s in hpcgran and in LAMMPS, on one rank and on two. This is the headline figure."""
    costs = []
    for ranks in (1, 2):
        mine = _show(f"hpcgran, {ranks} rank(s)", ours.drain(bed, 3.0, ranks))
        theirs = _show(f"LAMMPS, {ranks} rank(s)", peers.lammps(bed, 3.0, _YARDSTICK_STIFFNESS, ranks))
        target(f"times faster than LAMMPS on {ranks} rank(s)", theirs.cost / mine.cost, low=10)
        target("mean overlap, %", mine.mean, high=0.025)
        target("worst overlap, %", mine.worst, high=0.5)
        target("pebbles a second", mine.rate, 940, 1060)
        costs.append(mine.cost)
        _SPEEDUPS.append(theirs.cost / mine.cost)
    target("speed-up from one rank to two", costs[0] / costs[1], low=1.75)


def others(_: Bed) -> None:
    """Drain the other beds for 1.5 s on one rank, with LAMMPS's stiffness set to match hpcgran's mean overlap."""
    for name, bed in list(BEDS.items())[1:]:
        mine = _show(f"{name}: hpcgran", ours.drain(bed, 1.5))
        stiffness = peers.softest_spring(bed, mine.mean, ranks=2)
        theirs = _show(f"{name}: LAMMPS, k = {stiffness:.2g} mg/d", peers.lammps(bed, 1.5, stiffness))
        target(f"{name}: times faster", theirs.cost / mine.cost, low=2 / 3 * (_SPEEDUPS[0] if _SPEEDUPS else 10))


def tradeoff(_: Bed) -> None:
    """Plot cost against overlap for all three codes, on a bed that is small enough for Chrono."""
    from matplotlib.figure import Figure

    duration, curves = 0.6, {}
    curves["hpcgran"] = [
        _show(f"hpcgran, tolerance {value:g}", ours.drain(SMALL, duration, 1, f"solver.overlap_tolerance={value}"))
        for value in (1e-3, 2.5e-4, 6e-5, 1.5e-5)
    ]
    curves["LAMMPS"] = [
        _show(f"LAMMPS, k = {value:g} mg/d", peers.lammps(SMALL, duration, value)) for value in (1e4, 6e4, 4e5)
    ]
    for solver, runs in (("PSOR", ((40, 0.004), (40, 0.001))), ("BARZILAIBORWEIN", ((40, 0.004), (150, 0.004)))):
        curves[f"Chrono, {solver}"] = [
            _show(f"Chrono, {solver[:8]} {count}, dt {dt:g}", peers.chrono(SMALL, duration, solver, count, dt))
            for count, dt in runs
        ]
    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, drains in curves.items():
        axes.loglog([drain.mean for drain in drains], [drain.cost for drain in drains], "o-", label=name)
    axes.set(xlabel="mean overlap, % of a diameter", ylabel="wall seconds for each simulated second")
    axes.set_title(f"{SMALL.counts[0]:,} pebbles draining, on one core")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(WORK / "cost-against-overlap.png", dpi=110)
    print(f"  The plot is in {WORK / 'cost-against-overlap.png'}")


def stabilisation(bed: Bed) -> None:
    """Compare the stabilisation methods, each with as many sweeps and substeps as the overlap tolerance then needs."""
    choices = {
        "default": (),
        "factor 0.2": ("solver.feedback=0.2",),
        "factor 1, no clamp": ("solver.feedback=1", "solver.recovery_speed=1000"),
        "factor 1, clamp 0.01 m/s": ("solver.feedback=1", "solver.recovery_speed=0.01"),
        "post-stabilisation": ("solver.feedback=0", "solver.post_stabilisation=true"),
    }
    for name, settings in choices.items():
        _show(name, ours.drain(bed, 1.5, 1, *settings))


def rest(bed: Bed) -> None:
    """Check that plugged beds come to rest, over the last half second of a 3 s run."""
    for name, each in (BEDS | {"standard": bed}).items():
        with ours.completed_run(each.scene(3.0, closed=True), ranks=2) as run:
            frame, late = run.frames[-1], run.log["time"] > 2.5 * each.time_scale
            load = -(run.log["wall.vessel.force"] + run.log["wall.plug.force"])[late, 2] / (frame.mass.sum() * GRAVITY)
            speed = math.sqrt((frame.velocity**2).sum(axis=1).mean() / (GRAVITY * each.diameter))
            target(f"{name}: root mean square speed / sqrt(g d)", speed, high=0.002)
            target(f"{name}: worst overlap, %", 100 * run.log["overlap.max"][late].max(), high=0.1)
            target(f"{name}: error of the wall load, %", 100 * np.abs(load - 1).max(), high=0.5)

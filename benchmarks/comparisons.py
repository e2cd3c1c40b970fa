"""hpcgran beside its peers, and beside its own other settings."""

import math

import numpy as np

from . import ours, peers
from .beds import BEDS, GRAVITY, SMALL, WORK, Bed
from .measures import Drain, target

_YARDSTICK_STIFFNESS = 1e5  # gives LAMMPS a mean overlap just over 0.02 % on the standard bed
_GAINS: list[float] = []


def _show(name: str, drain: Drain) -> Drain:
    print(f"  {name:36}{drain}", flush=True)
    return drain


def standard(bed: Bed) -> None:
    """The headline: 40,000 pebbles drain for 3 s, on one rank and on two."""
    costs = []
    for ranks in (1, 2):
        mine = _show(f"hpcgran, {ranks} rank(s)", ours.drain(bed, 3.0, ranks))
        theirs = _show(f"LAMMPS, {ranks} rank(s)", peers.lammps(bed, 3.0, _YARDSTICK_STIFFNESS, ranks))
        target(f"times faster than LAMMPS on {ranks}", theirs.cost / mine.cost, low=10)
        target("mean overlap, %", mine.mean, high=0.025)
        target("worst overlap, %", mine.worst, high=0.5)
        target("pebbles a second", mine.rate, 940, 1060)
        costs.append(mine.cost)
        _GAINS.append(theirs.cost / mine.cost)
    target("two ranks over one", costs[0] / costs[1], low=1.75)


def others(_: Bed) -> None:
    """Other beds, for 1.5 s on one rank, with LAMMPS's spring set to match our overlap."""
    for name, bed in list(BEDS.items())[1:]:
        mine = _show(f"{name}: hpcgran", ours.drain(bed, 1.5))
        stiffness = peers.softest_spring(bed, mine.mean, ranks=2)
        theirs = _show(f"{name}: LAMMPS, k = {stiffness:.2g} mg/d", peers.lammps(bed, 1.5, stiffness))
        target(f"{name}: times faster", theirs.cost / mine.cost, low=2 / 3 * (_GAINS[0] if _GAINS else 10))


def tradeoff(_: Bed) -> None:
    """Cost against overlap for all three codes, on a bed that is small enough for Chrono."""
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
    """The ways to hold overlap, each at whatever effort the tolerance then takes."""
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
    """Plugged beds must come to rest. Measured over the last half second of three."""
    for name, each in (BEDS | {"standard": bed}).items():
        with ours.finished(each.scene(3.0, closed=True), ranks=2) as run:
            frame, late = run.frames[-1], run.log["time"] > 2.5 * each.time_scale
            load = -(run.log["wall.vessel.force"] + run.log["wall.plug.force"])[late, 2] / (frame.mass.sum() * GRAVITY)
            speed = math.sqrt((frame.velocity**2).sum(axis=1).mean() / (GRAVITY * each.diameter))
            target(f"{name}: speed over sqrt(g d)", speed, high=0.002)
            target(f"{name}: worst overlap, %", 100 * run.log["overlap.max"][late].max(), high=0.1)
            target(f"{name}: error of the wall load, %", 100 * np.abs(load - 1).max(), high=0.5)

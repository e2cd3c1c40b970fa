"""GPU benchmarks: speed on a real GPU, and counts of kernel launches and transfers that need none."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import hpcgran
from hpcgran.solver.law import Relaxation

from . import ours
from .beds import SMALL, Bed
from .measures import measure_drain, target

BEDS = {
    40_000: Bed(),
    420_000: Bed(counts=(420_000,), radius=25.0),
    1_000_000: None,  # This stands for the shipped scene `million`.
    10_000_000: Bed(counts=(10_000_000,), radius=230.0, hole=20.0, slope=0.0),
}

_CONTACT_BYTES, _BODY_BYTES = 64, 128
"""The least memory traffic of a sweep with momentum.

A contact moves its data and two impulses. A body has two rows that are each read and written.
"""


def _scene(bed: Bed | None) -> hpcgran.Scene:
    return bed.poured() if bed else hpcgran.Scene.load("million")


def _timed(device: Any, action: Any, repeats: int) -> float:
    """Return the mean wall time of `action` in s, after one call to warm up, waiting for the device to finish."""
    action()
    device.wait()
    started = time.perf_counter()
    for _ in range(repeats):
        action()
    device.wait()
    return (time.perf_counter() - started) / repeats


def _sweep_bytes(simulation: hpcgran.Simulation) -> int:
    return _CONTACT_BYTES * simulation.last["contacts"] + _BODY_BYTES * simulation.last["bodies"]


def _agreement(bed: Bed) -> None:
    """Check that the CPU and the GPU give the same discharge rate, and that the GPU holds the mean overlap."""
    drains = []
    for device in ("cpu", "gpu"):
        simulation, frames = hpcgran.Simulation(bed.scene(1.5), device=device), []
        for _ in range(15):
            simulation.run(0.1)
            frames.append(simulation.frame())
        snapshots = [(frame.time, frame.position, frame.radius) for frame in frames]
        drains.append(measure_drain(bed, simulation.summary["stepping_seconds"], snapshots, 1.5))
        print(f"  {device}: {drains[-1]}   ({simulation.device_reason})", flush=True)
    target("discharge rate on the GPU / on the CPU", drains[1].rate / drains[0].rate, low=0.95, high=1.05)
    target("mean overlap on the GPU, %", drains[1].mean, high=0.03)


def measure(count: int, bed: Bed | None, copied: int = 1 << 28) -> None:
    """Pour and drain a bed of `count` pebbles on the GPU, and print its cost and the bandwidth of a sweep.

    A `bed` of None is the shipped scene. The bandwidth is compared with a device copy of `copied` float32 values.
    """
    started = time.perf_counter()
    simulation = hpcgran.Simulation(_scene(bed), device="gpu")
    poured, span = time.perf_counter() - started, 1.0 if count < 5e6 else 0.4
    simulation.run(span)
    before, rows = simulation.summary["stage_seconds"], []
    simulation.run(span, callback=lambda _: rows.append(simulation.last))
    stages = {name: simulation.summary["stage_seconds"][name] - before[name] for name in before}
    mean, sweeps = (np.mean([row[name] for row in rows]) for name in ("overlap.mean", "sweeps"))
    cost = sum(stages.values()) / span
    print(f"  {count:,} pebbles, poured in {poured:.0f} s: {cost:.3g} s/s, {sweeps:.1f} sweeps, overlap {mean:.4%}")
    print("    ms a step:", ", ".join(f"{name} {1e3 * seconds / len(rows):.3g}" for name, seconds in stages.items()))

    system = simulation._stepper.system
    simulation._stepper.assemble(system.time + system.h)
    problem, device = system.grains.problem, system.model.device
    how = Relaxation(problem.real(1), problem.real(1), onto_cone=False)
    achieved = _sweep_bytes(simulation) / _timed(device, lambda: problem.sweep(how, 0.0), 50)
    source, copy = (device.zeros((copied,), "float32") for _ in range(2))
    bandwidth = 2 * source.nbytes / _timed(device, lambda: copy.__setitem__(..., source), 5)
    print(f"    sweep {achieved / 1e9:.0f} GB/s, device copy {bandwidth / 1e9:.0f} GB/s", flush=True)
    if count == 1_000_000:
        target("wall seconds for a simulated second of a million pebbles", cost, high=2)
        target("their mean overlap, %", 100 * mean, high=0.03)
        target("sweep bandwidth / copy bandwidth", achieved / bandwidth, low=0.5)


def gpu(bed: Bed) -> None:
    """Check the GPU against the CPU, and then time flowing beds of four sizes. This needs a GPU."""
    try:
        hpcgran.Simulation(SMALL.poured().changed("grains.0.count=10"), device="gpu")
    except hpcgran.InputError as error:
        print(f"  not run: {error}")
        return
    _agreement(bed)
    for count, each in BEDS.items():
        measure(count, each)


def _count(folder: str, steps: str) -> None:
    """Continue a run for some steps on the stand-in for CuPy, and print its mean counts for a step as JSON."""
    import cupy

    simulation, sums = hpcgran.Simulation.replay(folder, hpcgran.open_run(folder).summary["steps"] + 1), np.zeros(4)

    def note(_: object) -> None:
        sets, sweeps = simulation._stepper.system.grains.problem._sets, simulation.last["sweeps"]
        turns = sets.schedule.runs.turns._host.sum()
        sums[:] += sweeps, sweeps * _sweep_bytes(simulation), np.count_nonzero(np.diff(sets.bounds._host)), turns

    simulation.run(steps=6)
    before = cupy.COUNTS.copy()
    simulation.run(steps=int(steps), callback=note)
    names = "sweeps", "sweep bytes", "colour sets in a sweep", "turns in a sweep"
    counts = {
        name: count / int(steps) for name, count in [*zip(names, sums, strict=True), *(cupy.COUNTS - before).items()]
    }
    print(json.dumps(counts | {"peak bytes": cupy.COUNTS["peak bytes"]}))


def gpu_counts(bed: Bed) -> None:
    """Count the launches, waits and bytes in a step of a flowing bed, with the tests' stand-in. This needs no GPU."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1] / "tests/standin"), "HPCGRAN_DEVICE": "gpu"}
    for name, steps in (("40,000", 120), ("a million", 24)):
        with ours.scratch() as folder:
            if name == "40,000":
                hpcgran.Simulation(bed.scene(1.0), folder / "out", device="cpu").run()
            else:
                ours.copy_million(folder / "out")
                hpcgran.Simulation.resume(folder / "out", device="cpu").run(0.4)
            line = ours.command(folder / "out", steps, module=__name__)
            counts = json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE, env=environment).stdout)
        counts.pop("held bytes", None)
        print(f"  {name}:", ", ".join(f"{key} {value:,.0f}" for key, value in counts.items()))


if __name__ == "__main__":
    _count(*sys.argv[1:])

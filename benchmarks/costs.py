"""Benchmarks of hpcgran alone: the cost of a contact update, of starting up, and of a million pebbles."""

import os
import subprocess
import time

from hpcgran_decomposition import World

import hpcgran
from hpcgran.backend import Cpu
from hpcgran.run.starting import first_stepper
from hpcgran.setup.plan import plan
from hpcgran.solver.law import Relaxation

from . import ours
from .beds import Bed
from .measures import target


def sweep(bed: Bed) -> None:
    """Time one contact update in a flowing bed, with the same kernel on SIMD lanes and in a scalar loop."""
    scene, costs = bed.scene(1.0), []
    for lanes in (True, False):
        stepper = first_stepper(Cpu(lanes), World.alone(), scene, plan(scene, 1), print)
        system = stepper.system
        for _ in range(20):
            stepper.step()
        stepper.assemble(system.time + system.h)
        problem, times = system.grains.problem, []
        for _ in range(40):
            started = time.perf_counter()
            problem.sweep(Relaxation(problem.real(1), problem.real(1), onto_cone=False))
            times.append(time.perf_counter() - started)
        costs.append(1e9 * sorted(times)[len(times) // 2] / problem.count)
    print(f"  {costs[0]:.2f} ns on {Cpu.width} SIMD lanes, {costs[1]:.2f} ns scalar")
    target("SIMD time / scalar time", costs[0] / costs[1], high=0.25)


def startup(bed: Bed) -> None:
    """Time the whole command for one step of the standard bed, with an empty compile cache and then a full one."""
    with ours.scratch() as folder:
        (folder / "scene.toml").write_text(bed.scene(0.004).to_toml())
        for name, limit in (("cold", 60), ("warm", 3)):
            started, line = time.perf_counter(), ours.command("run", folder / "scene.toml", "-o", folder / name)
            subprocess.run(line, check=True, env=os.environ | {"HPCGRAN_CACHE": str(folder)}, stdout=subprocess.DEVNULL)
            target(f"seconds with a {name} cache", time.perf_counter() - started, high=limit)


def _per_pebble(run: hpcgran.Results) -> float:
    """Return a run's wall time for each pebble and simulated second, in microseconds."""
    return 1e6 * run.summary["stepping_seconds"] / run.summary["time"] / run.log["bodies"].mean()


def million(bed: Bed) -> None:
    """Run the first second of the shipped scene `million`. Its pour is cached; delete .work/million to repeat it."""
    with ours.scratch() as folder:
        peak, seconds = ours.copy_million(folder / "out")
        flowing = ours.peak_memory_gb("resume", folder / "out", "--set", "run.duration=1")
        run = hpcgran.open_run(folder / "out")
        large, late = _per_pebble(run), run.log["time"] > 1 / 3
        print(f"  pouring took {seconds:.0f} s and {peak:.2f} GB; draining {flowing:.2f} GB")
        overlap, sweeps = run.log["overlap.mean"][late].mean(), run.log["sweeps"].mean()
        print(f"  mean overlap {overlap:.4%} with {sweeps:.1f} sweeps a step")
        ours.copy_million(folder / "two")
        line = ours.command("resume", folder / "two", "--set", "run.duration=1", ranks=2)
        subprocess.run(line, check=True, stdout=subprocess.DEVNULL)
        print(f"  two ranks are {large / _per_pebble(hpcgran.open_run(folder / 'two')):.2f} times as fast")
    with ours.completed_run(bed.scene(3.0)) as run:
        small = _per_pebble(run)
    print(f"  microseconds for each pebble and simulated second: {large:.0f} at a million, {small:.0f} at 40,000")
    target("cost for each pebble at a million / at 40,000", large / small, high=1.5)
    target("peak memory, GB", max(peak, flowing), high=1.5)

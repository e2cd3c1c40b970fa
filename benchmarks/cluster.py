"""Benchmarks of what a long job on a cluster needs: load balance, cheap output, and memory that does not grow."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import hpcgran

from . import ours
from .beds import SMALL, Bed
from .measures import target

_BODY, _PAIR, _CONTACT = 0.2, 0.25, 1.0
"""The relative cost in a step of a body, a neighbour pair and a contact, from the stages' times on one rank.

They are independent of the load balancer's own weights, which they test.
"""


def _on_ranks(function: Callable[..., Any], scene: hpcgran.Scene, ranks: int) -> Any:
    """Call one of this module's functions on a simulation of `scene` under MPI, and return rank 0's result."""
    with ours.scratch() as folder:
        (folder / "scene.toml").write_text(scene.to_toml())
        line = ours.command(function.__name__, folder / "scene.toml", folder / "out", ranks=ranks, module=__name__)
        return json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)


def _load_imbalance(simulation: hpcgran.Simulation) -> list[float]:
    """Drain half the bed, and return the busiest rank's work over the mean, every seven steps. Collective."""
    system, ratios = simulation._stepper.system, []
    while simulation.last.get("bodies", np.inf) > simulation.summary["initial_bodies"] / 2:
        simulation.run(steps=7)
        contacts = int(system.grains.problem.all_contacts.bounds[1])
        work = system.model.world.allgather(
            _BODY * system.bodies.size + _PAIR * system.grains.neighbours.size + _CONTACT * contacts
        )
        ratios.append(max(work) / np.mean(work))
    return ratios


def balance(bed: Bed) -> None:
    """Measure the load imbalance of four ranks while half a bed drains. It counts work, so it needs no extra cores."""
    ratios = _on_ranks(_load_imbalance, Bed(counts=(30_000,), radius=12.0, hole=7.5).scene(60).changed("output={}"), 4)
    print(f"  over {len(ratios)} samples, the busiest rank has {np.mean(ratios):.3f} of the mean work on average")
    target("worst load imbalance (busiest rank / mean)", max(ratios), high=1.1)


def _seconds(action: Callable[[], object]) -> float:
    os.sync()
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def _write_raw(path: Path, data: bytes, durable: bool) -> None:
    with path.open("wb", buffering=0) as file:
        file.write(data)
        if durable:
            os.fsync(file.fileno())


def writing(bed: Bed) -> None:
    """Time a million pebbles' frame and checkpoint against raw writes of their bytes, synced for the checkpoint."""
    with ours.scratch() as folder:
        ours.copy_million(folder / "out")
        simulation = hpcgran.Simulation.resume(folder / "out")
        simulation.run(steps=3)
        recorder = simulation._recorder
        assert recorder
        for name, action in (("frame", recorder.frame), ("checkpoint", lambda: recorder.checkpoint(final=False))):
            data, times = max((folder / f"out/{name}s").iterdir()).read_bytes(), []
            for k in range(7):
                raw = _seconds(lambda k=k, data=data, name=name: _write_raw(folder / f"raw{k}", data, name != "frame"))
                times.append((_seconds(action), raw))
                for path in (folder / f"raw{k}", max((folder / f"out/{name}s").iterdir())):
                    path.unlink()  # Both writes then find the same free memory.
            own, raw = np.median(times, axis=0)
            print(f"  {name}: {len(data) / 1e6:.0f} MB in {1e3 * own:.0f} ms, and {1e3 * raw:.0f} ms raw")
            target(f"time for a {name} / time for a raw write", own / raw, high=2)


def _resident_memory(simulation: hpcgran.Simulation) -> list[float]:
    """Run 22,000 steps, and return the largest resident memory of any rank in MB, every 2,000 steps. Collective."""
    sizes = []

    def record(_: object) -> None:
        if simulation.step % 2000 == 0:
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            sizes.append(float(simulation._world.max(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)))

    simulation.run(steps=22_000, callback=record)
    return sizes


def memory(bed: Bed) -> None:
    """Measure memory growth as two ranks recirculate a bed with output for 20,000 steps, after 2,000 to warm up."""
    inlet = f"inlets=[{{name='top', centre=[0, 0, {SMALL.profile[0][1]}], radius=0.3}}]"
    settings = inlet, "outlets.chute.return_to=top", "outlets.chute.rate=300", "output={every=0.5, checkpoint_every=4}"
    sizes = _on_ranks(_resident_memory, SMALL.scene(100).changed(*settings), 2)
    print("  MB on the larger rank:", *(f"{size:.0f}" for size in sizes))
    target("memory at the end / memory at the start", sizes[-1] / sizes[0], high=1.02)


if __name__ == "__main__":
    started = hpcgran.Simulation(
        hpcgran.Scene.load(sys.argv[2]), sys.argv[3] if sys.argv[1] == "_resident_memory" else None
    )
    result = globals()[sys.argv[1]](started)
    if started.rank == 0:
        print(json.dumps(result))

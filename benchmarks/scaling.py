"""Counts of sweeps and MPI traffic on several ranks, which need no extra cores, and a scaling model built on them."""

import json
import math
import subprocess
import sys

import hpcgran

from . import ours
from .beds import Bed
from .measures import target

MESSAGE_SECONDS, BYTE_SECONDS = 20e-6, 1 / 5e9
"""The network's assumed latency and time for a byte. The latency includes the Python around a message."""


def _count(path: str, shape: str) -> None:
    """Run a scene on the rank grid `shape`, and print the busiest rank's counts for a step as JSON. Collective."""
    simulation = hpcgran.Simulation(hpcgran.Scene.load(path, [f"domain.ranks={shape}"]))
    simulation.run(0.3)
    world, sweeps, before = simulation._world, [], simulation.summary["stepping_seconds"]
    world.messages = world.bytes_sent = world.reductions = 0
    simulation.run(callback=lambda _: sweeps.append(int(simulation.last["sweeps"])))
    counts = world.max([world.messages, world.bytes_sent, world.reductions]) / len(sweeps)
    seconds = (simulation.summary["stepping_seconds"] - before) / len(sweeps)
    if world.rank == 0:
        print(json.dumps([sum(sweeps) / len(sweeps), *counts, seconds]))


def scaling(bed: Bed) -> None:
    """Count the standard bed's sweeps and traffic on 1 and 8 ranks, and model the efficiency on up to 1,024."""
    rows = {}
    with ours.scratch() as folder:
        (folder / "scene.toml").write_text(bed.scene(1.3).to_toml())
        for shape in ((1, 1, 1), (1, 1, 8), (2, 2, 2)):
            line = ours.command(folder / "scene.toml", list(shape), ranks=math.prod(shape), module=__name__)
            rows[shape] = row = json.loads(subprocess.run(line, check=True, capture_output=True).stdout)
            print(
                f"  {shape}: {row[0]:.1f} sweeps, {row[1]:.0f} messages, {row[2] / 1e3:.0f} kB, {row[3]:.0f} reductions"
            )
    for shape in list(rows)[1:]:
        target(f"sweeps on {shape} / sweeps on one rank", rows[shape][0] / rows[1, 1, 1][0], high=1.15)

    bodies = sum(bed.counts)
    per_body, (_, messages, traffic, reductions, _) = rows[1, 1, 1][4] / bodies, rows[2, 2, 2]
    print("  A model, not a measurement: efficiency with the same sweeps, for blocks with six neighbours.")
    for total in (1e6, 1e7, 1e8):
        cells = []
        for ranks in (8, 64, 256, 1024):
            share = total / ranks
            # A block in the middle has twice the cut faces of one in a 2 x 2 x 2 grid.
            exchange = 2 * (messages * MESSAGE_SECONDS + traffic * (8 * share / bodies) ** (2 / 3) * BYTE_SECONDS)
            waiting = exchange + reductions * math.log2(ranks) * MESSAGE_SECONDS
            cells.append(f"{ranks} ranks {per_body * share / (per_body * share + waiting):4.0%}")
        print(f"  {total:11,.0f} pebbles: {', '.join(cells)}")


if __name__ == "__main__":
    _count(*sys.argv[1:])

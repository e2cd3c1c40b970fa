"""Flows against soft-sphere codes: LAMMPS from the same beds, and the published benchmark of Dosta and others."""

import tempfile
from pathlib import Path

import numpy as np

from hpcgran import Grains, Material, Plane, Revolved, Run, Scene, Simulation

from .flows import Column, Heap, Hopper
from .page import KEPT, Row, study

SEEDS = {Hopper: 8, Column: 4, Heap: 4}
MEASURES = {  # for each flow, the name and the format of each of its measures
    Hopper: {
        "Hopper: rate of discharge, pebbles a second": ".0f",
        "Hopper: packing fraction of the flowing bed": ".4f",
    },
    Column: {"Column: the wall's share of the weight": ".3f", "Column: Janssen's K": ".2f"},
    Heap: {"Heap: angle in degrees": ".1f"},
}
MATERIALS = {
    "grain": Material(density=2500, friction=0.3, restitution=0.5),
    "steel": Material(density=7200, friction=0.2, restitution=0.4),
}


@study("Stiff soft spheres in LAMMPS", "LAMMPS")
def lammps():
    """hpcgran and LAMMPS run three flows from the same beds: eight for the first, and four for the others. Each figure
    is the mean over the beds, with its standard error. The pebbles have a diameter d of 6 cm and a friction of 0.5.
    LAMMPS uses `pair_style granular` with linear springs of 200,000 m g / d, a restitution of 0.1, and 15 steps in a
    collision.

    - **Hopper.** 6,000 pebbles drain from a cylinder 14 d wide, through a cone of 30 degrees and a hole 8 d wide. The
    rate, and the packing fraction from 6 d to 16 d above the hole, are measured from 0.5 s to 3 s.
    - **Column.** 3,500 pebbles stand in a bin 12 d wide, with a friction of 0.3 on the walls. The floor sinks at
    0.1 m/s, and the loads are averaged from 0.5 s to 1.5 s. Janssen's K is the ratio of the bed's mean horizontal
    stress to its mean vertical stress.
    - **Heap.** A periodic slab of about 2,700 pebbles with a rolling friction of 0.1 stands against a wall, on a ledge
    30 d long, and spills over its edge. The slope that remains is measured after 6 s.
    """
    for flow, formats in MEASURES.items():
        cases = [flow(seed, KEPT) for seed in range(SEEDS[flow])]
        results = np.array([[case.theirs(), case.ours()] for case in cases])
        means, errors = results.mean(axis=0), results.std(axis=0, ddof=1) / np.sqrt(len(cases))
        for k, (name, form) in enumerate(formats.items()):
            yield Row(name, *(f"{means[code, k]:{form}} ± {errors[code, k]:{form}}" for code in range(2)))


def silo_rate():
    """Return the rate at which Dosta's silo discharges from 0.5 s to 3.5 s, in grains a second."""
    silo = Revolved(name="silo", profile=[(0.1, 0.37), (0.1, 0.07), (0.03, 0)], material="steel")
    grains = Grains(material="grain", diameter=0.004, count=100_000, fill="silo")
    outlet = {"name": "orifice", "below": -0.012}
    simulation = Simulation(
        Scene(run=Run(duration=3.5), materials=MATERIALS, walls=[silo], grains=[grains], outlets=[outlet])
    )
    simulation.run(0.5)
    counts = []
    simulation.run(callback=lambda now: counts.append((now.time, now.last["outlet.orifice.count"])))
    return np.polyfit(*np.transpose(counts), 1)[0]


def ball_travel(folder):
    """Return how far the steel ball of Dosta's impact moves down before it stops, in m."""
    sides = [(0.05, 0, 0), (-0.05, 0, 0), (0, 0.03, 0), (0, -0.03, 0)]
    walls = [Plane(name="floor", point=(0, 0, -0.0902), normal=(0, 0, 1), material="steel")]
    walls += [Plane(point=point, normal=tuple(-np.sign(point)), material="steel") for point in sides]
    poured = Grains(material="grain", diameter=0.002, count=100_000, fill="floor")
    Simulation(Scene(run=Run(duration=0), materials=MATERIALS, walls=walls, grains=[poured]), folder).run()
    ball = Grains(material="steel", diameter=0.02, positions=[(0, 0, 0.06)], velocities=[(0, 0, -5)])
    bed = Grains(material="grain", file=folder)
    simulation = Simulation(Scene(run=Run(duration=0.07), materials=MATERIALS, walls=walls, grains=[ball, bed]))
    simulation.run()
    return 0.06 - simulation.frame().position[0, 2]


@study("The open-source DEM benchmark")
def dosta():
    """Dosta and others (Comput. Phys. Commun. 296, 109066, 2024) compared soft-sphere codes on common problems. Their
    grains have a friction of 0.3 and a restitution of 0.5 with each other, and 0.2 and 0.4 with steel. The published
    figures here are from the reruns in LIGGGHTS and MUSEN by the authors of peclet. hpcgran pours its own beds.

    In the silo, 100,000 grains of 4 mm leave a cylinder 0.2 m wide through a cone and an orifice 0.06 m wide. The rate
    is measured from 0.5 s to 3.5 s. In the impact, a steel ball of 20 mm starts 150 mm above the floor of a box at
    5 m/s, and plunges into 100,000 grains of 2 mm.
    """
    yield Row("Silo: grains a second", "24,500 (LIGGGHTS), 24,200 (MUSEN)", f"{round(silo_rate(), -1):,.0f}")
    with tempfile.TemporaryDirectory() as folder:
        travel = ball_travel(Path(folder, "bed"))
    yield Row("Impact: the ball's travel", "90.8 mm (LIGGGHTS), 90.5 mm (MUSEN)", f"{1000 * travel:.1f} mm")
    yield (
        "The ball stops short, because rigid impacts that fall within one step act on it together. A `run.dt` of\n"
        "2e-5 s halves the difference. The published bed is also looser than a poured one, and about 10 mm higher."
    )

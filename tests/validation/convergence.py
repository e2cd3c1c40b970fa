"""The 220-sphere studies of the solvers."""

import functools
import math

import numpy as np
from scenes import follow

from hpcgran import Grains, Material, Plane, Run, Scene, Simulation, SimulationError

from .page import Row, label, panels, study

RADIUS, SIDE, DT, ITERATIONS = 1.6, 20.0, 0.01, 300


def boxed(grains, dt=DT, **solver):
    ways = [(0, 0, 1), (1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0)]
    walls = [Plane(point=(-SIDE / 2 * x, -SIDE / 2 * y, 0), normal=(x, y, z), material="m") for x, y, z in ways]
    material = Material(density=10 / (4 / 3 * math.pi * RADIUS**3), friction=0.4)
    table = Grains(material="m", diameter=2 * RADIUS, **grains)
    return Scene(run=Run(duration=5, dt=dt), materials={"m": material}, walls=walls, grains=[table], solver=solver)


@functools.cache
def settled(count):
    return {"positions": Simulation(boxed({"count": count, "fill": "wall0"}, overlap_tolerance=1e-5)).frame().position}


def velocities(count, **solver):
    simulation = Simulation(boxed(settled(count), friction_law="convex", feedback=0, precision="double", **solver))
    try:
        simulation.run(steps=1)
    except SimulationError:
        return np.full((count, 3), math.inf)
    return simulation.frame().velocity


def history(count=220, sweeps=ITERATIONS, **solver):
    """Return a series of iteration counts, and the error that a solve from zero forces leaves after each."""
    counts, exact = np.unique(np.geomspace(1, sweeps, 25).astype(int)), velocities(count, method="apgd", sweeps=20_000)
    errors = [np.linalg.norm(velocities(count, sweeps=most, **solver) - exact) for most in counts.tolist()]
    return counts, np.array(errors) / (math.sqrt(count) * 9.81 * DT)


def depth(dt, sweeps, **solver):
    log = follow(boxed(settled(220), dt, method="pgs", sweeps=sweeps, friction_law="convex", **solver), 5)
    return 100 * log["overlap.max"][-len(log["time"]) // 5 :].mean()


@study("Convergence on 220 spheres")
def convergence():
    """This study shows how quickly each solver converges. Spheres of radius 1.6 m and 10 kg, with a friction of 0.4,
    rest in a box 20 m square. They are poured with a `solver.overlap_tolerance` of 1e-5, so that they start with
    almost no overlap. Every run uses the convex friction law.

    The first four rows and panels solve one step of 0.01 s, starting from zero forces, in double precision and with
    `solver.feedback` at 0. The error is the root mean square distance from the converged velocities, divided by the
    speed that gravity gives in one step. PGS is projected Gauss-Seidel, PGJ is projected Jacobi, APGD is accelerated
    projected gradient descent, and P-SPG-FB is a spectral projected gradient method. The over-relaxation factor ω is
    `solver.omega`, and the smoothing factor λ is `solver.smoothing`.

    The last two rows and panels run PGS for 5 s with a fixed number of sweeps. They give the worst overlap, averaged
    over the last second, as a share of a diameter. Feedback, which pushes overlapping bodies apart, has a factor of
    0.2 where it is on. With only 10 sweeps a step the bed can oscillate, and then a shorter step gains nothing.
    """
    figure, (first, second, third, fourth, fifth, sixth) = panels(3, 2)

    def curves(axes, title, cases):
        ends = []
        for name, keys in cases.items():
            counts, errors = history(**keys)
            axes.semilogy(counts, errors.clip(max=10), label=name)
            ends.append(errors[-1])
        label(axes, title, "iterations", "error")
        return ", ".join(
            f"{name}: {end:.2g}" if end < 10 else f"{name}: diverges" for name, end in zip(cases, ends, strict=True)
        )

    omegas = {f"ω {omega}": {"method": "pgs", "omega": omega} for omega in (0.2, 0.6, 1.0, 1.4)}
    yield Row(
        f"Over-relaxation, after {ITERATIONS} sweeps", "Faster as ω rises from 0.2 to 1.4", curves(first, "PGS", omegas)
    )
    lambdas = {f"λ {share}": {"method": "pgs", "smoothing": share} for share in (0.4, 0.7, 1.0)}
    yield Row(
        f"Smoothing, after {ITERATIONS} sweeps",
        "Slower as λ falls below 1",
        curves(second, "PGS with smoothing", lambdas),
    )
    methods = {f"PGJ ω {omega}": {"method": "pgj", "omega": omega} for omega in (0.2, 1.0)}
    methods |= {"PGS": {"method": "pgs"}, "APGD": {"method": "apgd"}, "P-SPG-FB": {"method": "spg"}, "default": {}}
    yield Row(
        f"Methods, after {ITERATIONS} iterations",
        "PGJ needs ω near 0.2, and is slower than PGS",
        curves(third, "Methods", methods),
    )
    heights = {f"{count} spheres": {"count": count, "method": "pgs", "sweeps": 80} for count in (55, 110, 220, 440)}
    yield Row(
        "Stack height, after 80 sweeps", "The error grows with it", curves(fourth, "PGS by stack height", heights)
    )

    splits = [(0.04, 80), (0.02, 40), (0.01, 20), (0.005, 10)]
    depths = [depth(*split, feedback=0.2) for split in splits]
    fifth.loglog([dt for dt, _ in splits], depths, "o-")
    label(fifth, "2,000 sweeps a second", "step, s", "worst overlap, % of d")
    yield Row(
        "Length of the step, at 2,000 sweeps per simulated second",
        "No figure",
        ", ".join(f"{dt} s: {each:.2g} %" for (dt, _), each in zip(splits, depths, strict=True)),
    )
    ways = {
        "none": {"feedback": 0},
        "feedback": {"feedback": 0.2},
        "post-stabilisation": {"feedback": 0, "post_stabilisation": True},
    }
    depths = {name: depth(DT, 20, **keys) for name, keys in ways.items()}
    sixth.bar(list(depths), list(depths.values()), log=True)
    label(sixth, "Stabilisation, 20 sweeps", "", "worst overlap, % of d")
    yield Row(
        "Stabilisation, at 20 sweeps a step",
        "No figure",
        ", ".join(f"{name}: {each:.2g} %" for name, each in depths.items()),
    )
    yield figure

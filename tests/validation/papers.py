"""The other studies in the method's papers."""

import time

import numpy as np
from scenes import D, R, follow, one, revolved, scene, spheres

from hpcgran import Ellipsoid, Grains, Motion, Scene, Simulation

from .page import Row, label, panels, study


def timed(simulation, steps):
    """Take some steps, and return the wall time of one in seconds, and their log."""
    simulation.run(steps=2)
    started, log = time.perf_counter(), follow(simulation, steps=steps)
    return (time.perf_counter() - started) / steps, log


@study("The convex law against Coulomb's")
def convex_law():
    """The convex friction law (`solver.friction_law = "convex"`) lifts a sliding body by a gap of dt µ v, where dt is
    the step, µ the friction and v the sliding speed. It should therefore approach Coulomb's law as the step shrinks.
    A sphere of 6 cm is thrown horizontally at 3 m/s from 0.5 m above a floor, and lands, slides and rolls for 2 s.
    The first two rows give the greatest distance between its paths under the two laws, with steps of 0.1 / 2^k s.
    Their sweeps are fixed at 50, so that no step is split into substeps. The last row measures the gap under a slab
    that slides with a friction of 0.3.
    """
    figure, (left, right) = panels(2)
    for friction in (0.3, 0.75):
        apart = []
        for k in range(2, 8):
            keys = {"friction": friction, "dt": 0.1 / 2**k}
            paths = [
                follow(
                    scene(spheres([(0, 0, 0.5 + R)], [(3, 0, 0)]), **keys, solver={"friction_law": law, "sweeps": 50}),
                    2,
                    frames=True,
                )["position"][:, 0]
                for law in ("convex", "coulomb")
            ]
            apart.append(np.linalg.norm(paths[0] - paths[1], axis=1).max())
        left.semilogy(range(2, 8), np.maximum(apart, 1e-7), "o-", label=f"µ {friction}")
        yield Row(
            f"Dropped and sliding, µ {friction}",
            "The paths approach as k rises",
            f"{apart[0]:.2g} m at k = 2, {apart[-1]:.2g} m at k = 7",
        )
    label(left, "Dropped and sliding", "k", "distance between paths, m")
    ratios = []
    for dt in (0.004, 0.002, 0.001):
        keys = one("grain", (0.4, 0.4, 0.02), (0, 0, 0.01 + dt * 0.3 * 2), (2, 0, 0))
        log = follow(scene(**keys, friction=0.3, dt=dt, solver={"friction_law": "convex"}), 0.5, frames=True)
        gap, speed = log["position"][:, 0, 2] - 0.01, log["velocity"][:, 0, 0]
        right.plot(speed, 1e3 * gap, label=f"{1e3 * dt:g} ms")
        ratios.append(np.mean(gap[len(gap) // 2 :] / (dt * 0.3 * speed[len(gap) // 2 :])))
    label(right, "A sliding slab's gap", "speed, m/s", "gap, mm")
    yield Row(
        "The slab's gap / (dt µ v), with steps of 4, 2 and 1 ms", "1", ", ".join(f"{each:.3f}" for each in ratios)
    )
    yield figure


@study("The dropped ellipse")
def ellipse():
    """This study shows that stabilisation keeps overlap from drifting. An ellipsoid with axes of 8, 4 and 4 m falls
    onto a floor from 8 m while it turns at 3 rad/s. It runs for 20 s with a friction of 0.3, steps of 0.05 s and a
    fixed 50 sweeps. `solver.feedback` is 1 with stabilisation and 0 without, and `solver.recovery_speed` is 100 m/s
    so that it does not limit the feedback. Each row gives the depth of the overlap with the floor.
    """
    figure, (axes,) = panels(1)
    for name, feedback, published in (("With stabilisation", 1, "Bounded"), ("Without stabilisation", 0, "Drifts")):
        solver = {"feedback": feedback, "recovery_speed": 100, "sweeps": 50}
        log = follow(
            scene(
                **one("grain", Ellipsoid(size=(8, 4, 4)), (0, 0, 8), spin=(0, 3, 0)),
                friction=0.3,
                dt=0.05,
                solver=solver,
            ),
            20,
        )
        axes.plot(log["time"], depth := log["overlap.max"] * 128 ** (1 / 3), label=name)
        yield Row(name, published, f"At most {depth.max():.2g} m, and {depth[-20:].mean():.2g} m at the end")
    label(axes, "Penetration", "time, s", "m")
    yield figure


@study("Size segregation")
def segregation():
    """A large body rises through small ones when they are shaken together. Here a jar holds 270 spheres, of which one
    is 2.5 times as wide as the rest and starts on the floor. The jar moves up and down with an amplitude of 2.5 m
    and a period of 1.6 s, for 50 s in steps of 0.1 s. The small spheres are 2 m across, so that such a long step
    suits them.
    """
    jar = revolved((0, 0), (7, 0), (7, 100), motion=Motion(z="2.5 * (1 - cos(2 * pi * t / 1.6))"))
    small = Grains(material="grain", diameter=2, count=269, fill="vessel")
    log = follow(scene(spheres([(0, 0, 2.5)], diameter=5), small, walls=[jar], dt=0.1), 50, frames=True)
    below = (log["position"][:, 1:, 2] < log["position"][:, :1, 2]).mean(axis=1)
    figure, (axes,) = panels(1)
    axes.plot(log["time"], 100 * below)
    label(axes, "The large body", "time, s", "small bodies below its centre, %")
    yield Row(
        "Small bodies below the large one's centre", "It rises", f"{below[0]:.0%} at first, {below[-1]:.0%} at the end"
    )
    yield figure


@study("The shaker")
def shaker():
    """The shipped scene `shaker` runs for 1 s, once without friction and once with its own. The sweeps and the overlap
    are means over the steps, and the time is the wall time of one step.
    """
    for friction in (0.0, None):
        source = Scene.load("shaker")
        for material in source.materials.values():
            material.friction = material.friction if friction is None else friction
        simulation = Simulation(source)
        seconds, log = timed(simulation, round(1 / simulation.dt))
        ours = (
            f"Up to {log['contacts'].max():,} contacts, {log['sweeps'].mean():.0f} sweeps, mean overlap "
            f"{log['overlap.mean'].mean():.3%}"
        )
        yield Row(
            "With friction" if friction is None else "Frictionless",
            "About 6,500 contacts",
            f"{ours}, {1e3 * seconds:.1f} ms a step",
        )


@study("The hourglass")
def hourglass():
    """The shipped scene `hourglass` has 25,000 spheres of 0.2 m with a friction of 0.2. This study runs the first 3 s
    of its 180 s under the paper's settings, which are projected Gauss-Seidel, the convex friction law, steps of 0.01
    s and 140 sweeps. [Performance](performance.md#reactor-studies) times the whole run under the default settings.
    """
    source = Scene.load("hourglass", ["run.dt=0.01", "solver={method='pgs', friction_law='convex', sweeps=140}"])
    seconds, log = timed(Simulation(source), 300)
    yield Row(
        "Wall time of one step",
        "14 s, from 70 hours in all",
        f"{seconds:.3f} s, at a mean overlap of {log['overlap.mean'].mean():.3%}",
    )


@study("Forklifts")
def forklifts():
    """The trucks in the shipped scene `fleet` have the paper's parts and joints, but dimensions of our own. The first
    row counts the fleet's bodies and contacts after 40 steps. The other rows run the single truck of the scene
    `forklift` with a fixed number of sweeps. hpcgran solves joints with a direct method, so their error does not
    depend on the sweeps. [Performance](performance.md#mechanisms) compares the cost with Chrono's.
    """
    simulation = Simulation(Scene.load("fleet"))
    log = follow(simulation, steps=40)
    yield Row(
        "Bodies and contacts of 1,600 trucks", "12,800 and 19,000", f"{log['bodies'][-1]:,} and {log['contacts'][-1]:,}"
    )
    for sweeps, published in ((20, "0.031 mm"), (80, "0.006 mm")):
        log = follow(Scene.load("forklift", [f"solver.sweeps={sweeps}"]))
        yield Row(f"Worst joint error at {sweeps} sweeps", published, f"{1e3 * log['joint.error'].max():.4f} mm")


def column_moves():
    """Drain a small core, and return how far each graphite pebble in its straight part has moved, in diameters."""
    fuel = Grains(material="grain", diameter=D, fill="vessel", height=50 * D, tag=0)
    wall = revolved((8 * D, 4), (8 * D, 2.3 * D), (4 * D, 0))
    simulation = Simulation(
        scene(fuel, fuel.model_copy(update={"radial": (0, 4 * D), "tag": 1}), walls=[wall], outlets=[{"below": -D}])
    )
    before = simulation.frame()
    simulation.run(3.5)
    after = simulation.frame()
    column = (after.tag == 1) & (after.position[:, 2] > 18 * D) & (before.position[after.id, 2] < 44 * D)
    return (after.position[column] - before.position[after.id[column]]) / D


@study("Reactor refuelling")
def refuelling():
    """A pebble-bed core 16 diameters wide has a central column of graphite pebbles 8 diameters wide, and drains for 3.5
    s. The study measures how far the column's pebbles stray sideways as they sink.
    [Performance](performance.md#reactor-studies) gives the same measure for the paper's 170,000 pebbles.
    """
    moves = column_moves()
    ours = f"{np.sqrt(np.mean(moves[:, :2] ** 2)):.2f} diameters sideways while it sinks {-moves[:, 2].mean():.0f}"
    yield Row("Root mean square movement of the column's pebbles", "It hardly disperses", ours)

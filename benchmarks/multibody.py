"""Benchmarks of multibody systems, alone and coupled to grains."""

import numpy as np

import hpcgran

from . import rigid
from .beds import WORK, Bed
from .measures import target
from .ours import interleaved_costs

_STEPS = 600  # These cover lifting, tilting, driving off and steering.


def _fleet(rows: int) -> hpcgran.Scene:
    return hpcgran.Scene.load("fleet", [f"placements.0.copies=[{rows}, {rows}, 1]"])


def fleet(bed: Bed) -> None:
    """Run up to 1,600 forklifts for 3 s, against Chrono with the same time step and its default 50 sweeps."""
    each = {}
    for rows in (10, 20, 40):
        own, first = rigid.ours(scene := _fleet(rows), _STEPS)
        each[rows] = own.seconds / rows**2
        print(f"  {rows**2:5,} trucks {1e3 * own.seconds:7.2f} ms a step, {1e6 * each[rows]:.1f} µs each")
    theirs = rigid.chrono(scene, first, _STEPS, scene.run.dt or 0.0, 50, warm=True)
    errors = [rigid.joint_error(scene, first, outcome.poses) for outcome in (own, theirs)]
    distance = np.linalg.norm(own.poses[-1, :, :3] - theirs.poses[-1, :, :3], axis=1)
    print(f"  Chrono {1e3 * theirs.seconds:.1f} ms a step, joint error {errors[1]:.4f} mm")
    print(f"  its bodies end {np.median(distance):.3f} m from ours in the median, and {distance.max():.3f} m at most")
    target("times faster than Chrono", theirs.seconds / own.seconds, low=5)
    target("joint error, mm", errors[0], high=min(0.03, errors[1]))
    target("cost of a truck among 1,600 / among 100", each[40] / each[10], high=1.3)


def forklift(bed: Bed) -> None:
    """Run one forklift through the Python API, and compare its speed with real time."""
    own, _ = rigid.ours(scene := hpcgran.Scene.load("forklift"), 1000)
    target("simulated time / wall time", (scene.run.dt or 0.0) / own.seconds, low=20)


def rover(bed: Bed) -> None:
    """Time a second of the shipped rover's drive over 100,000 grains, against the same bed at rest without it."""
    path, scene = WORK / "rover-bed.npy", hpcgran.Scene.load("rover")
    if not path.exists():
        grains = hpcgran.Simulation(scene).frame().grains
        WORK.mkdir(exist_ok=True)
        np.save(path, np.column_stack([grains.position, grains.radius]))
    scene.grains = [hpcgran.Grains(material="soil", file=path, columns=["x", "y", "z", "radius"], unit="m")]
    without_rover = scene.model_copy(update={"bodies": [], "joints": [], "placements": []})
    simulations = [hpcgran.Simulation(each) for each in (scene, without_rover)]
    for simulation in simulations:
        simulation.run(0.6)
    seconds = interleaved_costs(simulations, 1.0)
    print(f"  with the rover {seconds[0]:.2f} s/s, without {seconds[1]:.2f} s/s")
    target("extra cost of the rover / cost of the bed alone", seconds[0] / seconds[1] - 1, high=0.25)

"""Mechanisms, alone and in grains."""

import numpy as np

import hpcgran

from . import rigid
from .beds import WORK, Bed
from .measures import target
from .ours import in_turns

_STEPS = 600  # through lifting, tilting, driving off and steering


def _fleet(rows: int) -> hpcgran.Scene:
    return hpcgran.Scene.load("fleet", [f"placements.0.copies=[{rows}, {rows}, 1]"])


def fleet(bed: Bed) -> None:
    """1,600 forklifts for 3 s. Chrono has the same step, and its default 50 sweeps."""
    each = {}
    for rows in (10, 20, 40):
        own, first = rigid.ours(scene := _fleet(rows), _STEPS)
        each[rows] = own.seconds / rows**2
        print(f"  {rows**2:5,} trucks {1e3 * own.seconds:7.2f} ms a step, {1e6 * each[rows]:.1f} µs each")
    theirs = rigid.chrono(scene, first, _STEPS, scene.run.dt or 0.0, 50, warm=True)
    errors = [rigid.joint_error(scene, first, outcome.poses) for outcome in (own, theirs)]
    apart = np.linalg.norm(own.poses[-1, :, :3] - theirs.poses[-1, :, :3], axis=1)
    print(f"  Chrono {1e3 * theirs.seconds:.1f} ms a step, joint error {errors[1]:.4f} mm")
    print(f"  its bodies end {np.median(apart):.3f} m from ours in the median, and {apart.max():.3f} m at most")
    target("Chrono's time over ours", theirs.seconds / own.seconds, low=5)
    target("joint error, mm", errors[0], high=min(0.03, errors[1]))
    target("cost of a truck among 1,600 over that among 100", each[40] / each[10], high=1.3)


def forklift(bed: Bed) -> None:
    """One forklift through the Python API."""
    own, _ = rigid.ours(scene := hpcgran.Scene.load("forklift"), 1000)
    target("simulated time over wall time", (scene.run.dt or 0.0) / own.seconds, low=20)


def rover(bed: Bed) -> None:
    """A second of the shipped rover's drive over 100,000 grains, and of the same bed at rest without it."""
    path, scene = WORK / "rover-bed.npy", hpcgran.Scene.load("rover")
    if not path.exists():
        grains = hpcgran.Simulation(scene).frame().grains
        WORK.mkdir(exist_ok=True)
        np.save(path, np.column_stack([grains.position, grains.radius]))
    scene.grains = [hpcgran.Grains(material="soil", file=path, columns=["x", "y", "z", "radius"], unit="m")]
    bare = scene.model_copy(update={"bodies": [], "joints": [], "placements": []})
    simulations = [hpcgran.Simulation(each) for each in (scene, bare)]
    for simulation in simulations:
        simulation.run(0.6)
    seconds = in_turns(simulations, 1.0)
    print(f"  with the rover {seconds[0]:.2f} s/s, without {seconds[1]:.2f} s/s")
    target("the rover's share of the cost", seconds[0] / seconds[1] - 1, high=0.25)

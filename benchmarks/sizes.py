"""Benchmarks of each feature and command from ten bodies to a million. No cost may grow faster than the problem."""

import itertools
import resource
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import hpcgran
from hpcgran.geometry.surfaces import Surface

from . import ours
from .beds import Bed
from .measures import target
from .shapes import SHAPES, write_obj

COUNTS = 10, 1_000, 100_000, 1_000_000
_DIAMETER = 0.01
_FLOOR = hpcgran.Plane(name="floor", point=(0, 0, 0), normal=(0, 0, 1), material="m")


def _lattice(count: int, pitch: float, layers: int = 10) -> tuple[Any, float]:
    """Return `count` centres on a lattice whose layers are shifted against each other, and the length of its side."""
    layers = min(layers, count // 10)
    side = int(np.ceil(np.sqrt(count / layers)))
    z, y, x = np.indices((layers, side, side)).reshape(3, -1)[:, :count]
    return np.column_stack([x + 0.5 + 0.2 * (z % 2), y + 0.5, z + 0.5]) * pitch, side * pitch


def _scene(walls: Any = (_FLOOR,), **tables: Any) -> hpcgran.Scene:
    materials = {"m": hpcgran.Material(density=2500, friction=0.4)}
    return hpcgran.Scene(run=hpcgran.Run(duration=0), materials=materials, walls=list(walls), **tables)


def _grains(points: Any, diameter: float = _DIAMETER, **keys: Any) -> hpcgran.Grains:
    return hpcgran.Grains(material="m", diameter=diameter, positions=points, **keys)


def dense(count: int, folder: Path) -> hpcgran.Scene:
    """Return a scene of nearly touching spheres on a floor, periodic in x and y."""
    points, side = _lattice(count, 1.001 * _DIAMETER)
    return _scene(grains=[_grains(points)], domain={"periodic": dict.fromkeys("xy", (0, side))})


def dilute(count: int, folder: Path) -> hpcgran.Scene:
    """Return a scene of widely spaced spheres with random velocities."""
    points = _lattice(count, 4 * _DIAMETER)[0]
    return _scene(grains=[_grains(points, velocities=np.random.default_rng(1).normal(size=points.shape) * 0.2)])


def sizes_100_to_1(count: int, folder: Path) -> hpcgran.Scene:
    """Return a scene of a dense bed under a few boulders of 100 times its grains' diameter."""
    boulders = _lattice(max(count // 10_000, 10), 101 * _DIAMETER, layers=1)[0][: max(count // 10_000, 1)] + (
        0,
        0,
        11 * _DIAMETER,
    )
    return _scene(grains=[_grains(_lattice(count, 1.001 * _DIAMETER)[0]), _grains(boulders, 100 * _DIAMETER)])


def on_a_mesh(count: int, folder: Path) -> hpcgran.Scene:
    """Return a scene of a dense bed on a corrugated mesh of half as many triangles, which is written into `folder`."""
    points, side = _lattice(count, 1.001 * _DIAMETER)
    x, y = np.meshgrid(*[np.linspace(-side, 2 * side, 2 + int(count**0.5 / 2))] * 2)
    write_obj(folder / "floor.obj", Surface.of_grid(np.dstack([x, y, -0.05 * _DIAMETER * (1 + np.sin(x / _DIAMETER))])))
    return _scene([hpcgran.Mesh(file=folder / "floor.obj", material="m")], grains=[_grains(points)])


def hulls(count: int, folder: Path) -> hpcgran.Scene:
    """Return a scene of three layers of convex hulls."""
    return _scene(grains=[_grains(_lattice(count, 1.6 * _DIAMETER, layers=3)[0], shape=SHAPES["hulls"])])


def chain(count: int, folder: Path) -> hpcgran.Scene:
    """Return a scene of a chain of named spheres with spherical joints, attached to the world at one end."""
    shape, names = hpcgran.Sphere(diameter=_DIAMETER), ["world", *map(str, range(count))]
    bodies = [
        hpcgran.Body(name=str(k), shape=shape, material="m", position=(2 * _DIAMETER * k, 0, 1)) for k in range(count)
    ]
    joints = [
        hpcgran.Joint(type="spherical", bodies=(names[k + 1], names[k]), point=((2 * k - 1) * _DIAMETER, 0, 1))
        for k in range(count)
    ]
    return _scene(bodies=bodies, joints=joints)


SCENES = {dense: 10**6, dilute: 10**6, sizes_100_to_1: 10**6, on_a_mesh: 10**6, hulls: 10**5, chain: 10**5}
"""The functions that build each kind of scene, and the most bodies to give each."""


class _Timing(NamedTuple):
    """The time that an action took, in s."""

    wall: float
    user: float
    """The user CPU time, by which growth is judged. System time for fresh pages depends on what ran before."""


def _user() -> float:
    return sum(resource.getrusage(who).ru_utime for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def _seconds(action: Callable[..., Any], *arguments: Any, per: int = 1, **keys: Any) -> tuple[_Timing, Any]:
    """Call `action`, and return its time divided by `per`, and its result."""
    wall, user, result = time.perf_counter(), _user(), action(*arguments, **keys)
    return _Timing((time.perf_counter() - wall) / per, (_user() - user) / per), result


def _report(name: str, figures: dict[str, list[_Timing]]) -> None:
    """Print a row of times for each figure, and check how the cost for each body grows from 1,000 bodies up."""
    for what, seconds in figures.items():
        print(f"  {name:15} {what:9}" + "".join(f"{1e3 * each.wall:11.2f}" for each in seconds) + " ms", flush=True)
    growth = [
        later.user / (earlier.user or earlier.wall) / (many / few)
        for seconds in figures.values()
        for (few, earlier), (many, later) in itertools.pairwise(zip(COUNTS[1:], seconds[1:], strict=False))
    ]
    target(f"{name}: largest growth in cost for each body between sizes", max(growth), high=2)


def features(bed: Bed) -> None:
    """Time the start, a step and a frame through Python. The columns are 10, 1,000, 100,000 and a million bodies."""
    for make, most in SCENES.items():
        figures: dict[str, list[_Timing]] = {"start": [], "step": [], "frame": []}
        for count in (1_000, *(count for count in COUNTS if count <= most)):  # The first loads the compiled code.
            with ours.scratch() as folder:
                start, simulation = _seconds(hpcgran.Simulation, make(count, folder))
            simulation.run(steps=2)
            steps = 200 if count == 10 else 10
            step = _seconds(simulation.run, steps=steps, per=steps)[0]
            frame = _seconds(list, (len(simulation.frame()) for _ in range(steps)), per=steps)[0]
            for seconds, each in zip(figures.values(), (start, step, frame), strict=True):
                seconds.append(each)
        _report(make.__name__, {what: seconds[1:] for what, seconds in figures.items()})
        target(f"{make.__name__}: microseconds for a step of ten bodies", 1e6 * figures["step"][1].wall, high=200)


def _command(*arguments: object) -> _Timing:
    return _seconds(subprocess.run, ours.command(*arguments), check=True, stdout=subprocess.DEVNULL)[0]


def commands(bed: Bed) -> None:
    """Time whole commands on two steps of the dense bed. The columns are 10, 1,000, 100,000 and a million bodies."""
    target("seconds for --help", min(_command("--help").wall for _ in range(3)), high=0.3)
    figures: dict[str, list[_Timing]] = {}
    for count in (10, *COUNTS):
        with ours.scratch() as folder:
            scene, out = dense(count, folder), folder / "out"
            np.savetxt(folder / "bed.csv", scene.grains[0].positions, "%.8f", ",", header="x,y,z", comments="")
            scene.grains, scene.run.duration = (
                [hpcgran.Grains(material="m", diameter=_DIAMETER, file=folder / "bed.csv")],
                0.003,
            )
            (folder / "scene.toml").write_text(scene.to_toml())
            lines = {
                "check": [folder / "scene.toml"],
                "run": [folder / "scene.toml", "-o", out],
                "resume": [out, "--set", "run.duration=0.006"],
                "analyze": [out],
                "export": [out, "--format", "lammps", "-o", folder / "bed.data"],
                "render": [out, "-o", folder / "bed.png"],
            }
            for name, arguments in lines.items():
                figures.setdefault(name, []).append(_command(name, *arguments))
    _report("dense", {what: seconds[1:] for what, seconds in figures.items()})

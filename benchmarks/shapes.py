"""Benchmarks of shaped grains and of mesh walls."""

from pathlib import Path
from typing import Any

import numpy as np

import hpcgran
from hpcgran.geometry.surfaces import Surface

from . import rigid
from .beds import WORK, Bed
from .measures import target
from .ours import interleaved_costs, scratch

_COUNT, _DIAMETER, _SIDE, _DT, _STEPS = 10_000, 0.05, 1.2, 0.0025, 160
"""A heap's number of grains, their diameter and the block's side in m, the time step in s, and the number of steps."""
_POINTS = np.random.default_rng(4).normal(size=(14, 3))
SHAPES = {
    "boxes": hpcgran.Box(size=(1.0, 0.8, 0.6)),
    "hulls": hpcgran.Hull(points=_POINTS / np.linalg.norm(_POINTS, axis=1)[:, None] * (1.0, 0.8, 0.6)),
}


def heap(name: str) -> hpcgran.Scene:
    """Return a scene of a poured block of `SHAPES[name]`, about 16 deep, whose side walls have just been removed."""

    def scene(walls: list[Any], **grains: Any) -> hpcgran.Scene:
        table = hpcgran.Grains(material="stone", shape=SHAPES[name], diameter=_DIAMETER, **grains)
        planes = [hpcgran.Plane(point=point, normal=normal, material="stone") for point, normal in walls]
        materials = {"stone": hpcgran.Material(density=2650, friction=0.5)}
        return hpcgran.Scene(run=hpcgran.Run(duration=1, dt=_DT), materials=materials, walls=planes, grains=[table])

    path, floor = WORK / f"heap-{name}.npy", ((0, 0, 0), (0, 0, 1))
    if not path.exists():
        sides = [(tuple(-_SIDE / 2 * way), tuple(way)) for way in np.vstack([np.eye(3)[:2], -np.eye(3)[:2]])]
        frame = hpcgran.Simulation(scene([floor, *sides], count=_COUNT, fill="wall0")).frame()
        WORK.mkdir(exist_ok=True)
        np.save(path, np.hstack([frame.position, frame.orientation]))
    poses = np.load(path)
    return scene([floor], positions=poses[:, :3], orientations=poses[:, 3:])


def heaps(bed: Bed) -> None:
    """Let 10,000 boxes, then 10,000 hulls, slump, against Chrono with the same time step and its default 50 sweeps."""
    for name in SHAPES:
        own, first = rigid.ours(scene := heap(name), _STEPS)
        outcomes = {"hpcgran": own, "Chrono": rigid.chrono(scene, first, _STEPS, _DT, 50, warm=True)}
        depths = {code: rigid.overlap(scene, first, outcome.poses) for code, outcome in outcomes.items()}
        for code, (seconds, _) in outcomes.items():
            print(
                f"  {name}, {code:8} {1e3 * seconds:7.1f} ms a step   mean {depths[code][0]:.4f} %   worst "
                f"{depths[code][1]:.2f} %"
            )
        target(f"{name}: times faster than Chrono", outcomes["Chrono"].seconds / own.seconds, low=5)
        target(f"{name}: mean overlap / Chrono's", depths["hpcgran"][0] / depths["Chrono"][0], high=1)


def write_obj(path: Path, surface: Surface) -> None:
    """Write a triangulated surface as a Wavefront OBJ file."""
    with path.open("w") as file:
        np.savetxt(file, surface.points, "v %.9f %.9f %.9f")
        np.savetxt(file, surface.triangles + 1, "f %d %d %d")


def meshed(bed: Bed, folder: Path, triangles: int = 100_000) -> hpcgran.Scene:
    """Return the bed's scene with its vessel as a mesh of nearly square facets, which is written into `folder`."""
    profile, scene = np.array(bed.profile), bed.scene(3.0)
    lengths = np.linalg.norm(np.diff(profile, axis=0), axis=1)
    sides = round((triangles * np.pi * profile[0, 0] / lengths.sum()) ** 0.5)
    counts = np.ceil(lengths / lengths.sum() * triangles / 2 / sides).astype(int)
    rings = [np.linspace(a, b, n, endpoint=False) for a, b, n in zip(profile, profile[1:], counts, strict=False)]
    write_obj(folder / "vessel.obj", Surface.revolved(np.vstack([*rings, profile[-1]]), sides))
    scene.walls = [hpcgran.Mesh(name="vessel", file=folder / "vessel.obj", material="graphite")]
    return scene


def mesh(bed: Bed) -> None:
    """Compare the cost of draining the standard bed from its revolved vessel and from a mesh of 100,000 triangles."""
    with scratch() as folder:
        simulations = [hpcgran.Simulation(each) for each in (bed.scene(3.0), meshed(bed, folder))]
    for simulation in simulations:
        simulation.run(0.1)
    seconds = interleaved_costs(simulations, 3.0)
    left = [len(each.frame()) for each in simulations]
    print(f"  revolved {seconds[0]:.2f} s/s, mesh {seconds[1]:.2f} s/s; {left[0]:,} and {left[1]:,} grains are left")
    target("cost with the mesh / cost with the revolved wall", seconds[1] / seconds[0], high=1.3)

"""Small scenes, and ways to run them."""

import math
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np

from hpcgran import Body, Box, Grains, Material, Plane, Revolved, Run, Scene, Simulation

ROOT = Path(__file__).parents[1]
D, R, G, DENSITY = 0.06, 0.03, 9.81, 1760
STEP = 1 / 300
"""The default time step of these pebbles."""
MASS = DENSITY * math.pi / 6 * D**3
FLOOR = Plane(name="floor", point=(0, 0, 0), normal=(0, 0, 1), material="wall")
CROWDED = {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
YIELDING = {"MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1", "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "1"}
"""With these, an MPICH rank that waits gives up its core at once, instead of spinning while its peer has none."""
FIELDS = ("id", "tag", "passes", "position", "orientation", "velocity", "angular_velocity")


def revolved(*profile, name="vessel", **keys):
    return Revolved(name=name, profile=list(profile), material="wall", **keys)


def spheres(positions, velocities=None, diameter=D, material="grain", **keys):
    return Grains(material=material, diameter=diameter, positions=positions, velocities=velocities, **keys)


def poured(count, diameter=D, fill="vessel"):
    return Grains(material="grain", diameter=diameter, count=count, fill=fill)


def body(name, position, shape=None, material="grain", **keys):
    """`shape` may be a box's size."""
    shape = Box(size=shape) if isinstance(shape, tuple) else shape
    return Body(name=name, position=position, shape=shape, material=material, **keys)


def turn(angle, axis):
    return (math.cos(angle / 2), *(math.sin(angle / 2) * np.divide(axis, np.linalg.norm(axis))).tolist())


def one(kind, shape, position, velocity=(0, 0, 0), spin=(0, 0, 0), orientation=(1, 0, 0, 0), material="grain"):
    """The keys of a scene with one "grain" or one named "body", which must move alike."""
    shape = Box(size=shape) if isinstance(shape, tuple) else shape
    if kind == "body":
        return {
            "bodies": [
                body("a", position, shape, material, velocity=velocity, angular_velocity=spin, orientation=orientation)
            ]
        }
    rows = {
        "positions": [position],
        "velocities": [velocity],
        "angular_velocities": [spin],
        "orientations": [orientation],
    }
    round_ = shape.type == "sphere"
    return {
        "grains": [
            Grains(material=material, **rows, **{"diameter": 2 * shape.half_width} if round_ else {"shape": shape})
        ]
    }


def write_obj(path, points, triangles):
    lines = [f"v {x!r} {y!r} {z!r}" for x, y, z in np.asarray(points, float).tolist()]
    path.write_text("\n".join(lines + [f"f {a} {b} {c}" for a, b, c in np.add(triangles, 1).tolist()]) + "\n")
    return path


def scene(
    *tables_of_grains,
    grains=(),
    law=None,
    walls=(FLOOR,),
    friction=0.5,
    wall_friction=None,
    duration=1.0,
    dt=None,
    gravity=(0, 0, -G),
    **tables,
):
    materials = {
        "grain": Material(density=DENSITY, friction=friction, **law or {}),
        "heavy": Material(density=1000 * DENSITY, friction=friction),
        "wall": Material(density=DENSITY, friction=friction if wall_friction is None else wall_friction, **law or {}),
    }
    run = Run(duration=duration, dt=dt, gravity=gravity)
    return Scene(run=run, materials=materials, walls=list(walls), grains=[*tables_of_grains, *grains], **tables)


def hopper(count=300, scale=1.0, **keys):
    """Drains through a cone into a tube 8 diameters wide."""
    profile = np.array([(0.42, 0.9), (0.42, 0.1), (0.24, 0), (0.24, -0.2)]) * scale
    keys = {"outlets": [{"name": "chute", "below": -0.2 * scale}], "gravity": (0, 0, -G * scale)} | keys
    return scene(poured(count, D * scale), walls=[revolved(*profile.tolist())], **keys)


def block(shape, spacing=D, jitter=0.0, seed=0):
    """Centres on a cubic lattice, standing on z = 0."""
    points = (np.indices(shape).reshape(3, -1).T + 0.5) * spacing
    return points + np.random.default_rng(seed).uniform(-jitter, jitter, points.shape)


def nested_stack(width, layers, velocity=(0, 0, 0)):
    """Square layers, each in the hollows of the last, on a smooth periodic floor. It cannot buckle."""
    pitch, (x, y, z) = 1.1 * D, np.indices((width, width, layers)).reshape(3, -1)
    points = np.stack(
        [(x + z % 2 / 2) * pitch, (y + z % 2 / 2) * pitch, R + z * math.sqrt(D**2 - pitch**2 / 2)], axis=1
    )
    periodic = dict.fromkeys("xy", (0, width * pitch))
    return scene(spheres(points, [velocity] * len(points)), wall_friction=0, domain={"periodic": periodic})


def gas(shape=(5, 5, 5), seed=0, speed=0.5, **keys):
    """Two sizes of spinning spheres about to collide, with no walls or gravity."""
    random = np.random.default_rng(seed)
    points = block(shape, 1.02 * D, 0.009 * D, seed)
    velocity, spin = random.normal(size=(2, *points.shape)) * speed
    large = random.random(len(points)) < 0.8
    tables = [
        spheres(points[chosen], velocity[chosen], diameter, angular_velocities=spin[chosen] / R)
        for chosen, diameter in ((large, D), (~large, 0.9 * D))
    ]
    return scene(*tables, walls=(), gravity=(0, 0, 0), **keys)


def follow(simulation, duration=None, frames=False, **keys):
    """Run, and return the log of those steps; with `frames`, each step's bodies too."""
    if isinstance(simulation, Scene):
        simulation = Simulation(simulation)
    rows = []

    def note(_):
        frame = simulation.frame() if frames else None
        rows.append(simulation.last | {name: getattr(frame, name) for name in FIELDS if frames})

    simulation.run(duration, callback=note, **keys)
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def final(source, **keys):
    simulation = Simulation(source, **keys)
    simulation.run()
    return simulation.frame()


def assert_same_bits(a, b):
    assert a.time == b.time
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name), err_msg=name)


def command(*arguments, ranks=1, **keys):
    """The command line, as a user would start it."""
    return python("-m", "hpcgran", *arguments, ranks=ranks, **keys)


def pytest_on(ranks, *arguments, **keys):
    """Run other tests in a job of their own, and require that they pass on every rank."""
    options = ["-q", "-x", "-s", "--tb=short", "-p", "no:cacheprovider"]
    result = python("-m", "pytest", *options, *arguments, ranks=ranks, cwd=ROOT, **{"timeout": 900} | keys)
    assert result.returncode == 0, result.stderr[:3000] or result.stdout[-3000:]
    assert result.stdout.count(" passed") == ranks


def python(*arguments, ranks=1, env=None, timeout=300, **keys):
    launcher = ["mpiexec", "-n", str(ranks)] if ranks > 1 else []
    line = [*launcher, sys.executable, *map(str, arguments)]
    yielding = YIELDING if ranks > len(os.sched_getaffinity(0)) else {}
    environment = os.environ | CROWDED | yielding | (env or {})
    result = subprocess.run(line, capture_output=True, text=True, env=environment, timeout=timeout, **keys)
    remarks = (
        r"(?s:-{74}\nprterun detected.*?-{74}\n)|(\[warn\] Epoll|\[\S+\] PMIX ERROR).*\n"  # of Open MPI's launcher
    )
    result.stderr = re.sub(remarks, "", result.stderr)
    return result

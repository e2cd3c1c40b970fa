"""Small whole scenes on the GPU, against the CPU. test_gpu.py runs them in the simulator, or on a card.

Between them they launch every kernel, and each launch's argument types are noted for the compile check.
"""

import os
import pickle
from pathlib import Path

import cupy
import numpy as np
import pytest
from mpi4py import MPI
from scenes import (
    FLOOR,
    STEP,
    D,
    G,
    R,
    assert_same_bits,
    body,
    follow,
    gas,
    poured,
    revolved,
    scene,
    spheres,
    turn,
    write_obj,
)
from scipy import sparse

from hpcgran import Box, Capsule, Cylinder, Grains, Hull, Mesh, Motion, Simulation, Solver, open_run, render
from hpcgran.backend import Cpu, Sets, gpu, gpu_schedule
from hpcgran.backend.gpu_loops import flatten
from hpcgran.circulation.clearance import Obstacles
from hpcgran.collision.wall_tables import tabulate_walls
from hpcgran.filling.enclosure import Enclosure
from hpcgran.filling.random_addition import RandomAddition
from hpcgran.geometry.surfaces import Surface
from hpcgran.grains.table import GrainTable
from hpcgran.solver.matrix import MatrixProblem
from hpcgran.solver.methods import solve
from hpcgran.solver.rolling_matrix import RollingProblem
from hpcgran.solver.stopping import StoppingRule

RANKS = MPI.COMM_WORLD.size
alone = pytest.mark.skipif(RANKS > 1, reason="one rank is enough")
LAUNCHED = set()


def noting(launch, modules=("",)):
    def noted(self, kernel, items, *arguments):
        runs = (items.schedule.runs,) if isinstance(items, Sets) and items.schedule else ()
        mode = "runs" if runs else "sets" if isinstance(items, Sets) else "team" if kernel.team else "items"
        if any(each in f"{kernel.function.__module__}.{kernel.name}" for each in modules):
            LAUNCHED.add((kernel.function.__module__, kernel.name, mode, flatten(arguments + runs, [])))
        return launch(self, kernel, items, *arguments)

    return noted


@pytest.fixture(scope="module", autouse=True)
def launches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gpu.Gpu, "launch", noting(gpu.Gpu.launch))
        yield
    if (path := os.environ.get("LAUNCHES")) and MPI.COMM_WORLD.rank == 0:
        Path(path).write_bytes(pickle.dumps((LAUNCHED, cupy.arrays.CALLS)))


def both(source, steps, prepare=lambda simulation: None):
    logs = []
    for device in ("cpu", "gpu"):
        simulation = Simulation(source, device=device)
        assert simulation.summary["device"] == device
        prepare(simulation)
        logs.append(follow(simulation, steps=steps, frames=True))
    return logs


def assert_agree(cpu, gpu, speed):
    for name in cpu:
        if name in ("id", "bodies", "contacts", "substeps") or name.startswith("outlet"):
            np.testing.assert_array_equal(gpu[name], cpu[name], err_msg=name)
        elif name.startswith(("wall", "energy")):
            np.testing.assert_allclose(gpu[name], cpu[name], rtol=1e-3, atol=100 * speed, err_msg=name)
    for name, scale in (("velocity", 1), ("position", 0.01), ("angular_velocity", 1 / R), ("orientation", 0.01 / R)):
        np.testing.assert_allclose(gpu[name], cpu[name], rtol=0, atol=speed * scale, err_msg=name)


def small_bin(**keys):
    """Two stacks in a cup, a sphere that slides, and one that leaves."""
    stacks = [(x, 0, R + k * D) for x in (-0.3 + R, 0.3 - R) for k in range(3)]
    moving = spheres([(0, 0.1, R), (0.5, 0, -0.049)], [(1, 0, 0), (0, 0, -1)], diameter=D)
    walls = [revolved((0.3, 1), (0.3, 0), (0, 0), holes=[{"centre": (0, 0.14), "radius": 0.01}])]
    return scene(spheres(stacks), moving, walls=walls, outlets=[{"name": "pit", "below": -0.05}], **keys)


def test_stacks_walls_and_an_outlet_under_default_settings():
    cpu, gpu = both(small_bin(), steps=2)
    assert gpu["outlet.pit.count"][-1] == 1
    assert gpu["velocity"][-1, 6, 0] == pytest.approx(1 - 0.5 * G * 2 * STEP, rel=1e-4)
    assert_agree(cpu, gpu, speed=1e-4)


@pytest.mark.parametrize("method", ["auto", pytest.param("pgj", marks=alone), pytest.param("apgd", marks=alone)])
def test_a_periodic_gas_solved_to_convergence(method):
    settings = {"friction_law": "convex", "residual": 1e-5, "method": method, "omega": 0.7 if method == "pgj" else None}
    domain = {"periodic": {"x": (0, 5.1 * D)}, "ranks": (RANKS, 1, 1)}
    cpu, gpu = both(gas((5, 2, 1), speed=0.4, dt=0.002, solver=settings, domain=domain), steps=2)
    assert gpu["contacts"][0] > 4
    assert_agree(cpu, gpu, speed=2e-4)


def test_an_impact_is_taken_again_and_migrates():
    """A fast sphere hits a row that was out of range, so the step is withdrawn and lists are renewed."""
    row = spheres([(k * 1.1 * D, 0, R) for k in range(6)])
    source = scene(row, friction=0, dt=0.004, solver={"post_stabilisation": True})
    cpu, gpu = both(source, steps=2, prepare=lambda simulation: simulation.set_velocity([0], (12, 0, 0)))
    assert gpu["velocity"][-1, 3, 0] > 1
    assert_agree(cpu, gpu, speed=1e-3)


def test_a_moving_wall_a_fluid_and_grains_that_come_and_go():
    floor = FLOOR.model_copy(update={"motion": Motion(z="t / 10", angle="t"), "point": (0, 0, -0.2)})
    inlet = {"name": "top", "centre": (2, 0, 1), "radius": 0, "rate": 1000, "material": "grain", "diameter": D}
    outlet = {"below": 0, "radius": 0.2, "rate": 1000, "return_to": "top"}
    grains, fluid = spheres([(0, 0, R), (1, 0, R - 0.2)]), {"density": 500, "drag": 0.1}
    cpu, gpu = both(scene(grains, walls=[floor], inlets=[inlet], outlets=[outlet], fluid=fluid, dt=0.004), steps=2)
    assert gpu["passes"][-1].tolist() == [1, 0, 0, 0]
    assert_agree(cpu, gpu, speed=1e-4)


def on_a_mesh(folder, **keys):
    """A sphere that bounces on the floor of a moving box, one in its corner, and one on its rim."""
    file = write_obj(folder / "box.obj", *Surface.revolved([(0, 0), (1, 0), (1, 1)], 4))
    balls = spheres([(0.3, 0, R + 0.002), (1 - 1.5 * R, 0, R), (0.5, 0.5, 1 + R)], [(1, 0, -1), (1, 0, 0), (0, 0, 0)])
    wall = Mesh(name="box", file=file, material="wall", motion=Motion(angle="t / 10"))
    return scene(balls, walls=[wall], law={"restitution": 0.5}, dt=0.004, **keys)


def test_spheres_rebound_from_a_mesh(tmp_path, folder):
    cpu, gpu = both(on_a_mesh(tmp_path), steps=2)
    assert gpu["velocity"][-1, 0, 2] > 0.3
    assert_agree(cpu, gpu, speed=1e-3)
    Simulation(on_a_mesh(tmp_path), folder, device="gpu").run(steps=1)
    assert open_run(folder).wall_loads("box")[1][:, 2].sum() < -G * 0.1


@pytest.mark.parametrize("method", ["auto", pytest.param("spg", marks=alone)])
def test_shapes_under_every_law(tmp_path, method):
    """A cylinder on a box on a mesh, a hull on a capsule, and a sphere with a push."""
    stone = Hull(points=[(x, y, z) for x in (-R, R) for y in (-R, 1.1 * R) for z in (-R, R)])
    shapes = Box(size=(D, D, D)), Cylinder(radius=R, length=D), Capsule(radius=R, length=D), stone, None
    places = (0.2, 0.1, R), (0.21, 0.1, 3 * R - 1e-6), (-0.3, 0.1, R), (-0.3, 0.1, 3 * R), (0.5, 0.2, R)
    turns = [turn(angle, (1, 0, 0)) for angle in (0, 0, np.pi / 2, 0, 0)]
    rows = zip(shapes, places, turns, strict=True)
    grains = [
        Grains(material="grain", shape=a, diameter=None if a else D, positions=[b], orientations=[c])
        for a, b, c in rows
    ]
    law = {"rolling_friction": 0.1, "spinning_friction": 0.1, "cohesion": 0.5, "yield_force": 50.0, "restitution": 0.2}
    source = scene(*grains, walls=on_a_mesh(tmp_path).walls, law=law, dt=0.004, solver={"method": method, "sweeps": 60})
    cpu, gpu = both(
        source, steps=2, prepare=lambda simulation: simulation.apply(lambda frame: 0 * frame.position + 0.1)
    )
    assert gpu["wall.box.force"][-1, 2] < -10
    assert_agree(cpu, gpu, speed=3e-3)


def test_a_large_sphere_on_small_ones():
    small = spheres([(R * np.cos(angle) * 2, R * np.sin(angle) * 2, R) for angle in np.arange(3) * 2 * np.pi / 3])
    large = spheres([(0, 0, R + np.sqrt((11 * R) ** 2 - D**2))], diameter=10 * D)
    cpu, gpu = both(scene(small, large, solver={"sweeps": 12}), steps=2)
    assert gpu["wall.floor.force"][-1, 2] < -1000
    assert_agree(cpu, gpu, speed=3e-3)


def mechanism_in_grains(shape=None):
    """A hinged flap with a motor lies on two grains, beside a body on a path."""
    grains = Grains(
        material="grain", shape=shape, diameter=None if shape else D, positions=[(0.2, y, R) for y in (-0.05, 0.05)]
    )
    bodies = [
        body("flap", (0.15, 0, D + 0.005), (0.3, 0.2, 0.01)),
        body("cart", (2, 0, 1), (0.1,) * 3, motion={"x": "t"}),
    ]
    hinge = {
        "type": "revolute",
        "bodies": ["flap", "world"],
        "point": (0, 0, D),
        "axis": (0, 1, 0),
        "motor": {"torque": 1},
    }
    return scene(
        grains, bodies=bodies, joints=[hinge], forces=[{"body": "flap", "force": (0, 0, -1)}], dt=0.004, friction=0
    )


@pytest.mark.parametrize("shape", [None, Box(size=(D, D, D))], ids=["spheres", "boxes"])
def test_a_multibody_system_presses_on_grains(shape, folder):
    cpu, gpu = both(mechanism_in_grains(shape), steps=2)
    assert gpu["body.flap.force"][-1, 2] > 10
    assert_agree(cpu, gpu, speed=2e-3)
    Simulation(mechanism_in_grains(shape).changed("output.contacts=true"), folder, device="gpu").run(steps=1)
    resumed = Simulation.resume(folder, device="gpu")
    resumed.run(steps=1)
    np.testing.assert_array_equal(resumed.frame().velocity, gpu["velocity"][-1])


def test_merged_sets_give_the_bits_of_sets_in_turn(monkeypatch):
    source, frames = gas((4, 2, 2), solver={"method": "pgs", "symmetric": True, "sweeps": 2}), []
    for small in (gpu_schedule.MAX_MERGED_ITEMS, 1, None):
        if small is None:
            monkeypatch.setattr(gpu.Gpu, "schedule", lambda *_: None)
        monkeypatch.setattr(gpu_schedule, "MAX_MERGED_ITEMS", small)
        simulation = Simulation(source, device="gpu")
        simulation.run(steps=1)
        frames.append(simulation.frame())
        assert np.abs(simulation.contacts().force).max() > 1
    assert_same_bits(frames[0], frames[2])
    assert_same_bits(frames[1], frames[2])


@alone
def test_overlap_at_the_start_is_projected_away():
    cpu, gpu = both(scene(spheres([(0, 0, 0.99 * R), (0, 0, 2.97 * R)])), steps=1)
    assert_agree(cpu, gpu, speed=1e-3)


@alone
def test_one_step_in_double_precision():
    source = small_bin(solver={"precision": "double", "method": "pgs", "symmetric": True, "residual": 1e-9})
    assert_agree(*both(source, steps=1), speed=1e-7)


def test_a_checkpoint_resumes_on_either_device_and_reruns_repeat(folder):
    source = small_bin(solver={"sweeps": 6})
    whole = Simulation(source, device="gpu")
    whole.run(steps=2)
    Simulation(source, folder, device="gpu").run(steps=1)
    resumed = Simulation.resume(folder, device="gpu")
    resumed.run(steps=1)
    assert_same_bits(resumed.frame(), whole.frame())
    for device in ("cpu", "gpu"):
        before, resumed = resumed.frame(), Simulation.resume(folder, device=device)
        assert_same_bits(resumed.frame(), before)
        resumed.run(steps=1)
        assert resumed.last["wall.vessel.force"][2] == pytest.approx(-before.mass.sum() * G, rel=0.1)


@pytest.mark.skipif(RANKS == 1 or cupy.__version__ != "stand-in", reason="needs ranks, and MPI that takes any buffer")
def test_device_buffers_give_the_bits_of_pinned_ones(monkeypatch):
    frames = []
    for direct in (False, True):
        monkeypatch.setattr("hpcgran_decomposition.World.is_cuda_aware", lambda self, direct=direct: direct)
        simulation = Simulation(gas((6, 2, 1), solver={"sweeps": 2}), device="gpu")
        assert ("device buffers" in simulation.device_reason) == direct
        simulation.run(steps=1)
        frames.append(simulation.frame())
    assert_same_bits(*frames)


@pytest.mark.skipif(cupy.__version__ == "stand-in", reason="a pour takes the simulator too long")
def test_the_same_pour_twice_gives_the_same_bits():
    source = scene(poured(20_000), walls=[FLOOR, revolved((0.9, 0), (0.9, 3))])
    assert_same_bits(*(Simulation(source, device="gpu").frame() for _ in range(2)))


@alone
def test_colours_never_repeat_at_a_body():
    random = np.random.default_rng(1)
    first = np.r_[random.integers(0, 30, 60), np.zeros(70)].astype(np.int32)  # body 0 needs a second window
    second = (first + random.integers(1, 30, len(first))).astype(np.int32) % 30
    colours = gpu.Gpu().colour(cupy.asarray(first), cupy.asarray(second), 30).get()
    assert colours.min() >= 0
    assert len({*zip(first, colours, strict=True), *zip(second, colours, strict=True)}) == 2 * len(first)


@alone
def test_kernels_that_run_on_the_host(monkeypatch, folder, tmp_path):
    """Those of set-up, files, pictures, named bodies and matrix problems must compile for a GPU all the same."""
    monkeypatch.setattr(Cpu, "launch", noting(Cpu.launch))
    monkeypatch.setattr(Cpu.__init__, "__defaults__", (False,))  # one item at a time, as on a GPU
    problem = MatrixProblem(sparse.csr_array(np.eye(3)), np.array([-1.0, 0, 0]), np.ones(1), onto_cone=False)
    for method in ("pgj", "pgs"):
        solve(problem, Solver(method=method), StoppingRule(1, 0))
    np.testing.assert_allclose(problem.solution()[0], (1, 0, 0), atol=1e-12)
    problem = RollingProblem(
        sparse.csr_array(np.eye(5)), np.array([-1.0, 0, 0, 1, 0]), np.ones(1), np.ones(1) / 2, False
    )
    solve(problem, Solver(method="pgs"), StoppingRule(1, 0))
    np.testing.assert_allclose(problem.solution()[0], (1, 0, 0, -0.5, 0), atol=1e-12)
    assert (
        Obstacles(tabulate_walls(source := on_a_mesh(tmp_path))).overlaps(np.array([(0.3, 0, 0.9 * R)]), np.full(1, R))[
            2
        ]
        < 0
    )
    assert Enclosure(tabulate_walls(source), 0, [False, False]).contains(
        np.array([(0, 0.1, 0.5), (0, 2, 0.5)])
    ).tolist() == [1, 0]
    cubes = scene(Grains(material="grain", shape=Box(size=(D, D, D)), positions=[(0, 0, 1)]))
    assert RandomAddition(cubes, GrainTable.of([0], 0, 0, 0, R, 1), np.random.default_rng(0)).required_volume() > D**3
    monkeypatch.undo()
    monkeypatch.setattr(
        Cpu,
        "launch",
        noting(
            Cpu.launch,
            (
                "pictures",
                "checkpoints",
                "clearance",
                "trees",
                ".named_bodies.",
                "multibody.detection",
                "applied_loads",
                ".islands.",
                ".island_kernels.",
                ".apply_to_body",
                "motion_limits",
                "multibody.work",
            ),
        ),
    )
    sunk = {"type": "plane", "point": (0, 0, 0.9501), "normal": (0, 0, 1), "material": "wall"}
    slider = {"type": "prismatic", "bodies": ["slider", "guide"], "point": (0, 0, 1), "axis": (1, 0, 0)}
    parts = [body(name, (x, 0, 1), (0.1,) * 3) for name, x in (("guide", 0), ("slider", 0.2))]
    Simulation(scene(bodies=parts, joints=[slider], walls=[sunk]), device="cpu").run(steps=1)
    Simulation(mechanism_in_grains(), folder, device="cpu").run(steps=1)
    render(folder, folder / "a.png", size=100)

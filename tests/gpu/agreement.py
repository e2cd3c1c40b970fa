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
from scenes import FLOOR, D, G, R, assert_same_bits, block, follow, gas, poured, revolved, scene, spheres
from scipy import sparse

from hpcgran import Motion, Simulation, Solver, render
from hpcgran.backend import Cpu, Sets, gpu, gpu_schedule
from hpcgran.backend.gpu_loops import flatten
from hpcgran.collision.wall_tables import tabulate
from hpcgran.engine.clearance import touching_walls
from hpcgran.solver.matrix import MatrixProblem
from hpcgran.solver.methods import solve
from hpcgran.solver.stopping import Stop

RANKS = MPI.COMM_WORLD.size
alone = pytest.mark.skipif(RANKS > 1, reason="one rank is enough")
LAUNCHED = set()


def noting(launch):
    def noted(self, kernel, items, *arguments):
        runs = (items.schedule.runs,) if isinstance(items, Sets) and items.schedule else ()
        mode = "runs" if runs else "sets" if isinstance(items, Sets) else "team" if kernel.team else "items"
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
    walls = [revolved((0.3, 1), (0.3, 0), (0, 0))]
    return scene(spheres(stacks), moving, walls=walls, outlets=[{"name": "pit", "below": -0.05}], **keys)


def test_stacks_walls_and_an_outlet_under_default_settings():
    cpu, gpu = both(small_bin(), steps=2)
    assert gpu["outlet.pit.count"][-1] == 1
    assert gpu["velocity"][-1, 6, 0] == pytest.approx(1 - 0.5 * G * 0.008, rel=1e-4)
    assert_agree(cpu, gpu, speed=1e-4)


@pytest.mark.parametrize("method", ["auto", pytest.param("pgj", marks=alone), pytest.param("apgd", marks=alone)])
def test_a_periodic_gas_solved_to_convergence(method):
    settings = {"friction_law": "convex", "residual": 1e-5, "method": method, "omega": 0.7 if method == "pgj" else None}
    domain = {"periodic": {"x": (0, 5.1 * D)}, "ranks": (RANKS, 1, 1)}
    cpu, gpu = both(gas((5, 2, 1), speed=0.4, dt=0.002, solver=settings, domain=domain), steps=2)
    assert gpu["contacts"][0] > 4
    assert_agree(cpu, gpu, speed=2e-4)


def test_a_knock_is_taken_again_and_migrates():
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


def test_merged_sets_give_the_bits_of_sets_in_turn(monkeypatch):
    source, frames = gas((4, 2, 2), solver={"method": "pgs", "symmetric": True, "sweeps": 2}), []
    for small in (gpu_schedule.SMALL, 1, None):
        if small is None:
            monkeypatch.setattr(gpu.Gpu, "schedule", lambda *_: None)
        monkeypatch.setattr(gpu_schedule, "SMALL", small)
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
        monkeypatch.setattr("hpcgran_decomposition.World.takes_cuda_buffers", lambda self, direct=direct: direct)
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
def test_kernels_that_run_on_the_host(monkeypatch, folder):
    """Those of set-up, files, pictures and matrix problems must compile for a GPU all the same."""
    monkeypatch.setattr(Cpu, "launch", noting(Cpu.launch))
    monkeypatch.setattr(Cpu.__init__, "__defaults__", (False,))  # one item at a time, as on a GPU
    problem = MatrixProblem(sparse.csr_array(np.eye(3)), np.array([-1.0, 0, 0]), np.ones(1), onto_cone=False)
    for method in ("pgj", "pgs"):
        solve(problem, Solver(method=method), Stop(1, 0))
    np.testing.assert_allclose(problem.solution()[0], (1, 0, 0), atol=1e-12)
    assert len(touching_walls(tabulate(Cpu(), [FLOOR], ["wall"]), block((1, 1, 2), 0.9 * D), np.full(2, R))[0]) == 1
    Simulation(scene(spheres([(0, 0, 1)])), folder, device="cpu")
    render(folder, folder / "a.png", size=100)

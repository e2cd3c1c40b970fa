"""Reruns, restarts and output must not change the motion."""

import shutil

import numpy as np
import pytest
from mpi4py import MPI
from scenes import D, assert_same_bits, block, follow, gas, nested_stack, revolved, scene, spheres

from hpcgran import InputError, Simulation, SimulationError, open_run

pytestmark = pytest.mark.mpi

COMM = MPI.COMM_WORLD


def on_root(action):
    COMM.Barrier()
    if COMM.rank == 0:
        action()
    COMM.Barrier()


def draining(**keys):
    return scene(
        spheres(block((6, 6, 8), 1.05 * D, 0.02 * D) - (0.19, 0.19, -0.1)),
        walls=[revolved((0.3, 1), (0.3, 0.09), (0.14, 0))],
        outlets=[{"name": "chute", "below": -0.05}],
        dt=0.004,
        **keys,
    )


def assert_same_results(a, b):
    a, b = open_run(a), open_run(b)
    assert list(a.log) == list(b.log)
    for name in a.log:
        np.testing.assert_array_equal(a.log[name], b.log[name], err_msg=name)
    for one, other in zip(a.frames, b.frames, strict=True):
        assert_same_bits(one, other)


@pytest.mark.parametrize(
    "source",
    [
        draining(duration=0.4, output={"every": 0.02}),
        gas(duration=0.1, dt=0.001, output={"every": 0.005}, domain={"periodic": {"x": (0, 5.1 * D)}}),
    ],
    ids=["draining", "periodic"],
)
def test_a_restart_gives_the_same_bits(source, folder):
    Simulation(source, folder / "whole").run()
    Simulation(source, folder / "parts").run(steps=50)
    Simulation.resume(folder / "parts").run(steps=15)
    Simulation.resume(folder / "parts").run()
    assert_same_results(folder / "whole", folder / "parts")


def test_calls_and_output_do_not_change_the_motion(folder):
    whole = Simulation(draining())
    whole.run(steps=70)
    assert whole.last["outlet.chute.count"] > 0
    written = Simulation(draining(output={"every": 1e-6, "checkpoint_every": 0.05}), folder)
    written.run(steps=70)
    single = Simulation(draining())
    for _ in range(70):
        single.run(steps=1)
    assert_same_bits(whole.frame(), written.frame())
    assert_same_bits(whole.frame(), single.frame())
    assert len(open_run(folder).frames) == 71


def test_a_resting_bed_stays_still_on_other_ranks(folder):
    source = nested_stack(4, 30)
    Simulation(source, folder).run(steps=150)

    def rest(comm):
        log = follow(Simulation.resume(folder, comm=comm), steps=10, frames=True)
        assert log["id"].shape == (10, 480)
        assert np.abs(log["velocity"]).max() < 1e-3
        assert log["residual"][0] < 1e-5, "the forces came through"

    on_root(lambda: rest(MPI.COMM_SELF))
    rest(COMM)


def test_draining_to_nothing(folder):
    few = spheres([(0, 0, 0.1), (0.5, 0, 0.2), (0, 0.5, 0.3)])
    Simulation(
        scene(few, walls=(), duration=0.3, dt=0.004, outlets=[{"below": 0}], output={"every": 0.1}), folder
    ).run()
    Simulation.resume(folder, ["run.duration=0.4"]).run()
    run = open_run(folder)
    assert [len(frame) for frame in run.frames] == [3, 3, 1, 0, 0]
    assert run.log["outlet.outlet0.count"][-1] == 3
    assert run.summary["steps"] == len(run.log["time"]) == 100


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 4
    path.write_bytes(data)


@pytest.mark.parametrize("damage", [flip_a_byte, lambda path: path.write_bytes(path.read_bytes()[:5000])])
def test_a_damaged_checkpoint_is_passed_over(damage, folder, caplog):
    source = draining(duration=0.16, output={"every": 0.02, "checkpoint_every": 0.04})
    Simulation(source, folder / "a").run()
    on_root(lambda: shutil.copytree(folder / "a", folder / "b"))
    checkpoints = sorted((folder / "b/checkpoints").iterdir())
    assert len(checkpoints) == 3
    on_root(lambda: damage(checkpoints[-1]))
    resumed = Simulation.resume(folder / "b")
    assert resumed.step == 30
    assert COMM.rank or "damaged" in caplog.text
    resumed.run()
    assert_same_results(folder / "a", folder / "b")


def test_a_state_that_is_not_finite_keeps_the_last_checkpoint(folder):
    simulation = Simulation(draining(output={"checkpoint_every": 0.02}), folder)

    def poison(simulation):
        bodies = simulation._stepper.system.bodies
        if simulation.step == 12:
            bodies.motion[bodies.id == 5, 0] = np.nan

    with pytest.raises(SimulationError, match=r"t = 0\.048 s.*finite.*last good checkpoint"):
        simulation.run(callback=poison)
    resumed = Simulation.resume(folder)
    assert resumed.step == 10
    resumed.run(steps=5)
    assert np.isfinite(open_run(folder).frames[-1].position).all()


def test_resume_may_change_settings_but_not_bodies(folder):
    Simulation(scene(spheres([(0, 0, 5)]), duration=0.1, dt=0.004), folder).run()
    with pytest.raises(InputError, match="grains cannot change"):
        Simulation.resume(folder, ["grains.0.diameter=0.1"])
    Simulation.resume(folder, ["run.duration=0.2", "run.dt=0.001", "run.gravity=[0, 0, 0]"]).run()
    run = open_run(folder)
    assert (run.summary["steps"], run.frames[-1].time, run.scene.run.duration) == (125, 0.2, 0.2)
    assert run.frames[-1].velocity[0, 2] == pytest.approx(-0.981)


def test_two_jobs_cannot_write_one_folder(folder):
    def intrude(_):
        with pytest.raises(InputError, match="another job"):
            Simulation.resume(folder)

    Simulation(scene(spheres([(0, 0, 5)])), folder).run(steps=1, callback=intrude)
    earlier = Simulation.resume(folder)
    Simulation.resume(folder).run(steps=1)
    with pytest.raises(InputError, match="another job has written"):
        earlier.run(steps=1)
    with pytest.raises(InputError, match="already holds results"):
        Simulation(scene(spheres([(0, 0, 5)])), folder)


def test_a_replay_never_leaves_out_what_a_program_did(folder):
    simulation = Simulation(scene(spheres([(0, 0, 1)])), folder)
    simulation.run(steps=10, callback=lambda _: simulation.step == 5 and simulation.set_velocity(0, (1, 0, 0)))
    assert Simulation.replay(folder, 4).step == 3
    assert Simulation.replay(folder, 11).frame().velocity[0, 0] == 1
    with pytest.raises(InputError, match="a program changed the run after step 0"):
        Simulation.replay(folder, 8)

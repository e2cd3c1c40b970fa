"""Signals, kills, full disks and rival jobs, through the real programs. KILLS=50 kills that many runs."""

import os
import random
import shutil
import signal
import subprocess
import time

import jobs
import pytest
from scenes import ROOT, command, python

from hpcgran import InputError, OutputError, Scene, Simulation, Stopped, open_run
from hpcgran.interruptions import parse_time


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return jobs.write_scene(tmp_path_factory.mktemp("survival") / "core.toml")


def finish(source, folder, ranks):
    """As a batch script does."""
    line = ["resume", folder] if (folder / "summary.json").exists() else ["run", source, "-o", folder]
    result = command(*line, ranks=ranks)
    assert result.returncode == 0, result.stderr
    jobs.assert_as_if_unbroken(folder, jobs.unbroken(source, ranks))
    return result


def flowing(folder):
    return (folder / "frames/000010.vtkhdf").exists


KILLS = range(int(os.environ.get("KILLS", 4)))


@pytest.mark.parametrize("seed", [*KILLS[:2], *(pytest.param(seed, marks=pytest.mark.slow) for seed in KILLS[2:])])
def test_a_killed_run_resumes_to_the_same_bits(source, folder, seed):
    chance, ranks = random.Random(seed), 1 + seed % 2
    whole = jobs.unbroken(source, ranks)
    with jobs.started("run", source, "-o", folder, ranks=ranks) as job:
        if seed % 5 == 0:  # while the folder is being made
            jobs.wait_for(folder.exists, job)
        else:
            jobs.wait_for((folder / f"frames/{chance.randrange(100):06d}.vtkhdf").exists, job)
        everyone = jobs.family(job.pid)
        time.sleep(chance.uniform(0, 0.02))
        if seed % 4 > 1:
            pattern = chance.choice(["frames", "checkpoints"]) + "/*.partial"
            jobs.wait_for(lambda: any(folder.glob(pattern)), job)
        jobs.kill(reversed(everyone))
        assert job.wait() != 0
    if (folder / "summary.json").exists():
        jobs.assert_frames_right(folder, whole)
    finish(source, folder, ranks)


@pytest.mark.parametrize(("ending", "ranks"), [(signal.SIGINT, 1), (signal.SIGUSR1, 2), (signal.SIGTERM, 2)])
def test_a_signal_stops_all_ranks_at_a_checkpoint(source, folder, ending, ranks):
    """SIGUSR1 goes to one rank alone, and the others to the program that the user started."""
    with jobs.started("run", source, "-o", folder, ranks=ranks, launcher=[ROOT / "launch/mpirun"]) as job:
        jobs.wait_for(flowing(folder), job)
        os.kill(jobs.ranks_of(job)[-1] if ending == signal.SIGUSR1 else job.pid, ending)
        assert job.wait(60) == 75
        assert job.stderr.read().count("stopped the run at a checkpoint") == 1
    run = open_run(folder)
    assert run.summary["steps"] == run.log["step"][-1] < 250
    finish(source, folder, ranks)


def test_a_killed_rank_ends_the_job(source, folder):
    with jobs.started("run", source, "-o", folder, ranks=2) as job:
        jobs.wait_for(flowing(folder), job)
        jobs.kill(jobs.ranks_of(job)[-1:])
        assert job.wait(60) not in (0, 75)
    finish(source, folder, 2)


def test_the_wall_time_limit_stops_a_run_before_it(source, folder):
    jobs.unbroken(source, 2)
    started = time.monotonic()
    result = command("run", source, "-o", folder, "--set", "run.duration=1e4", "--wall-time", "0:05", ranks=2)
    assert (result.returncode, "the wall-time limit stopped" in result.stderr) == (75, True)
    assert time.monotonic() - started < 60, "the whole run would take hours"


def test_slurms_own_limit_stops_a_script(source, folder, tmp_path, monkeypatch):
    (tmp_path / "squeue").write_text("#!/bin/sh\necho 0:00\n")
    (tmp_path / "squeue").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    simulation = Simulation(Scene.load(source), folder)
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    with pytest.raises(Stopped) as caught:
        Simulation.resume(folder).run()
    assert (caught.value.code, open_run(folder).summary["steps"], simulation.step) == (75, 1, 0)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_wall_times_are_read_or_refused():
    assert [parse_time(text) for text in ("90m", "1.5 H", "1:30:00", "90:00", "0-01:30:00")] == [5400] * 5
    with pytest.raises(InputError, match="not clear"):
        parse_time("90")


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield lambda size: subprocess.run(["mount", "-o", f"remount,size={size}", tmp_path], check=True)
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize(("ranks", "kilobytes"), [(1, 8), (1, 120), (1, 2000), (2, 2100)])
def test_a_full_disk_stops_the_run_and_loses_nothing(source, tmp_path, small_disk, ranks, kilobytes):
    whole, folder = jobs.unbroken(source, ranks), tmp_path / "out"
    small_disk(f"{kilobytes}k")
    result = command("run", source, "-o", folder, ranks=ranks, timeout=60)
    assert result.returncode == 1
    assert (
        result.stderr.count("hpcgran: cannot write to")
        == result.stderr.count("No space left on device; make room")
        == 1
    )
    assert "Traceback" not in result.stderr
    if (folder / "summary.json").exists():
        jobs.assert_frames_right(folder, whole)
    small_disk("64m")
    finish(source, folder, ranks)


def test_a_disk_may_fill_at_any_byte(source, tmp_path, small_disk):
    bed = Scene.load(source, ["grains.0.count=3", "output.every=0.004", "output.checkpoint_every=0.008"])
    for kilobytes in range(4, 200, 4):
        small_disk(f"{kilobytes}k")
        with pytest.raises(OutputError, match="No space left on device"):
            Simulation(bed, tmp_path / "out").run()
        shutil.rmtree(tmp_path / "out")


def test_damaged_checkpoints_are_passed_over_and_set_aside(source, folder):
    shutil.copytree(jobs.unbroken(source, 2), folder)
    *_, flipped, truncated = sorted((folder / "checkpoints").iterdir())
    os.truncate(truncated, truncated.stat().st_size - 1000)
    data = bytearray(flipped.read_bytes())
    data[len(data) // 2] ^= 1
    flipped.write_bytes(data)
    assert finish(source, folder, 2).stderr.count("which is damaged") == 2
    assert len(list(folder.glob("checkpoints/*.damaged"))) == 2


def test_no_flipped_bit_gives_a_wrong_state(source, folder):
    """It is either caught, or in bytes that nothing reads."""
    shutil.copytree(jobs.unbroken(source, 1), folder)
    script = f"""
import logging, pathlib, random, hpcgran, numpy as np
from hpcgran.io.folder import RunFolder
from hpcgran_decomposition import World
logging.disable()
folder, chance, caught = RunFolder(World(), {str(folder)!r}), random.Random(0), 0
path, right = folder.layout.checkpoint_paths()[-1], folder.newest_checkpoint().checkpoint
whole = path.read_bytes()
for _ in range(300):
    data = bytearray(whole)
    data[chance.randrange(chance.choice([4000, len(data)]))] ^= 1 << chance.randrange(8)
    path.write_bytes(data)
    found = folder.newest_checkpoint().checkpoint
    if found.values["clock"] == right.values["clock"]:
        np.testing.assert_equal(tuple(found), tuple(right))
    else:
        caught += 1
print(caught)
"""
    result = python("-c", script, timeout=100)
    assert result.returncode == 0 and int(result.stdout) > 100, result.stderr


def test_removing_frames_to_make_room_does_not_stop_a_resume(source, folder):
    Simulation(Scene.load(source), folder).run(steps=10)
    (folder / "frames/000000.vtkhdf").unlink()
    Simulation.resume(folder).run(steps=2)
    assert [frame.step for frame in open_run(folder).frames] == [2, 4, 6, 8, 10, 12]


def test_where_locks_do_not_work_the_earlier_job_gives_way(source, folder, monkeypatch):
    monkeypatch.setattr("fcntl.flock", lambda *_: None)

    def intrude(simulation):
        if simulation.step == 7:
            Simulation.resume(folder).run()

    with pytest.raises(InputError, match="another job has written here"):
        Simulation(Scene.load(source), folder).run(callback=intrude)
    jobs.assert_as_if_unbroken(folder, jobs.unbroken(source, 1))


def test_a_resting_bed_goes_from_two_ranks_to_three_to_one(source, folder):
    still = ["--set", "outlets.chute.rate=1e-6", "--set", "output={contacts=true}"]
    assert command("run", source, "-o", folder, *still, "--set", "run.duration=3", ranks=2).returncode == 0
    for ranks, change in ((3, "solver.history=true"), (1, "solver.history=false")):  # a change wakes the bed
        line = ["resume", folder, "--set", change, "--set", f"run.duration={open_run(folder).summary['time'] + 0.02}"]
        assert command(*line, ranks=ranks).returncode == 0
    run = open_run(folder)
    assert [frame.id.tolist() for frame in run.frames] == [list(range(500))] * 4
    load = (run.log["wall.vessel.force"] + run.log["outlet.chute.force"])[-10:, 2]
    assert load == pytest.approx(-9.81 * run.frames[0].mass.sum(), rel=0.005)
    assert run.log["sweeps"][-10:].all() and abs(run.frames[-1].position - run.frames[1].position).mean() < 1e-5

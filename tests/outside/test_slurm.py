"""The shipped batch scripts under a real Slurm. `make test-slurm` starts one for them."""

import re
import subprocess
import time

import jobs
import pytest
from scenes import ROOT

from hpcgran import open_run


def slurm(*line, **keys):
    return subprocess.run(list(map(str, line)), capture_output=True, text=True, timeout=120, **keys)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return jobs.write_scene(tmp_path_factory.mktemp("slurm") / "a core.toml", duration=4.0)


def submit(script, *arguments, cwd, options=()):
    result = slurm("sbatch", "--parsable", "--ntasks=2", *options, ROOT / "slurm" / script, *arguments, cwd=cwd)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def ending(job):
    """Its state and how often it was restarted, once it has left the queue."""
    jobs.wait_for(lambda: time.sleep(0.3) or not slurm("squeue", "--noheader", "-j", job).stdout, seconds=200)
    return re.search(
        r"JobState=(\w+).*Restarts=(\d+)", slurm("scontrol", "show", "job", job).stdout, re.DOTALL
    ).groups()


def test_a_signalled_job_requeues_itself_and_ends_with_the_same_bits(source, folder):
    whole, job = jobs.unbroken(source, 2), submit("cpu.sbatch", source, folder, cwd=folder.parent)
    jobs.wait_for((folder / "frames/000010.vtkhdf").exists)
    slurm("scancel", "--signal=USR1", job)
    assert ending(job) == ("COMPLETED", "1")
    said = (folder.parent / f"slurm-{job}.out").read_text()
    assert said.count("SIGUSR1 stopped the run") == 1 and said.count("rank grid") == 2
    jobs.assert_as_if_unbroken(folder, whole)


def test_a_cancelled_job_checkpoints_and_stays_cancelled(source, folder):
    job = submit("cpu.sbatch", source, folder, cwd=folder.parent)
    jobs.wait_for((folder / "frames/000010.vtkhdf").exists)
    slurm("scancel", job)
    assert ending(job) == ("CANCELLED", "0")
    assert "SIGTERM stopped the run" in (folder.parent / f"slurm-{job}.out").read_text()
    assert open_run(folder).summary["steps"] == open_run(folder).log["step"][-1]


def test_a_job_stops_itself_before_its_time_limit(source, folder):
    line = ["hpcgran", "run", source, "-o", folder, "--set", "run.duration=1e4", "--set", "output={}"]
    result = slurm("srun", "--mpi=pmi2", "--ntasks=2", "--time=1", *line)
    assert (result.returncode, "the wall-time limit stopped" in result.stderr) == (75, True), result.stderr


def test_srun_without_its_mpi_plugin_is_refused(source, folder):
    result = slurm("srun", "--mpi=none", "--ntasks=2", "hpcgran", "run", source, "-o", folder)
    assert (result.returncode, result.stderr.count("use `srun --mpi=pmi2`")) == (2, 1)
    assert not folder.exists()


def test_the_scaling_study_makes_its_table(source, folder):
    assert ending(submit("scaling.sbatch", source, folder, 0.1, cwd=folder.parent)) == ("COMPLETED", "0")
    rows = [line.split(",") for line in (folder / "scaling.csv").read_text().splitlines()[1:]]
    assert [row[0] for row in rows] == ["1", "2"] and all(float(row[1]) > 0 for row in rows)

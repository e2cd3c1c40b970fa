"""Launchers, the wrappers in launch/, and `hpcgran doctor`."""

import os
import subprocess
import sys

import pytest
from scenes import CROWDED, ROOT, command


@pytest.mark.parametrize(
    ("names", "remedy"),
    [
        (("SLURM_STEP_NUM_TASKS", "SLURM_PROCID"), "srun --mpi=pmi"),
        (("MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"), "mpiexec"),
    ],
)
def test_a_launcher_that_does_not_match_is_refused_in_one_message(folder, names, remedy):
    results = [command("run", "silo", "-o", folder, env=dict(zip(names, ("2", rank), strict=True))) for rank in "01"]
    assert [(result.returncode, len(result.stderr.splitlines())) for result in results] == [(2, 1), (2, 0)]
    assert "as a job of its own" in results[0].stderr and remedy in results[0].stderr
    assert not folder.exists()


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_doctor_finds_nothing_wrong(tmp_path, ranks):
    if len(os.sched_getaffinity(0)) < ranks:
        pytest.skip("too few cores")
    result = command("doctor", ranks=ranks, cwd=tmp_path)
    assert result.returncode == 0, result.stdout
    assert [line.split()[0] for line in result.stdout.splitlines()][1:5] == ["MPI", "launcher", "ranks", "files"]
    assert not list(tmp_path.iterdir())


def program(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return {"PATH": f"{path.parent}:{os.environ['PATH']}"}


def test_the_doctor_names_a_foreign_mpiexec_and_an_unusable_cache(tmp_path):
    settings = program(tmp_path / "mpiexec", 'shift 2; exec "$@"') | {"HPCGRAN_CACHE": str(tmp_path / "mpiexec/cache")}
    result = command("doctor", env=settings, cwd=tmp_path)
    assert (result.returncode, result.stdout.count("WRONG")) == (1, 2)
    assert "cannot start two ranks" in result.stdout and "set HPCGRAN_CACHE" in result.stdout


def test_each_rank_gets_one_card_and_its_own_cores(tmp_path):
    cards = "".join(f"echo {k}, GPU-{name}, 00000000:F{k}:00.0; " for k, name in enumerate("abc"))
    settings = program(tmp_path / "nvidia-smi", cards) | {"CUDA_VISIBLE_DEVICES": "2,0"}
    report = (
        "import os; os.write(1, f\"{os.environ['CUDA_VISIBLE_DEVICES']} {min(os.sched_getaffinity(0))}\\n\".encode())"
    )
    line = [ROOT / "launch/gpus", sys.executable, "-c", report]
    result = subprocess.run(line, env=os.environ | CROWDED | settings, capture_output=True, text=True, timeout=60)
    cores = sorted(os.sched_getaffinity(0))
    assert sorted(result.stdout.splitlines()) == [f"GPU-a {cores[len(cores) // 2]}", f"GPU-c {cores[0]}"], result.stderr

"""The commands, as users run them."""

import importlib.metadata
import os
import pty
import shutil
import subprocess
import sys

import pytest
from scenes import ROOT, command, python, scene, spheres

from hpcgran import Scene, open_run
from hpcgran.scene import examples

SCENE = """
[run]
duration = 0.2

[output]
every = 0.1

[materials.glass]
density = 2500
friction = 0.3

[[walls]]
name = "floor"
type = "plane"
point = [0, 0, 0]
normal = [0, 0, 1]
material = "glass"

[[grains]]
material = "glass"
diameter = 0.06
positions = [[0, 0, 0.1], [1, 0, 0.1]]
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "drop.toml").write_text(SCENE)
    return tmp_path / "drop.toml"


def test_examples_are_listed_and_valid():
    listing = command("example").stdout
    for name, path in examples().items():
        assert name in listing
        assert Scene.load(name).run.duration > 0
        assert path.read_text().startswith("# ")
    assert command("example", "htr10").stdout == examples()["htr10"].read_text()
    assert "did you mean 'htr10'" in command("example", "htr-10").stderr


def test_check_describes_a_scene():
    result = command("check", "htr10", "--ranks", 4)
    assert result.returncode == 0
    for words in ("27,000", "0.00333333 s", "MB", "rank grid  1 x 1 x 4"):
        assert words in result.stdout


def test_a_run_goes_on_when_nothing_reads_its_progress(tmp_path):
    (tmp_path / "one.toml").write_text(scene(spheres([(0, 0, 1)]), duration=0.1).to_toml())
    reading, writing = os.pipe()
    os.close(reading)
    line = [sys.executable, "-m", "hpcgran", "run", tmp_path / "one.toml", "-o", tmp_path / "out"]
    result = subprocess.run(line, stdout=writing, stderr=subprocess.PIPE, timeout=100)
    os.close(writing)
    assert (result.returncode, result.stderr) == (0, b"")
    assert open_run(tmp_path / "out").frames[-1].time == 0.1


def test_run_then_resume_on_other_ranks_after_moving_the_folder(source, tmp_path):
    result = command("run", source, "-o", tmp_path / "a:b")
    assert result.returncode == 0, result.stderr
    assert "100%  t = 0.2 s" in result.stdout and "Where the time went" in result.stdout
    assert "\x1b" not in result.stdout
    again = command("run", source, "-o", tmp_path / "a:b")
    assert (again.returncode, "already holds results" in again.stderr) == (2, True)
    source.unlink()
    (tmp_path / "a:b").rename(tmp_path / "nfs:moved")
    result = command("resume", "nfs:moved", "--set", "run.duration=0.4", ranks=2, cwd=tmp_path)
    assert result.stdout.count("Where the time went") == 1, result.stderr
    run = open_run(tmp_path / "nfs:moved")
    assert [frame.time for frame in run.frames] == [0, 0.1, 0.2, 0.3, 0.4]
    assert run.summary["steps"] == 120 and run.summary["stepping_seconds"] > 0


def test_a_terminal_gets_a_bar(source, tmp_path):
    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-m", "hpcgran", "run", source, "-o", tmp_path / "out"], stdout=theirs, check=True)
    text = os.read(ours, 1 << 16).decode()
    assert "━" in text and "left" in text


@pytest.mark.parametrize(
    ("old", "new", "words", "ranks"),
    [
        ("duration", "duraton", "run.duraton: unknown key; did you mean 'duration'", 2),
        ("diameter = 0.06", "diameter = -0.06", "grains[0].diameter: must be greater than", 1),
        ("[0, 0, 0.1]", "[0, nan, 0.1]", "grains[0].positions: row 0 is", 1),
        ("positions = [[0, 0, 0.1], [1, 0, 0.1]]", 'file = "absent.csv"', "grains[0].file: cannot read", 3),
        ("[1, 0, 0.1]", "[0.042, 0, 0.1]", "grain 0 at [0.0, 0.0, 0.1] overlaps grain 1", 2),
        ("[output]", "[domain]\nranks = [2, 1, 1]\nperiodic.x = [0, 0.18]\n[output]", "thinner than its halo", 2),
    ],
)
def test_bad_input_gets_one_message_and_no_folder(source, tmp_path, old, new, words, ranks):
    source.write_text(SCENE.replace(old, new))
    result = command("run", source, "-o", tmp_path / "out", ranks=ranks)
    assert result.returncode == 2
    assert len(result.stderr.splitlines()) == 1
    assert "drop.toml" in result.stderr and words in result.stderr
    assert not (tmp_path / "out").exists()


def test_an_error_on_one_rank_ends_the_job(source, tmp_path):
    script = f"""
import hpcgran
def callback(simulation):
    if simulation.rank == 1 and simulation.step == 5:
        raise RuntimeError("only here")
hpcgran.Simulation(hpcgran.Scene.load({str(source)!r})).run(1000, callback=callback)
"""
    result = python("-c", script, ranks=3, timeout=60)
    assert result.returncode != 0
    assert result.stderr.count("RuntimeError: only here") == 1


def test_reading_results_loads_neither_mpi_nor_the_compiler():
    script = "import sys, hpcgran; hpcgran.open_run; print({'mpi4py', 'numba'} & set(sys.modules))"
    assert python("-c", script).stdout.strip() == "set()"


def test_a_built_wheel_runs_from_any_folder(tmp_path):
    ignored = shutil.ignore_patterns(".*", "runs", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    result = python("-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", tmp_path / "source")
    assert result.returncode == 0, result.stderr
    keys = {"env": {"PYTHONPATH": str(tmp_path / "site"), "HPCGRAN_DEVICE": "cpu"}, "cwd": tmp_path}
    where = python("-c", "import hpcgran as a, hpcgran_decomposition as b; print(a.__file__, b.__file__)", **keys)
    assert where.stdout.count(str(tmp_path / "site")) == 2
    result = python(tmp_path / "site/bin/hpcgran", "run", "silo", "-o", "out", "--set", "run.duration=0.01", **keys)
    assert result.returncode == 0, result.stderr
    assert len(open_run(tmp_path / "out").frames[-1]) == 3000


def test_the_version_is_the_packages():
    assert command("--version").stdout == f"hpcgran {importlib.metadata.version('hpcgran')}\n"

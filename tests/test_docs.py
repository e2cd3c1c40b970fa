"""The manual's examples run."""

import re
from pathlib import Path

from scenes import python

from hpcgran import Scene, Simulation, Solver

DOCS = Path(__file__).parents[1] / "docs"


def first_block(page, language):
    return re.search(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[1]


def test_the_scene_example_drains(tmp_path):
    (tmp_path / "scene.toml").write_text(first_block("scenes.md", "toml"))
    simulation = Simulation(Scene.load(tmp_path / "scene.toml"))
    simulation.run(0.5)
    assert simulation.last["outlet.chute.count"] > 100


def test_the_python_example_runs_quietly_on_two_ranks(tmp_path):
    result = python("-c", first_block("python.md", "python"), ranks=2, cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert len(list((tmp_path / "runs/two/frames").iterdir())) == 11


def test_every_solver_key_is_documented():
    assert [key for key in Solver.model_fields if f"| `{key}` |" not in (DOCS / "scenes.md").read_text()] == []

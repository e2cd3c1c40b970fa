"""The manual's examples run."""

import re
from pathlib import Path

from scenes import python

from hpcgran import Scene, Simulation
from hpcgran import scene as tables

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


def test_the_bed_circulation_and_analysis_examples_run(tmp_path):
    head = first_block("scenes.md", "toml").partition("[[grains]]")[0].replace("0.4,", "0.9,").replace("1.5]", "13.0]")
    fuel = "[materials.fuel]\ndensity = 1790\nfriction = 0.5\n"
    parts = first_block("beds.md", "toml").replace("4.0", "0.7"), first_block("circulation.md", "toml")
    (tmp_path / "scene.toml").write_text(head + fuel + "".join(parts))
    assert set(Simulation(Scene.load(tmp_path / "scene.toml"), tmp_path / "out").frame().tag) == {0, 1}
    result = python("-c", first_block("analysis.md", "python"), cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")


def test_every_key_is_documented():
    words = set(
        re.findall(r"\w+", " ".join(re.findall("`([^`\n]+)`", "".join(map(Path.read_text, DOCS.glob("*.md"))))))
    )
    classes = [each for name in tables.__all__ if hasattr(each := getattr(tables, name), "model_fields")]
    assert [key for each in classes for key in each.model_fields if key not in words] == []

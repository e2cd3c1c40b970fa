"""The manual's examples and the shipped scenes run."""

import re
import runpy
import shlex

import numpy as np
import pytest
from scenes import ROOT, command, python, write_obj

from hpcgran import Scene, Simulation
from hpcgran import scene as tables

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
ELSEWHERE = {
    "exports.md": "it needs OpenMC, and tests/outside runs it",
    "architecture.md": "it is a quotation of the source",
}


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def succeeds(result):
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_the_scene_example_drains_and_its_walls_can_move(tmp_path):
    text, motions = blocks("scenes.md", "toml")
    (tmp_path / "scene.toml").write_text(text)
    simulation = Simulation(Scene.load(tmp_path / "scene.toml"))
    simulation.run(0.5)
    assert simulation.last["outlet.chute.count"] > 100
    (tmp_path / "earthquake.csv").write_text("time,ax (g)\n0,0\n1,0.3\n")
    for line in motions.splitlines():
        Simulation(Scene.load(tmp_path / "scene.toml", [f"walls.0.{line}", "grains.0.count=20"])).run(steps=3)


def test_the_python_example_runs_quietly_on_two_ranks(tmp_path):
    succeeds(python("-c", *blocks("python.md", "python"), ranks=2, cwd=tmp_path))
    assert len(list((tmp_path / "runs/two/frames").iterdir())) == 11


def test_the_bed_circulation_and_analysis_examples_run(tmp_path):
    head = blocks("scenes.md", "toml")[0].partition("[[grains]]")[0].replace("0.4,", "0.9,").replace("1.5]", "13.0]")
    fuel = "[materials.fuel]\ndensity = 1790\nfriction = 0.5\n"
    parts = *(each.replace("4.0", "0.7") for each in blocks("beds.md", "toml")), *blocks("circulation.md", "toml")
    (tmp_path / "scene.toml").write_text(head + fuel + "".join(parts))
    assert set(Simulation(Scene.load(tmp_path / "scene.toml"), tmp_path / "out").frame().tag) == {0, 1}
    succeeds(python("-c", *blocks("analysis.md", "python"), cwd=tmp_path))


def test_the_shape_examples_run(tmp_path):
    write_obj(tmp_path / "belt.obj", [(-500, -500, 0), (500, -500, 0), (0, 900, 0)], [(0, 1, 2)])
    head = blocks("scenes.md", "toml")[0].partition("[[grains]]")[0]
    (tmp_path / "scene.toml").write_text(head + "".join(blocks("shapes.md", "toml")))
    simulation = Simulation(Scene.load(tmp_path / "scene.toml"))
    simulation.run(0.4)
    assert simulation.frame().velocity[:, 0].max() > 0.3
    succeeds(python("-c", *blocks("shapes.md", "python")))


@pytest.mark.parametrize(
    ("page", "name", "words"), [("reactor", "core", "pebbles have left"), ("mechanism", "paddle", "N m on average")]
)
def test_a_tutorial_can_be_followed(page, name, words, tmp_path):
    page = f"tutorial-{page}.md"
    (tmp_path / f"{name}.toml").write_text("\n".join(blocks(page, "toml")))
    for line in "".join(blocks(page, "sh")).splitlines():
        succeeds(command(*shlex.split(line)[1:], cwd=tmp_path))
    assert words in succeeds(python("-c", *blocks(page, "python"), cwd=tmp_path))


def test_no_example_is_left_out_and_no_link_is_broken():
    tested = set(re.findall(r'"([\w-]+\.md)"', (ROOT / "tests/test_docs.py").read_text())) | set(ELSEWHERE)
    for page in PAGES:
        text = page.read_text()
        assert page.name in tested or page.name.startswith("tutorial") or not re.search("```(toml|python)", text)
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            path = page.parent / (target or page.name)
            assert path.exists(), target
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else ()
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_every_command_in_the_manual_has_its_options():
    lines = re.findall(
        r"^(?:.* )?hpcgran (\w+)(.*)",
        "".join(re.findall("```sh\n(.*?)```", "".join(page.read_text() for page in PAGES), re.DOTALL)),
        re.MULTILINE,
    )
    for name in {name for name, _ in lines}:
        known = succeeds(command(name, "--help", env={"COLUMNS": "200"}))
        assert [
            option
            for each, rest in lines
            if each == name
            for option in re.findall(r" (--[\w-]+)", rest)
            if option not in known
        ] == []


def test_the_reference_is_current_and_whole():
    generator = runpy.run_path(str(DOCS / "make_reference.py"))
    assert generator["text"]() == generator["PAGE"].read_text(), "run `make reference`"
    classes = {name for name in tables.__all__ if hasattr(getattr(tables, name), "model_fields")}
    assert classes - set(generator["ORDER"].split()) == {"Scene"}


@pytest.mark.parametrize("name", tables.examples())
def test_a_shipped_scene_runs_briefly(name, tmp_path):
    """As it is printed, and with only a little of any large pour."""
    (tmp_path / "copy.toml").write_text(succeeds(command("example", name)))
    source = Scene.load(tmp_path / "copy.toml")
    for grains in source.grains:
        if grains.fill:
            grains.count, grains.height, grains.share = min(grains.count or 100, 100), None, None
    simulation = Simulation(source, tmp_path / "out")
    simulation.run(steps=5)
    assert np.isfinite(simulation.frame().velocity).all() and simulation.last["overlap.mean"] < 1e-3

"""Scenes and bed files: what is accepted, and what is said of the rest."""

import numpy as np
import pytest
from scenes import scene, spheres
from test_cli import SCENE

from hpcgran import InputError, Material, Scene, Simulation
from hpcgran.setup.plan import plan


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("solvr.method=pgs", "solvr: unknown key; did you mean 'solver'"),
        ("materials.glass.Density=1", "materials.glass.Density: unknown key; did you mean 'density'"),
        ("walls.floor.nromal=[0,0,1]", "walls[0].nromal: unknown key; did you mean 'normal'"),
        ("walls.0.type=cube", "walls[0]: type 'cube' is unknown"),
        ("walls.0.normal=[0,0,0]", "walls[0].normal: is zero"),
        ("walls.0.point=[0,0]", "walls[0].point"),
        ("walls.0.material=glas", "walls[0].material: 'glas' is not in [materials]; did you mean 'glass'"),
        ("walls.3.name=x", "there is no '3'"),
        ("run.duration=inf", "run.duration: must be a finite number"),
        ("run.gravity=[0,0,nan]", "run.gravity[2]: must be a finite number"),
        ("run.duration='5'", "run.duration: must be a number"),
        ("run.duration=true", "run.duration: must be a number"),
        ("run.duration=1e9", "past the limit"),
        ("run.duration", "write key=value"),
        ("solver.omega=1.2", 'belong to method = "pgs"'),
        ("materials.glass.restitution=1.5", "less than or equal to 1"),
        ("grains.0.count=5", "exactly one of"),
        ("grains.0.velocities=[[0,0,0]]", "one row for each"),
        ("grains.0.positions=[[0,0,1],[0,0,1]]", "grain 0 at [0.0, 0.0, 1.0] overlaps grain 1"),
        ("grains.0.positions=[[0,0,-1]]", "overlaps wall 'floor'"),
        ("grains=[{material='glass',diameter=0.1,count=9,fill='floor'}]", "would not hold grains"),
        ("grains=[{material='glass',diameter=0.1,count=2000000000,fill='floor'}]", "use more machines"),
        ("grains=[]", "nothing to simulate"),
        ("domain.periodic.z=[0,1]", "the plane crosses periodic z"),
        ("domain.periodic.x=[0,1.01]", "overlaps grain"),
        ("domain.periodic.x=[1,0]", "is empty"),
    ],
)
def test_a_fault_is_named(tmp_path, setting, words):
    (tmp_path / "a.toml").write_text(SCENE)
    with pytest.raises(InputError) as caught:
        plan(Scene.load(tmp_path / "a.toml", [setting]), 1)
    assert words in str(caught.value)


def test_python_objects_are_checked_too():
    with pytest.raises(InputError, match="Material: density: must be greater"):
        Material(density=-1, friction=0)
    source = scene(spheres([(0, 0, 1)]))
    source.run.duration = -1
    with pytest.raises(InputError, match=r"run\.duration"):
        Simulation(source)


def test_a_pile_of_equal_centres_is_refused_without_a_quadratic_search():
    with pytest.raises(InputError, match="overlaps grain"):
        plan(scene(spheres(np.ones((300_000, 3)))), 1)


def test_a_scene_survives_windows_and_a_round_trip(tmp_path):
    (tmp_path / "a.toml").write_bytes(b"\xef\xbb\xbf" + SCENE.replace("\n", "\r\n").encode())
    text = Scene.load(tmp_path / "a.toml").to_toml()
    (tmp_path / "b.toml").write_text(text)
    assert Scene.load(tmp_path / "b.toml").to_toml() == text
    assert Scene.load(tmp_path / "b.toml").grains[0].positions.tolist() == [[0, 0, 0.1], [1, 0, 0.1]]

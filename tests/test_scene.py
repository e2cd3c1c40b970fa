"""Scenes and bed files: what is accepted, and what is said of the rest."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import D, block, scene, spheres
from test_cli import SCENE

from hpcgran import Grains, InputError, Material, Scene, Simulation
from hpcgran.engine.setup import plan
from hpcgran.scene.bed_file import read_bed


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
        ("materials.glass.restitution=0.5", "only inelastic"),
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


@pytest.mark.parametrize(
    "text",
    [
        "x,y,z\n0.5,1,-2\n3,4.25,5\n",
        "\ufeffX,Y,Z\r\n0.5,1,-2\r\n3,4.25,5",
        "Bed of 2 pebbles\n\nx;y;z\n0,5;1;-2\n;;\n3;4,25;5\n\n",
        "x\ty\tz\n0.5\t1\t-2\n3\t4.25\t5\n",
        "# x y z\n  0.5   1  -2\n# a remark\n#7 8 9\n3 4.25 5e0\n",
        "0.5,1,-2\n3,4.25,5\n",
        "A title\n0,5;1;-2\n3;4,25;5\n",
        '"id","z","note","y","x"\n1,-2,"a, b",1,0.5\n2,5,,4.25,3\n',
        'x,y,z\n"0,5",1,-2\n3,"4,25",5\n',
        "x (mm), y [cm], z (m),\n500, 100, -2,\n3000, 425, 5,\n",
    ],
)
def test_a_bed_as_people_save_it(tmp_path, text):
    (tmp_path / "bed.csv").write_text(text, encoding="utf-8", newline="")
    columns = read_bed(tmp_path / "bed.csv")
    np.testing.assert_allclose([columns[axis] for axis in "xyz"], [[0.5, 3], [1, 4.25], [-2, 5]])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no columns named x, y and z"),
        ("x,y,z\n", "no rows"),
        ("x,y,z\n1,2,3\n1,nan,3\n", "line 3"),
        ("x,y,z\n1,2,3\n\n1,2\n", "line 4"),
        ("x,y,z\n0,5,1,5,2,5\n", "line 2"),
        ("x;y;z\n0,5;1;2\n1.234;1;2\n", "line 3"),
        ("x,y,z\n1,2,3\n#N/A,2,3\n", "line 3"),
        ("x;y;z\n#DIV/0!;#DIV/0!;#DIV/0!\n1;2;3\n", "line 2"),
        ("#VALUE!,2,3\n1,2,3\n", "line 1"),
        ("1,oops,3\n1,2,3\n", "line 1"),
        ("1 2 3 4\n", "no header"),
        ("x,y,z,x\n1,2,3,4\n", "two columns"),
        ("x (ft),y,z\n1,2,3\n", "'ft'"),
        ("x,y,z,vx\n1,2,3,4\n", "vx, vy, vz"),
    ],
)
def test_an_unclear_bed_is_refused(tmp_path, text, words):
    (tmp_path / "bed.csv").write_text(text)
    with pytest.raises(InputError, match=words):
        read_bed(tmp_path / "bed.csv")


@settings(max_examples=300)
@given(st.text('xyz012.,;\t "#e-\n\r\0', max_size=40))
def test_a_damaged_bed_is_read_or_refused(tmp_path, text):
    (tmp_path / "bed.csv").write_text("x,y,z\n"[: 6 * (len(text) % 2)] + text, newline="")
    try:
        columns = read_bed(tmp_path / "bed.csv")
    except InputError as error:
        assert "bed.csv" in str(error)
    else:
        assert np.isfinite([columns[axis] for axis in "xyz"]).all()


def test_ids_count_through_the_tables_and_a_file_gives_sizes_and_speeds(tmp_path):
    (tmp_path / "bed.csv").write_text("x,y,z,radius,vx,vy,vz\n5,0,1,0.1,1,2,3\n4,0,1,0.2,0,0,0\n")
    first = spheres(block((2, 1, 1), 2 * D))
    frame = Simulation(scene(first, Grains(material="heavy", file=tmp_path / "bed.csv"))).frame()
    assert frame.position[:, 0].tolist() == [0.06, 0.18, 5, 4]
    assert frame.radius.tolist() == [0.03, 0.03, 0.1, 0.2]
    assert frame.velocity[2].tolist() == [1, 2, 3]
    assert frame.material.tolist() == [0, 0, 1, 1]

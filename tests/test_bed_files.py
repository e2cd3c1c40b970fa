"""Beds in files: what is accepted, and what is said of the rest. On several ranks each reads a share."""

import numpy as np
import pytest
from hpcgran_decomposition import World
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import ROOT, D, R, block, revolved, scene, spheres

from hpcgran import Grains, InputError, Simulation, open_run
from hpcgran.io import beds

pytestmark = pytest.mark.mpi

WORLD = World()


@pytest.fixture
def path(folder):
    return folder.with_name("bed.csv")


def save(path, content):
    WORLD.gather(None)
    WORLD.on_root(lambda: path.write_bytes(content.encode()) if isinstance(content, str) else content(path))
    return path


def read_bed(path, **keys):
    shares = WORLD.gather(beds.read_bed(WORLD, Grains(material="grain", file=path, **keys))[0])
    return {name: np.concatenate([share[name] for share in shares]) for name in shares[0]}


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
def test_a_bed_as_people_save_it(path, text):
    save(path, text)
    columns = read_bed(path)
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
def test_an_unclear_bed_is_refused(path, text, words):
    save(path, text)
    with pytest.raises(InputError, match=words):
        read_bed(path)


@settings(max_examples=300)
@given(st.text('xyz012.,;\t "#e-\n\r\0', max_size=40))
def test_a_damaged_bed_is_read_or_refused(path, text):
    save(path, "x,y,z\n"[: 6 * (len(text) % 2)] + text)
    try:
        columns = read_bed(path)
    except InputError as error:
        assert "bed.csv" in str(error)
    else:
        assert np.isfinite([columns[axis] for axis in "xyz"]).all()


def test_ids_count_through_the_tables_and_a_file_gives_sizes_and_speeds(path):
    save(path, "x,y,z,radius,vx,vy,vz\n5,0,1,0.1,1,2,3\n4,0,1,0.2,0,0,0\n")
    first = spheres(block((2, 1, 1), 2 * D))
    frame = Simulation(scene(first, Grains(material="heavy", file=path))).frame()
    assert frame.position[:, 0].tolist() == [0.06, 0.18, 5, 4]
    assert frame.radius.tolist() == [0.03, 0.03, 0.1, 0.2]
    assert frame.velocity[2].tolist() == [1, 2, 3]
    assert frame.material.tolist() == [0, 0, 1, 1]


DATA = """LAMMPS data file via write_data

3 atoms
2 atom types

-9 9 xlo xhi

Atoms # sphere

30 2 0.25 1760 3 4.25 5 0 0 0
10 1 0.5 1760 0.5 1 -2 0 0 0
20 2 0.5 1760 7 7 7 0 0 0

Velocities

20 0 0 0 0 0 0
30 1 2 3 4 5 6
10 0 0 0 0 0 0
"""
DUMP_HEAD = "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n3\nITEM: BOX BOUNDS ff ff ff\n-9 9\n-9 9\n-9 9\n"
DUMP = (
    f"{DUMP_HEAD}ITEM: ATOMS id x y z\n1 0 0 0\n2 1 0 0\n3 2 0 0\n"
    f"{DUMP_HEAD}ITEM: ATOMS radius zu type id xu yu\n0.125 5 2 30 3 4.25\n0.25 -2 1 10 0.5 1\n0.25 7 2 20 7 7\n"
)
ROWS = np.array([(0.5, 1, -2, 0.25, 1), (7, 7, 7, 0.25, 2), (3, 4.25, 5, 0.125, 2)])


def npy(array):
    def write(path):
        with path.open("wb") as file:
            np.save(file, array)

    return write


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (DATA, {}),
        (DATA.replace("\n", "\r\n"), {}),
        (DUMP, {}),
        ("% a remark\n50 100 -200 25 1\n700 700 700 25 2\n300 425 500 12.5 2\n", {"format": "serpent"}),
        (
            "500;1000;-2000;250;1\r7000;7000;7000;250;2\r3000;4250;5000;125;2",
            {"unit": "mm", "columns": [*"xyzr", "type"]},
        ),
        (npy(np.asfortranarray(ROWS)), {"columns": [*"xyzr", "type"]}),
        (npy(np.rec.fromarrays(ROWS.T, names="X,Y,Z,Radius,Type")), {}),
    ],
    ids=["data", "data from Windows", "dump", "serpent", "no header", "array", "records"],
)
def test_every_format_gives_the_same_bed(path, content, keys):
    for select, rows in ((None, ROWS), (2, ROWS[1:])):
        columns = read_bed(save(path, content), select=select, **keys)
        radius = columns["radius"] if "radius" in columns else columns["diameter"] / 2
        np.testing.assert_allclose(np.transpose([*(columns[axis] for axis in "xyz"), radius]), rows[:, :4])
    if content == DATA:
        assert [columns[name][-1] for name in ("vx", "vy", "vz", "wx", "wy", "wz")] == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("content", "keys", "words"),
    [
        (DATA.replace("3 4.25", "3 oops"), {}, "line 10"),
        (DATA[: DATA.index("20 2")], {}, "3 atoms, and has 2"),
        (DATA[: DATA.index("10 0")], {}, "Velocities and Atoms"),
        (DATA.replace("# sphere", "# full"), {}, "atom_style sphere"),
        (DUMP[:-14], {}, "cut short|line 24"),
        (DUMP.replace("zu", "zs"), {}, "not scaled"),
        (DUMP, {"select": 5}, "no rows of type 5"),
        ("1 2 3 4 fuel\n", {}, 'format = "serpent"'),
        (npy(ROWS), {}, "name its columns"),
        (npy(ROWS[:, :3] * [[1], [1], [np.nan]]), {}, "row 2"),
        (npy(np.array([{}])), {}, "array of numbers"),
    ],
)
def test_a_damaged_file_of_another_code_is_refused(path, content, keys, words):
    with pytest.raises(InputError, match=words):
        read_bed(save(path, content), **keys)


def test_a_bad_row_far_down_is_named_by_its_line(path):
    lines = ["title", "x,y,z", *(f"{k},0.5,1" for k in range(5000))]
    lines[4000] = "1,,2"
    with pytest.raises(InputError, match="line 4001, '1,,2'"):
        read_bed(save(path, "\r\n".join(lines)))


def test_a_run_starts_from_an_earlier_one(folder):
    points = block((3, 3, 2), 1.2 * D)
    Simulation(scene(spheres(points, points, tag=7)), folder / "a").run(steps=3)
    last = open_run(folder / "a").frames[-1]
    Simulation(scene(Grains(material="grain", file=folder / "a")), folder / "b")
    first = Simulation(open_run(folder / "b").scene).frame()
    for name in ("position", "velocity", "radius", "tag"):
        np.testing.assert_array_equal(getattr(first, name), getattr(last, name))


@pytest.mark.parametrize(("factor", "sized", "walls"), [(100, False, False), (1000, False, True), (100, True, True)])
def test_a_bed_in_the_wrong_unit_is_caught(path, factor, sized, walls):
    rows = np.column_stack([block((5, 5, 4)), np.full(100, D)])[:, : 3 + sized] * factor
    save(path, lambda path: np.savetxt(path, rows, header="x y z d"[: 5 + 2 * sized]))
    grains = Grains(material="grain", file=path, diameter=None if sized else D)
    source = scene(grains, walls=[revolved((0.5, 1), (0.5, 0), (0, 0))] * walls)
    with pytest.raises(InputError, match=r"grains\[0\].unit: the bed is .* wide"):
        Simulation(source)
    frame = Simulation(source.changed(f"grains.0.unit={1 / factor}")).frame()
    np.testing.assert_allclose([*frame.position[0], frame.radius[0]], [R] * 4)


def test_deep_overlap_is_found_across_any_border():
    points = block((8, 8, 8), 1.05 * D)
    for k in (0, 219, 292, 511):
        with pytest.raises(InputError, match=rf"grain {k} at .* overlaps grain 512"):
            Simulation(scene(spheres(points), spheres([points[k] + 0.02 * D])))


@pytest.mark.parametrize(
    ("name", "keys", "vessel", "count"),
    [
        ("kugelpy_dist.txt", {"unit": "cm", "diameter": D}, [(1.2, 9), (1.2, 0), (0, 0)], 9028),
        ("voro_pack_cylinder", {"diameter": 1.0}, [(6, 30), (6, 0), (0, 0)], 2300),
    ],
)
def test_a_published_packing_loads_and_comes_to_rest(name, keys, vessel, count):
    if not (path := ROOT.parent / "shared/data/packings" / name).exists():
        pytest.skip("the published packings are not at hand")
    simulation = Simulation(scene(Grains(material="grain", file=path, **keys), walls=[revolved(*vessel)]))
    simulation.run(steps=400)
    frame = simulation.frame()
    assert len(frame) == count
    assert np.sqrt((frame.velocity**2).sum(axis=1).mean()) < 0.002 * np.sqrt(9.81 * keys["diameter"])
    assert simulation.last["wall.vessel.force"][2] == pytest.approx(-9.81 * frame.mass.sum(), rel=0.005)

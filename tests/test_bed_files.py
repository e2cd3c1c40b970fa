"""Beds in files: what is accepted, and what is said of the rest. On several ranks each reads a share."""

import re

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
    WORLD.allgather(None)
    WORLD.on_root(lambda: path.write_bytes(content.encode()) if isinstance(content, str) else content(path))
    return path


def read_bed(path, **keys):
    shares = WORLD.allgather(beds.read_bed(WORLD, Grains(material="grain", file=path, **keys))[0])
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


UNLABELLED = DATA.replace(" # sphere", "")


def with_column(name, size="radius"):
    rows = "".join(f"{k} {k} 0 0 0.25 1\n" for k in (1, 2, 3))
    return f"{DUMP_HEAD}ITEM: ATOMS id x y z {size} {name}\n{rows}"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        *(
            (DATA.replace("# sphere", f"# {style}"), f"line 8 says that the atom style is '{style}'")
            for style in ("ellipsoid", "ellipsoid/kk", "bpm/sphere", "hybrid", "spheres")
        ),
        *(
            (UNLABELLED.replace("types\n", f"types\n3 {things}\n"), f"line 5 declares 3 {things}")
            for things in ("ellipsoids", "bodies", "triangles", "lines", "bonds")
        ),
        (DATA.replace("types\n", "types\n1 ellipsoids\n").replace("\n", "\r\n"), "line 5 declares 1 ellipsoids"),
        (UNLABELLED + "\nEllipsoids\n\n10 3 2 1 1 0 0 0\n", "line 20 starts a section of Ellipsoids"),
        (UNLABELLED.replace("Atoms", "Masses\n\n1 12\n2 16\n\nAtoms"), "line 8 starts a section of Masses"),
        ("atomic\n\n1 atoms\n1 atom types\n\nAtoms\n\n1 1 0.5 0.5 0.5 0 0 0\n", "line 8 has 8 fields"),
        (with_column("shapex"), "line 9 has the column shapex"),
        (with_column("c_shape[1]"), "line 9 has the column c_shape[1]"),
        (with_column("angmomz", size="mass"), "line 9 has the column angmomz"),
        (with_column("c_q[4]", size="mass"), "line 9 has the column c_q[4]"),
    ],
)
def test_a_lammps_file_of_other_particles_is_refused_with_the_cause(path, content, cause):
    with pytest.raises(InputError, match=rf"bed\.csv: {re.escape(cause)}.*only atom_style sphere can be read"):
        read_bed(save(path, content))


@pytest.mark.parametrize(
    "content",
    [
        *(
            DATA.replace("# sphere", f"# {style}")
            for style in ("sphere/kk", "sphere/kk/host", "sphere/omp", "granular")
        ),
        UNLABELLED,
        UNLABELLED.replace("1760 3 4.25 5 0 0 0", "1760 3 4.25 5 # no flags"),
        DATA.replace("LAMMPS data file", "3 ellipsoids became spheres").replace("types\n", "types\n0 bonds\n"),
        DATA.replace("Atoms", "Masses\n\n1 1\n2 1\n\nAtoms"),
    ],
)
def test_lammps_spheres_are_read_however_their_style_is_named(path, content):
    columns = read_bed(save(path, content))
    assert (columns["diameter"].tolist(), columns["vz"].tolist()) == ([0.5, 0.5, 0.25], [0, 0, 3])


def test_dumped_spheres_may_have_orientations(path):
    assert read_bed(save(path, with_column("c_quat[1]")))["radius"].tolist() == [0.25] * 3


@pytest.mark.parametrize(("select", "kept", "said"), [(None, 30, "10 rows"), ("fuel", 10, "10 rows of universe fuel")])
def test_serpent_rows_of_radius_zero_are_skipped_and_counted_once(path, caplog, select, kept, said):
    rows = [(10 * k, 3 if k % 4 else 0, "graphite" if k % 2 else "fuel") for k in range(40)]
    save(path, "".join(f"{x} 0 3 {radius:.1f} {universe}\n" for x, radius, universe in rows))
    frame = Simulation(scene(Grains(material="grain", file=path, format="serpent", select=select))).frame()
    assert frame.id.tolist() == list(range(kept))
    wanted = [x / 100 for x, radius, universe in rows if radius and select in (None, universe)]
    np.testing.assert_allclose(frame.position[:, 0], wanted)
    messages = [record.getMessage() for record in caplog.records if record.name == "hpcgran"]
    assert messages == [f"{path}: skipped {said} with a radius of 0"] * (WORLD.rank == 0)


def test_a_serpent_bed_without_empty_places_logs_nothing_and_one_without_pebbles_is_refused(path, caplog):
    read_bed(save(path, "0 0 3 3 fuel\n"), format="serpent")
    assert not caplog.records
    with pytest.raises(InputError, match="has no rows"):
        read_bed(save(path, "0 0 3 0 fuel\n"), format="serpent")


FORMATS = {  # For each: the lines above the rows, a row, and the keys of the scene.
    "table": ("A title\nx;y;z;radius;tag;passes\n", "{x};0.5;0.5;{size};{whole};{passes}", {}),
    "serpent": ("", "{x} 0.5 0.5 {size} fuel", {"format": "serpent", "unit": "m"}),
    "data": ("t\n\n60 atoms\n1 atom types\n\nAtoms # sphere\n\n", "{id} {whole} {size} 1 {x} 0.5 0.5", {}),
    "dump": (
        DUMP_HEAD.replace("\n3\n", "\n60\n") + "ITEM: ATOMS id type x y z diameter\n",
        "{id} {whole} {x} 0.5 0.5 {size}",
        {},
    ),
}
BAD_VALUES = [
    *(("x", text, "finite numbers") for text in ("oops", "nan", "-inf", "1e30", "1,5")),
    ("size", "NaN", "finite numbers"),
    ("size", "-0.25", "-0.25 m, which is not above 0"),
    ("size", "0", "0 m, which is not above 0"),
    ("size", "1e-9", "1e-09 m, which is outside"),
    ("size", "20000", "20000 m, which is outside"),
    ("whole", "1.5", "1.5 and must have a whole number"),
    ("id", "0.5", "id 0.5 and must have a whole number"),
    ("passes", "2.5", "passes 2.5 and must have a whole number"),
    ("passes", "-1", "passes -1 and must have 0 or more"),
]


@pytest.mark.parametrize(
    ("form", "key", "text", "words"),
    [
        (form, *bad)
        for form, (_, row, _) in FORMATS.items()
        for bad in BAD_VALUES
        if f"{{{bad[0]}}}" in row and (form, bad[1]) != ("serpent", "0")
    ],
)
def test_the_first_bad_value_is_named_by_its_file_and_line(path, form, key, text, words):
    """Ids descend, so that sorting by id moves the rows to other ranks."""
    head, row, keys = FORMATS[form]
    for bad in ([0], [59], [17, 44]):
        values = [{"id": 60 - k, "x": k, "size": 0.25, "whole": 1, "passes": 0} for k in range(60)]
        lines = [row.format(**each | ({key: text} if k in bad else {})) for k, each in enumerate(values)]
        line = head.count("\n") + bad[0] + 1
        with pytest.raises(InputError, match=rf"bed\.csv: line {line}\b.*{words}"):
            read_bed(save(path, head + "\n".join(lines)), **keys)


@pytest.mark.parametrize(
    ("content", "keys", "words"),
    [
        ("x,y,z,d,r\n0,0,0,2,1\n\n# a remark\n5,0,0,2,2\n", {}, "line 5 has radius 2 m, which is not half"),
        ("0 0 0 0 a\n9 0 0 3 b\n18 0 0 -3 a\n", {"format": "serpent", "select": "a"}, "line 3 has radius -0.03 m"),
        ("nan,nan,nan\n1,2,3\n", {}, "line 1,"),
        (DATA.replace("20 2 0.5", "30 2 0.5"), {}, "line 12 has the same id, 30, as line 10"),
        (DATA.replace("30 1 2 3", "30 1 inf 3"), {}, "line 17,"),
        (DATA.replace("20 2 0.5", "20 1.5 0.5"), {"select": 2}, "line 12 has type 1.5"),
        (npy(ROWS[:, :4] * [[1], [1], [-1]]), {"columns": [*"xyzr"]}, "row 2 has radius -0.125 m"),
    ],
)
def test_other_bad_values_are_named_by_their_place(path, content, keys, words):
    with pytest.raises(InputError, match=words):
        read_bed(save(path, content), **keys)


def test_the_sizes_of_rows_that_are_not_selected_do_not_matter(path):
    assert read_bed(save(path, DATA.replace("10 1 0.5", "10 1 0")), select=2)["diameter"].tolist() == [0.5, 0.25]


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

"""A damaged input file is either refused by name, or read to the values that it still holds.

Each format has a small reference reader here that shares no code with hpcgran's. A test first reads the sound file
and some harmless edits of it, and then a seeded series of damaged copies, of which some must be read and some refused.
"""

import functools
import itertools
import random
import re
import shutil
import tomllib

import h5py
import numpy as np
import pytest
from scenes import assert_same_bits, body, follow, scene
from scipy.integrate import cumulative_trapezoid
from test_meshes import BINARY, CUBE, OBJ, TEXT
from test_random_scenes import random_scene

from hpcgran import Grains, InputError, Motion, Scene, Simulation
from hpcgran.geometry.meshes import read_mesh

JUNK = [b"", b"\n", b"\0", b"nan", b"-", b"1e999", b'"', b",", b"\xff\xfe", b"9" * 30, b" 0 ", b"[", b" "]
COPIES = 200
LEAST_SHARE = 0.1
"""The share of the damaged copies that must be read, and also the share that must be refused."""


def damaged_copies(data, count=COPIES):
    """Yield copies of a file that are cut short, have a wrong digit, or have bytes inserted, replaced or removed."""
    chance, digits = random.Random(0), [match.start() for match in re.finditer(rb"\d", data)]
    while count:
        start, removed = chance.randint(0, len(data)), chance.choice([0, 0, 1, 1, 2, 7, 30, len(data)])
        junk = chance.choice([*JUNK, data[:40]])
        if digits and chance.random() < 0.2:
            start, removed, junk = chance.choice(digits), 1, b"%d" % chance.randrange(10)
        copy = data[:start] + junk + data[start + removed :]
        if copy != data:
            count -= 1
            yield copy


def harmless_copies(data):
    """Return a text file as it is, and as other editors and systems would save it."""
    return [data, data.replace(b"\n", b"\r\n"), data.replace(b"\n", b" \n"), data.rstrip(), data + b"\n\n"]


@pytest.fixture
def save(tmp_path_factory):
    """A function that writes a file into a folder of its own, so that no cache can confuse it with an earlier one."""

    def write(name, data):
        (path := tmp_path_factory.mktemp("input") / name).write_bytes(data)
        return path

    return write


def assert_read_or_refused(paths, read, assert_right):
    """Require that each file is refused by name or read correctly, and that a fair share of them goes each way."""
    accepted = []
    for path in paths:
        try:
            found = read(path)
        except InputError as error:
            # Spheres that were read, but overlap, are refused by their table's name and their places instead.
            assert path.name in str(error) or re.search(r"grains\[0\]: grain \d.* overlaps", str(error))
            accepted.append(False)
        else:
            assert_right(found, path.read_bytes())
            accepted.append(True)
    assert LEAST_SHARE <= np.mean(accepted) <= 1 - LEAST_SHARE


def close_to(reference, **tolerances):
    """Return a check that the values which were found are those that a reference reader finds in the same bytes."""

    def assert_right(found, data):
        assert np.isfinite(found).all(), data
        np.testing.assert_allclose(found, reference(data), err_msg=repr(data), **{"rtol": 0} | tolerances)

    return assert_right


def words_by_line(data):
    return [words for line in data.decode("latin-1").split("\n") if (words := line.partition("#")[0].split())]


def binary_stl_triangles(data):
    return np.frombuffer(data, [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")], offset=84)[
        "corners"
    ]


def text_stl_triangles(data):
    return np.array(re.findall(rb"vertex\s+(\S+)\s+(\S+)\s+(\S+)", data), float).reshape(-1, 3, 3)


def obj_triangles(data):
    points, triangles = [], []
    for kind, *values in words_by_line(data):
        if kind == "v":
            points.append([float(value) for value in values[:3]])
        elif kind == "f":
            first, *rest = (k - 1 if k > 0 else len(points) + k for k in map(int, values))
            triangles += [(first, *edge) for edge in itertools.pairwise(rest)]
    return np.array(points)[triangles]


@pytest.mark.parametrize(
    ("name", "sound", "reference"),
    [
        ("part.stl", BINARY, binary_stl_triangles),
        ("part.stl", TEXT.encode(), text_stl_triangles),
        ("part.obj", OBJ.encode(), obj_triangles),
    ],
    ids=["binary stl", "text stl", "obj"],
)
def test_a_damaged_mesh_is_read_correctly_or_refused(save, name, sound, reference):
    def read(path):
        return read_mesh(path).corners

    for data in [sound, b"another title".ljust(80) + sound[80:]] if sound is BINARY else harmless_copies(sound):
        np.testing.assert_array_equal(read(save(name, data)), CUBE.triangles)
    assert_read_or_refused([save(name, data) for data in damaged_copies(sound)], read, close_to(reference))


BED = [(0.25, -1.5, 3.125, 0.25), (10.5, 2.25, 3.75, 0.125), (20.75, 4.5, 6.25, 0.375)]
"""The centre and the radius of each sphere, in m."""
TABLE = b"x (cm),y (cm),z (cm),radius (cm)\n25,-150,312.5,25\n1050,225,375,12.5\n2075,450,625,37.5\n"
DATA = (
    b"bed\n\n3 atoms\n1 atom types\n\nAtoms # sphere\n\n"
    b"1 1 0.5 1 0.25 -1.5 3.125\n3 1 0.75 1 20.75 4.5 6.25\n2 1 0.25 1 10.5 2.25 3.75\n\n"
    b"Velocities\n\n1 0 0 0 0 0 0\n2 0 0 0 0 0 0\n3 0 0 0 0 0 0\n"
)
DUMP = (
    b"ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n3\nITEM: BOX BOUNDS ff ff ff\n0 1\n0 1\n0 1\n"
    b"ITEM: ATOMS id x y z radius\n1 0.25 -1.5 3.125 0.25\n3 20.75 4.5 6.25 0.375\n2 10.5 2.25 3.75 0.125\n"
)


def csv_columns(data, first_name):
    """Return the columns of a CSV table by name, in SI units. The header is the first line that has `first_name`."""
    units = {"": 1, "s": 1, "m": 1, "cm": 0.01, "g": 9.80665}
    lines = [line.split(",") for line in data.decode("latin-1").split("\n") if line.strip(' ,"')]
    header, *rows = itertools.dropwhile(lambda cells: first_name not in "".join(cells).replace("-", ""), lines)
    columns = {}
    for k, cell in enumerate(header):
        if match := re.fullmatch(r"(time|x|y|z|radius|ax)(?:\((\w*)\))?", re.sub(r"[\s-]", "", cell)):
            columns[match[1]] = np.array([float(row[k].strip(' "')) for row in rows]) * units[match[2] or ""]
    return columns


def table_spheres(data):
    columns = csv_columns(data, "x")
    return np.column_stack([columns[name] for name in ("x", "y", "z", "radius")])


def data_spheres(data):
    rows = words_by_line(data[data.index(b"Atoms") :])[1:]
    rows = sorted(rows[:3], key=lambda row: float(row[0]))
    return [[*map(float, row[4:7]), float(row[2]) / 2] for row in rows]


def dump_spheres(data):
    (_, _, *names), *rows = words_by_line(data[data.rindex(b"ITEM: ATOMS") :])
    if "id" in names:
        rows.sort(key=lambda row: float(row[names.index("id")]))
    return [[float(row[names.index(name)]) for name in ("x", "y", "z", "radius")] for row in rows]


@pytest.mark.parametrize(
    ("sound", "reference"),
    [(TABLE, table_spheres), (DATA, data_spheres), (DUMP, dump_spheres)],
    ids=["csv", "lammps data", "lammps dump"],
)
def test_a_damaged_bed_is_read_correctly_or_refused(save, sound, reference):
    def read(path):
        source = scene(Grains(material="grain", file=path), walls=(), solver={"precision": "double"})
        frame = Simulation(source).frame()
        return np.column_stack([frame.position, frame.radius])

    for data in harmless_copies(sound):
        np.testing.assert_array_equal(read(save("bed.txt", data)), BED)
    assert_read_or_refused([save("bed.txt", data) for data in damaged_copies(sound)], read, close_to(reference))


MOTION = b"time (s),ax (g),y (cm)\n0.000,0.000,0.000\n0.100,0.200,1.500\n0.200,-0.100,4.250\n0.300,0.000,2.000\n"
TIMES = 0.05 * np.arange(1, 7)


def motion_path(data):
    """Return x and y at each of `TIMES`, from the start. The acceleration is integrated numerically."""
    columns = csv_columns(data, "time")
    time, still = columns["time"], np.zeros(len(columns["time"]))
    fine = np.union1d(np.linspace(time[0], min(time[-1], TIMES[-1]), 30_001), time[time < TIMES[-1]])
    integrate = functools.partial(cumulative_trapezoid, x=fine, initial=0)
    x = integrate(integrate(np.interp(fine, time, columns.get("ax", still))))
    path = np.column_stack([np.interp([0, *TIMES], fine, x), np.interp([0, *TIMES], time, columns.get("y", still))])
    return path[1:] - path[0]


def test_a_damaged_motion_is_read_correctly_or_refused(save):
    def read(path):
        carriage = body("carriage", (0, 0, 0), (1, 1, 1), motion=Motion(file=path))
        return follow(scene(bodies=[carriage], walls=(), dt=0.05, duration=0.3), frames=True)["position"][:, 0, :2]

    # These are the exact double integrals of the acceleration, at the second, third and fourth rows.
    known = np.column_stack([np.array([1 / 3, 11 / 6, 3]) * 1e-3 * 9.80665, (0.015, 0.0425, 0.02)])
    for data in harmless_copies(MOTION):
        np.testing.assert_allclose(read(save("shake.csv", data))[1::2], known, rtol=1e-12)
    paths = [save("shake.csv", data) for data in damaged_copies(MOTION)]
    assert_read_or_refused(paths, read, close_to(motion_path, rtol=1e-6, atol=1e-9))


def assert_holds(found, given):
    """Require that nested tables and lists hold every value of `given`. Tables may hold defaults as well."""
    if isinstance(given, dict):
        for key, value in given.items():
            assert_holds(found[key], value)
    elif isinstance(given, list):
        for pair in zip(found, given, strict=True):
            assert_holds(*pair)
    else:
        assert found == given


def test_a_damaged_scene_is_read_correctly_or_refused(save):
    def read(path):
        source = Scene.load(path)
        assert Simulation(source).dt > 0
        return source.model_dump()

    def assert_right(found, data):
        assert_holds(found, tomllib.loads(data.decode()))

    forklift = Scene.load("forklift")
    sound = forklift.to_toml().encode()
    for data in [*harmless_copies(sound), sound.replace(b"\n", b"  # a remark\n")]:
        assert read(save("truck.toml", data)) == forklift.model_dump()
    assert_read_or_refused([save("truck.toml", data) for data in damaged_copies(sound)], read, assert_right)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The last checkpoint of a run of 40 steps, and the bodies of an unbroken run one step later."""
    folder = tmp_path_factory.mktemp("run") / "out"
    source = random_scene(0)
    simulation = Simulation(source, folder)
    simulation.run(steps=39)
    simulation.run(steps=1)
    unbroken = Simulation(source)
    unbroken.run(steps=41)
    return max((folder / "checkpoints").iterdir()), unbroken.frame()


@pytest.fixture
def damage_is_detected(finished, tmp_path_factory, caplog):
    """A function that resumes from other bytes in place of the last checkpoint, and says if they were passed over.

    Either way, the resumed run must reach the same state as an unbroken one.
    """
    checkpoint, unbroken = finished

    def resume(data):
        folder = shutil.copytree(checkpoint.parents[1], tmp_path_factory.mktemp("copy") / "out")
        (path := folder / "checkpoints" / checkpoint.name).write_bytes(data)
        caplog.clear()
        resumed = Simulation.resume(folder)
        detected = f"{path}, which is damaged" in caplog.text
        assert resumed.step == (39 if detected else 40)
        assert path.with_suffix(".damaged").exists() == detected
        resumed.run(steps=41 - resumed.step)
        assert_same_bits(resumed.frame(), unbroken)
        return detected

    return resume


def test_a_flipped_bit_in_any_dataset_of_a_checkpoint_is_detected(finished, damage_is_detected):
    sound, names = finished[0].read_bytes(), []
    assert not damage_is_detected(sound)
    with h5py.File(finished[0]) as file:
        file.visit(names.append)
        datasets = {name: file[name] for name in names if isinstance(file[name], h5py.Dataset) and file[name].size}
        middles = {name: each.id.get_offset() + each.nbytes // 2 for name, each in datasets.items()}
    assert len(middles) > 10
    for name, place in middles.items():
        assert damage_is_detected(sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :]), name


def test_a_damaged_checkpoint_is_never_taken_for_a_sound_one(finished, damage_is_detected):
    """Damage may go unnoticed only in bytes that nothing reads. Removing bytes shifts or cuts the data."""
    sound = finished[0].read_bytes()
    copies = list(damaged_copies(sound, 40))
    detected = np.array([damage_is_detected(data) for data in copies])
    assert detected[[len(data) < len(sound) for data in copies]].all()
    assert detected.mean() > 0.75

"""Seeded random scenes keep every body and their momentum, and gain no energy. Damaged files are read or refused."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenes import D, block, body, follow, scene, spheres
from test_meshes import BINARY, OBJ, TEXT
from test_shapes import ALL

from hpcgran import Grains, InputError, Joint, Motion, Plane, Scene, Simulation
from hpcgran.geometry.meshes import read_mesh
from hpcgran.geometry.rotations import at_random
from hpcgran.setup.plan import plan


def random_scene(seed):
    """Grains and jointed bodies about to collide, with no walls or gravity."""
    random = np.random.default_rng(seed)
    points, count = random.permutation(block((8, 3, 2), 2.1 * D)), random.integers(0, 7)
    velocity = random.normal(size=points.shape) * 0.5 - (points - points.mean(axis=0)) * 2
    shapes = [None] if random.random() < 0.3 else [[None, *ALL][k] for k in random.integers(0, len(ALL) + 1, 3)]
    tables = [
        Grains(
            material="grain",
            shape=shape,
            diameter=D * random.uniform(0.5, 1),
            positions=points[rows],
            velocities=velocity[rows],
            orientations=at_random(random, len(rows)),
        )
        for shape, rows in zip(shapes, np.array_split(np.arange(count, len(points)), len(shapes)), strict=True)
    ]
    bodies = [
        body(
            f"b{k}",
            tuple(points[k]),
            tuple(random.uniform(0.02, 0.1, 3)),
            velocity=tuple(velocity[k]),
            mass=10 ** random.uniform(-1.5, 1.5),
        )
        for k in range(count)
    ]
    kinds = random.choice(["revolute", "spherical", "prismatic", "cylindrical", "point_on_plane"], count)
    joints = [
        Joint(type=kinds[k], bodies=(f"b{k}", f"b{k - 1}"), point=tuple(points[k]), axis=tuple(random.normal(size=3)))
        for k in range(1, count, 2)
    ]
    law = [{}, {"restitution": 0.6}, {"rolling_friction": 0.2, "spinning_friction": 0.1}, {"yield_force": 60.0}][
        seed % 4
    ]
    domain = {"periodic": {"x": (0, 8 * 2.1 * D)}} if random.random() < 0.5 else {}
    return scene(
        *tables,
        bodies=bodies,
        joints=joints,
        walls=(),
        gravity=(0, 0, 0),
        law=law,
        friction=random.uniform(0, 1),
        domain=domain,
    )


@pytest.mark.mpi
@pytest.mark.parametrize("seed", range(8))
def test_nothing_is_lost_and_no_energy_is_gained(seed):
    simulation = Simulation(random_scene(seed))
    start, log = simulation.frame(), follow(simulation, 0.25)
    end, scale = simulation.frame(), start.mass @ np.linalg.norm(start.velocity, axis=1)
    np.testing.assert_array_equal(end.id, np.arange(48))
    np.testing.assert_allclose(end.mass @ end.velocity, start.mass @ start.velocity, atol=1e-5 * scale)
    assert log["energy.kinetic"][0] <= 1.000001 * start.mass @ np.sum(start.velocity**2, axis=1) / 2
    assert np.diff(log["energy.kinetic"]).max() < 2e-3 * log["energy.kinetic"][0]
    assert log["contacts"].max() > 1 and log["overlap.max"].max() < 0.06


def damaged(data):
    """Cut short, or with a run of bytes replaced, removed or repeated."""
    junk = st.sampled_from(
        [b"", b"\n", b"\0", b"nan", b"-", b"1e999", b'"', b",", b"\xff\xfe", b"9" * 30, b" 0 ", b"[", data[:40]]
    )
    edits = st.tuples(st.integers(0, len(data)), st.sampled_from([0, 1, 2, 7, 30, len(data)]), junk)
    return edits.map(lambda edit: data[: edit[0]] + edit[2] + data[edit[0] + edit[1] :])


@settings(max_examples=150)
@given(
    st.one_of(
        *(
            st.tuples(st.just(name), damaged(data))
            for name, data in (("a.stl", BINARY), ("a.stl", TEXT.encode()), ("a.obj", OBJ.encode()))
        )
    )
)
def test_a_damaged_mesh_is_read_or_refused(tmp_path_factory, file):
    (path := tmp_path_factory.mktemp("mesh") / file[0]).write_bytes(file[1])
    with contextlib.suppress(InputError):
        assert np.isfinite(read_mesh(path).corners).all()


TABLE = b"x (cm),y (cm),z (cm),radius (cm)\n0,0,3,3\n10,0,3,3\n20,0,3,3\n"
DATA = (
    b"bed\n\n2 atoms\n1 atom types\n\nAtoms # sphere\n\n1 1 0.06 1 0 0 1\n2 1 0.06 1 1 0 1\n\n"
    b"Velocities\n\n1 0 0 0 0 0 0\n2 0 0 0 0 0 0\n"
)
DUMP = (
    b"ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n2\nITEM: BOX BOUNDS ff ff ff\n0 1\n0 1\n0 1\n"
    b"ITEM: ATOMS id x y z radius\n1 0 0 1 0.03\n2 1 0 1 0.03\n"
)


@settings(max_examples=200)
@given(st.one_of(*map(damaged, (TABLE, DATA, DUMP))))
def test_a_damaged_bed_is_read_or_refused(tmp_path_factory, data):
    (path := tmp_path_factory.mktemp("bed") / "bed.txt").write_bytes(data)
    with contextlib.suppress(InputError):
        assert np.isfinite(plan(scene(Grains(material="grain", file=path)), 1).placed.position).all()


@settings(max_examples=80)
@given(damaged(b"time (s),ax (g),angle\n0,0,0\n0.1,0.2,0.1\n0.2,-0.1,0.3\n"))
def test_a_damaged_motion_is_read_or_refused(tmp_path_factory, data):
    (path := tmp_path_factory.mktemp("motion") / "shake.csv").write_bytes(data)
    floor = Plane(point=(0, 0, 0), normal=(0, 0, 1), material="wall", motion=Motion(file=path))
    with contextlib.suppress(InputError):
        assert plan(scene(spheres([(0, 0, 1)]), walls=[floor]), 1).dt > 0


@settings(max_examples=200)
@given(damaged(Scene.load("forklift").to_toml().encode()))
def test_a_damaged_scene_is_read_or_refused(tmp_path_factory, data):
    (path := tmp_path_factory.mktemp("scene") / "scene.toml").write_bytes(data)
    with contextlib.suppress(InputError):
        assert plan(Scene.load(path), 1).dt > 0


@settings(max_examples=40)
@given(st.floats(0, 1), st.integers(0, 8), st.binary(max_size=8))
def test_a_damaged_checkpoint_is_never_taken_for_a_sound_one(tmp_path_factory, share, removed, junk):
    (simulation := Simulation(random_scene(1), folder := tmp_path_factory.mktemp("run") / "out")).run(steps=1)
    path = sorted((folder / "checkpoints").iterdir())[-1]
    at = int(share * len(data := path.read_bytes()))
    path.write_bytes(data[:at] + junk + data[at + removed :])
    resumed = Simulation.resume(folder)
    resumed.run(steps=1 - resumed.step)
    np.testing.assert_array_equal(resumed.frame().velocity, simulation.frame().velocity)

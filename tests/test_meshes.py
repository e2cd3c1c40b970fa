"""Mesh walls and mesh bodies."""

import math
import struct

import numpy as np
import pytest
import trimesh
from scenes import (
    FLOOR,
    MASS,
    ROOT,
    D,
    G,
    R,
    body,
    final,
    follow,
    one,
    poured,
    revolved,
    scene,
    spheres,
    turn,
    write_obj,
)

from hpcgran import Box, Grains, InputError, Mesh, Motion, Polyhedron, Simulation, Sphere, open_run
from hpcgran.geometry.meshes import read_mesh
from hpcgran.geometry.surfaces import Surface

mpi = pytest.mark.mpi
SHARED = ROOT.parent / "shared/data/meshes"
BALL, BLOCK = Sphere(diameter=D), (0.2, 0.2, 0.05)
CUBE = trimesh.creation.box((1, 1, 1))


def mesh(path, surface, **keys):
    return Mesh(**{"name": "floor", "file": write_obj(path / "wall.obj", *surface), "material": "wall"} | keys)


def flat(cells=20, size=4.0):
    """Through the origin, in any winding, with a sliver, a repeated triangle, and a seam whose sides do not match."""
    x, y = np.meshgrid(*[np.linspace(-size / 2, size / 2, cells + 1)] * 2)
    grid = np.dstack([x, y, 0 * x])
    points, triangles = Surface.joined(
        [Surface.of_grid(grid[:, : cells // 2 + 3]), Surface.of_grid(grid[::4, cells // 2 + 2 :])]
    )
    triangles[::3] = triangles[::3, ::-1]
    return Surface(points, np.vstack([triangles, (0, 1, 2), triangles[len(triangles) // 3]]))


@mpi
@pytest.mark.parametrize("where", [(0.05, 0.02), (0.1, 0), (0, 0)], ids=["face", "edge", "vertex"])
@pytest.mark.parametrize("shape", [BALL, BLOCK], ids=["ball", "block"])
def test_a_flat_mesh_bears_the_weight_once(kind, shape, where, tmp_path, folder):
    height = R if shape is BALL else 0.025
    simulation = Simulation(scene(**one(kind, shape, (*where, height)), walls=[mesh(tmp_path, flat())]), folder)
    log, frame = follow(simulation, 0.1), simulation.frame()
    np.testing.assert_allclose(log["wall.floor.force"][-1], (0, 0, -frame.mass[0] * G), atol=1e-4 * frame.mass[0])
    np.testing.assert_allclose(frame.position[0], (*where, height), atol=1e-6)
    corners, force = open_run(folder).wall_loads("floor")
    np.testing.assert_allclose(force.sum(axis=0), log["wall.floor.force"][-1], atol=1e-4 * frame.mass[0])
    assert np.abs(corners[force.any(axis=1)] - (*where, 0)).min(axis=1).max() <= 0.2


@pytest.mark.parametrize("shape", [BALL, BLOCK], ids=["ball", "block"])
@pytest.mark.parametrize("drop", [0, 0.2], ids=["sliding", "bouncing"])
def test_seams_change_nothing(kind, shape, drop, tmp_path):
    keys = one(kind, shape, (-1, -0.4, drop + (R if shape is BALL else 0.025)), (3, 1, 0)) | {
        "law": {"restitution": 0.6 * bool(drop)}
    }
    plane, triangles = (
        follow(scene(**keys, walls=[wall], friction=0.2), 0.6, frames=True) for wall in (FLOOR, mesh(tmp_path, flat()))
    )
    np.testing.assert_allclose(triangles["velocity"], plane["velocity"], atol=2e-3)
    np.testing.assert_allclose(triangles["position"], plane["position"], atol=3e-4)


@pytest.mark.parametrize("shape", [BALL, (0.05, 0.05, 0.05)], ids=["ball", "box"])
def test_a_fall_of_eleven_metres_ends_on_a_thin_mesh(kind, shape, tmp_path):
    log = follow(scene(**one(kind, shape, (0.03, 0, 11)), walls=[mesh(tmp_path, flat())], dt=0.01), 1.7, frames=True)
    assert log["position"][:, 0, 2].min() == pytest.approx(R if shape is BALL else 0.025, abs=1e-3)


@mpi
@pytest.mark.parametrize("shape", [None, Box(size=(1, 1, 1))], ids=["balls", "boxes"])
def test_a_thin_cup_that_is_jerked_keeps_its_grains(shape, tmp_path):
    cup = mesh(
        tmp_path,
        Surface.revolved([(0, 0), (0.15, 0), (0.15, 0.4), (0, 0.4)], 12),
        name="vessel",
        motion=Motion(x="12 * t"),
    )
    frame = final(
        scene(
            Grains(material="grain", diameter=D, shape=shape, count=15, fill="vessel"),
            walls=[cup],
            dt=0.01,
            duration=0.1,
        )
    )
    assert len(frame) == 15
    assert np.hypot(frame.position[:, 0] - 1.2, frame.position[:, 1]).max() < 0.15


@pytest.mark.parametrize("shape", [BALL, BLOCK], ids=["ball", "block"])
def test_a_conveyor_brings_a_body_to_its_speed(kind, shape, tmp_path):
    belt = mesh(
        tmp_path, flat(), surface_velocity=(0.5, 0, 0), scale=0.5, position=(0, 0, 1), orientation=turn(0.4, (0, 0, 1))
    )
    frame = final(scene(**one(kind, shape, (0, 0, 1 + (R if shape is BALL else 0.025))), walls=[belt], duration=0.3))
    np.testing.assert_allclose(frame.velocity[0], (0.5 * (2 / 7 if shape is BALL else 1), 0, 0), atol=1e-4)


def test_a_sphere_rests_in_the_point_of_a_funnel(kind, tmp_path):
    frame = final(
        scene(
            **one(kind, BALL, (0.02, 0.01, 0.2)),
            walls=[mesh(tmp_path, Surface.revolved([(0, 0), (0.5, 0.5)], 64))],
            friction=0,
            duration=1.5,
        )
    )
    np.testing.assert_allclose(frame.position[0], (0, 0, R * math.sqrt(2)), atol=3e-4)


@pytest.mark.slow
def test_a_fine_mesh_discharges_as_its_revolved_twin(tmp_path):
    profile = np.array([(0.5, 3.2), (0.5, 0.15), (0.24, 0), (0.24, -0.1)])
    fine = np.vstack(
        [np.linspace(a, b, n, endpoint=False) for a, b, n in zip(profile, profile[1:], (40, 8, 2), strict=False)]
        + [profile[-1]]
    )
    keys = {"outlets": [{"name": "chute", "below": -0.1}]}
    bed = Simulation(scene(poured(11_000), walls=[revolved(*profile.tolist())], **keys)).frame().position
    walls = revolved(*profile.tolist()), mesh(tmp_path, Surface.revolved(fine, 240))
    counts = [follow(scene(spheres(bed), walls=[wall], **keys), 6)["outlet.chute.count"][-1] for wall in walls]
    assert counts[1] == pytest.approx(counts[0], rel=0.03)
    assert counts[0] > 4000


@pytest.mark.slow
@pytest.mark.skipif(not SHARED.exists(), reason="these meshes are not part of the project")
@pytest.mark.parametrize(
    ("name", "diameter", "keys"),
    [("GPBR_Vessel_Fine.obj", 0.15, {}), ("drum.stl", 10, {}), ("funnel.obj", 16, {}), ("silo.obj", 1.2, {})],
)
@pytest.mark.parametrize("shape", [None, Box(size=(1, 1, 1))], ids=["balls", "boxes"])
def test_other_peoples_vessels_do_not_leak(name, diameter, keys, shape):
    wall = Mesh(name="vessel", file=SHARED / name, material="wall", **keys)
    grains = Grains(material="grain", diameter=diameter, shape=shape, count=60 if shape else 500, fill="vessel")
    low = read_mesh(wall.file).points[:, 2].min()
    simulation = Simulation(
        scene(grains, walls=[wall, FLOOR.model_copy(update={"point": (0, 0, low - diameter / 100)})])
    )
    before = simulation.frame().position
    simulation.set_velocity(
        np.arange(len(before)), np.random.default_rng(1).normal(size=before.shape) * (1, 1, 0) * math.sqrt(G * diameter)
    )
    path = follow(simulation, steps=60, frames=True)["position"]
    assert not crossings(read_mesh(wall.file).corners, np.concatenate([before[None], path[::5]]))


def crossings(corners, path):
    """How many straight moves between the frames of a path pass through a triangle."""
    count, edges = 0, corners[:, 1:] - corners[:, :1]
    normal = np.cross(edges[:, 0], edges[:, 1])
    heights = [each @ normal.T - (normal * corners[:, 0]).sum(axis=1) for each in path]
    for k in range(len(path) - 1):
        i, t = np.nonzero(heights[k] * heights[k + 1] < 0)
        point = (
            path[k, i]
            + (path[k + 1, i] - path[k, i]) * (heights[k][i, t] / (heights[k] - heights[k + 1])[i, t])[:, None]
        )
        arms = corners[t] - point[:, None]
        count += np.sum((np.einsum("nkj,nj->nk", np.cross(arms, np.roll(arms, 1, axis=1)), normal[t]) < 0).all(axis=1))
    return count


@pytest.mark.skipif(not SHARED.exists(), reason="these meshes are not part of the project")
@pytest.mark.slow
def test_other_peoples_mixer_stirs_without_leaking():
    mixer = Mesh(
        name="mixer",
        file=SHARED / "internal_mixer.obj",
        material="wall",
        position=(0, 0, 0.26),
        motion=Motion(angle="t"),
    )
    log = follow(scene(poured(1200, 0.15), walls=[mixer, revolved((0, 0), (1.55, 0), (1.55, 2))]), 0.6, frames=True)
    turned = np.exp(-1j * log["time"])[:, None] * (log["position"][..., 0] + 1j * log["position"][..., 1])
    assert not crossings(
        read_mesh(mixer.file).corners, np.dstack([turned.real, turned.imag, log["position"][..., 2] - 0.26])[::5]
    )
    assert np.abs(log["velocity"][-1]).max() > 0.5


def test_one_stl_cube_stays_on_another(tmp_path):
    CUBE.export(tmp_path / "cube.stl")
    cube = Polyhedron(file=tmp_path / "cube.stl", scale=0.2)
    frame = final(
        scene(
            bodies=[
                body("low", (0, 0, 0.1), cube),
                body("high", (0.02, 0.01, 0.8), cube, orientation=turn(0.3, (0, 0, 1))),
            ]
        )
    )
    np.testing.assert_allclose(frame.position, [(0, 0, 0.1), (0.02, 0.01, 0.3)], atol=2e-4)
    assert frame.mass[0] == pytest.approx(MASS / (math.pi / 6 * D**3) * 0.008)


def test_a_concave_mesh_holds_a_ball_in_its_hollow_and_keeps_its_parts(tmp_path):
    outline = [(0, 0), (3, 0), (3, 2), (2, 2), (2, 1), (1, 1), (1, 2), (0, 2)]
    faces = [(0, 1, 4), (1, 2, 4), (2, 3, 4), (0, 4, 5), (0, 5, 7), (5, 6, 7)]
    trimesh.creation.extrude_triangulation(np.array(outline, float), np.array(faces), 2.0).export(
        tmp_path / "channel.stl"
    )
    channel = body(
        "channel", None, Polyhedron(file=tmp_path / "channel.stl", scale=0.1), orientation=turn(math.pi / 2, (1, 0, 0))
    )
    Simulation(scene(spheres([(0.15, -0.1, 0.4)]), bodies=[channel]), tmp_path / "out").run(0.2)
    (tmp_path / "channel.stl").unlink()
    simulation = Simulation.resume(tmp_path / "out")
    simulation.run(0.3)
    assert simulation.frame().position[0, 2] == pytest.approx(0.1 + R, abs=0.006)
    assert simulation.body("channel").mass == pytest.approx(MASS / (math.pi / 6 * D**3) * 0.01)
    assert len(list((tmp_path / "out/inputs").glob("*.parts.json"))) == 1


TEXT = CUBE.export(file_type="stl_ascii")
BINARY = CUBE.export(file_type="stl")
OBJ = CUBE.export(file_type="obj")


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.STL", b"solid made by a CAD program".ljust(80) + BINARY[80:]),
        ("a.stl", b"\xef\xbb\xbf" + TEXT.upper().replace("\n", "\r\n\r\n").encode()),
        ("a.stl", TEXT.replace("\n", "\r").encode()),
        ("a.stl", TEXT.replace("solid", "solid vertex facet Gr\xf6\xdfe", 1).replace(" ", "\t").encode("latin-1")),
        ("a.obj", b"# Gr\xf6\xdfe\r\nmtllib gone.mtl\r\nusemtl a\r\n" + OBJ.replace("\n", " \r\n").encode()),
        (
            "a.OBJ",
            (
                "vn 0 0 1\n"
                + "\n".join(
                    " ".join(f"{w}//1" if line[:1] == "f" and w != "f" else w for w in line.split())
                    for line in OBJ.split("\n")
                )
            ).encode(),
        ),
    ],
)
def test_files_as_programs_save_them_give_the_same_triangles(name, data, tmp_path):
    (tmp_path / name).write_bytes(data)
    np.testing.assert_array_equal(read_mesh(tmp_path / name).corners, CUBE.triangles)


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.stl", b"", "is empty"),
        ("a.stl", BINARY[:-20], "cut short"),
        ("a.stl", TEXT[:-200].encode(), "cut short"),
        ("a.stl", BINARY[:100] + struct.pack("f", math.nan) + BINARY[104:], "nan"),
        ("a.stl", BINARY[:80] + bytes(4), "0 triangles"),
        ("a.obj", OBJ.rstrip()[:-2].encode(), "cut short"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 0 nan 0\nf 1 2 3\n", "nan"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nf 1 2 3\n", "not there"),
        ("a.obj", b"v 0 0 0\nv 1 0 0\nv 2 0 0\nf 1 2 3\n", "no triangle with an area"),
        ("a.ply", b"ply", "not named .stl or .obj"),
    ],
)
def test_a_bad_file_is_refused_by_name(name, data, words, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=rf"walls\[0\].file: .*{name}.*{words}"):
        Simulation(scene(spheres([(0, 0, 5)]), walls=[Mesh(file=tmp_path / name, material="wall")]), tmp_path / "out")
    assert not (tmp_path / "out").exists()

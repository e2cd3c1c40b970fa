"""Beds for other codes. tests/outside has the real codes read them."""

import numpy as np
import pytest
from scenes import FLOOR, D, R, block, command, hopper, poured, revolved, scene, spheres
from scipy.spatial import cKDTree

from hpcgran import Grains, InputError, Simulation, export, open_run


def least_gap(centres, radii, **keys):
    i, j = (tree := cKDTree(centres, **keys)).query_pairs(2.1 * radii.max(), output_type="ndarray").T
    apart = np.abs(centres[i] - centres[j])
    apart = np.minimum(apart, tree.boxsize - apart) if keys else apart
    return (np.linalg.norm(apart, axis=1) - radii[i] - radii[j]).min()


@pytest.mark.parametrize("friction", [0.0, 0.6])
@pytest.mark.parametrize("kind", ["serpent", "openmc"])
def test_neutronics_exports_have_true_radii_and_no_overlap(folder, tmp_path, kind, friction):
    """The bed is shaken, and loosely solved."""
    wall = revolved((0.3, 3), (0.3, 0.1), (0.2, 0), (0, 0), motion={"z": "0.01 * sin(30 * t)"})
    source = scene(
        poured(1500),
        poured(900, 0.7 * D),
        walls=[wall],
        friction=friction,
        solver={"overlap_tolerance": 0.002},
        dt=0.008,
    )
    Simulation(source, folder).run(0.16)
    frame = open_run(folder).frames[-1]
    assert least_gap(frame.position, frame.radius) < -5e-4 * D
    export(folder, kind, tmp_path / "bed", universe="id")
    rows = np.loadtxt(tmp_path / "bed", str, delimiter="," if kind == "openmc" else " ", skiprows=int(kind == "openmc"))
    centres, radii = (
        rows[:, :3].astype(float) / 100 - (0, 0, 0.01 * np.sin(30 * frame.time)),
        rows[:, 3].astype(float) / 100,
    )
    np.testing.assert_allclose(radii, frame.radius, rtol=1e-12)
    r, z = np.hypot(*centres[:, :2].T), centres[:, 2]
    assert min(least_gap(centres, radii), (np.min([0.3 - r, z, (z + 0.2 - r) / np.sqrt(2)], axis=0) - radii).min()) > 0
    assert np.abs(rows[:, :3].astype(float) / 100 - frame.position).mean() < 0.03 * D
    assert rows[:3, 4].tolist() == ["id0", "id1", "id2"]


def test_no_image_overlaps_across_a_periodic_face(folder, tmp_path):
    Simulation(scene(poured(300, fill="floor"), domain={"periodic": dict.fromkeys("xy", (0, 0.3))}), folder)
    export(folder, "serpent", tmp_path / "bed")
    rows = np.loadtxt(tmp_path / "bed", usecols=range(4))
    assert least_gap(rows[:, :3], rows[:, 3], boxsize=(30, 30, 1e4)) > 0


def test_a_bed_with_no_room_is_not_exported(folder, tmp_path):
    lid = FLOOR.model_copy(update={"name": "lid", "point": (0, 0, 1.99 * D), "normal": (0, 0, -1)})
    Simulation(scene(spheres(block((1, 1, 2), 0.995 * D)), walls=[FLOOR, lid]), folder)
    result = command("export", folder, "--format", "serpent", "-o", tmp_path / "bed")
    assert (result.returncode, "cannot be moved apart" in result.stderr, list(tmp_path.iterdir())) == (1, True, [])


@pytest.mark.parametrize(
    ("kind", "keys"), [("csv", {}), ("lammps", {}), ("serpent", {"format": "serpent", "select": "grain"})]
)
def test_an_export_is_read_back(folder, tmp_path, kind, keys):
    Simulation(source := hopper(), folder).run(steps=20)
    frame = open_run(folder).frames[-1]
    assert command("export", folder, "--format", kind, "-o", tmp_path / "bed").returncode == 0
    again = Simulation(scene(Grains(material="grain", file=tmp_path / "bed", **keys), walls=source.walls)).frame()
    np.testing.assert_allclose(again.position, frame.position, rtol=0, atol=0.02 * D * (kind == "serpent"))
    np.testing.assert_allclose(again.velocity, frame.velocity * (kind != "serpent"), rtol=1e-7)
    with pytest.raises(InputError, match="exists"):
        export(folder, kind, tmp_path / "bed")


def test_each_row_of_an_hxf_series_follows_one_grain_and_its_successors(folder, tmp_path):
    outlet = {"below": 0, "return_to": "top", "passes": 1}
    inlet = {"name": "top", "centre": (9, 0, 0.2), "radius": 0}
    falling = spheres([(0, 0, 50), (1, 0, 0.05), (2, 0, 60)])
    Simulation(
        scene(falling, walls=(), inlets=[inlet], outlets=[outlet], duration=0.6, output={"every": 0.3}), folder
    ).run()
    assert open_run(folder).frames[-1].id.tolist() == [0, 2, 5]
    export(folder, "hxf", tmp_path / "series")
    files = sorted((tmp_path / "series").iterdir())
    assert [path.read_text().splitlines()[0] for path in files] == ["x,y,z"] * 3
    x = [np.loadtxt(path, delimiter=",", skiprows=1)[:, 0].tolist() for path in files]
    assert x == [[0, 100, 200], [0, 900, 200], [0, 900, 200]]


def test_hxf_refuses_a_count_that_changes(folder, tmp_path):
    Simulation(scene(spheres([(0, 0, R), (0, 0, 9)]), walls=(), outlets=[{"below": 0}]), folder).run(0.2)
    with pytest.raises(InputError, match="constant count"):
        export(folder, "hxf", tmp_path / "series")
    assert not list(tmp_path.iterdir())

"""The measures against beds whose answers are known, and the report."""

import csv
import html.parser
import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import FLOOR, MASS, D, G, R, block, command, poured, revolved, scene, spheres

from hpcgran import InputError, Simulation, analysis, open_run
from hpcgran.analysis import volumes

NAME = '<script>alert(1)</script> $x^$ =1+1;"'


@given(st.floats(0, 3), st.floats(0.05, 3), st.floats(-1.2, 0), st.floats(0.1, 1.2))
def test_the_volume_of_a_sphere_in_a_cylinder(r, cylinder, low, high):
    x, y = np.meshgrid(*[(np.arange(700) + 0.5) / 350 - 1] * 2)
    half = np.sqrt(np.maximum(1 - x * x - y * y, 0))
    columns = (np.minimum(half, high) - np.maximum(-half, low)) / 350**2
    found = volumes.in_rings(np.array([0, cylinder, 9]), np.array([r]), np.zeros(1), np.ones(1), low, high)
    assert found == pytest.approx(
        [columns[np.hypot(x + r, y) < cylinder].sum(), columns[np.hypot(x + r, y) >= cylinder].sum()], abs=2e-3
    )


def test_vivianis_volume():
    found = volumes.in_rings(np.array([0, 0.5]), np.array([0.5]), np.zeros(1), np.ones(1), -1, 1)
    assert found[0] == pytest.approx(2 * math.pi / 3 - 8 / 9, rel=1e-4)


def test_a_cubic_lattice():
    source = scene(spheres(block((14, 14, 20))), domain={"periodic": dict.fromkeys("xy", (0, 14 * D))})
    frame = Simulation(source).frame()
    assert analysis.packing_fraction(frame, source)["packing_fraction"] == pytest.approx(math.pi / 6)
    axial = analysis.axial_porosity(frame, source)
    offset = axial["z"] / D % 1 - 0.5
    np.testing.assert_allclose(axial["porosity"][:200], (1 - math.pi * (0.25 - offset**2 - 0.01 / 12))[:200], atol=1e-9)
    assert analysis.coordination(frame, source)["share"].tolist() == [0] * 6 + [1]
    table = analysis.pair_correlation(frame, source)
    shells = table["g"] * 4 * math.pi * table["distance"] ** 2 / 50
    np.testing.assert_allclose(shells[shells > 0][:3], [6, 12, 8], rtol=0.06)
    with pytest.raises(InputError, match="revolved vessel"):
        analysis.radial_porosity(frame, source)


def test_the_rings_of_an_annulus_hold_all_its_solid():
    source = scene(poured(2500), walls=[revolved((0.6, 2), (0.6, 0), (0.25, 0), (0.25, 2))])
    frame = Simulation(source).frame()
    table, packing = analysis.radial_porosity(frame, source), analysis.packing_fraction(frame, source)
    assert 1 - np.average(table["porosity"], weights=table["r"]) == pytest.approx(
        packing["packing_fraction"][0], rel=1e-4
    )
    assert min(table["porosity"][[0, -1]]) > 0.85


@pytest.mark.parametrize("gate", [[], [{"below": -9, "rate": 1}]], ids=["velocities", "moves between frames"])
def test_plug_flow_has_flat_profiles_and_upright_streamlines(folder, gate):
    points = block((20, 20, 12), 1.01 * D) - (10.1 * D, 10.1 * D, -1)
    points = points[np.hypot(*points[:, :2].T) < 9 * D - R]
    grains = spheres(points, [(0, 0, -0.3)] * len(points))
    Simulation(
        scene(
            grains, walls=[revolved((9 * D, 2), (9 * D, 0))], gravity=(0, 0, 0), outlets=gate, output={"every": 0.07}
        ),
        folder,
    ).run()
    profiles = analysis.velocity_profiles(open_run(folder))
    np.testing.assert_allclose(profiles["vertical"][profiles["solid"] > 0], -0.3, rtol=1e-5)
    np.testing.assert_allclose(profiles["radial"][profiles["solid"] > 0], 0, atol=1e-6)
    lines = analysis.streamlines(profiles, channels=4)
    for k in (1, 2, 3):
        np.testing.assert_allclose(lines[f"r{k}"], 8.5 * D * math.sqrt(k / 4), rtol=0.04)


def test_residence_and_discharge_of_grains_in_free_fall(folder):
    inlet = {"centre": (0, 0, 1), "radius": 2, "rate": 500, "material": "grain", "diameter": D}
    Simulation(
        scene(spheres([(5, 0, 0.25)]), walls=(), inlets=[inlet], outlets=[{"below": 0}], duration=2), folder
    ).run()
    times, rates = analysis.residence_times(open_run(folder)), analysis.discharge_rate(open_run(folder))
    assert times["whole"].tolist() == [0] + [1] * (len(times["id"]) - 1)
    np.testing.assert_allclose(times["seconds"], np.sqrt(2 * np.where(times["whole"], 1, 0.25) / G), atol=0.016)
    assert rates["outlet.outlet0.rate"][rates["time"] > 0.6].mean() == pytest.approx(500, rel=0.02)


@pytest.mark.parametrize(
    ("split", "mixed"),
    [(lambda p: p[:, 2] < 6 * D, 0.06), (lambda p: np.random.default_rng(0).random(len(p)) < 0.3, 1)],
)
def test_mixing_tells_layers_from_a_mixture(folder, split, mixed):
    points = block((12, 12, 12))
    Simulation(scene(spheres(points[split(points)], tag=4), spheres(points[~split(points)], tag=9)), folder)
    table = analysis.mixing(open_run(folder))
    assert table["mixed"] == pytest.approx([mixed], abs=0.03)
    assert table["tag.4.z"] == pytest.approx(points[split(points), 2].mean())


@pytest.mark.mpi
def test_contact_forces_balance_each_grain_and_add_up_to_each_wall(folder):
    source = scene(poured(600), walls=[FLOOR, revolved((0.25, 2), (0.25, 0))], duration=1.5, output={"contacts": True})
    simulation = Simulation(source, folder)
    simulation.run()
    run = open_run(folder)
    frame, contacts = run.frames[-1], run.frames[-1].contacts
    np.testing.assert_array_equal(simulation.contacts().force, contacts.force)
    net = np.zeros((600, 3))
    np.add.at(net, contacts.first, contacts.force)
    np.subtract.at(net, contacts.second[contacts.second >= 0], contacts.force[contacts.second >= 0])
    assert np.median(np.abs(net - (0, 0, MASS * G)), axis=0).max() < 0.002 * MASS * G
    for k, name in enumerate(("floor", "vessel")):
        np.testing.assert_allclose(
            -contacts.force[contacts.second == -1 - k].sum(axis=0), run.log[f"wall.{name}.force"][-1], atol=0.01
        )
    np.testing.assert_allclose(contacts.point, frame.position[contacts.first] - R * contacts.normal, atol=1e-6)
    table = analysis.wall_pressure(frame, source)
    carried = table["shear"].sum() * 2 * math.pi * 0.25 * (table["z"][1] - table["z"][0])
    assert carried == pytest.approx(-run.log["wall.vessel.force"][-1, 2], rel=1e-3)
    forces = analysis.contact_forces(frame)
    assert forces["density"] @ forces["relative"] / 5 == pytest.approx(1, abs=0.03)


@pytest.fixture(scope="module")
def drained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("analysis") / "<i>run"
    grains = poured(1000), poured(1000).model_copy(update={"material": NAME})
    walls, outlets = [revolved((0.42, 1.4), (0.42, 0.1), (0.24, 0))], [{"name": NAME, "below": -0.1}, {"below": -1}]
    source = scene(*grains[:1], walls=walls, outlets=outlets, duration=4, output={"every": 0.05, "contacts": True})
    source.materials[NAME] = source.materials["grain"]
    source.grains.append(grains[1])
    Simulation(source, folder).run()
    return folder


def test_the_report_stands_alone_and_keeps_names_as_text(drained):
    result = command("analyze", drained, ranks=2)
    assert (result.returncode, result.stderr, result.stdout.count("report.html")) == (0, "", 1)
    tags, parser = [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page := (drained / "analysis/report.html").read_text())
    assert not {"script", "i", "link", "a"} & {tag for tag, _ in tags} and "Left out" not in page
    assert [each["src"][:15] for tag, each in tags if tag == "img"] == ["data:image/png;"] * 12
    for name in set(analysis.__all__) - {"analyze"}:
        header, *rows = csv.reader((drained / f"analysis/{name}.csv").read_text().splitlines())
        assert rows and all(cell[0].isalpha() for cell in header)
        assert np.isfinite([float(cell) for row in rows for cell in row if cell]).all()


def test_a_report_says_what_it_leaves_out(folder):
    Simulation(scene(spheres([(0, 0, 1)])), folder)
    page = analysis.analyze(folder).read_text()
    assert "Wall pressure: it needs contact forces; run with output.contacts = true" in page
    for keys, words in (({"frame": 3}, "no frame 3; choose from 0 to 0"), ({"vessel": "floor"}, "no revolved wall")):
        with pytest.raises(InputError, match=words):
            analysis.analyze(folder, **keys)


def test_memory_does_not_grow_with_the_frames(drained):
    peaks, run = [], open_run(drained)
    analysis.mixing(run)
    for frames in (run.frames[:3], run.frames):
        run.frames = frames
        tracemalloc.start()
        analysis.velocity_profiles(run), analysis.mixing(run)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]

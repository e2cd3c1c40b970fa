"""Beds against published correlations."""

import functools
import math

import numpy as np
import pytest
from scenes import DENSITY, FLOOR, MASS, D, G, follow, poured, revolved, scene

from hpcgran import Grains, Motion, Simulation, analysis, open_run
from hpcgran.analysis.porosity import de_klerk


@pytest.mark.mpi
def test_radial_porosity_follows_de_klerk():
    source = scene(poured(9000), walls=[revolved((8 * D, 4), (8 * D, 0), (0, 0))], friction=0.3)
    table = analysis.radial_porosity(Simulation(source).frame(), source)
    near = table["from_wall"] < 5
    fit = de_klerk(table["from_wall"][near], table["porosity"][~near][3:].mean())
    assert np.sqrt(np.mean((table["porosity"][near] / fit - 1) ** 2)) < 0.11, "the fit's own error"


@functools.cache
def discharge(hole, height):
    """Grains a second through a flat floor, over the bed's number density. Lengths are in diameters."""
    wall = revolved(((hole / 2 + 6) * D, 9), ((hole / 2 + 6) * D, 0), (hole / 2 * D, 0))
    source = scene(
        Grains(material="grain", diameter=D, fill="vessel", height=height * D),
        walls=[wall],
        outlets=[{"below": -D}],
        friction=0.3,
    )
    simulation = Simulation(source)
    packing = analysis.packing_fraction(simulation.frame(), source)["packing_fraction"][0]
    simulation.run(0.4)
    counts = follow(simulation, 1.6 * 8 / hole)["outlet.outlet0.count"]
    return (counts[-1] - counts[0]) / ((len(counts) - 1) * simulation.dt) * MASS / (DENSITY * packing)


def test_discharge_follows_beverloo():
    holes = np.array([8, 11, 15])
    rates = np.array([discharge(hole, 36) for hole in holes])
    np.testing.assert_allclose(rates, 0.58 * math.sqrt(G) * ((holes - 1.4) * D) ** 2.5, rtol=0.1)
    assert np.polyfit(np.log(holes - 1.4), np.log(rates), 1)[0] == pytest.approx(2.5, abs=0.2)


def test_discharge_does_not_depend_on_the_height():
    assert discharge(8, 72) == pytest.approx(discharge(8, 36), rel=0.05)


@pytest.mark.mpi
def test_wall_load_saturates_as_janssen_says(folder):
    """The floor sinks, which mobilises the wall's friction."""
    radius, friction = 8 * D, 0.3
    walls = [FLOOR.model_copy(update={"motion": Motion(z="-0.1 * t")}), revolved((radius, 9), (radius, -1))]
    output = {"every": 0.05, "contacts": True}
    Simulation(scene(poured(16_000), walls=walls, wall_friction=friction, duration=2, output=output), folder).run()
    run = open_run(folder)
    last, late = run.frames[-1], run.log["time"] > 1
    density = DENSITY * analysis.packing_fraction(last, run.scene, "vessel")["packing_fraction"][0]
    tables = [analysis.wall_pressure(frame, run.scene) for frame in run.frames[-20:]]
    top = np.percentile(last.position[:, 2], 99.5) + D / 2
    depth, pressure, shear = (np.concatenate([each[name] for each in tables]) for name in ("z", "pressure", "shear"))
    depth = top - depth
    inside = (depth > 0) & (depth < top - 4 * D)
    mobilised = shear[inside].sum() / pressure[inside].sum()
    assert 0.6 * friction < mobilised <= friction

    # The floor's load gives Janssen's length, and with it the whole profile on the wall.
    floor = -run.log["wall.floor.force"][late, 2].mean() / (math.pi * radius**2)
    lengths = np.linspace(0.1, 10, 10_000)
    length = lengths[np.abs(density * G * lengths * -np.expm1(-top / lengths) - floor).argmin()]
    assert floor < 0.35 * density * G * top
    expected = density * G * radius / (2 * mobilised) * -np.expm1(-depth / length)
    for part in np.array_split(np.flatnonzero(inside)[np.argsort(depth[inside])], 4):
        assert pressure[part].mean() == pytest.approx(expected[part].mean(), abs=0.1 * expected.max())


@pytest.mark.mpi
def test_a_graphite_column_hardly_disperses():
    fuel = Grains(material="grain", diameter=D, fill="vessel", height=50 * D, tag=0)
    wall = revolved((8 * D, 4), (8 * D, 2.3 * D), (4 * D, 0))
    simulation = Simulation(
        scene(fuel, fuel.model_copy(update={"radial": (0, 4 * D), "tag": 1}), walls=[wall], outlets=[{"below": -D}])
    )
    before = simulation.frame()
    simulation.run(3.5)
    after = simulation.frame()
    column = (after.tag == 1) & (after.position[:, 2] > 18 * D) & (before.position[after.id, 2] < 44 * D)
    moves = (after.position[column] - before.position[after.id[column]]) / D
    assert column.sum() > 100 and moves[:, 2].mean() < -15
    assert np.sqrt(np.mean(moves[:, :2] ** 2)) < 0.3

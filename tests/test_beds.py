"""Many spheres: pouring, resting and draining."""

import math

import numpy as np
import pytest
from scenes import FLOOR, MASS, D, G, R, block, follow, hopper, poured, revolved, scene, spheres
from scipy.spatial import cKDTree

from hpcgran import InputError, Plane, Simulation, SimulationError

pytestmark = pytest.mark.mpi

REST = 0.002 * math.sqrt(G * D)


def rms_speed(frame):
    return math.sqrt((frame.velocity**2).sum(axis=1).mean())


def test_a_tall_column_rests_at_its_height():
    column = spheres([(0, 0, R + k * D) for k in range(180)])
    simulation = Simulation(scene(column, walls=[FLOOR, revolved((1.01 * R, 0), (1.01 * R, 12))], friction=0))
    simulation.run(1.0)
    log, frame = follow(simulation, 1.0), simulation.frame()
    assert frame.position[-1, 2] + R == pytest.approx(10.8, abs=0.01 * D)
    np.testing.assert_allclose(log["wall.floor.force"][:, 2], -180 * MASS * G, rtol=0.005)
    assert rms_speed(frame) < REST


@pytest.mark.parametrize("dt", [None, 0.001])
def test_a_poured_bin_rests_and_its_walls_carry_its_weight(dt):
    grains = poured(900), poured(600, 0.7 * D)
    simulation = Simulation(scene(*grains, walls=[FLOOR, revolved((0.2, 0), (0.2, 3))], dt=dt))
    start = simulation.frame()
    assert start.id.tolist() == list(range(1500))
    assert (start.radius[:900] == R).all()
    assert abs(start.position[:900, 2].mean() / start.position[900:, 2].mean() - 1) < 0.15, "the sizes are mixed"
    simulation.run(0.6)
    log, frame = follow(simulation, 0.2), simulation.frame()
    force, weight = log["wall.floor.force"] + log["wall.vessel.force"], frame.mass.sum() * G
    assert np.abs(force - (0, 0, -weight)).max() < 0.005 * weight
    assert log["overlap.max"].max() < 0.001
    assert rms_speed(frame) < REST
    packed = (4 / 3 * math.pi * frame.radius**3).sum() / (math.pi * 0.2**2 * 2 * frame.position[:, 2].mean())
    assert 0.5 < packed < 0.6, "loose, as friction and a narrow bin make it"


def test_smooth_pebbles_all_leave_by_the_outlet():
    simulation = Simulation(hopper(200, friction=0, duration=2))
    vessel = simulation.scene.walls[0].profile

    def inside(simulation):
        centre = simulation.owned().position
        assert (np.hypot(*centre[:, :2].T) < np.interp(centre[:, 2], *np.array(vessel)[::-1].T[::-1])).all()
        assert simulation.last["bodies"] + simulation.last["outlet.chute.count"] == 200

    simulation.run(callback=inside)
    assert simulation.last["outlet.chute.count"] == 200
    assert len(simulation.frame()) == 0


def test_no_length_is_built_in():
    """A power of two scales every number exactly. A thousandth rounds differently, so it is only close."""
    counts = [follow(hopper(scale=scale, duration=0.6))["outlet.chute.count"] for scale in (1, 2**-10, 0.001)]
    assert counts[0][-1] > 200
    np.testing.assert_array_equal(counts[1], counts[0])
    np.testing.assert_allclose(counts[2], counts[0], atol=15)


def test_pouring_beside_periodic_faces_overlaps_no_image():
    periodic = {"periodic": {"x": (0, 2.5 * D), "y": (0, 10 * D)}}
    frame = Simulation(scene(poured(200, fill="floor"), domain=periodic)).frame()
    distance, _ = cKDTree(frame.position, boxsize=(2.5 * D, 10 * D, 100)).query(frame.position, 2)
    assert distance[:, 1].min() > 0.995 * D
    assert frame.position[:, 2].max() < 11 * D


def test_pouring_around_placed_grains_and_a_closed_column():
    placed = spheres([(0.25, 0, 0.06)], [(0, 0, 0.5)], diameter=2 * D)
    walls = [revolved((0.4, 1), (0.4, 0), (0, 0)), revolved((0.15, 0), (0.15, 0.5), (0, 0.7), name="column")]
    frame = Simulation(scene(poured(300), placed, walls=walls)).frame()
    assert frame.position[300].tolist() == [0.25, 0, 0.06]
    assert frame.velocity[300].tolist() == [0, 0, 0.5]
    assert np.linalg.norm(frame.position[:300] - frame.position[300], axis=1).min() > 0.99 * 3 * R
    assert np.hypot(*frame.position[:, :2].T).min() > 0.15


def test_pouring_an_annulus():
    frame = Simulation(scene(poured(300), walls=[revolved((0.5, 1), (0.5, 0), (0.3, 0), (0.3, 1))])).frame()
    distance = np.hypot(*frame.position[:, :2].T)
    assert distance.min() > 0.3 + 0.99 * R and distance.max() < 0.5 - 0.99 * R


@pytest.mark.parametrize(("count", "words"), [(10**6, "at most 200 of"), (195, "only 1[0-9][0-9] of")])
def test_an_overfull_vessel_says_how_many_fit(count, words, folder):
    with pytest.raises(InputError, match=rf"grains\[0\].fill: {words} the grains fit in 'vessel'"):
        Simulation(scene(poured(count), walls=[revolved((0.15, 0.5), (0.15, 0))]), folder)
    assert not folder.exists()


def test_gravity_may_point_any_way():
    down = np.array([2, -1, 2]) / 3
    across = np.linalg.svd(down[None])[2][1:]
    axes = np.vstack([across, -down])
    sides = [(np.zeros(3), axis) for axis in axes] + [(axis * 4.4 * D, -axis) for axis in across]
    walls = [Plane(point=point, normal=normal, material="wall") for point, normal in sides]
    simulation = Simulation(scene(spheres(block((4, 4, 40), 1.1 * D, 0.04 * D) @ axes), walls=walls, gravity=G * down))
    simulation.run(3.0)
    log = follow(simulation, 0.1)
    force = sum(log[f"wall.wall{k}.force"] for k in range(5))
    assert np.abs(force - 640 * MASS * G * down).max() < 0.005 * 640 * MASS * G


def test_a_bed_with_too_little_room_stops_at_a_checkpoint(folder):
    lid = Plane(point=(0, 0, 1.9 * D), normal=(0, 0, -1), material="wall")
    squeezed = scene(spheres([(0, 0, 0.48 * D), (0, 0, 1.42 * D)]), walls=[FLOOR, lid])
    with pytest.raises(SimulationError, match=r"overlap_tolerance.*too little room.*checkpoint"):
        Simulation(squeezed, folder).run()
    Simulation.resume(folder, ["solver.sweeps=10"]).run(steps=1)


def test_a_pour_leaves_no_trace_of_its_lattice():
    side = 10.2 * D
    frame = Simulation(scene(poured(2500, fill="floor"), domain={"periodic": dict.fromkeys("xy", (0, side))})).frame()
    bulk = frame.position[(frame.position[:, 2] > 3 * D) & (frame.position[:, 2] < 19 * D)]
    pairs = cKDTree(bulk, boxsize=(side, side, 99)).query_pairs(1.2 * D, output_type="ndarray")
    bonds = (bulk[pairs[:, 0]] - bulk[pairs[:, 1]] + side / 2) % side - side / 2
    bonds /= np.linalg.norm(bonds, axis=1, keepdims=True)
    order = math.sqrt(np.polynomial.legendre.Legendre.basis(6)(bonds[::2] @ bonds[::2].T).mean())
    assert order < 0.07, "Steinhardt's Q6 is 0.35 for a simple cubic lattice, and near 0 for a random packing"
    assert len(bulk) * math.pi / 6 / (10.2**2 * 16) == pytest.approx(0.58, abs=0.015)


def test_a_deep_bed_with_no_side_walls_stops_oscillating():
    """Nothing but shear holds this bed upright, and the coarse correction does not see shear."""
    periodic = {"periodic": dict.fromkeys("xy", (0, 6 * D))}
    settled = Simulation(scene(poured(2500, fill="floor"), domain=periodic)).frame().position
    shove = np.outer(settled[:, 2] / settled[:, 2].max(), (0.05, 0, 0))
    simulation = Simulation(scene(spheres(settled, shove), domain=periodic))
    simulation.run(2.5)
    log = follow(simulation, 0.3)
    assert np.abs(log["wall.floor.force"] - (0, 0, -2500 * MASS * G)).max() < 0.005 * 2500 * MASS * G
    assert log["overlap.max"].max() < 0.001
    assert rms_speed(simulation.frame()) < REST


def test_a_tighter_overlap_tolerance_is_met_with_more_sweeps():
    bin_ = revolved((0.3, 5), (0.3, 0.06), (0.2, 0))
    source = scene(poured(5000), walls=[bin_], outlets=[{"below": -0.1}], duration=0.8)
    grains = spheres(Simulation(source).frame().position)
    sweeps = []
    for tolerance in (2.5e-4, 5e-5):
        log = follow(source.model_copy(update={"grains": [grains]}).changed(f"solver.overlap_tolerance={tolerance}"))
        assert log["overlap.mean"][100:].mean() < tolerance
        assert np.median(log["overlap.max"][100:]) < 20 * tolerance
        sweeps.append(log["sweeps"][100:].mean())
    assert sweeps[1] > 1.5 * sweeps[0]

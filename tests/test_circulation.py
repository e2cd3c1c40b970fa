"""Inlets, metered outlets and recirculation."""

import numpy as np
import pytest
from scenes import FLOOR, MASS, D, G, R, assert_same_bits, block, follow, poured, revolved, scene, spheres
from scipy.spatial import cKDTree
from test_restart import assert_same_results

from hpcgran import InputError, Simulation, open_run

pytestmark = pytest.mark.mpi

CORE = revolved((0.36, 1.2), (0.36, 0.08), (0.22, 0), (0.22, -0.2))
TOP = {"name": "top", "centre": (0, 0, 0.7), "radius": 0.3}
FEED = TOP | {"material": "grain", "diameter": D}


def core(outlet, *grains, inlets=(TOP,), **keys):
    outlets = [{"name": "chute", "below": -0.2} | outlet]
    return scene(*grains or [poured(400)], walls=[CORE], inlets=list(inlets), outlets=outlets, **keys)


def test_an_inlet_fills_an_empty_vessel_at_its_rate():
    sizes = {"distribution": "uniform", "low": 0.04, "high": 0.06}
    inlet = FEED | {"diameter": None, "sizes": sizes, "rate": 250, "count": 200, "tag": 5, "velocity": (0, 0, -0.5)}
    simulation = Simulation(scene(walls=[FLOOR, CORE], inlets=[inlet], duration=60))
    log, frame = follow(simulation), simulation.frame()
    late = np.minimum(250 * log["time"], 200) - log["inlet.top.count"]
    assert late.min() > -1e-6 and late.max() <= 250 * 5 * simulation.dt + 1
    np.testing.assert_array_equal(log["bodies"], log["inlet.top.count"])
    assert frame.id.tolist() == list(range(200)) and set(frame.tag) == {5}
    assert 2 * frame.radius.mean() == pytest.approx(0.05, abs=2e-4)
    load = log["wall.floor.force"][-1] + log["wall.vessel.force"][-1]
    assert load[2] == pytest.approx(-G * frame.mass.sum(), rel=0.005)


def test_a_blocked_inlet_keeps_its_grains_waiting():
    inlet = FEED | {"centre": (0, 0, 2 * D), "radius": 0, "rate": 20}
    log = follow(scene(walls=[FLOOR, revolved((1.1 * R, 0), (1.1 * R, 1))], inlets=[inlet], duration=1.0))
    assert (log["bodies"][-1], log["inlet.top.waiting"][-1]) == (4, 16)


def test_a_grain_returned_to_the_top_keeps_its_id_and_tag(folder):
    """It skips the subdomains in between."""
    grains = [poured(200).model_copy(update={"tag": tag}) for tag in (11, 12)]
    inlets = TOP | {"radius": 0.1, "takes": [11]}, TOP | {"name": "ring", "inner_radius": 0.17}
    simulation = Simulation(core({"return_to": ["top", "ring"]}, *grains, inlets=inlets, duration=1.5), folder)
    log, frame = follow(simulation), simulation.frame()
    assert (log["bodies"] + log["inlet.top.waiting"] + log["inlet.ring.waiting"] == 400).all()
    assert (frame.tag == np.where(frame.id < 200, 11, 12)).all() and len(set(frame.id)) == len(frame)
    passages = open_run(folder).passages
    left = passages["outlet"] == 0
    assert left.sum() == log["outlet.chute.count"][-1] > 400
    np.testing.assert_array_equal(frame.passes, np.bincount(passages["id"][left], minlength=400)[frame.id])
    np.testing.assert_array_equal(passages["inlet"][~left], passages["tag"][~left] - 11)


def test_a_metered_core_keeps_its_count_and_retires_grains():
    grains = poured(400).model_copy(update={"passes": (0, 2)})
    simulation = Simulation(core({"rate": 100, "return_to": "top", "passes": 3}, grains, duration=2))
    log, frame = follow(simulation), simulation.frame()
    assert (log["bodies"] == 400).all() and log["overlap.max"].max() < 0.02
    assert np.abs(log["outlet.chute.count"] - 100 * log["time"]).max() <= 3
    retired = log["outlet.chute.retired"][-1]
    assert retired == pytest.approx(200 / 3, rel=0.3)
    assert frame.id.max() == 399 + retired and frame.passes.max() == 2


def test_stillness_between_extractions_is_skipped(folder):
    source = core({"rate": 1 / 60, "return_to": "top"}, duration=250, output={"every": 100, "every_discharged": 2})
    source.run.seed = 0  # With some seeds a loose pebble rolls round the gate for many seconds, and must be followed.
    Simulation(source, folder / "a").run()
    run = open_run(folder / "a")
    assert run.passages["time"].tolist() == [60, 60, 120, 120, 180, 180, 240, 240]
    assert run.summary["steps"] == 75_000 and run.summary["skipped_steps"] > 69_600
    times = [frame.time for frame in run.frames]
    assert [times[k] for k in (0, 1, 3, 5)] == [0, 100, 200, 250] and 120 < times[2] < 124 and 240 < times[4] < 244
    assert np.abs(run.frames[2].velocity).max() < 0.05, "a frame for a count waits for the bed to settle"
    load = run.log["wall.vessel.force"][-1] + run.log["outlet.chute.force"][-1]
    assert load[2] == pytest.approx(-400 * MASS * G, rel=0.005)

    quiet = Simulation(source)
    for _ in range(10):
        quiet.run(25)
    assert_same_bits(quiet.frame(), run.frames[-1])
    stopped = Simulation(source, folder / "b")
    stopped.run(callback=lambda _: stopped.time == 100 and stopped.stop())
    Simulation.resume(folder / "b").run()
    assert_same_results(folder / "a", folder / "b")


def test_batches_wait_for_the_bed_to_settle(folder):
    Simulation(core({"batch": 40, "return_to": "top"}, duration=9, output={"every_discharged": 40}), folder).run()
    run = open_run(folder)
    settled = list(run.frames)[1:-1]
    assert len(settled) >= 2
    for k, frame in enumerate(settled, 1):
        assert (len(frame), frame.passes.sum() > 40 * k - 40) == (400, True)
        assert run.log["outlet.chute.count"][run.log["time"] < frame.time][-1] == 40 * k


def test_several_outlets_take_only_what_is_over_them():
    holes = [{"centre": (x, 0), "radius": 0.2} for x in (-0.25, 0.25)]
    tubes = [revolved((0.2, 0), (0.2, -0.2), centre=hole["centre"], name=f"tube{k}") for k, hole in enumerate(holes)]
    outlets = [{"name": "free", "below": -0.2} | holes[0], {"name": "slow", "below": -0.2, "rate": 10} | holes[1]]
    walls = [revolved((0.5, 1), (0.5, 0), (0, 0), holes=holes), *tubes]
    simulation = Simulation(scene(poured(900), walls=walls, outlets=outlets, duration=1.5))
    log, position = follow(simulation), simulation.frame().position
    assert log["outlet.slow.count"][-1] in (14, 15) and log["outlet.free.count"][-1] > 200
    below = position[position[:, 2] < -R]
    assert (np.hypot(np.abs(below[:, 0]) - 0.25, below[:, 1]) < 0.2 - 0.99 * R).all() and position[:, 2].min() > -0.21


def test_floating_grains_enter_below_and_leave_on_top():
    vessel = revolved((0.36, -1.2), (0.36, -0.08), (0.22, 0), (0.22, 0.2))
    outlet = {"name": "chute", "above": 0.2, "rate": 30, "return_to": "top"}
    inlets, fluid = [TOP | {"centre": (0, 0, -0.6)}], {"density": 1970}
    simulation = Simulation(scene(poured(400), walls=[vessel], inlets=inlets, outlets=[outlet], fluid=fluid))
    rest, start = follow(simulation, steps=2), simulation.frame()
    assert start.position[:, 2].max() == pytest.approx(0.2 - R, abs=1e-4)
    lift = rest["wall.vessel.force"][-1] + rest["outlet.chute.force"][-1]
    assert lift[2] == pytest.approx(400 * MASS * G * (1970 / 1760 - 1), rel=0.01)
    log = follow(simulation, 2.0)
    assert (log["bodies"] == 400).all() and log["outlet.chute.count"][-1] in (59, 60)


def test_insertion_beside_a_periodic_face_overlaps_no_image():
    inlet = FEED | {"centre": (0.02, 0.02, 0.3), "radius": 0.3, "rate": 400}
    simulation = Simulation(scene(inlets=[inlet], domain={"periodic": {"x": (0, 2.5 * D), "y": (0, 0.6)}}))

    def apart(_):
        position = simulation.frame().position
        assert not cKDTree(position, boxsize=(2.5 * D, 0.6, 9)).query_pairs(0.985 * D)

    simulation.run(0.3, callback=apart)
    assert simulation.last["bodies"] > 40


def test_a_restart_halfway_through_a_pour_onto_a_turning_paddle(folder):
    paddle = revolved((0.04, 0), (0.04, 0.2), (0, 0.22), centre=(0.2, 0), name="paddle", motion={"angle": "4 * t"})
    inlet = FEED | {"centre": (0, 0, 0.4), "rate": 500, "count": 300}
    source = scene(walls=[FLOOR, CORE, paddle], inlets=[inlet], duration=0.8, dt=0.004, output={"every": 0.1})
    Simulation(source, folder / "whole").run()
    Simulation(source, folder / "parts").run(0.3)
    Simulation.resume(folder / "parts").run()
    assert_same_results(folder / "whole", folder / "parts")
    run = open_run(folder / "parts")
    assert run.frames[-1].id.tolist() == list(range(300))
    assert np.abs(run.log["wall.paddle.force"]).max() > 10
    low = run.frames[-1].position[run.frames[-1].position[:, 2] < 0.2]
    assert np.hypot(*(low[:, :2] - 0.2 * np.array([np.cos(3.2), np.sin(3.2)])).T).min() == pytest.approx(0.07, abs=5e-4)


def test_a_program_sets_tags_but_none_that_could_not_return():
    simulation = Simulation(
        core({"return_to": "top"}, spheres(block((2, 1, 1)) + (0, 0, 0.1)), inlets=[TOP | {"takes": [0, 4]}])
    )
    simulation.set_tags([1], 4)
    assert simulation.frame().tag.tolist() == [0, 4]
    with pytest.raises(InputError, match="none of its inlets takes tag 9"):
        simulation.set_tags([0, 1], [4, 9])


def test_a_grain_that_has_just_begun_to_fall_is_not_left_in_the_air():
    inlet = {"centre": (0, 0, 0.5), "radius": 0.01, "rate": 20, "count": 1, "material": "grain", "diameter": D}
    floor = [(k * 2 * D, 1.0, D / 2) for k in range(200)]
    simulation = Simulation(scene(spheres(floor), inlets=[inlet], dt=5e-5))
    simulation.run(0.1)
    assert simulation.frame().velocity[-1, 2] == pytest.approx(-G * 0.05, rel=0.01)


@pytest.mark.parametrize("speed", [0.02, 0.0005])
def test_a_grain_that_rolls_slowly_beside_a_bed_at_rest_keeps_rolling(speed):
    roller = spheres([(0, 0, D / 2)], velocities=[(speed, 0, 0)], angular_velocities=[(0, 2 * speed / D, 0)])
    bed = spheres([(k * 2 * D, 1.0, D / 2) for k in range(200)])
    simulation = Simulation(scene(roller, bed, outlets=[{"below": -1.0, "rate": 0.01}]))
    simulation.run(2.0)
    assert simulation.frame().position[0, 0] == pytest.approx(2 * speed, rel=0.01)


@pytest.mark.parametrize("slope", [2e-4, 1e-3])
def test_a_grain_that_starts_from_rest_rolls_down_a_slight_slope(slope):
    simulation = Simulation(
        scene(spheres([(0, 0, D / 2)]), gravity=(G * slope, 0, -G), outlets=[{"below": -1.0, "rate": 0.01}])
    )
    simulation.run(5.0)
    assert simulation.frame().position[0, 0] == pytest.approx(5 / 7 * G * slope * 5.0**2 / 2, rel=0.01)

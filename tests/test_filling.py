"""Heights, zones, size distributions, and vessels that take several batches."""

import math
import os
import signal

import numpy as np
import pytest
from mpi4py import MPI
from scenes import FLOOR, D, G, R, assert_same_bits, follow, poured, revolved, scene, spheres

from hpcgran import Grains, InputError, Simulation, Sizes, Stopped, open_run

pytestmark = pytest.mark.mpi

CAN = revolved((0.36, 2), (0.36, 0), (0, 0))


def fill(**keys):
    return Grains(**{"material": "grain", "diameter": D, "fill": "vessel"} | keys)


def assert_rests(simulation, held=()):
    """Grains that were `held` during the pour have borne load, and not yet passed it on."""
    contacts, weight = simulation.contacts(), G * simulation.frame().mass.sum()
    ways = 1 * ((contacts.second < 0) | np.isin(contacts.second, held)) - np.isin(contacts.first, held)
    assert ways @ contacts.force[:, 2] == pytest.approx(weight, rel=0.02), "no prop took the load"
    log = follow(simulation, steps=5)
    np.testing.assert_allclose(log["wall.vessel.force"][:, 2], -weight, rtol=0.02)
    assert log["residual"][0] < 2e-3, "the forces came through"


@pytest.mark.parametrize("friction", [0.0, 0.8])
def test_a_mixture_is_filled_to_a_height(friction):
    tables = fill(height=0.6, share=3, tag=1), spheres([(0.15, 0, R)], tag=2), fill(height=0.6, diameter=0.8 * D, tag=3)
    simulation = Simulation(scene(*tables, walls=[CAN], friction=friction))
    frame = simulation.frame()
    assert frame.id.tolist() == list(range(simulation.summary["initial_bodies"])) and (np.diff(frame.tag) >= 0).all()
    assert np.mean(frame.tag == 1) == pytest.approx(0.75, abs=0.03)
    assert frame.position[frame.tag == 2].tolist() == [[0.15, 0, R]]
    slices = np.histogram(frame.position[:, 2], [0.18, 0.42, 0.6])[0] / [4, 3]
    assert slices[1] == pytest.approx(slices[0], rel=0.08)
    assert frame.position[:, 2].max() == pytest.approx(0.6, abs=R / 2)
    assert_rests(simulation, held=frame.id[frame.tag == 2])


def test_a_column_stands_inside_the_fuel():
    tables = fill(height=0.5, tag=1), fill(height=0.5, radial=(0, 0.25), diameter=0.8 * D, tag=2)
    frame = Simulation(scene(*tables, walls=[revolved((0.5, 2), (0.5, 0), (0, 0))])).frame()
    distance = np.hypot(*frame.position[:, :2].T)
    assert np.mean(frame.tag[distance < 0.25 - D] == 2) > 0.97 and np.mean(frame.tag[distance > 0.25 + D] == 1) > 0.97
    assert min(frame.position[frame.tag == tag, 2].max() for tag in (1, 2)) > 0.5 - R


def test_a_closed_vessel_is_filled_nearly_to_its_lid():
    drum = revolved((0, 0.8), (0.3, 0.8), (0.3, 0), (0, 0))
    simulation = Simulation(scene(poured(960), walls=[drum]))
    assert 0.8 - 2.5 * D < simulation.frame().position[:, 2].max() < 0.8 - 0.99 * R
    assert_rests(simulation)
    with pytest.raises(InputError, match=r"only (9[6-9]|1,0[0-9])[0-9] of the grains fit"):  # At least the 960 above.
        Simulation(scene(poured(1250), walls=[drum]))


def test_a_seed_decides_the_bed():
    source = scene(
        fill(count=200, diameter=None, sizes={"distribution": "normal", "mean": D, "deviation": 0.006}), walls=[CAN]
    )
    one, again, other = (Simulation(source.changed(f"run.seed={seed}")).frame() for seed in (1, 1, 2))
    assert_same_bits(one, again)
    assert np.abs(one.position - other.position).mean() > D
    assert (2 * one.radius.mean(), 2 * one.radius.std()) == pytest.approx((D, 0.006), rel=0.02)


def test_distributions_have_their_quantiles():
    shares = (np.arange(200_000) + 0.5) / 200_000
    logs = np.log(Sizes(distribution="lognormal", median=0.01, spread=1.5).quantiles(shares))
    assert (np.median(logs), logs.std()) == pytest.approx((math.log(0.01), math.log(1.5)), rel=0.02)
    sieved = Sizes(distribution="sieves", diameters=[0.005, 0.01, 0.02, 0.03], passing=[0, 0, 30, 100]).quantiles(
        shares
    )
    assert sieved.min() == pytest.approx(0.01, rel=1e-3)
    assert (sieved[sieved < 0.02] ** 3).sum() / (sieved**3).sum() == pytest.approx(0.3, abs=0.002)


@pytest.mark.parametrize(
    ("tables", "words"),
    [
        ([fill(height=3)], r"grains\[0\].height: lies outside"),
        ([fill(height=1), fill(count=5)], "the same height"),
        ([fill(count=5, radial=(0, 0.2)), fill(count=5, radial=(0.1, 0.3))], "overlaps another zone"),
        ([fill(count=5, radial=(1, 2))], "only 0 of"),
    ],
)
def test_an_impossible_fill_is_refused(tables, words):
    with pytest.raises(InputError, match=words):
        Simulation(scene(*tables, walls=[FLOOR, CAN]))


@pytest.mark.parametrize("when", [0.2, 0.6])
def test_an_interrupted_pour_goes_on_to_the_same_bits(folder, when):
    source = scene(fill(height=0.3), walls=[CAN], duration=0.02)

    def interrupt(share):
        if share > when and MPI.COMM_WORLD.rank == MPI.COMM_WORLD.size - 1:
            os.kill(os.getpid(), signal.SIGUSR1)

    with pytest.raises(Stopped):
        Simulation(source, folder, on_pouring=interrupt)
    assert len(open_run(folder).frames) == 0
    shares, whole = [], Simulation(source)
    Simulation.resume(folder, on_pouring=shares.append).run()
    whole.run()
    assert shares[0] > when and not (folder / "checkpoints/pouring.h5").exists()
    assert_same_bits(open_run(folder).frames[-1], whole.frame())

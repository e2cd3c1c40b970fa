"""Beds against published correlations and LAMMPS. The studies themselves are in `validation`."""

import numpy as np
import pytest
from validation.beds import HOLES, beverloo_law, discharge, porosity_near_wall, slot_rate
from validation.flows import Column, Heap, Hopper
from validation.papers import column_moves

pytestmark = pytest.mark.slow


@pytest.mark.mpi
def test_radial_porosity_follows_de_klerk():
    _, ours, fit = porosity_near_wall()
    assert np.sqrt(np.mean((ours / fit - 1) ** 2)) < 0.11, "the fit's own error"


def test_discharge_follows_beverloo():
    rates = np.array([discharge(hole, 36) for hole in HOLES])
    np.testing.assert_allclose(rates, beverloo_law(HOLES), rtol=0.1)
    assert np.polyfit(np.log(HOLES - 1.4), np.log(rates), 1)[0] == pytest.approx(2.5, abs=0.2)


def test_discharge_does_not_depend_on_the_height():
    assert discharge(8, 72) == pytest.approx(discharge(8, 36), rel=0.05)


def test_a_slot_discharges_as_anand_found(tmp_path):
    assert slot_rate(tmp_path) == pytest.approx(82.1, rel=0.06)


def mean_over_seeds(flow, seeds):
    return np.mean([flow(seed).ours() for seed in range(seeds)], axis=0)


# The expected values of the next three tests are LAMMPS's, from the study `lammps`.
@pytest.mark.mpi
def test_a_hopper_drains_as_in_lammps():
    rate, packing = mean_over_seeds(Hopper, 8)
    assert rate == pytest.approx(860, rel=0.02)
    assert packing == pytest.approx(0.5752, abs=0.005)


@pytest.mark.mpi
def test_a_wall_bears_a_sliding_column_as_in_lammps():
    share, ratio = mean_over_seeds(Column, 3)
    assert share == pytest.approx(0.580, rel=0.05)
    assert ratio == pytest.approx(0.93, rel=0.1)


def test_a_heap_with_rolling_friction_stands_as_in_lammps():
    assert mean_over_seeds(Heap, 4)[0] == pytest.approx(26.7, abs=1.5)


@pytest.mark.mpi
def test_a_graphite_column_hardly_disperses():
    moves = column_moves()
    assert len(moves) > 100 and moves[:, 2].mean() < -15
    assert np.sqrt(np.mean(moves[:, :2] ** 2)) < 0.3

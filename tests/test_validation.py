"""Beds against published correlations. The studies themselves are in `validation`."""

import numpy as np
import pytest
from validation.beds import HOLES, beverloo_law, discharge, porosity_near_wall, sinking_column, slot_rate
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


@pytest.mark.mpi
def test_wall_load_saturates_as_janssen_says(folder):
    column = sinking_column(folder)
    assert 0.6 * 0.3 < column.mobilised <= 0.3
    assert column.carried < 0.35
    for ours, law in zip(np.array_split(column.pressure, 4), np.array_split(column.expected, 4), strict=True):
        assert ours.mean() == pytest.approx(law.mean(), abs=0.1 * column.expected.max())


@pytest.mark.mpi
def test_a_graphite_column_hardly_disperses():
    moves = column_moves()
    assert len(moves) > 100 and moves[:, 2].mean() < -15
    assert np.sqrt(np.mean(moves[:, :2] ** 2)) < 0.3

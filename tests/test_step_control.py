"""The step controller, the floor on its sweeps and the acceptance criteria, each by itself."""

import dataclasses
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import D, scene, spheres

from hpcgran import Box, Grains, Simulation
from hpcgran.solver.stopping import StoppingRule
from hpcgran.step.acceptance import AcceptanceCriteria
from hpcgran.step.controller import MAX_SWEEPS, MIN_SWEEPS, OverlapDepths, StepController
from hpcgran.step.sweep_floor import BedCondition

QUIET = BedCondition()
SWINGING = BedCondition(bounce=0.05)


def settle(controller, hardness, steps=300, bed=QUIET):
    """Control a model bed whose overlap, over its limit, is hardness * h² / sweeps. Return each step's overlap."""
    excesses = []
    for _ in range(steps):
        excesses.append(hardness / 4**controller.halvings / controller.sweeps)
        assert controller.adapt(excesses[-1], bed)
    return excesses


@pytest.mark.parametrize("hardness", [15, 30, 50])
def test_the_sweeps_settle_where_overlap_is_nine_tenths_of_its_limit(hardness):
    excesses = settle(controller := StepController(), hardness)
    assert (controller.sweeps, controller.halvings) == (pytest.approx(hardness / 0.9), 0)
    distances = [abs(excess - 0.9) for excess in excesses[:60]]
    assert distances == sorted(distances, reverse=True), "it does not overshoot"


def test_an_easy_bed_gets_the_fewest_sweeps_and_a_small_one_gets_more():
    settle(controller := StepController(), hardness=1)
    assert [controller.budget(contacts) for contacts in (10**6, 1000, 0)] == [MIN_SWEEPS, 30, 64]


def test_a_hard_bed_gets_substeps_and_loses_them_when_it_eases():
    controller = StepController()
    assert max(settle(controller, hardness=600)[-50:]) < 1
    assert controller.halvings == 2
    assert max(settle(controller, hardness=10)) < 1
    assert controller.halvings == 0


def test_overlap_that_nothing_can_remove_is_reported():
    controller = StepController()
    outcomes = [controller.adapt(3.0, QUIET) for _ in range(200)]
    assert not outcomes[-1] and outcomes == sorted(outcomes, reverse=True)
    assert (controller.sweeps, controller.halvings) == (MAX_SWEEPS, 5)


def test_a_heavy_load_sets_a_floor_on_the_sweeps():
    settle(controller := StepController(), hardness=1, bed=BedCondition(load=0.4))
    assert (controller.sweeps, controller.halvings) == (pytest.approx(40), 0)
    settle(controller, hardness=1, bed=BedCondition(load=1.0))
    assert (controller.sweeps, controller.halvings) == (pytest.approx(25), 1)


def test_retries_double_the_sweeps_and_halve_the_substep_up_to_their_limits():
    controller = StepController(sweeps=30.0)
    assert [(controller.double_sweeps(10**6), controller.sweeps) for _ in range(4)] == [
        (True, 60), (True, 120), (True, MAX_SWEEPS), (False, MAX_SWEEPS),
    ]  # fmt: skip
    for expected in ((1, 80), (2, 40), (3, 20), (4, MIN_SWEEPS)):
        controller.halve_substep()
        assert (controller.halvings, controller.sweeps) == expected


@given(st.lists(st.tuples(st.floats(0, 10), st.floats(0, 3), st.booleans()), max_size=120))
def test_the_controller_stays_within_its_bounds_and_changes_gradually(history):
    controller = StepController()
    for excess, load, swinging in history:
        before = controller.halvings
        controller.adapt(excess, (SWINGING if swinging else QUIET)._replace(load=load))
        assert MIN_SWEEPS <= controller.sweeps <= MAX_SWEEPS
        assert 0 <= controller.halvings <= 5 and abs(controller.halvings - before) <= 1


def test_overlap_that_is_receding_does_not_count_against_the_limit():
    limits, now = OverlapDepths(1e-4, 2e-3), OverlapDepths(3e-4, 1e-3)
    assert now.excess(limits, before=now) == pytest.approx(3)
    assert now.excess(limits, before=OverlapDepths(4e-4, 1e-3)) == 1
    assert OverlapDepths(1e-5, 8e-3).excess(limits, before=now) == pytest.approx(4)


def test_feedback_is_weak_in_a_slowly_converging_bed_until_its_overlap_nears_rejection():
    controller = StepController()
    assert controller.feedback(0.0) == 1
    settle(controller, hardness=1, bed=BedCondition(load=0.6))
    assert [controller.feedback(excess) for excess in (0.1, 2.0, 9.0)] == pytest.approx([0.2, 0.5, 1.0])


def test_a_swaying_bed_gets_six_times_the_sweeps_that_its_load_needs():
    settle(controller := StepController(), hardness=1, bed=BedCondition(load=0.08, sways=True))
    assert (controller.sweeps, controller.halvings) == (pytest.approx(48, rel=0.05), 0)


def test_an_oscillating_bed_gets_more_sweeps_until_it_is_still():
    settle(controller := StepController(), hardness=1, bed=SWINGING)
    assert (controller.sweeps, controller.halvings) == (64, 2)
    settle(controller, hardness=1, steps=500)
    assert dataclasses.astuple(controller)[:2] == (MIN_SWEEPS, 0)


def criteria(*grains, **keys):
    model = Simulation(scene(*grains or [spheres([(0, 0, 1)])], dt=0.004, **keys))._stepper.system.model
    return AcceptanceCriteria(model, 1e-4)


def test_a_substep_is_rejected_at_four_times_the_limits_unless_it_adds_nothing():
    accepts, clear = criteria().accepts_overlap, OverlapDepths(0.0, 0.0)
    assert accepts(clear, OverlapDepths(3.9e-4, 7.9e-3))
    assert not accepts(clear, OverlapDepths(4.1e-4, 0.0)) and not accepts(clear, OverlapDepths(0.0, 8.1e-3))
    deep = OverlapDepths(1e-2, 5e-2)
    assert accepts(deep, deep) and not accepts(deep, OverlapDepths(1.1e-2, 5e-2))
    boxes = Grains(material="grain", shape=Box(size=(D, D, D)), positions=[(0, 0, 1)])
    assert criteria(boxes).limits == pytest.approx((1e-4, 5e-3))


def test_given_sweeps_or_a_given_residual_replace_the_control_of_overlap():
    fixed, exact = criteria(solver={"sweeps": 7}), criteria(solver={"residual": 1e-3})
    assert fixed.accepts_overlap(OverlapDepths(0.0, 0.0), OverlapDepths(1.0, 1.0))
    rules = [each.stopping_rule(20) for each in (criteria(), fixed, exact)]
    expected = [(20, pytest.approx(1e-4 * 1e-4 * D / 0.004)), (7, 0), (100_000, 1e-3)]
    assert [(rule.max_iterations, rule.tolerance) for rule in rules] == expected


def test_a_converged_solve_may_miss_less_than_an_unconverged_one():
    rule = StoppingRule(10, 1e-6)
    assert rule.residual == math.inf and criteria().allowed_miss(rule) == pytest.approx(4e-3)
    rule.record(0.0)
    assert criteria().allowed_miss(rule) == 1e-4

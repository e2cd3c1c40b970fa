"""A few spheres, against closed forms."""

import math

import numpy as np
import pytest
from scenes import DENSITY, FLOOR, MASS, D, G, R, final, follow, revolved, scene, spheres

from hpcgran import Plane, Simulation

pytestmark = pytest.mark.mpi


def test_free_fall_and_spin():
    spin = np.array([3.0, -4.0, 12.0])
    for rate in (1, 30):  # both the series and the trigonometric branch
        frame = final(scene(spheres([(0, 0, 0)], [(1, 0, 0)], angular_velocities=[spin * rate]), walls=(), dt=0.002))
        np.testing.assert_allclose(frame.position[0], (1, 0, -G * 1.002 / 2), rtol=1e-5)
        turn = [math.cos(6.5 * rate), *(math.sin(6.5 * rate) * spin / 13)]
        np.testing.assert_allclose(frame.orientation[0], turn, atol=1e-4)


@pytest.mark.parametrize("precision", ["single", "double"])
def test_sliding_turns_to_rolling_without_lift(precision):
    launched = scene(spheres([(0, 0, R)], [(4, 0, 0)]), friction=0.4, solver={"precision": precision})
    log = follow(launched, frames=True)
    speed, exactness = log["velocity"][:, 0, 0], {"single": 1e-5, "double": 1e-12}[precision]
    assert np.abs(log["position"][:, 0, 2] - R).max() < 1e-6 * D
    assert speed[-1] == pytest.approx(4 * 5 / 7, rel=exactness)
    assert log["angular_velocity"][-1, 0, 1] * R == pytest.approx(4 * 5 / 7, rel=exactness)
    rolls_at = log["time"][np.argmax(speed < speed[-1] + 1e-4)]
    assert rolls_at == pytest.approx(2 * 4 / (7 * 0.4 * G), abs=log["time"][0])


def test_the_convex_law_lifts_a_sliding_sphere():
    sliding = scene(spheres([(0, 0, R)], [(4, 0, 0)]), friction=0.4, solver={"friction_law": "convex"})
    log = follow(sliding, frames=True)
    assert log["position"][:, 0, 2].max() > R + 0.01
    assert log["velocity"][-1, 0, 0] == pytest.approx(4 * 5 / 7, rel=1e-4)


@pytest.mark.parametrize("friction", [0.0, 0.1, 0.17, 0.5])
@pytest.mark.parametrize("smooth", ["friction", "wall_friction"])
def test_a_slope_rolls_or_slides_by_the_smaller_friction(friction, smooth):
    angle = math.radians(30)
    normal = np.array([math.sin(angle), 0, math.cos(angle)])
    slope = Plane(point=(0, 0, 0), normal=normal * 7, material="wall")
    frame = final(
        scene(spheres([normal * R]), walls=[slope], **{"friction": 0.9, "wall_friction": 0.9, smooth: friction})
    )
    rolls = math.tan(angle) <= 3.5 * friction
    expected = G * (5 / 7 * math.sin(angle) if rolls else math.sin(angle) - friction * math.cos(angle))
    assert np.linalg.norm(frame.velocity) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("between", "floor", "stands"), [(0.43, 0.09, True), (0.9, 0.9, True), (0.40, 0.40, False), (0.6, 0.078, False)]
)
def test_five_sphere_pyramid(between, floor, stands):
    base = [(x * R, y * R, R) for x in (-1, 1) for y in (-1, 1)]
    top = R + math.sqrt(2) * R
    frame = final(scene(spheres([*base, (0, 0, top)]), friction=between, wall_friction=floor, duration=3))
    assert frame.position[4, 2] == (pytest.approx(top, abs=1e-3 * D) if stands else pytest.approx(R, abs=1e-3 * D))


def test_heavy_rests_on_light():
    stack = scene(spheres([(0, 0, R)]), spheres([(0, 0, 3 * R)], material="heavy"))
    log = follow(stack, frames=True)
    assert log["overlap.max"].max() < stack.solver.overlap_tolerance
    assert log["position"][-1, 1, 2] == pytest.approx(3 * R, abs=2 * D * stack.solver.overlap_tolerance)
    assert log["wall.floor.force"][-1] == pytest.approx((0, 0, -1001 * MASS * G), rel=1e-3)


@pytest.mark.parametrize("depth", [0.003, 0.01, 0.09])
def test_starting_overlap_does_not_become_speed(depth):
    frame = final(scene(spheres([(0, 0, 0), (D * (1 - depth), 0, 0)]), walls=(), gravity=(0, 0, 0)))
    assert np.ptp(frame.position[:, 0]) == pytest.approx(D, rel=3e-4)
    assert np.abs(frame.velocity).max() < 1e-5


@pytest.mark.parametrize("dt", [None, 0.01])
def test_a_long_drop_lands_on_a_thin_wall(dt):
    log = follow(scene(spheres([(0.1, 0, 11)]), walls=[revolved((0, 0), (1, 0))], duration=2, dt=dt), frames=True)
    assert log["position"][:, 0, 2].min() > R - 1e-3 * D
    assert log["position"][-1, 0] == pytest.approx((0.1, 0, R), abs=1e-5)


def test_a_struck_sphere_does_not_tunnel():
    """Before the step the light sphere is at rest, and the wall is not even on its list."""
    struck, hammer = (spheres([(0.1, 0, 1.2 * R + D)]), spheres([(0.1, 0, 4 * D)], [(0, 0, -30)], material="heavy"))
    log = follow(scene(struck, hammer, walls=[revolved((0, 0), (1, 0))], gravity=(0, 0, 0), dt=0.01), 0.1, frames=True)
    assert log["position"][:, :, 2].min() > R - 0.02 * D
    assert log["position"][-1, :, 2] == pytest.approx((R, 3 * R), abs=0.01 * D)


def test_impact_of_unequal_spheres():
    small, large = spheres([(0, 0, 0)], [(2, 0, 0)]), spheres([(0.3, 0, 0)], diameter=2 * D)
    log = follow(scene(small, large, walls=(), gravity=(0, 0, 0)), frames=True)
    assert log["velocity"][-1, :, 0] == pytest.approx([2 / 9, 2 / 9], rel=1e-4)
    assert log["energy.kinetic"][[0, -1]] == pytest.approx([2 * MASS, 2 * MASS / 9], rel=1e-4)


def test_rolling_over_seams_feels_nothing():
    disc = revolved(*[(r, 0) for r in np.linspace(0, 2, 41)])
    rolling = spheres([(-0.9, 0.01, R)], [(2, 0, 0)], angular_velocities=[(0, 2 / R, 0)])
    log = follow(scene(rolling, walls=[disc]), frames=True)
    np.testing.assert_allclose(log["velocity"][:, 0], [(2, 0, 0)] * len(log["time"]), atol=1e-4)
    np.testing.assert_allclose(log["wall.vessel.force"][:, 2], -MASS * G, rtol=1e-3)


@pytest.mark.parametrize("offset", [0.0, 0.2 * R])
def test_a_sphere_comes_to_rest_in_a_funnel(offset):
    funnel = revolved((0.2, 0.2), (0, 0), centre=(1, 2))
    frame = final(scene(spheres([(1 + offset, 2, 0.1)]), walls=[funnel], friction=0))
    assert frame.position[0] == pytest.approx((1, 2, R * math.sqrt(2)), abs=1e-3 * D)
    assert np.abs(frame.velocity).max() < 1e-3


def test_a_sphere_sits_in_a_smaller_hole():
    frame = final(scene(spheres([(0, 0, 0.1)]), walls=[revolved((0.6 * R, 0), (1, 0))]))
    assert frame.position[0] == pytest.approx((0, 0, 0.8 * R), abs=1e-3 * D)


def test_both_sides_of_a_wall_hold():
    inside, outside = (0.2, 0, 0), (0.5, 0, 0.5)
    both = spheres([inside, outside], [(1, 0, 0), (-1, 0, 0)])
    frame = final(scene(both, walls=[revolved((0.3, -1), (0.3, 1))], gravity=(0, 0, 0)))
    assert frame.position[:, 0] == pytest.approx((0.3 - R, 0.3 + R), abs=1e-5)


def test_rolling_through_a_periodic_face():
    rolling = spheres([(0.5, 0, R)], [(1, 0, 0)], angular_velocities=[(0, 1 / R, 0)])
    log = follow(scene(rolling, duration=2, domain={"periodic": {"x": (0, 0.6)}}), frames=True)
    x = log["position"][:, 0, 0]
    assert (x >= 0).all() and (x < 0.6).all()
    assert x[-1] == pytest.approx(0.1, abs=1e-5)
    np.testing.assert_allclose(log["velocity"][:, 0, 0], 1, rtol=1e-5)
    np.testing.assert_allclose(log["wall.floor.force"][:, 2], -MASS * G, rtol=1e-4)


def test_a_step_longer_than_a_period_is_shortened():
    chase = spheres([(0, 0, 0), (0, 0.1, 0)], [(0, 40, 0), (0, 0, 0)])
    log = follow(
        scene(chase, walls=(), gravity=(0, 0, 0), dt=0.01, domain={"periodic": {"y": (0, 0.2)}}), 0.1, frames=True
    )
    assert log["substeps"].min() > 1
    assert log["velocity"][-1, :, 1] == pytest.approx((20, 20), rel=1e-4)


def test_far_from_the_origin():
    far = Plane(name="floor", point=(0, 0, 1e6), normal=(0, 0, 1), material="wall")
    frame = final(scene(spheres([(1e6, 0, 1e6 + 0.1), (1e6, 0, 1e6 + 0.2)]), walls=[far]))
    assert frame.position[:, 2] - 1e6 == pytest.approx((R, 3 * R), abs=1e-5)


def test_a_callback_steers_and_stops():
    simulation = Simulation(scene(spheres([(0, 0, R), (1, 0, R)]), walls=[FLOOR], friction=0))

    def steer(simulation):
        if simulation.step == 10:
            simulation.set_velocity([1], velocity=(0, 2, 0), angular_velocity=(0, 0, 5))
        if simulation.step == 60 and simulation.rank == 0:
            simulation.stop()

    simulation.run(callback=steer)
    frame = simulation.frame()
    assert frame.step == 60
    assert frame.position[:, 1] == pytest.approx((0, 100 * simulation.dt))
    assert frame.angular_velocity[1] == pytest.approx((0, 0, 5))
    assert frame.mass == pytest.approx(DENSITY * math.pi / 6 * D**3)
    with pytest.raises(ValueError, match="still in the scene"):
        simulation.set_velocity([7], (0, 0, 0))

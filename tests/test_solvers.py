"""The iterative methods, against an independent cone solver and against each other."""

import itertools

import clarabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import FLOOR, D, G, R, block, follow, gas, scene, spheres
from scipy import sparse

from hpcgran import Simulation
from hpcgran.backend import Vec3
from hpcgran.solver.law import project

METHODS = ["auto", "pgs", "pgj", "apgd", "spg"]


def pile(**keys):
    """Spheres on a floor, nearly touching, with random velocities."""
    random = np.random.default_rng(3)
    points = block((3, 3, 3), 1.004 * D, 0.0019 * D)
    velocity, spin = random.normal(size=(2, *points.shape)) * 0.3
    return scene(spheres(points, velocity, angular_velocities=spin / R), dt=0.004, **keys)


def where_they_meet(offset, velocity, h):
    """The offset of two spheres when they touch or are closest within a step. The complex roots of a miss give that."""
    times = np.roots([velocity @ velocity, 2 * offset @ velocity, offset @ offset - D * D])
    return offset + velocity * np.clip(times.real.min(), 0, h)


def clarabel_step(frame, friction, h):
    """The velocities nearest the free ones, in energy, for which u_n + gap / h >= mu |u_t| at every contact."""
    count, rows, gaps = len(frame), [], []
    pairs = [(i, j, frame.position[i] - frame.position[j], D) for i, j in itertools.combinations(range(count), 2)]
    for i, j, offset, touch in pairs + [(i, None, frame.position[i] * (0, 0, 1), R) for i in range(count)]:
        normal = offset if j is None else where_they_meet(offset, frame.velocity[i] - frame.velocity[j], h)
        normal = normal / np.linalg.norm(normal)
        for direction in (normal, *(friction * np.linalg.svd(normal[None])[2][1:])):
            row = np.zeros((count, 6))
            row[i] = *direction, *np.cross(-R * normal, direction)
            if j is not None:
                row[j] = *-direction, *np.cross(R * normal, -direction)
            rows.append(row.ravel())
        gaps += [(normal @ offset - touch) / h, 0, 0]
    inertia = np.tile([1, 1, 1, *[0.4 * R * R] * 3], count)
    free = np.hstack([frame.velocity - (0, 0, G * h), frame.angular_velocity]).ravel()
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.tol_gap_abs, settings.tol_gap_rel = False, 1e-12, 1e-12
    cones = [clarabel.SecondOrderConeT(3)] * (len(gaps) // 3)
    matrices = (
        sparse.diags(inertia, format="csc"),
        -inertia * free,
        sparse.csc_matrix(-np.array(rows)),
        np.array(gaps),
    )
    return np.reshape(clarabel.DefaultSolver(*matrices, cones, settings).solve().x, (count, 6))


@pytest.mark.mpi
@pytest.mark.parametrize("friction", [0, 0.4])
@pytest.mark.parametrize("method", METHODS)
def test_the_convex_problem_agrees_with_clarabel(method, friction):
    settings = {"method": method, "friction_law": "convex", "residual": 1e-10, "precision": "double"}
    simulation = Simulation(pile(friction=friction, solver=settings))
    expected = clarabel_step(simulation.frame(), friction, simulation.dt)
    simulation.run(steps=1)
    frame = simulation.frame()
    np.testing.assert_allclose(frame.velocity, expected[:, :3], atol=2e-6)
    np.testing.assert_allclose(frame.angular_velocity * R, expected[:, 3:] * R, atol=2e-6)


@pytest.mark.mpi
@pytest.mark.parametrize(
    "settings",
    [{"method": method} for method in METHODS]
    + [
        {"method": "pgs", "omega": 1.3, "smoothing": 0.8, "symmetric": True},
        {"post_stabilisation": True, "feedback": 0},
    ],
    ids=str,
)
def test_every_method_obeys_coulombs_law(settings):
    stack = spheres([(0, 0, R), (1, 0, R), (1, 0, 3 * R)], [(4, 0, 0), (0, 0, 0), (0, 0, 0)])
    log = follow(scene(stack, friction=0.4, duration=0.1, solver=settings | {"residual": 1e-6}), frames=True)
    assert log["velocity"][-1, 0] == pytest.approx((4 - 0.4 * G * 0.1, 0, 0), abs=1e-3)
    assert log["position"][-1, :, 2] == pytest.approx((R, R, 3 * R), abs=1e-4 * D)


def test_textbook_methods_agree_on_a_coulomb_pile():
    results = []
    for method in METHODS:
        simulation = Simulation(pile(friction=0.2, solver={"method": method, "residual": 1e-9, "precision": "double"}))
        simulation.run(steps=1)
        assert simulation.last["residual"] <= 1e-9, method
        results.append(simulation.frame().velocity)
    np.testing.assert_allclose(results, [results[0]] * len(METHODS), atol=1e-4)


@pytest.mark.parametrize("sweeps", [2, 5, 12, 30, 100])
@pytest.mark.parametrize(
    "source",
    [
        pile(),
        gas((6, 6, 6)),
        scene(spheres(block((2, 2, 60))), walls=[FLOOR]),
        scene(spheres(block((3, 3, 2))), spheres(block((3, 3, 1)) + (0, 0, 2 * D), material="heavy")),
    ],
    ids=["pile", "gas", "tower", "heavy lid"],
)
def test_acceleration_is_never_worse_than_plain_sweeps(source, sweeps):
    def velocity(*settings):
        simulation = Simulation(source.changed("solver.precision=double", "solver.friction_law=convex", *settings))
        simulation.run(steps=1)
        frame = simulation.frame()
        return np.sqrt(frame.mass[:, None]) * frame.velocity

    exact = velocity("solver.residual=1e-12", "solver.method=apgd")
    accelerated, plain = (velocity(f"solver.sweeps={sweeps}", f"solver.method={method}") for method in ("auto", "pgs"))
    assert np.linalg.norm(accelerated - exact) <= 1.05 * np.linalg.norm(plain - exact) + 1e-4 * np.linalg.norm(exact)


numbers = st.floats(-10, 10)


@given(numbers, numbers, numbers, st.floats(0, 2))
def test_projection_onto_the_cone_is_the_nearest_point(pressure, x, y, friction):
    """Moreau: the point is in the cone, the remainder is in its polar, and the two are orthogonal."""
    point = np.array(project(pressure, Vec3(x, y, 0.0), Vec3(0.0, 0.0, 1.0), friction, True))
    rest = np.array([x, y, pressure]) - point
    assert np.hypot(*point[:2]) <= friction * point[2] + 1e-9
    assert friction * np.hypot(*rest[:2]) <= -rest[2] + 1e-9
    assert point @ rest == pytest.approx(0, abs=1e-9)


@given(st.integers(0, 10**6), st.floats(0, 1), st.floats(0.05, 3))
def test_random_collisions_keep_momentum_and_lose_energy(seed, friction, speed):
    simulation = Simulation(gas((4, 4, 4), seed, speed, friction=friction))
    before = simulation.frame()
    log, after = follow(simulation, steps=15), simulation.frame()

    def angular_momentum(frame):
        spin = 0.4 * frame.radius[:, None] ** 2 * frame.angular_velocity
        return frame.mass @ (np.cross(frame.position, frame.velocity) + spin)

    np.testing.assert_allclose(after.mass @ after.velocity, before.mass @ before.velocity, atol=1e-4 * speed)
    np.testing.assert_allclose(angular_momentum(after), angular_momentum(before), atol=0.02 * speed)
    assert (np.diff(log["energy.kinetic"]) <= 1e-3 * log["energy.kinetic"][0]).all()

"""A rover drives over grains. Its run is chaotic, so it is checked against laws that hold along any path."""

import numpy as np
import pytest
from mpi4py import MPI
from scenes import G
from scipy.spatial.transform import Rotation

from hpcgran import Grains, Scene, Simulation

pytestmark = pytest.mark.mpi

WHEELS = [f"corner{k}.wheel" for k in range(4)]
PARTS, MASSES = ["frame", *WHEELS], np.array([25, 3, 3, 3, 3])
WEIGHT, GRAVITY = MASSES.sum() * G, np.array([0, 0, -G])
DT, FRICTION, WHEEL_SPEED, TETHER_SPEED = 0.003, 0.6, 2.0, 0.1
STEADY = slice(round(0.8 / DT), None)
"""The steps after the rover has landed and its motors have reached their speeds."""
ROUND_OFF = 1e-5 * WEIGHT
"""The error that single precision may leave in a sum of forces, in N."""


def rover():
    """Return the shipped rover on 4,000 larger grains in a narrow, periodic bed. Its wheels slip by more than half."""
    tether = f"joints.tether.motor.speed=[[0.3, 0], [0.6, {TETHER_SPEED}]]"
    source = Scene.load("rover", [f"run.dt={DT}", tether, "walls.front.point=[1.7, 0, 0]"])
    source.walls, source.output.every = source.walls[:3], None
    source.domain.periodic.y = -0.4, 0.4
    sizes = {"distribution": "uniform", "low": 0.04, "high": 0.05}
    source.grains = [Grains(material="soil", sizes=sizes, height=0.27, fill="floor")]
    return source


def measure(simulation):
    """Return the latest row of the log, with the state of the rover's parts and sums over all bodies and contacts."""
    frame, contacts = simulation.frame(), simulation.contacts()
    parts = [frame.body(name) for name in PARTS]
    ids = [part.id for part in parts]
    signs = np.isin(contacts.first, ids).astype(float) - np.isin(contacts.second, ids)
    fields = "position", "orientation", "velocity", "angular_velocity"
    row = {name: [getattr(part, name) for part in parts] for name in fields}
    row |= {name: [simulation.last[f"body.{part}.{name}"] for part in PARTS] for name in ("force", "torque")}
    for name in ("speed", "effort"):
        row[f"axle {name}"] = [simulation.last[f"joint.axle{k}.{name}"] for k in range(4)]
    sums = {"mass": frame.mass.sum(), "momentum": frame.mass @ frame.velocity, "contact sum": signs @ contacts.force}
    return simulation.last | row | sums


@pytest.fixture(scope="module")
def log():
    rows = []
    Simulation(rover()).run(2.2, callback=lambda simulation: rows.append(measure(simulation)))
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def assert_newtons_law(log, momentum, force):
    """The log gives the forces on bodies and joints in the last substep only, so divided steps are left out.

    So is the step after one, since forces act for the mean of the lengths of two substeps.
    """
    whole = (log["substeps"][1:] == 1) & (log["substeps"][:-1] == 1)
    assert whole.mean() > 0.8
    np.testing.assert_allclose((np.diff(momentum, axis=0) / DT)[whole], force[1:][whole], rtol=0, atol=ROUND_OFF)


def test_the_rover_accelerates_by_its_contacts_its_tether_and_its_weight(log):
    contact = log["force"].sum(axis=1)
    np.testing.assert_allclose(contact, log["contact sum"], rtol=0, atol=ROUND_OFF)
    assert_newtons_law(log, MASSES @ log["velocity"], contact + log["joint.tether.force"] + MASSES.sum() * GRAVITY)


def test_the_grains_take_the_reaction_to_every_force_on_the_rover(log):
    """Contacts between bodies cancel in the total momentum, on whichever ranks the bodies are."""
    on_walls = sum(log[f"wall.{name}.force"] for name in ("floor", "back", "front"))
    assert_newtons_law(log, log["momentum"], log["mass"][:, None] * GRAVITY + log["joint.tether.force"] - on_walls)


def test_on_average_the_wheels_carry_the_weight_and_balance_the_pull_and_the_motors(log):
    support = (log["force"].sum(axis=1) + log["joint.tether.force"])[STEADY].mean(axis=0)
    np.testing.assert_allclose(support[::2], (0, WEIGHT), atol=0.015 * WEIGHT)
    driving, resisting = log["axle effort"][STEADY].sum(axis=1), -log["torque"][STEADY, 1:, 1].sum(axis=1)
    assert driving.mean() == pytest.approx(resisting.mean(), rel=0.01)


def test_the_motors_keep_their_speeds_and_the_joints_hold(log):
    below_limit = np.abs(log["axle effort"][STEADY]) < 59.9
    assert below_limit.mean() > 0.95
    np.testing.assert_allclose(log["axle speed"][STEADY][below_limit], WHEEL_SPEED, rtol=1e-4)
    turned = Rotation.from_quat(np.roll(log["orientation"][STEADY, 0], -1, axis=1))
    hitch = log["position"][STEADY, 0] + turned.apply((-0.35, 0, -0.03))
    length, time = np.linalg.norm(hitch - (-10, 0, 0.45), axis=1), log["time"][STEADY]
    np.testing.assert_allclose(length - length[0], TETHER_SPEED * (time - time[0]), rtol=0, atol=2e-5)
    assert log["joint.error"].max() < 1e-5


def test_the_work_of_the_motors_goes_into_the_tether_the_soil_and_the_rovers_height(log):
    motors = np.sum(log["axle effort"] * log["axle speed"], axis=1)
    tether = log["joint.tether.effort"] * log["joint.tether.speed"]
    soil = np.sum(log["force"] * log["velocity"] + log["torque"] * log["angular_velocity"], axis=(1, 2))
    gravity = MASSES @ log["velocity"] @ GRAVITY
    # The rover's kinetic energy is steady. What is left over is lost in its many small impacts.
    assert 0 < (motors + tether + soil + gravity)[STEADY].sum() < 0.02 * motors[STEADY].sum()
    # Contacts only dissipate, so the whole scene never has more energy than the motors have added to it.
    surplus = log["energy.kinetic"] + log["energy.potential"] - DT * np.cumsum(motors + tether)
    assert (surplus - np.minimum.accumulate(surplus)).max() < 1e-4 * DT * motors.sum()


def test_the_rover_pulls_no_harder_than_friction_allows_and_sinks_by_about_one_grain(log):
    """On one rank, ten seeds give the axles a mean height of 0.367 m, with a standard deviation of 0.0016 m."""
    assert 0.2 * WEIGHT < -log["joint.tether.effort"][STEADY].mean() < FRICTION * WEIGHT
    assert log["position"][STEADY, 1:, 2].mean() == pytest.approx(0.367, abs=0.008)


def test_the_landing_is_the_same_as_on_one_rank(folder):
    """The runs start from one bed, and are compared before chaos has parted them. The wheels touch it after 0.03 s."""
    Simulation(source := rover(), folder)
    source.grains = [Grains(material="soil", file=folder)]
    together, alone = Simulation(source), Simulation(source, comm=MPI.COMM_SELF)
    start = alone.body("frame").position
    for steps, tolerance in ((16, 1e-4), (32, 4e-3)):
        together.run(steps=steps)
        alone.run(steps=steps)
        np.testing.assert_allclose(together.body("frame").position, alone.body("frame").position, atol=tolerance)
    assert start[2] - alone.body("frame").position[2] < 0.75 * G * alone.time**2 / 2, "the bed has slowed its fall"

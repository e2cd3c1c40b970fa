"""A few bodies against closed forms, and joints against MSC ADAMS."""

import math
import os
from pathlib import Path

import numpy as np
from scenes import DENSITY, ROOT, D, G, R, body, final, follow, one, scene, spheres, turn
from scipy.spatial.transform import Rotation

from hpcgran import Capsule, Hull, Joint, Simulation

from .page import Row, study

ADAMS = Path(os.environ.get("ADAMS_TRACES", ROOT.parent / "shared/data/adams"))
PENDULUMS = {
    "Revolute_Case01": ((0, 0, 0), -90),
    "Cylindrical_Case02": ((0, 0, 0), -90),
    "Spherical_Case01": ((0, 0, 0), 0),
    "Prismatic_Case02": ((1, 2, 3), -45),
    "Universal_Case01": ((0, 0, 0), 90),
    "Distance_Case01": ((0, 0, 0), 0),
}


def threshold(holds, low, high, halvings=7):
    """Return the least value between `low` and `high` for which `holds` is true, by bisection."""
    assert holds(high) and not holds(low)
    for _ in range(halvings):
        low, high = (low, middle) if holds(middle := (low + high) / 2) else (middle, high)
    return (low + high) / 2


def pyramid_stands(between, floor):
    points = [*((x, y, R) for x in (-R, R) for y in (-R, R)), (0, 0, R + D / math.sqrt(2))]
    source = scene(
        spheres(points),
        friction=between,
        wall_friction=floor,
        pairs=[{"materials": ["grain", "wall"], "friction": floor}],
        duration=3,
    )
    return final(source).position[4, 2] > points[4][2] - 0.02 * D


def arch(thickness, stones=36):
    """Return the stones of a semicircular arch of mean radius 1. Each is the same hull, turned."""
    half, angles = math.pi / stones / 2, math.pi * ((np.arange(stones) + 0.5) / stones - 0.5)
    radii = 1 - thickness / 2, 1 + thickness / 2
    stone = Hull(
        points=[(r * math.sin(a), y, r * math.cos(a)) for r in radii for a in (-half, half) for y in (-0.2, 0.2)]
    )
    return [body(f"stone{k}", None, stone, orientation=turn(angle, (0, 1, 0))) for k, angle in enumerate(angles)]


def arch_stands(thickness, friction=0.7):
    return final(scene(bodies=arch(thickness), friction=friction, duration=8)).body("stone18").position[2] > 0.98


def rocking(kind):
    """Return the share of its spin that a rocking block keeps in an impact, and Housner's value for it."""
    tilt = 0.15
    centre = Rotation.from_rotvec((0, tilt, 0)).apply((-0.1, 0, 0.4))
    log = follow(
        scene(**one(kind, (0.2, 0.6, 0.8), tuple(centre), orientation=turn(tilt, (0, 1, 0))), friction=1, dt=5e-4),
        0.8,
        frames=True,
    )
    spin, impact = log["angular_velocity"][:, 0, 1], np.argmax(log["orientation"][:, 0, 2] < 1e-9)
    return spin[impact + 3] / spin[impact - 3], 1 - 1.5 * math.sin(math.atan(0.25)) ** 2


def painleve(kind):
    """Slide a rod that leans 60 degrees behind its foot, with a friction of 2.

    Return its largest impulse as a share of its momentum, and its largest gain in a step as a share of its energy.
    """
    lean = math.radians(60)
    keys = one(
        kind,
        Capsule(radius=0.005, length=1),
        (0, 0, 0.005 + 0.5 * math.sin(lean)),
        (3, 0, 0),
        orientation=turn(lean - math.pi / 2, (0, 1, 0)),
    )
    log = follow(scene(**keys, friction=2.0, dt=0.001), 1.5)
    energy = log["energy.kinetic"] + log["energy.potential"]
    return np.abs(log["wall.floor.force"]).max() * 0.001 / (3 * DENSITY * math.pi * 0.005**2), np.diff(
        energy
    ).max() / energy[0]


@study("Closed forms")
def closed_forms():
    """These problems have a few bodies and a known answer. Each threshold is found by bisection over repeated runs. The
    pyramid is one sphere that rests on four others. Painlevé's rod slides on one end with so much friction that the
    equations of a rigid body have no finite force as their solution. The rocking block is four times as tall as it
    is wide. The arch has 36 stones, and a friction of 0.7 while its least thickness is sought. The sliding sphere
    and the rod take steps of 1 ms (`run.dt`), and the rocking block takes steps of 0.5 ms.
    """
    yield Row(
        "Five-sphere pyramid: least friction between spheres",
        "0.41421",
        f"{threshold(lambda mu: pyramid_stands(mu, 0.5), 0.38, 0.45):.4f}",
    )
    yield Row(
        "Five-sphere pyramid: least friction on the floor",
        "0.08284",
        f"{threshold(lambda mu: pyramid_stands(0.6, mu), 0.07, 0.1):.4f}",
    )
    log = follow(scene(spheres([(0, 0, R)], [(4, 0, 0)]), friction=0.4, dt=0.001), 0.5, frames=True)
    speed = log["velocity"][:, 0, 0]
    yield Row(
        "A sliding sphere that starts to roll: final speed / first speed", "5/7 = 0.71429", f"{speed[-1] / 4:.5f}"
    )
    yield Row(
        "Time until that sphere rolls, from 4 m/s at a friction of 0.4",
        f"{8 / (2.8 * G):.3f} s",
        f"{log['time'][np.argmax(speed < speed[-1] + 1e-3)]:.3f} s",
    )

    def slips(slope):
        frame = final(scene(spheres([(0, 0, R)]), friction=0.2, gravity=(slope * G, 0, -G)))
        return frame.velocity[0, 0] - R * frame.angular_velocity[0, 1] > 1e-3

    yield Row(
        "Steepest slope that a sphere rolls on without slipping / friction",
        "3.5",
        f"{threshold(slips, 0.6, 0.8, 9) / 0.2:.3f}",
    )
    impulse, gain = painleve("body")
    yield Row(
        "Painlevé's rod, at a friction of 2",
        "Finite impulses, and no gain of energy",
        f"An impulse is at most {impulse:.2f} of its momentum, and a step gains {max(gain, 0):.0e} of its energy",
    )
    ours, housner = rocking("body")
    yield Row("Rocking block: spin kept in an impact", f"{housner:.3f} (Housner)", f"{ours:.3f}")
    yield Row("Semicircular arch: least thickness / radius", "0.1075", f"{threshold(arch_stands, 0.1, 0.116, 6):.4f}")
    yield Row(
        "Semicircular arch: least friction, at a thickness of 0.11",
        "0.395 at the least thickness",
        f"{threshold(lambda mu: arch_stands(0.11, mu), 0.34, 0.46, 6):.3f}",
    )


def pendulum_errors(case):
    """Return the root mean square differences from ADAMS in position, velocity and reaction force."""
    (point, degrees), kind = PENDULUMS[case], case.partition("_")[0].lower()
    frame = Rotation.from_euler("x", degrees, degrees=True)
    centre = tuple(point + frame.apply({"universal": (0, 0, -2), "distance": (0, 2, 0)}.get(kind, (2, 0, 0))))
    keys = {"point": point, "axis": tuple(frame.apply((0, 0, 1)))}
    keys |= {"axis": tuple(frame.apply((0, 1, 0))), "second_axis": (1, 0, 0)} if kind == "universal" else {}
    joint = Joint(
        name="pin", type=kind, bodies=("arm", "world"), **{"points": (centre, point)} if kind == "distance" else keys
    )
    inertia = [0.1, 0.1, 0.04] if kind == "universal" else [0.04, 0.1, 0.1]
    arm = body("arm", centre, mass=1.0, inertia=inertia, orientation=turn(math.radians(degrees), (1, 0, 0)))
    simulation, rows = Simulation(scene(bodies=[arm], joints=[joint], walls=(), gravity=(0, 0, -9.80665), dt=5e-4)), []
    for _ in range(500):
        simulation.run(steps=20)
        rows.append((simulation.body("arm").position, simulation.body("arm").velocity, -simulation.joint("pin").force))
    theirs = [np.loadtxt(ADAMS / f"{case}_ADAMS_{name}.txt", skiprows=3)[1:, 1:] for name in ("Pos", "Vel", "Rforce")]
    return np.sqrt(np.mean(np.sum((np.swapaxes(rows, 0, 1) - theirs) ** 2, axis=2), axis=1))


@study("Joints against MSC ADAMS")
def adams():
    """A body of 1 kg hangs from each type of joint and moves under gravity for 5 s, with steps of 0.5 ms. Its position,
    its velocity and the joint's reaction force are compared with traces from the multibody code MSC ADAMS. Each
    figure is a root mean square difference. The traces are those in Chrono's `data/testing/joints`; to repeat the
    study, set `ADAMS_TRACES` to a folder that holds them.
    """
    if not ADAMS.exists():
        yield "The traces were not found."
        return
    for case in PENDULUMS:
        ours = "{:.0e} m, {:.0e} m/s, {:.0e} N".format(*pendulum_errors(case))
        yield Row(f"{case.partition('_')[0]}: position, velocity, reaction", "Chrono allows 1e-3 m", ours)

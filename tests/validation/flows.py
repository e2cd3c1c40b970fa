"""Three flows of pebbles that hpcgran and LAMMPS both run from the same beds, and the measures that they share."""

import math
import tempfile
from pathlib import Path

import numpy as np
from scenes import FLOOR, MASS, D, G, poured, revolved, scene, spheres, write_obj

from hpcgran import Mesh, Motion, Plane, Simulation

from . import lammps

FRICTION, WALL_FRICTION, ROLLING = 0.5, 0.3, 0.1


def starting_bed(source, seed):
    """Return the centres that a scene pours with this seed."""
    source.run.seed = seed
    return Simulation(source).frame().position.astype(float)


def frames_of(simulation, callback=None):
    """Run hpcgran to the end, and return the centres at the times of LAMMPS's frames."""
    frames = [simulation.frame().position]
    for _ in range(round(simulation.scene.run.duration / lammps.FRAME_TIME)):
        simulation.run(lammps.FRAME_TIME, callback=callback)
        frames.append(simulation.frame().position)
    return frames


class Flow:
    """A flow from one bed, which is poured with a seed. With a `folder`, the bed is kept there and poured only once."""

    def __init__(self, seed, folder=None):
        path = folder and folder / f"bed-{type(self).__name__.lower()}-{seed}.npy"
        self.centres = np.load(path) if path and path.exists() else self.pour(seed)
        if path:
            folder.mkdir(parents=True, exist_ok=True)
            np.save(path, self.centres)


class Hopper(Flow):
    """A cylinder drains through a cone of 30 degrees."""

    radius, hole, duration = 7 * D, 4 * D, 3.0
    shoulder = (radius - hole) * math.tan(math.pi / 6)
    vessel = revolved((radius, 4), (radius, shoulder), (hole, 0))

    def pour(self, seed):
        return starting_bed(scene(poured(6000), walls=[self.vessel, FLOOR]), seed)

    def ours(self):
        keys = {"walls": [self.vessel], "outlets": [{"below": -3 * D}], "duration": self.duration}
        return self.measures(frames_of(Simulation(scene(spheres(self.centres), **keys))))

    def theirs(self):
        law, side = lammps.law(FRICTION), (-8 * D, 8 * D)
        commands = [
            f"region barrel cylinder z 0 0 {self.radius} -9 9",
            f"region funnel cone z 0 0 {self.hole} {self.radius} 0 {self.shoulder} open 1 open 2",
            *(f"fix {name} all wall/gran/region granular {law} region {name}" for name in ("barrel", "funnel")),
        ]
        return self.measures(
            lammps.run(self.centres, (side, side, (-3 * D, 4)), False, law, commands, self.duration)[0]
        )

    def measures(self, frames):
        """Return the rate in pebbles a second, and the packing fraction from 6 d to 16 d above the hole."""
        heights = [frame[:, 2] / D for frame in frames[5:]]
        counts = [np.sum(z > 0) for z in heights]
        rate = -np.polyfit(lammps.FRAME_TIME * np.arange(len(counts)), counts, 1)[0]
        caps = np.clip(np.array([[16.0], [6.0]]) - np.concatenate(heights), -0.5, 0.5)
        volume = np.subtract(*(math.pi * (caps / 4 - caps**3 / 3)).sum(axis=1)) / len(heights)
        return rate, volume / (10 * math.pi * (self.radius / D) ** 2)


class Column(Flow):
    """The floor of a narrow bin is lowered steadily, so that the bed slides down its wall."""

    radius, speed, duration = 6 * D, 0.1, 1.5
    vessel = revolved((radius, 4), (radius, -1))

    def pour(self, seed):
        source = scene(poured(3500), walls=[self.vessel, FLOOR], wall_friction=WALL_FRICTION)
        return starting_bed(source, seed)

    def ours(self):
        floor, sums = FLOOR.model_copy(update={"motion": Motion(z=f"-{self.speed} * t")}), []

        def add_wall_forces(simulation):
            contacts = simulation.contacts()
            on_wall = (contacts.second < 0) & (np.abs(contacts.normal[:, 2]) < 0.5)
            force, (x, y, z) = contacts.force[on_wall], contacts.point[on_wall].T
            inward = -(force[:, 0] * x + force[:, 1] * y) / np.hypot(x, y)
            sums.append((inward.sum(), force[:, 2].sum(), force[:, 2] @ (z + self.speed * simulation.time)))

        keys = {"walls": [self.vessel, floor], "wall_friction": WALL_FRICTION, "duration": self.duration}
        frames = frames_of(Simulation(scene(spheres(self.centres), **keys)), add_wall_forces)
        return self.measures(frames, np.reshape(sums, (len(frames) - 1, -1, 3)).mean(axis=1))

    def theirs(self):
        law, side = lammps.law(WALL_FRICTION), (-7 * D, 7 * D)
        commands = [
            f"variable sunk equal -{self.speed}*time",
            f"region barrel cylinder z 0 0 {self.radius} -9 9",
            "region floor plane 0 0 0 0 0 1 move NULL NULL v_sunk",
            f"fix barrel all wall/gran/region granular {law} region barrel contacts",
            f"fix floor all wall/gran/region granular {law} region floor",
            *lammps.averaged("-(f_barrel[2]*x+f_barrel[3]*y)/sqrt(x*x+y*y)", "f_barrel[4]", "f_barrel[4]*(z-v_sunk)"),
        ]
        box = side, side, (-1, 4)
        return self.measures(*lammps.run(self.centres, box, False, lammps.law(FRICTION), commands, self.duration))

    def measures(self, frames, sums):
        """Return the wall's share of the weight, and Janssen's K, both as means over the last second.

        `sums` holds, for each interval between frames, the wall's inward force, its upward force, and the upward force
        times its height above the floor. By the virial theorem these give the bed's mean stresses, and K is the ratio
        of the horizontal one to the vertical one.
        """
        weight, (inward, upward, moment) = len(self.centres) * MASS * G, sums[-10:].mean(axis=0)
        heights = [frame[:, 2].mean() + self.speed * lammps.FRAME_TIME * k for k, frame in enumerate(frames)]
        return upward / weight, inward * self.radius / 2 / (weight * np.mean(heights[-11:]) - moment)


class Heap(Flow):
    """A periodic slab of pebbles with rolling friction stands on a ledge, and spills over its edge."""

    length, width, duration = 30 * D, 6 * D, 6.0
    back = Plane(name="back", point=(0, 0, 0), normal=(1, 0, 0), material="wall")
    keys = (("law", {"rolling_friction": ROLLING}), ("domain", {"periodic": {"y": (0, width)}}))

    def pour(self, seed):
        front = Plane(name="front", point=(self.length, 0, 0), normal=(-1, 0, 0), material="wall")
        source = scene(poured(3400, fill="floor"), walls=[FLOOR, self.back, front], **dict(self.keys))
        centres = starting_bed(source, seed)
        return centres[centres[:, 2] < 3 * D + self.length - centres[:, 0]]

    def ours(self):
        corners = [(x, y, 0) for x, y in ((-1, -1), (self.length, -1), (self.length, 1), (-1, 1))]
        with tempfile.TemporaryDirectory() as folder:
            file = write_obj(Path(folder, "ledge.obj"), corners, [(0, 1, 2), (0, 2, 3)])
            keys = {"walls": [Mesh(file=file, material="wall"), self.back], "outlets": [{"below": -3 * D}]}
            source = scene(spheres(self.centres), duration=self.duration, **dict(self.keys), **keys)
            return self.measures(frames_of(Simulation(source)))

    def theirs(self):
        law = lammps.law(FRICTION, ROLLING)
        commands = [
            f"region ledge block -1 {self.length} -1 1 -1 0 side out",
            f"fix ledge all wall/gran/region granular {law} region ledge",
            f"fix back all wall/gran granular {law} xplane 0 NULL",
        ]
        box = (-D, self.length + 20 * D), (0, self.width), (-3 * D, 2)
        return self.measures(lammps.run(self.centres, box, True, law, commands, self.duration)[0])

    def measures(self, frames):
        """Return the heap's angle in degrees, from the mean height of the pebbles in strips from 3 d to 24 d."""
        x, _, z = frames[-1].T
        strips = np.linspace(3 * D, 24 * D, 8)
        tops = 2 * np.histogram(x, strips, weights=z)[0] / np.histogram(x, strips)[0]
        return (math.degrees(math.atan(-np.polyfit(strips[1:], tops, 1)[0])),)

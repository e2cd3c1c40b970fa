"""Measures the typical sizes, speed and mass of a scene's bodies."""

import math
from typing import Any

import numpy as np
from hpcgran_decomposition import World

from hpcgran.geometry.catalogue import catalogue_of
from hpcgran.grains.table import GrainTable, masses, outer_radii
from hpcgran.model.forces import mass_of
from hpcgran.model.scales import Scales, common_speed
from hpcgran.scene import Scene


def _measure_named(scene: Scene) -> Scales:
    catalogue, bodies = catalogue_of(scene), [part.table for part in scene.instances("bodies")]
    bodies = [body for body in bodies if not body.fixed] or bodies
    sizes = [2 * catalogue.of(body).radius for body in bodies]
    mass = np.mean([mass_of(scene, body) for body in bodies])
    return Scales(0, min(sizes), float(np.mean(sizes)), max(sizes), 0.0, 2.0 ** round(math.log2(mass)))


def measure_scales(world: World, scene: Scene, given: GrainTable, counts: dict[int, int]) -> Scales:
    """Return the scales of the given grains, of those to be poured, and of those that inlets make. Collective.

    `given` is this rank's share of the given grains, and `counts` maps the index of each poured table to its count.
    """
    if not scene.has_grains:
        return _measure_named(scene)
    sources: list[Any] = [(scene.grains[k], count) for k, count in counts.items()]
    sources += [(inlet, inlet.count or inlet.rate) for inlet in scene.inlets if inlet.rate]
    given_mass = masses(scene, given.material, given.radius).sum()
    speeds = np.sqrt(np.einsum("ij,ij->i", given.velocity, given.velocity))
    number, size, mass, speed = world.sum([len(given.id), 2 * given.radius.sum(), given_mass, speeds.sum()])
    widest = 2 * outer_radii(scene, given.radius, given.shape).max(initial=0)
    ends = world.max([-2 * given.radius.min(initial=np.inf), widest, speeds.max(initial=0)]).tolist()
    smallest, largest, bodies = -ends[0], ends[1], int(number) + sum(counts.values())
    for table, count in sources:
        diameter = table.diameters((np.arange(1000) + 0.5) / 1000)
        smallest = min(smallest, float(table.diameters(0.0)))
        largest = max(largest, float(table.diameters(1.0)) * catalogue_of(scene).of(table).reach)
        number, size = number + count, size + count * diameter.mean()
        mass += count * masses(scene, list(scene.materials).index(table.material), diameter / 2).mean()
    if not number:
        raise scene.input_error("grains", "there is nothing to simulate; give at least one position")
    fastest = max(
        [common_speed(ends[2], float(speed / max(bodies, 1))), *(math.hypot(*inlet.velocity) for inlet in scene.inlets)]
    )
    mean = min(max(float(size / number), smallest), largest)
    return Scales(bodies, smallest, mean, largest, fastest, mass_unit=2.0 ** round(math.log2(mass / number)))

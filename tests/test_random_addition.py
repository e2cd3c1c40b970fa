"""Random sequential addition, which builds the loose stack from which shaped grains are poured."""

import itertools
import math

import fcl
import numpy as np
import pytest
from scenes import D, scene

from hpcgran import Box, Compound, Cylinder, Grains
from hpcgran.filling.lattice_insertion import insert
from hpcgran.filling.zones import find_zones

COUNT, WIDTH = 1500, 12 * D
CROSS = (4, 1, 1), (1, 4, 1)
SHAPES = {  # ours, its volume, the library's parts at a scale, and the least packing
    "brick": (Box(size=(4, 2, 1)), 8, lambda s: [fcl.Box(4 * s, 2 * s, s)], 0.08),
    "rod": (Cylinder(radius=1, length=20), 20 * math.pi, lambda s: [fcl.Cylinder(s, 20 * s)], 0.035),
    "cross": (
        Compound(parts=[Box(size=size) for size in CROSS]),
        7,
        lambda s: [fcl.Box(*np.multiply(size, s)) for size in CROSS],
        0.04,
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_grains_start_close_together_evenly_mixed_and_apart(name):
    shape, own_volume, parts, least = SHAPES[name]
    sizes = {"distribution": "uniform", "low": 0.6 * D, "high": D}
    grains = Grains(material="grain", shape=shape, sizes=sizes, count=COUNT, fill="floor")
    poured = scene(grains, domain={"periodic": {"x": (0, WIDTH), "y": (0, WIDTH)}})
    (zone,) = find_zones(poured)
    stack = insert(poured, zone, zone.stock([0]), (np.zeros((0, 3)), np.zeros(0)), np.random.default_rng(0))
    height, volume = stack.position[:, 2], 4 / 3 * math.pi * stack.radius**3
    assert len(height) == COUNT
    assert volume.sum() / (WIDTH**2 * height.max()) > least
    assert np.average(height, weights=volume) == pytest.approx(height.mean(), rel=0.04)

    def placed(k, shift):
        place = fcl.Transform(stack.orientation[k], stack.position[k] + shift)
        return [fcl.CollisionObject(part, place) for part in parts(0.999 * (volume[k] / own_volume) ** (1 / 3))]

    for shift in itertools.product((0, WIDTH), (-WIDTH, 0, WIDTH), (0,)):
        near = np.linalg.norm(stack.position[:, None] - stack.position - shift, axis=2) < 5 * D
        for i, j in np.argwhere(near if any(shift) else np.triu(near, 1)):
            assert not any(itertools.starmap(fcl.collide, itertools.product(placed(i, 0), placed(j, shift))))

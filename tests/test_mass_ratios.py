"""Light bodies under heavy ones, which sweeps alone would take for a soft spring."""

import numpy as np
import pytest
from scenes import FLOOR, MASS, D, G, block, body, follow, poured, scene, spheres

from hpcgran import Box, Grains, Joint, Plane, Simulation

pytestmark = pytest.mark.mpi
BIN = [FLOOR, *(Plane(point=-0.22 * way, normal=way, material="wall") for way in (*np.eye(3)[:2], *-np.eye(3)[:2]))]


def assert_lands_and_is_borne(simulation, name, mass):
    rises = []
    simulation.run(1.4, callback=lambda each: rises.append(each.body(name).velocity[2]))
    log = follow(simulation, 0.2)
    borne = sum(log[key][:, 2] for key in log if key.startswith("wall.") and key.endswith(".force"))
    assert max(rises) < 0.1 * -min(rises)
    assert np.abs(rises[-25:]).mean() < 0.005
    assert borne.mean() == pytest.approx(-mass * G, rel=0.01)


@pytest.mark.parametrize(("shape", "ratio"), [(None, 1e4), (Box(size=(1, 1, 1)), 1e3)])
def test_a_heavy_lid_lands_on_grains_without_bouncing(shape, ratio):
    loose = Grains(material="grain", shape=shape, diameter=D, count=350, fill="floor")
    bed = Simulation(scene(loose, walls=BIN)).frame()
    turned = {"orientations": bed.orientation} if shape else {}
    grains = Grains(material="grain", shape=shape, diameter=D, positions=bed.position, **turned)
    lid = body("lid", (0, 0, bed.position[:, 2].max() + 1.3 * D), (0.4, 0.4, 0.05), mass=ratio * MASS)
    assert_lands_and_is_borne(Simulation(scene(grains, walls=BIN, bodies=[lid])), "lid", (ratio + 350) * MASS)


def test_a_light_foot_that_carries_a_heavy_frame_lands_without_bouncing():
    bed = Simulation(scene(poured(350, fill="floor"), walls=BIN)).frame().position
    top = bed[:, 2].max() + D
    bodies = [body("foot", (0, 0, top), (0.3, 0.3, 0.03), mass=20), body("frame", (0, 0, 1), (0.1,) * 3, mass=1000)]
    joints = [
        Joint(type="fixed", bodies=("foot", "frame")),
        Joint(type="prismatic", bodies=("frame", "world"), point=(0, 0, 1), axis=(0, 0, 1)),
    ]
    simulation = Simulation(scene(spheres(bed), walls=BIN, bodies=bodies, joints=joints))
    assert_lands_and_is_borne(simulation, "frame", 1020 + 350 * MASS)


def test_a_boulder_lands_on_a_layer_of_grains_a_thirtieth_of_its_size():
    layer = block((12, 12, 1), 1.5 * D) + np.random.default_rng(0).random((144, 3)) * 0.4 * D
    layer = (layer - layer.mean(axis=0)) * (1, 1, 0) + (0, 0, D / 2)
    simulation, heights = Simulation(scene(spheres(layer), spheres([(0, 0, 21 * D)], diameter=30 * D))), []
    simulation.run(0.6, callback=lambda each: heights.append(each.frame().position[-1, 2] / D - 15))
    landed = np.array(heights[np.argmax(np.less(heights, 1.01)) :])
    assert len(landed) > 50
    assert 0.93 < landed.min() < landed.max() < 1.03


def test_a_block_lands_on_two_boxes_of_a_ten_thousandth_of_its_mass():
    boxes = [body(f"box{k}", (0, 0, 0.025 + 0.05 * k), (0.1, 0.1, 0.05), mass=1) for k in range(2)]
    simulation = Simulation(scene(bodies=[*boxes, body("block", (0, 0, 0.18), (0.1,) * 3, mass=1e4)]))
    simulation.run(1.0)
    np.testing.assert_allclose(simulation.body("block").position, (0, 0, 0.15), atol=0.003)


@pytest.mark.parametrize("undo_if_worse", [False, True])
def test_a_projection_that_squeezes_a_grain_into_its_neighbour_can_be_undone(undo_if_worse):
    grains = spheres([(0.3 * D, 0, D / 2), (1.5 * D, 0, D / 2)])
    stepper = Simulation(scene(grains, spheres([(0, 0, 15.98 * D)], diameter=30 * D)))._stepper
    before = stepper.system.detected.depths.worst
    stepper.project(20_000, undo_if_worse)
    assert (stepper.system.detected.depths.worst <= 1.001 * before) == undo_if_worse

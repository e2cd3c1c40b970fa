"""A poured bed is settled and stays so: in awkward vessels, at any step, and when another scene reads it."""

import os
import signal

import numpy as np
import pytest
from hpcgran_decomposition import World
from mpi4py import MPI
from scenes import DENSITY, FLOOR, D, G, R, assert_same_bits, follow, poured, revolved, scene, spheres, write_obj

from hpcgran import Box, Grains, InputError, Mesh, Plane, Simulation, Stopped
from hpcgran.io.beds import read_bed

CAN = revolved((0.27, 2), (0.27, 0.1), (0.1, 0), (0, 0))


def side(point, normal):
    return Plane(point=point, normal=normal, material="wall")


def square_bin(width):
    corner = width, width, 0
    return [
        FLOOR,
        *(side(point, way * axis) for point, way in (((0, 0, 0), 1), (corner, -1)) for axis in np.eye(3)[:2]),
    ]


def assert_stays(simulation, duration=0.4, most=0.01):
    start = simulation.frame()
    log = follow(simulation, duration)
    assert np.linalg.norm(simulation.frame().position - start.position, axis=1).max() < most * D
    return log


def assert_starts_at_rest(simulation):
    """A bed that lacks its forces sinks in the first step at a good part of g dt, which is 0.05 sqrt(g d)."""
    follow(simulation, steps=1)
    assert np.abs(simulation.frame().velocity).max() < 5e-4 * np.sqrt(G * D)
    assert_stays(simulation)


def test_a_bed_drains_through_a_neck_before_time_0():
    neck = revolved((0, 1.5), (0.3, 1.5), (0.3, 1.1), (0.14, 0.85), (0.3, 0.6), (0.3, 0), (0, 0))
    assert_stays(Simulation(scene(poured(1000), walls=[neck])))


def test_grains_roll_down_a_shallow_cone_before_time_0():
    simulation = Simulation(scene(poured(100), walls=[revolved((1.8, 1), (1.8, 0.09), (0, 0))]))
    assert np.hypot(*simulation.frame().position[:, :2].T).max() < 9 * D, "one layer of them has a radius of 5.5 d"
    assert_stays(simulation)


@pytest.mark.parametrize("width", [1.7, 1.8])
def test_a_narrow_bin_is_filled(width):
    simulation = Simulation(scene(poured(97, fill="floor"), walls=square_bin(width * D)))
    weight, log = G * simulation.frame().mass.sum(), assert_stays(simulation, 0.2)
    load = sum(column[-1, 2] for name, column in log.items() if name.endswith(".force"))
    assert load == pytest.approx(-weight, rel=0.005)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.mpi
def test_a_poured_bed_stays_at_a_short_step(seed):
    assert_stays(Simulation(scene(poured(1000), walls=[CAN], friction=0.4, dt=5e-4).changed(f"run.seed={seed}")))


@pytest.mark.mpi
def test_a_bed_that_flows_for_ever_is_refused():
    periodic = dict.fromkeys("xy", (0, 8 * D))
    with pytest.raises(InputError, match=r"grains\[0\].fill: the poured grains do not settle"):
        Simulation(scene(poured(20, fill="floor"), gravity=(G / 2, 0, -G), domain={"periodic": periodic}))


def test_a_thick_mesh_tube_is_filled_between_planes(folder):
    angle = np.arange(24) * np.pi / 12
    rings = [(0.3, 0), (0.3, 0.3), (0.38, 0.3), (0.38, 0)]
    points = [(r * np.cos(a), y, r * np.sin(a)) for r, y in rings for a in angle]
    quads = [
        [24 * (k % 4) + n % 24 for k, n in ((i, j), (i, j + 1), (i + 1, j + 1), (i + 1, j))]
        for i, j in np.ndindex(4, 24)
    ]
    path = folder.with_suffix(".obj")
    write_obj(path, points, [each for a, b, c, d in quads for each in ((a, b, c), (a, c, d))])
    walls = [Mesh(name="vessel", file=path, material="wall"), side((0, 0, 0), (0, 1, 0)), side((0, 0.3, 0), (0, -1, 0))]
    simulation = Simulation(scene(poured(100), walls=walls))
    assert np.hypot(*simulation.frame().position[:, ::2].T).max() < 0.3 - 0.99 * R
    assert_stays(simulation)


def earlier_run(folder, *tables, **keys):
    source = scene(*tables, duration=0.02, **{"walls": [CAN]} | keys)
    source.materials["heavy"].density = 2 * DENSITY
    Simulation(source, folder).run()
    return source


@pytest.mark.parametrize("law", [None, {"rolling_friction": 0.01}], ids=["spheres", "points"])
@pytest.mark.mpi
def test_forces_carry_over_to_other_ids_walls_and_masses(folder, law):
    heavy = Grains(material="heavy", diameter=D, count=150, fill="vessel")
    earlier_run(folder, poured(150), heavy, law=law)
    taller = revolved((0, 0), (0.1, 0), (0.27, 0.1), (0.27, 3), (0.5, 3))
    tables = [Grains(material=name, file=folder, select=k) for k, name in ((1, "heavy"), (0, "grain"))]
    later = scene(*tables, walls=[side((0, 0, -1), (0, 0, 1)), taller], law=law)
    later.materials["grain"].density, later.materials["heavy"].density = 10 * DENSITY, 20 * DENSITY
    assert_starts_at_rest(Simulation(later))


@pytest.mark.mpi
def test_forces_of_spheres_carry_over_to_a_scene_with_shapes(folder):
    earlier_run(folder, poured(300, fill="floor"), walls=square_bin(6 * D))
    beside = Grains(material="grain", shape=Box(size=(D, D, D)), positions=[(0.2, 0.2, 50)])
    simulation = Simulation(scene(beside, Grains(material="grain", file=folder), walls=square_bin(6 * D)[::-1]))
    follow(simulation, steps=1)
    assert np.abs(simulation.frame().velocity[1:]).max() < 5e-4 * np.sqrt(G * D)


@pytest.mark.mpi
def test_the_part_of_a_bed_that_is_left_out_exerts_no_force(folder):
    earlier_run(folder, spheres([(0, 0, R)], material="heavy"), spheres([(0, 0, 3 * R)]), walls=[FLOOR])
    log = follow(scene(Grains(material="grain", file=folder, select=0)), steps=2)
    assert not log["wall.floor.force"].any()


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.mpi
def test_a_pour_onto_an_earlier_bed_settles_both_and_resumes_to_the_same_bits(folder, late):
    lower = folder.with_name(f"{folder.name}-lower")
    earlier_run(lower, poured(300))
    source = scene(Grains(material="grain", file=lower), poured(600, 0.6 * D), walls=[CAN], duration=0.02)
    shares = []
    whole = Simulation(source, on_pouring=shares.append)
    stop = shares[-20] if late else 0.1  # Late in a pour, the bed is being watched for the last movement.

    def interrupt(share):
        if share >= stop:
            os.kill(os.getpid(), signal.SIGUSR1)

    with pytest.raises(Stopped):
        Simulation(source, folder, on_pouring=interrupt)
    if MPI.COMM_WORLD.rank == 0:
        lower.rename(folder.with_name(f"{folder.name}-moved"))
    MPI.COMM_WORLD.Barrier()
    assert_same_bits(Simulation.resume(folder).frame(), whole.frame())
    assert_stays(whole)


@pytest.mark.mpi
def test_a_lammps_title_and_comments_are_not_data(folder):
    path, remark = folder.with_suffix(".data"), "# one two three four five six, seven"
    rows = "".join(f"{k} 1 0.5 1 {k} 0 2{remark}\n" for k in (1, 2))
    if MPI.COMM_WORLD.rank == 0:
        path.write_text(f"500 atoms were here\n\n2 atoms\n1 atom types\n\nAtoms\n\n{rows}")
    MPI.COMM_WORLD.Barrier()
    world = World(MPI.COMM_WORLD)
    columns, _ = read_bed(world, Grains(material="grain", file=path))
    assert np.concatenate(world.allgather(columns["x"])).tolist() == [1, 2]

"""Shapes, meshes and multibody systems among grains: across ranks, through checkpoints, and in files and pictures."""

import json

import numpy as np
import pytest
from mpi4py import MPI
from PIL import Image
from scenes import D, G, assert_same_bits, block, body, follow, scene, turn, write_obj
from test_files import vtk_reader
from test_shapes import ALL
from vtkmodules.util.numpy_support import vtk_to_numpy

from hpcgran import Grains, InputError, Joint, Mesh, Motion, Simulation, analyze, export, open_run, render
from hpcgran.geometry.surfaces import Surface

pytestmark = pytest.mark.mpi
COMM = MPI.COMM_WORLD


def stirred(folder, shapes, law=None, **keys):
    """A paddle and a chain longer than the bed stir grains in a turning mesh bowl, which an inlet feeds."""
    file = folder.with_name("bowl.obj")
    if COMM.rank == 0:
        write_obj(file, *Surface.revolved([(0, 0), (0.45, 0), (0.55, 0.1), (0.55, 0.8)], 10))
    COMM.Barrier()
    points = block((6, 5, 2), 0.11, 0.002) - (0.33, 0.275, 0)
    tables = [
        Grains(
            material="grain",
            shape=shape,
            diameter=D,
            positions=points[k :: len(shapes)],
            velocities=[(0.5, 0, -1)] * len(points[k :: len(shapes)]),
        )
        for k, shape in enumerate(shapes)
    ]
    bodies = [
        body("paddle", (0, 0.36, 0.06), (0.3, 0.02, 0.1)),
        *(body(f"link{k}", (0.2 * k - 0.4, 0, 0.27), (0.18, 0.05, 0.04)) for k in range(5)),
    ]
    joints = [
        Joint(
            name="drive",
            type="revolute",
            bodies=("paddle", "world"),
            point=(0, 0, 0),
            axis=(0, 0, 1),
            motor={"speed": 3},
        )
    ]
    joints += [
        Joint(type="spherical", bodies=(f"link{k}", f"link{k - 1}"), point=(0.2 * k - 0.5, 0, 0.27))
        for k in range(1, 5)
    ]
    bowl = Mesh(name="bowl", file=file, material="wall", motion=Motion(angle="-t"))
    inlet = {"centre": (0, 0, 0.6), "radius": 0.2, "rate": 40, "material": "grain", "diameter": D, "shape": shapes[-1]}
    return scene(*tables, bodies=bodies, joints=joints, walls=[bowl], inlets=[inlet], law=law, dt=0.004, **keys)


CASES = {
    "spheres": ([None], {"restitution": 0.3}),
    "shapes": ([None, *ALL], {"rolling_friction": 0.05, "cohesion": 0.2, "yield_force": 300.0}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_restart_changes_no_bit(case, folder):
    source = stirred(folder, *CASES[case], output={"every": 0.02, "contacts": True})
    whole = Simulation(source)
    whole.run(steps=90)
    Simulation(source, folder).run(steps=20)
    for steps in (1, 39, 30):
        (resumed := Simulation.resume(folder)).run(steps=steps)
    assert_same_bits(resumed.frame(), whole.frame())
    assert resumed.last["joint.drive.effort"] == whole.last["joint.drive.effort"]
    assert len(np.unique(whole.frame().id)) == 60 + 6 + resumed.last["inlet.inlet0.count"] > 70


@pytest.mark.parametrize("case", CASES)
def test_ranks_agree_with_one_and_resume_each_other(case, folder):
    source = stirred(folder, *CASES[case], solver={"residual": 1e-6, "sweeps": 400})
    alone, together = Simulation(source, comm=MPI.COMM_SELF), Simulation(source, folder)
    for simulation in (alone, together):
        simulation.run(steps=12)
    np.testing.assert_allclose(together.frame().position, alone.frame().position, atol=1e-3)
    if COMM.rank == 0:
        (resumed := Simulation.resume(folder, comm=MPI.COMM_SELF)).run(steps=2)
        alone.run(steps=2)
        np.testing.assert_allclose(resumed.frame().position, alone.frame().position, atol=1.5e-3)


def test_shapes_and_loads_reach_paraview_pictures_and_reports(folder):
    Simulation(stirred(folder, [None, ALL[0]], output={"every": 0.1}), folder).run(0.2)
    if COMM.rank:
        return
    run = open_run(folder)
    frame, files = run.frames[-1], json.loads((folder / "shapes.vtkhdf.series").read_text())["files"]
    assert [each["time"] for each in files] == [0, 0.1, 0.2]
    shapes = vtk_reader(folder / files[-1]["name"]).GetOutput()
    points, ids = vtk_to_numpy(shapes.GetPoints().GetData()), vtk_to_numpy(shapes.GetCellData().GetArray("id"))
    triangles = vtk_to_numpy(shapes.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    assert set(ids) == set(frame.id[frame.shape > 0])
    moments = Surface(points, triangles[ids == frame.body("paddle").id]).moments()
    np.testing.assert_allclose(moments[0] / 6e-4, (1, *frame.body("paddle").position), atol=1e-9)
    bowl = vtk_reader(folder / "meshes/000002.vtkhdf").GetOutput()
    force = vtk_to_numpy(bowl.GetCellData().GetArray("force"))
    np.testing.assert_allclose(force, run.wall_loads("bowl")[1], atol=1e-4)
    assert force[:, 2].sum() < -50
    render(folder, folder / "a.png", size=200, colour="speed")
    assert len(np.unique(np.asarray(Image.open(folder / "a.png")).reshape(-1, 3), axis=0)) > 500
    assert analyze(folder).exists()
    export(folder, "csv", folder / "a.csv")
    assert len((folder / "a.csv").read_text().splitlines()) == 1 + len(frame) - 6
    with pytest.raises(InputError, match="holds only spheres"):
        export(folder, "serpent", folder / "a.inp")


def test_a_frame_of_shapes_is_a_bed_for_another_run(folder):
    boxes = {"material": "grain", "shape": ALL[0], "diameter": D}
    Simulation(
        scene(
            Grains(**boxes, positions=[(0, 0, 1)], orientations=[turn(1, (1, 2, 3))]),
            bodies=[body("a", (1, 1, 1), (0.1,) * 3)],
        ),
        folder,
    )
    frame = Simulation(scene(Grains(**boxes, file=folder))).frame()
    np.testing.assert_allclose(frame.orientation, [turn(1, (1, 2, 3))])


def test_a_box_a_hundred_times_their_size_rests_among_grains():
    slab = Grains(material="grain", shape={"type": "box", "size": (2, 2, 0.5)}, positions=[(0, 0, 0.25)])
    fines = Grains(
        material="grain",
        shape={"type": "box", "size": (0.012,) * 3},
        positions=block((20, 20, 1), 0.05) + (-0.5, -0.5, 0.481),
    )
    simulation = Simulation(scene(slab, fines))
    log = follow(simulation, steps=15)
    assert log["wall.floor.force"][-1, 2] == pytest.approx(-simulation.frame().mass.sum() * G, rel=1e-3)
    assert log["contacts"][-1] == 4 * 401

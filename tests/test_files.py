"""What a run writes, read back by VTK and by hpcgran."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from mpi4py import MPI
from scenes import FLOOR, MASS, G, block, revolved, scene, spheres
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonExecutionModel import vtkStreamingDemandDrivenPipeline
from vtkmodules.vtkIOHDF import vtkHDFReader

from hpcgran import InputError, Simulation, open_run

STORED = Path(__file__).with_name("stored")


def vtk_reader(path):
    reader = vtkHDFReader()
    reader.SetFileName(str(path))
    reader.Update()
    return reader


@pytest.mark.mpi
def test_vtk_reads_the_time_series_after_the_folder_has_moved(folder):
    falling = spheres(block((3, 3, 3), 0.1), angular_velocities=block((3, 3, 3), 1))
    source = scene(
        falling, walls=[revolved((1, 0), (1, 1))], duration=0.3, outlets=[{"below": 0}], output={"every": 0.06}
    )
    Simulation(source, folder / "a").run()
    if MPI.COMM_WORLD.rank:
        return
    shutil.move(folder / "a", folder / "b")
    frames, reader = open_run(folder / "b").frames, vtk_reader(folder / "b/frames.vtkhdf")
    assert [len(frame) for frame in frames] == [27, 27, 18, 9, 0, 0]
    times = reader.GetOutputInformation(0).Get(vtkStreamingDemandDrivenPipeline.TIME_STEPS())
    assert list(times) == [frame.time for frame in frames] == [0, 0.06, 0.12, 0.18, 0.24, 0.3]
    files = json.loads((folder / "b/frames.vtkhdf.series").read_text())["files"]
    for frame, entry in zip(frames, files, strict=True):
        reader.UpdateTimeStep(entry["time"])
        single = vtk_reader(folder / "b" / entry["name"])
        for data in (reader.GetOutput(), single.GetOutput()):
            assert data.GetNumberOfPoints() == data.GetVerts().GetNumberOfConnectivityIds() == len(frame)
            if len(frame):
                order = np.argsort(vtk_to_numpy(data.GetPointData().GetArray("id")))
                np.testing.assert_array_equal(vtk_to_numpy(data.GetPoints().GetData())[order], frame.position)
                for name in ("velocity", "orientation", "radius"):
                    np.testing.assert_array_equal(
                        vtk_to_numpy(data.GetPointData().GetArray(name))[order], getattr(frame, name)
                    )
    walls = vtk_reader(folder / "b/walls.vtkhdf")
    assert walls.GetOutput().GetBounds() == pytest.approx((-1, 1, -1, 1, 0, 1))
    assert walls.GetOutput().GetNumberOfPolys() == 144


def test_names_stay_text_in_the_log(folder):
    name = '=1+1;=2, "é".force.x'
    Simulation(scene(spheres([(0, 0, 0.03)]), walls=[FLOOR.model_copy(update={"name": name})]), folder).run(steps=3)
    with (folder / "log.csv").open(encoding="utf-8") as file:
        assert all(cell[0].isalpha() for cell in next(csv.reader(file)))
    assert open_run(folder).log[f"wall.{name}.force"].shape == (3, 3)


def test_an_unfinished_log_line_is_left_out(folder):
    Simulation(scene(spheres([(0, 0, 1)])), folder).run(steps=3)
    with (folder / "log.csv").open("a") as file:
        file.write("0.016,4,1")
    assert open_run(folder).log["step"].tolist() == [1, 2, 3]


def test_the_folder_holds_a_large_scene_built_in_python(folder):
    points = block((11, 10, 10), 0.07, 0.004)
    Simulation(scene(spheres(points, points)), folder)
    frame = Simulation(open_run(folder).scene).frame()
    np.testing.assert_array_equal(frame.position, points)
    np.testing.assert_array_equal(frame.velocity, open_run(folder).frames[0].velocity)


def test_a_newer_format_is_refused_by_name(folder):
    Simulation(scene(spheres([(0, 0, 1)])), folder)
    summary = json.loads((folder / "summary.json").read_text())
    (folder / "summary.json").write_text(json.dumps(summary | {"format_version": 99}))
    for opener in (open_run, Simulation.resume):
        with pytest.raises(InputError, match="format version 99"):
            opener(folder)


@pytest.mark.mpi
@pytest.mark.parametrize("stored", sorted(STORED.glob("format-*")), ids=lambda path: path.name)
def test_a_folder_from_an_earlier_release_opens_and_resumes(stored, folder):
    """A stack of two, a sphere that slides, and one that leaves; written on two ranks. Never regenerate these."""
    run = open_stored(stored, folder)
    assert [(frame.time, len(frame)) for frame in run.frames] == [(0, 4), (0.04, 3)]
    assert run.frames[-1].velocity[2, 0] == pytest.approx(1 - 0.5 * G * 0.04, rel=1e-5)
    assert run.log["outlet.pit.count"][-1] == 1
    Simulation.resume(folder, ["run.duration=0.2"]).run()
    run = open_run(folder)
    assert run.frames[-1].velocity[:, 0] == pytest.approx((0, 0, 5 / 7), abs=1e-4)
    np.testing.assert_allclose(run.log["wall.floor.force"][:, 2], [-3 * MASS * G] * 50, rtol=1e-3)


def open_stored(stored, folder):
    """A copy of it, so that a test may resume it."""
    if MPI.COMM_WORLD.rank == 0:
        shutil.copytree(stored, folder)
    MPI.COMM_WORLD.Barrier()
    return open_run(folder)


@pytest.mark.mpi
def test_a_stored_circulation_goes_on(folder):
    """Version 2, on two ranks: a sphere on a rising floor, and fresh ones for two that retired, of which one waits."""
    run = open_stored(STORED / "circulation-2", folder)
    frame = run.frames[-1]
    assert (frame.tag.tolist(), frame.passes.tolist(), run.log["inlet.top.waiting"][-1]) == ([7, 7], [0, 0], 1)
    assert frame.contacts.force[frame.contacts.first == 0, 2] == pytest.approx([MASS * G], rel=1e-4)
    Simulation.resume(folder, ["run.duration=0.3"]).run()
    run = open_run(folder)
    assert run.frames[-1].position[0, 2] == pytest.approx(0.03 + 0.5 * 0.3, abs=1e-4)
    assert run.passages["id"][run.passages["inlet"] == 0].tolist() == [3, 4]
    assert run.passages["replaces"][run.passages["inlet"] == 0].tolist() == [1, 2]


@pytest.mark.mpi
@pytest.mark.parametrize("name", ["machine-3", "machine-4", "machine-5"])
def test_a_stored_multibody_system_goes_on(name, folder):
    """Written on two ranks: one box slides on a mesh, and another rides a lift that speeds up by 1 m/s²."""
    run = open_stored(STORED / name, folder)
    assert run.frames[-1].body("lift").position[2] == pytest.approx(0.52 + 0.04**2 / 2)
    assert run.wall_loads("deck")[1][:, 2].sum() == pytest.approx(-0.704 * G, rel=1e-3)
    Simulation.resume(folder, ["run.duration=0.3"]).run()
    run = open_run(folder)
    assert run.frames[-1].position[0, 0] == pytest.approx(-1 + 1 / G, abs=0.003)
    assert run.frames[-1].position[1, 2] == pytest.approx(0.56 + 0.3**2 / 2, abs=1e-4)
    np.testing.assert_allclose(run.log["joint.ram.effort"][5:], 7.04 * (G + 1), rtol=1e-3)


@pytest.mark.mpi
def test_a_stored_pour_goes_on_until_it_has_settled(folder):
    """Version 3: 40 spheres were still falling into a cup when a signal stopped their pour."""
    if MPI.COMM_WORLD.rank == 0:
        shutil.copytree(STORED / "pour-3", folder)
    MPI.COMM_WORLD.Barrier()
    shares = []
    Simulation.resume(folder, on_pouring=shares.append).run()
    assert shares[0] == pytest.approx(31 * (shares[1] - shares[0])), "it went on from its 30th step"
    np.testing.assert_allclose(open_run(folder).log["wall.vessel.force"][5:, 2], -40 * MASS * G, rtol=0.005)


def test_a_newer_checkpoint_or_frame_is_refused_by_name(folder, monkeypatch):
    with monkeypatch.context() as patch:
        for module in ("files", "checkpoints"):
            patch.setattr(f"hpcgran.io.{module}.FORMAT_VERSION", 99)
        Simulation(scene(spheres([(0, 0, 1)])), folder)
    for action in (lambda: Simulation.resume(folder), lambda: open_run(folder).frames[0]):
        with pytest.raises(InputError, match=r"0\.(h5|vtkhdf) has format version 99"):
            action()

"""The real LAMMPS and OpenMC read our exports. `make test-codes` installs both, and sets CODES to where."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from scenes import D, hopper
from test_docs import first_block

from hpcgran import Grains, Simulation, export, open_run

CODES = Path(os.environ["CODES"], "bin")

OPENMC_CHECK = """
materials = openmc.Materials()
materials.cross_sections = "index.xml"
materials.export_to_xml()
open("index.xml", "w").write('<cross_sections><library materials="H1" path="unread" type="neutron"/></cross_sections>')
vessel = -openmc.ZCylinder(r=42, boundary_type="vacuum") & +openmc.ZPlane(-25, boundary_type="vacuum") & -openmc.ZPlane(
    60, boundary_type="vacuum")
geometry = openmc.Geometry([openmc.Cell(fill=lattice, region=vessel)])
geometry.export_to_xml()
assert all(geometry.find((row["x"], row["y"], row["z"]))[-1] is fuel for row in rows[::10])
volume = openmc.VolumeCalculation([fuel], 400_000, (-42, -42, -25), (42, 42, 60))
openmc.Settings(run_mode="volume", volume_calculations=[volume]).export_to_xml()
openmc.calculate_volumes(output=False)
print(openmc.VolumeCalculation.from_hdf5("volume_1.h5").volumes[fuel.id].n)
"""
OPENMC_START = """
import openmc
fuel = openmc.Cell()
universes, background = {"grain": openmc.Universe(cells=[fuel])}, None
"""


def start(*line, cwd):
    environment = os.environ | {"PATH": f"{CODES}:{os.environ['PATH']}", "PYTHONPATH": ""}
    result = subprocess.run(list(map(str, line)), cwd=cwd, env=environment, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
    return result.stdout


@pytest.fixture
def run(folder):
    Simulation(hopper(600), folder).run(steps=20)
    return folder


def test_lammps_reads_ours_and_we_read_its(run, tmp_path):
    export(run, "lammps", tmp_path / "bed.data")
    (tmp_path / "in").write_text(
        "units si\natom_style sphere\nboundary f f f\nread_data bed.data\nwrite_data back.data\n"
        "write_dump all custom back.dump radius mass id x y z vx vy vz omegax omegay omegaz modify format float %.17g\n"
    )
    start(CODES / "lmp", "-in", "in", cwd=tmp_path)
    frame, source = open_run(run).frames[-1], hopper()
    assert np.loadtxt(tmp_path / "back.dump", skiprows=9)[:, 1] == pytest.approx(frame.mass, rel=1e-12)
    for name in ("back.data", "back.dump"):
        source.grains = [Grains(material="grain", file=tmp_path / name)]
        again = Simulation(source).frame()
        for field in ("position", "radius", "velocity", "angular_velocity"):
            np.testing.assert_allclose(getattr(again, field), getattr(frame, field), rtol=1e-6, err_msg=field)


def test_openmc_builds_a_geometry_that_holds_every_pebble_whole(run, tmp_path):
    """With the manual's own lines. Its cells are void, so it needs no nuclear data."""
    export(run, "openmc", tmp_path / "bed.csv")
    (tmp_path / "model.py").write_text(OPENMC_START + first_block("exports.md", "python") + OPENMC_CHECK)
    found = float(start(CODES / "python", "model.py", cwd=tmp_path).split()[-1])
    assert found == pytest.approx(len(open_run(run).frames[-1]) * np.pi / 6 * (100 * D) ** 3, rel=0.01)

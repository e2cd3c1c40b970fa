"""Helpers that run LAMMPS and Chrono on the benchmarks' beds. Both codes are installed from conda-forge."""

import functools
import json
import math
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np

from .beds import DENSITY, GRAVITY, WORK, Bed
from .measures import DrainResult, measure_drain
from .ours import scratch

_RESTITUTION = 0.1  # This is the least for which a spring and dashpot are stable at so long a step.
_STEPS_PER_COLLISION = 5  # This is a tenth of the customary number, which favours LAMMPS.
_PILOT_STIFFNESS = 3e4  # The short run in `softest_spring` has this stiffness, in m g / d.


@functools.cache
def _programs() -> Path:
    """Return the bin folder of the environment that HPCGRAN_PEERS names, or of one in .work, installing if need be."""
    prefix = Path(os.environ.get("HPCGRAN_PEERS", WORK / "peers"))
    if not (prefix / "bin/lmp").exists():
        installer = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
        if installer is None:
            raise SystemExit("Install micromamba, or set HPCGRAN_PEERS to an environment with lammps and pychrono.")
        subprocess.run(
            [installer, "create", "-yq", "-p", prefix, "-c", "conda-forge", "lammps", "pychrono"], check=True
        )
    return prefix / "bin"


def start(*line: object, folder: Path) -> None:
    """Run a command from the environment of LAMMPS and Chrono in `folder`, with one thread, and wait for it to end."""
    allowed = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1", "OMP_NUM_THREADS": "1"}
    environment = os.environ | allowed | {"PATH": f"{_programs()}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(list(map(str, line)), cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)


def _lammps_input(bed: Bed, stiffness: float, duration: float) -> str:
    """Return the LAMMPS script that drains a bed. `stiffness` is in m g / d of the largest grain.

    It uses Hooke's law with history, which is the cheapest law in LAMMPS that has static friction.
    """
    lightest, heaviest = (DENSITY * math.pi / 6 * (size * bed.diameter) ** 3 for size in (min(bed.sizes), 1))
    spring = stiffness * heaviest * GRAVITY / bed.diameter
    omega = math.sqrt(spring / (lightest / 2))
    damping = 2 * omega * abs(math.log(_RESTITUTION)) / math.hypot(math.pi, math.log(_RESTITUTION))
    per_frame = round(0.1 * bed.time_scale * omega * _STEPS_PER_COLLISION / math.pi)
    contact = f"{spring} {2 * spring / 7} {damping} 0 {bed.friction} 1"
    (radius, top), (_, shoulder), (hole, _) = bed.profile
    lines = [
        "units si", "atom_style sphere", "boundary f f f", "newton off", "comm_modify vel yes", "read_data bed.data",
        f"neighbor {0.1 * bed.diameter} bin", "neigh_modify every 10 delay 0 check yes",
        f"pair_style gran/hooke/history {contact}", "pair_coeff * *",
        f"region barrel cylinder z 0 0 {radius} {-top} {10 * top}",
        f"region funnel cone z 0 0 {hole} {radius} 0 {shoulder} open 1 open 2",
        "fix 1 all nve/sphere", f"fix 2 all gravity {GRAVITY} vector 0 0 -1",
        f"fix 3 all wall/gran/region hooke/history {contact} region barrel",
        f"fix 4 all wall/gran/region hooke/history {contact} region funnel",
        "balance 1.0 shift z 20 1.0",
        f"timestep {0.1 * bed.time_scale / per_frame}", "thermo_modify lost ignore",
        f"dump 1 all custom {per_frame} frame.* x y z radius", "dump_modify 1 format float %.10g header no pad 9",
        f"run {per_frame * round(duration / 0.1)}",
    ]  # fmt: skip
    return "\n".join(lines) + "\n"


def lammps(bed: Bed, duration: float, stiffness: float, ranks: int = 1) -> DrainResult:
    """Drain a bed in LAMMPS, and return its measures. `stiffness` is in m g / d of the largest grain."""
    grains = np.loadtxt(bed.file(), delimiter=",", skiprows=1)
    side, top = bed.profile[0][0] + bed.diameter / 6, grains[:, 2].max() + 5 * bed.diameter
    header = f"bed\n\n{len(grains)} atoms\n1 atom types\n{-side} {side} xlo xhi\n{-side} {side} ylo yhi\n"
    header += f"{bed.outlet} {top} zlo zhi\n\nAtoms # sphere\n"
    rows = np.column_stack([1 + np.arange(len(grains)), grains[:, 3], grains[:, :3]])
    with scratch() as folder:
        np.savetxt(folder / "bed.data", rows, f"%d 1 %.10g {DENSITY} %.10g %.10g %.10g", header=header, comments="")
        (folder / "input").write_text(_lammps_input(bed, stiffness, duration))
        start(*(["mpiexec", "-n", ranks] if ranks > 1 else []), "lmp", "-in", "input", folder=folder)
        seconds, used = re.findall(r"Loop time of (\S+) on (\d+)", (folder / "log.lammps").read_text())[-1]
        if int(used) != ranks:
            raise SystemExit(f"LAMMPS ran on {used} rank(s) in place of {ranks}. Use a build of it that has MPI.")
        frames = enumerate(map(np.loadtxt, sorted(folder.glob("frame.*"))))
        return measure_drain(
            bed, float(seconds), ((0.1 * k * bed.time_scale, at[:, :3], at[:, 3]) for k, at in frames), duration
        )


def softest_spring(bed: Bed, overlap: float, ranks: int) -> float:
    """Return the stiffness at which LAMMPS has about this mean `overlap` in %, scaled from a short, soft run."""
    return _PILOT_STIFFNESS * lammps(bed, 0.9, _PILOT_STIFFNESS, ranks).mean / overlap


def chrono(bed: Bed, duration: float, solver: str, iterations: int, dt: float) -> DrainResult:
    """Drain a bed in Chrono on one core with the named `solver`, and return its measures."""
    job = {"bed": str(bed.file()), "profile": bed.profile, "outlet": bed.outlet, "friction": bed.friction}
    job |= {"density": DENSITY, "solver": solver, "iterations": iterations, "dt": dt * bed.time_scale}
    job |= {"steps_per_frame": round(0.1 / dt), "frames": round(duration / 0.1)}
    with scratch() as folder:
        (folder / "job.json").write_text(json.dumps(job))
        start("python", Path(__file__).with_name("chrono_drain.py"), folder=folder)
        result = json.loads((folder / "result.json").read_text())
    frames = enumerate(map(np.array, result["frames"]), 1)
    return measure_drain(
        bed, result["seconds"], ((0.1 * k * bed.time_scale, at[:, :3], at[:, 3]) for k, at in frames), duration
    )

"""Runs a bed of pebbles in LAMMPS, with springs so stiff and steps so short that neither changes the result."""

import hashlib
import math
import shutil

import numpy as np
from scenes import DENSITY, MASS, D, G

from benchmarks.peers import start

from .page import KEPT

STIFFNESS = 2e5
"""The normal stiffness in m g / d. A pebble that carries 20 others is pressed in by 0.01 % of its diameter."""
STEPS_PER_COLLISION = 15
RESTITUTION = 0.1
FRAME_TIME = 0.1
"""The time between frames, in s."""

_SPRING = STIFFNESS * MASS * G / D
_OMEGA = math.sqrt(_SPRING / (MASS / 2))
_DAMPING = 2 * _OMEGA * abs(math.log(RESTITUTION)) / math.hypot(math.pi, math.log(RESTITUTION))
_FRAME_STEPS = 20 * round(FRAME_TIME * _OMEGA * STEPS_PER_COLLISION / math.pi / 20)


def law(friction, rolling=0.0):
    """Return the words that give `pair_style granular` or a wall this friction and rolling friction."""
    words = f"hooke {_SPRING} {_DAMPING} tangential linear_history {2 * _SPRING / 7} 0.2 {friction}"
    words += " damping mass_velocity"
    return words + (f" rolling sds {_SPRING / 5} {0.1 * _DAMPING * MASS / 2} {rolling}" if rolling else "")


def averaged(*variables):
    """Return the commands that sum per-atom formulas over the atoms, and store their means between frames."""
    lines = [f"variable sum{k} atom {formula}" for k, formula in enumerate(variables)]
    lines.append("compute sums all reduce sum " + " ".join(f"v_sum{k}" for k in range(len(variables))))
    return [*lines, f"fix means all ave/time 20 {_FRAME_STEPS // 20} {_FRAME_STEPS} c_sums[*] file means"]


def run(centres, box, periodic_y, pair_law, commands, duration):
    """Return the centres in each frame, and the means of any `averaged` sums. Grains that leave the box are lost.

    The results are cached, since they take minutes and depend only on the input.
    """
    header = f"bed\n\n{len(centres)} atoms\n1 atom types\n"
    header += "".join(f"{low} {high} {axis}lo {axis}hi\n" for axis, (low, high) in zip("xyz", box, strict=True))
    rows = "".join(f"{k} 1 {D} {DENSITY} {x!r} {y!r} {z!r}\n" for k, (x, y, z) in enumerate(centres.tolist(), 1))
    data = f"{header}\nAtoms # sphere\n\n{rows}"
    lines = [
        "units si", "atom_style sphere", f"boundary f {'p' if periodic_y else 'f'} f", "newton off",
        "comm_modify vel yes", "read_data bed.data", f"neighbor {0.1 * D} bin",
        "neigh_modify every 10 delay 0 check yes", "pair_style granular", f"pair_coeff * * {pair_law}",
        "fix motion all nve/sphere", f"fix weight all gravity {G} vector 0 0 -1",
        f"timestep {FRAME_TIME / _FRAME_STEPS}", *commands, "thermo_modify lost ignore",
        f"dump frames all custom {_FRAME_STEPS} frame.* x y z", "dump_modify frames format float %.8g header no pad 9",
        f"run {_FRAME_STEPS * round(duration / FRAME_TIME)}",
    ]  # fmt: skip
    script = "\n".join(lines) + "\n"
    folder = KEPT / f"lammps-{hashlib.sha256((script + data).encode()).hexdigest()[:12]}"
    if not folder.exists():
        shutil.rmtree(part := folder.with_suffix(".part"), ignore_errors=True)
        part.mkdir(parents=True)
        (part / "bed.data").write_text(data)
        (part / "input").write_text(script)
        start("lmp", "-in", "input", folder=part)
        part.rename(folder)
    frames = [np.loadtxt(path) for path in sorted(folder.glob("frame.*"))]
    return frames, np.loadtxt(folder / "means")[:, 1:] if (folder / "means").exists() else None

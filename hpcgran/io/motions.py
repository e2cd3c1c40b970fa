"""Reading a prescribed motion from a table against time, such as an earthquake record."""

import itertools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from hpcgran_decomposition import World

from hpcgran.errors import InputError
from hpcgran.scene.grains import METRES

from .beds.headings import SPEED_UNITS, TITLE_LINES, Heading, find_header, unit_factors
from .beds.rows import TextTable, read_rows, skip_lines, split_lines

_ACCELERATIONS = {f"{unit}/s{power}": metres for unit, metres in METRES.items() for power in ("2", "^2", "²")}
_UNITS: dict[str, dict[str, float]] = (
    {"time": {"s": 1.0, "ms": 1e-3}, "angle": {"rad": 1.0, "deg": math.pi / 180, "°": math.pi / 180}}
    | dict.fromkeys("xyz", METRES)
    | dict.fromkeys(("vx", "vy", "vz"), SPEED_UNITS)
    | dict.fromkeys(("ax", "ay", "az"), _ACCELERATIONS | {"g": 9.80665, "gal": 0.01})
)


def _refuse_garbled(path: Path, line: int, headings: list[Heading]) -> None:
    """Raise InputError for a heading that names a known column, but not with its unit in brackets, such as "ax (g"."""
    for (name, _), (known, units) in itertools.product(headings, _UNITS.items()):
        if re.fullmatch(rf"{known}(\W.*|({'|'.join(map(re.escape, units))})\W*)", name):
            remedy = f"put its unit in brackets, as in {known} ({next(iter(units))})"
            raise InputError(f"{path}: cannot read the heading '{name}' on line {line}; {remedy}")


def _read_columns(path: Path) -> dict[str, Any]:
    """Return the known columns of a motion table by name, in SI units."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; paths are relative to the scene file") from None
    for number, line in enumerate(split_lines(data[: skip_lines(data, 0, TITLE_LINES)]), 1):
        if header := find_header(line, lambda names: "time" in names and len(names & set(_UNITS)) > 1):
            _refuse_garbled(path, number, header[1])
            scale = unit_factors(path, header[1], _UNITS)
            rows = TextTable(skip_lines(data, 0, number), len(data), number + 1, *header)
            columns = read_rows(World.alone(), path, data, rows, list(scale), None)
            return {name: columns[name] * factor for name, factor in scale.items()}
    raise InputError(f"{path}: found no header; name a column time, and any of {', '.join(list(_UNITS)[1:])}")


def read_motion(path: Path) -> tuple[Callable[[Any], Any], float]:
    """Read a motion table, and return the motion as a function and the median time between rows, in s.

    The function maps n times to an (n, 4) array of the displacements x, y, z in m and the angle in rad. Each column of
    the file is linear between rows, and velocities and accelerations are integrated. Nothing moves before the first row
    or after the last. This is not collective: each rank that calls it reads the whole file.
    """
    from scipy.interpolate import make_interp_spline  # SciPy is slow to load, and few scenes need it here.

    columns = _read_columns(path)
    times = columns.pop("time")
    if len(times) < 2 or np.diff(times).min() <= 0:
        raise InputError(f"{path}: needs two rows or more, with times that ascend; sort it, and remove repeats")
    curves: dict[int, Any] = {}
    for name, values in columns.items():
        place, order = (3, 0) if name == "angle" else ("xyz".index(name[-1]), " va".index(name.rjust(2)[0]))
        if place in curves:
            raise InputError(f"{path}: gives the motion along {name[-1]} twice; keep one of its columns")
        curve = make_interp_spline(times, values, k=1)
        curves[place] = curve.antiderivative(order) if order else curve

    def at(when: Any) -> Any:
        rows, when = np.zeros((len(when), 4)), np.clip(when, times[0], times[-1])
        for place, curve in curves.items():
            rows[:, place] = curve(when)
        return rows

    return at, float(np.median(np.diff(times)))

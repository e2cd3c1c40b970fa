"""Checks on the values in a bed, which name the place of a bad value in its file."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.scene.table import LARGEST_DIAMETER, SMALLEST_DIAMETER

from .rows import SOURCE

if TYPE_CHECKING:
    from hpcgran_decomposition import World

_SIZE_TOLERANCE = 1e-6
"""The relative difference up to which a row's diameter and radius agree."""


def _rules(columns: dict[str, Any]) -> Iterator[tuple[str, Any, str]]:
    """Yield each rule that applies: its column's name, a mask of the rows that break it, and the words for that."""
    for name, factor in (("diameter", 1), ("radius", 2)):
        if name in columns:
            low, high = SMALLEST_DIAMETER / factor, LARGEST_DIAMETER / factor
            yield name, columns[name] <= 0, "m, which is not above 0; correct or remove it"
            inside = (columns[name] >= low) & (columns[name] <= high)
            yield name, ~inside, f"m, which is outside {low:g} to {high:g} m; correct it, or state the file's unit"
    if "diameter" in columns and "radius" in columns:
        agree = np.isclose(2 * columns["radius"], columns["diameter"], rtol=_SIZE_TOLERANCE, atol=0)
        yield "radius", ~agree, "m, which is not half its diameter; correct it"
    for name in ("id", "type", "tag", "passes"):
        if name in columns:
            yield name, columns[name] % 1 != 0, "and must have a whole number; correct it"
    if "passes" in columns:
        yield "passes", columns["passes"] < 0, "and must have 0 or more; correct it"


def check_values(world: "World", path: Path, columns: dict[str, Any], row_word: str) -> None:
    """Raise InputError for the first row in the file that has an impossible size, id, type, tag or count of passes.

    `columns` is this rank's rows in SI units, in any order, with the column `SOURCE`. The message names the row by
    `row_word`, such as "line", and its number in that column. This is collective.
    """
    faults = []
    for name, broken, problem in _rules(columns):
        if len(rows := np.flatnonzero(broken)):
            row = rows[columns[SOURCE][rows].argmin()]
            faults.append((int(columns[SOURCE][row]), f"has {name} {columns[name][row]:.12g} {problem}"))
    if faults := [fault for share in world.allgather(faults) for fault in share]:
        number, problem = min(faults, key=lambda fault: fault[0])
        raise InputError(f"{path}: {row_word} {number} {problem}")

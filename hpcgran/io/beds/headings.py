"""What the columns of a text table are, as people and spreadsheets really save one."""

import csv
import re
from collections.abc import Callable
from pathlib import Path

from hpcgran.errors import InputError
from hpcgran.scene.grains import METRES

Heading = tuple[str, str]
"""A column's name and unit."""

SPEEDS = {f"{unit}/s": metres for unit, metres in METRES.items()}
_UNITS: dict[str, dict[str, float]] = (
    dict.fromkeys(("x", "y", "z", "diameter", "radius"), METRES)
    | dict.fromkeys(("vx", "vy", "vz"), SPEEDS)
    | {name: {"rad/s": 1.0, "1/s": 1.0} for name in ("wx", "wy", "wz")}
    | {"tag": {}, "passes": {}}
)
_ALIASES = {"d": "diameter", "r": "radius", "omegax": "wx", "omegay": "wy", "omegaz": "wz", "universe": "type"}
_ALIASES |= {"t": "time"}
_SEPARATORS = (";", "\t", "|", ",", None)
TITLE_LINES = 100
BLANK = ' \t\xa0;,|"'
_HEADING = re.compile(r"#?\s*(.*?)\s*(?:[(\[]\s*(.*?)\s*[)\]])?")


def fields_of(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return re.sub(r"\s+(?=[(\[])", "", line.lstrip("# ")).replace('"', "").split()
    return [field.strip() for field in next(csv.reader([line[:10_000]], delimiter=separator))]


def heading(field: str) -> Heading:
    """A column's name and unit, from text such as "X (mm)"."""
    match = _HEADING.fullmatch(field.lower()[:100])
    name, unit = match.groups("") if match else (field, "")
    name = re.sub(r"[\s_-]", "", name)
    return _ALIASES.get(name, name), unit


def _is_number(field: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", field[:100], re.IGNORECASE) is not None


def is_remark(line: str, separator: str | None) -> bool:
    """It starts with #, but so does a row whose first cell is a spreadsheet's error, such as #N/A."""
    line = line.strip(BLANK)
    if not line.startswith("#"):
        return False
    first, *rest = line.split(separator)
    is_error = re.fullmatch(r"#{2,}|#[^\s\d.+-]\S*", first.strip(BLANK)) is not None
    return not (is_error and len(rest) >= 2 and all(_is_number(cell.strip(BLANK)) or "#" in cell for cell in rest[:2]))


def _unnamed(path: Path, number: int, rows: list[list[str]]) -> list[Heading]:
    """Three columns are x, y, z. So are the last three of four, if the first plainly holds ids."""
    width = len(list(filter(None, rows[0])))
    first = [row[0] for row in rows]
    counts = all(map(str.isdecimal, first)) and len(set(first)) == len(first) > 1
    measured = all(any(row[k:] and not row[k].isdecimal() for row in rows) for k in (1, 2, 3))
    if width == 4 and counts and measured and any(row[3:] != rows[0][3:] for row in rows):
        return [heading(name) for name in ("id", "x", "y", "z")]
    if width > 3:
        remedy = 'name the columns there or in the scene, such as columns = ["x", "y", "z", "radius"]'
        serpent = ', or set format = "serpent"' if width == 5 else ""
        raise InputError(f"{path}: line {number + 1} has no header above it; {remedy}{serpent}")
    return [heading(name) for name in "xyz"]


def find_header(line: str, enough: Callable[[set[str]], bool]) -> tuple[str | None, list[Heading]] | None:
    """The separator and headings, if a line names enough columns."""
    for separator in _SEPARATORS:
        headings = [heading(field) for field in fields_of(line, separator)]
        if enough({name for name, _ in headings}):
            return separator, headings
    return None


def find_layout(path: Path, lines: list[str], given: list[Heading] | None) -> tuple[int, str | None, list[Heading]]:
    """From a file's first lines: the first line of data, the separator, and the headings unless they are `given`."""
    for number, line in enumerate(lines[:TITLE_LINES]):
        if header := find_header(line, {"x", "y", "z"}.issubset):
            return number + 1, header[0], given or header[1]
        for separator in _SEPARATORS:
            fields = fields_of(line, separator)
            # Two numbers make a row, so that a damaged first row is refused, not skipped as a title.
            numbers = sum(map(_is_number, fields))
            if len(fields) >= 3 and numbers >= max(2, len(fields) - 1) and not is_remark(line, separator):
                filled = (each for each in lines[number:] if each.strip(BLANK) and not is_remark(each, separator))
                rows = [row for each in filled if (row := fields_of(each, separator))]
                return number, separator, given or _unnamed(path, number, rows)
    raise InputError(f"{path}: found no columns named x, y and z; add that header, and save it as UTF-8 CSV")


def unit_factors(path: Path, headings: list[Heading], units: dict[str, dict[str, float]]) -> dict[str, float]:
    """For each known column, the factor to SI of the unit that it names."""
    found: dict[str, float] = {}
    for name, unit in headings:
        if name not in units:
            continue
        if name in found:
            raise InputError(f"{path}: two columns are named {name}; remove one")
        if unit and unit not in units[name]:
            raise InputError(f"{path}: column {name} is in '{unit}'; use {', '.join(units[name]) or 'no unit'}")
        found[name] = units[name].get(unit, 1.0)
    return found


def factors(path: Path, headings: list[Heading], metres: float) -> dict[str, float]:
    """For each of a bed's columns, its factor to SI. A length with no unit of its own is so many `metres`."""
    found = unit_factors(path, headings, _UNITS)
    found |= {name: metres for name, unit in headings if not unit and _UNITS.get(name) in (METRES, SPEEDS)}
    for group in (("x", "y", "z"), ("vx", "vy", "vz"), ("wx", "wy", "wz")):
        if (count := sum(name in found for name in group)) < 3 and (count or group[0] == "x"):
            raise InputError(f"{path}: give all of the columns {', '.join(group)}")
    return found

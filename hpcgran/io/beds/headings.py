"""Finding the separator, the columns and the units of a text table, as people and spreadsheets really save one."""

import csv
import re
from collections.abc import Callable
from pathlib import Path

from hpcgran.errors import InputError
from hpcgran.scene.grains import METRES

Heading = tuple[str, str]
"""A column's name in lower case, and its unit, which is empty if the file gives none."""

SPEED_UNITS = {f"{unit}/s": metres for unit, metres in METRES.items()}
"""The speed in m/s of each unit that a file may use."""
_UNITS: dict[str, dict[str, float]] = (
    dict.fromkeys(("x", "y", "z", "diameter", "radius"), METRES)
    | dict.fromkeys(("vx", "vy", "vz"), SPEED_UNITS)
    | {name: {"rad/s": 1.0, "1/s": 1.0} for name in ("wx", "wy", "wz")}
    | {"tag": {}, "passes": {}}
)
"""The columns that a bed uses, each with the factors to SI of the units that its heading may name."""
_ALIASES = {"d": "diameter", "r": "radius", "omegax": "wx", "omegay": "wy", "omegaz": "wz", "universe": "type"}
_ALIASES |= {"t": "time"}
_SEPARATORS = (";", "\t", "|", ",", None)
"""The separators that are tried, in order. None stands for any run of white space."""
TITLE_LINES = 100
"""The number of lines at the top of a file in which its header or its first row is looked for."""
BLANK = ' \t\xa0;,|"'
"""The characters that a line may consist of and still count as empty."""
_NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_HEADING = re.compile(r"#?\s*(.*?)\s*(?:[(\[]\s*(.*?)\s*[)\]])?")


def split_fields(line: str, separator: str | None) -> list[str]:
    """Return a line's fields without quotes or surrounding space. A `separator` of None splits at white space."""
    if separator is None:
        return re.sub(r"\s+(?=[(\[])", "", line.lstrip("# ")).replace('"', "").split()
    return [field.strip() for field in next(csv.reader([line[:10_000]], delimiter=separator))]


def parse_heading(field: str) -> Heading:
    """Return a column's standard name and its unit, from text such as "X (mm)"."""
    match = _HEADING.fullmatch(field.lower()[:100])
    name, unit = match.groups("") if match else (field, "")
    name = re.sub(r"[\s_-]", "", name)
    return _ALIASES.get(name, name), unit


def _is_number(field: str) -> bool:
    """Return whether a field is written as a number, finite or not."""
    return _NUMBER.fullmatch(field[:100]) is not None


def is_comment(line: str, separator: str | None) -> bool:
    """Return whether a line is a comment, which starts with #.

    A row whose first cell is a spreadsheet's error, such as #N/A, is not a comment: it must be refused, not skipped.
    """
    line = line.strip(BLANK)
    if not line.startswith("#"):
        return False
    first, *rest = line.split(separator)
    is_error = re.fullmatch(r"#{2,}|#[^\s\d.+-]\S*", first.strip(BLANK)) is not None
    return not (is_error and len(rest) >= 2 and all(_is_number(cell.strip(BLANK)) or "#" in cell for cell in rest[:2]))


def _is_row(fields: list[str], given: list[Heading] | None) -> bool:
    """Return whether a line above the first row is itself a row, and not a title.

    A row need not be all numbers, so that a damaged first row is refused instead of being skipped as a title.
    """
    numbers = sum(map(_is_number, fields))
    fits = given is not None and len(fields) == len(given) and not fields[0].startswith("%")
    return len(fields) >= 3 and numbers >= 2 and (fits or numbers >= len(fields) - 1)


def _guess_headings(path: Path, number: int, rows: list[list[str]]) -> list[Heading]:
    """Return the headings of a table that has no header, from its first rows. `number` is the first row's line index.

    Three columns are x, y and z. So are the last three of four, if the first plainly holds ids. Any wider table raises
    InputError.
    """
    width = len(list(filter(None, rows[0])))
    first = [row[0] for row in rows]
    counts = all(map(str.isdecimal, first)) and len(set(first)) == len(first) > 1
    measured = all(any(row[k:] and not row[k].isdecimal() for row in rows) for k in (1, 2, 3))
    if width == 4 and counts and measured and any(row[3:] != rows[0][3:] for row in rows):
        return [parse_heading(name) for name in ("id", "x", "y", "z")]
    if width > 3:
        remedy = 'name the columns there or in the scene, such as columns = ["x", "y", "z", "radius"]'
        serpent = ', or set format = "serpent"' if width == 5 else ""
        raise InputError(f"{path}: line {number + 1} has no header above it; {remedy}{serpent}")
    return [parse_heading(name) for name in "xyz"]


def find_header(line: str, enough: Callable[[set[str]], bool]) -> tuple[str | None, list[Heading]] | None:
    """Return a line's separator and headings if `enough` accepts its set of column names, and otherwise None."""
    for separator in _SEPARATORS:
        headings = [parse_heading(field) for field in split_fields(line, separator)]
        if enough({name for name, _ in headings}):
            return separator, headings
    return None


def find_layout(path: Path, lines: list[str], given: list[Heading] | None) -> tuple[int, str | None, list[Heading]]:
    """Return the index of the first line of data, the separator and the headings, from a bed file's first `lines`.

    Any `given` headings take the place of the file's own.
    """
    for number, line in enumerate(lines[:TITLE_LINES]):
        if header := find_header(line, {"x", "y", "z"}.issubset):
            return number + 1, header[0], given or header[1]
        for separator in _SEPARATORS:
            if _is_row(split_fields(line, separator), given) and not is_comment(line, separator):
                filled = (each for each in lines[number:] if each.strip(BLANK) and not is_comment(each, separator))
                rows = [row for each in filled if (row := split_fields(each, separator))]
                return number, separator, given or _guess_headings(path, number, rows)
    raise InputError(f"{path}: found no columns named x, y and z; add that header, and save it as UTF-8 CSV")


def unit_factors(path: Path, headings: list[Heading], units: dict[str, dict[str, float]]) -> dict[str, float]:
    """Return the factor to SI units of each column that `units` knows. A heading without a unit gets 1.

    Raise InputError if such a column occurs twice, or names a unit that `units` does not list for it.
    """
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


def bed_unit_factors(path: Path, headings: list[Heading], metres: float) -> dict[str, float]:
    """Return the factor to SI units of each column that a bed uses. Raise InputError if a vector lacks a component.

    `metres` is the unit of length, in m, of every length or speed whose heading names no unit.
    """
    found = unit_factors(path, headings, _UNITS)
    found |= {name: metres for name, unit in headings if not unit and _UNITS.get(name) in (METRES, SPEED_UNITS)}
    for group in (("x", "y", "z"), ("vx", "vy", "vz"), ("wx", "wy", "wz")):
        if (count := sum(name in found for name in group)) < 3 and (count or group[0] == "x"):
            raise InputError(f"{path}: give all of the columns {', '.join(group)}")
    return found

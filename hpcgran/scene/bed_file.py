"""Reads spheres from a text table, as people and spreadsheets really save one."""

import csv
import re
from pathlib import Path
from typing import Any

import numpy as np

from hpcgran.errors import InputError

from .table import LARGEST

_LENGTHS = {"": 1.0, "m": 1.0, "cm": 1e-2, "mm": 1e-3, "um": 1e-6, "µm": 1e-6}
_SPEEDS = {unit and f"{unit}/s": metres for unit, metres in _LENGTHS.items()}
_RATES = {"": 1.0, "rad/s": 1.0, "1/s": 1.0}
_UNITS = (
    dict.fromkeys(("x", "y", "z", "diameter", "radius"), _LENGTHS)
    | dict.fromkeys(("vx", "vy", "vz"), _SPEEDS)
    | dict.fromkeys(("wx", "wy", "wz"), _RATES)
)
_ALIASES = {"d": "diameter", "r": "radius"}
_SEPARATORS = (";", "\t", "|", ",", None)
_TITLE_LINES = 100
_BLANK = ' \t\xa0;,|"'
_HEADING = re.compile(r"#?\s*(.*?)\s*(?:[(\[]\s*(.*?)\s*[)\]])?")


def _fields(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return re.sub(r"\s+(?=[(\[])", "", line.lstrip("# ")).replace('"', "").split()
    return [field.strip() for field in next(csv.reader([line[:10_000]], delimiter=separator))]


def _heading(field: str) -> tuple[str, str]:
    """A column's name and unit, from text such as "X (mm)"."""
    match = _HEADING.fullmatch(field.lower()[:100])
    name, unit = match.groups("") if match else (field, "")
    name = re.sub(r"[\s_-]", "", name)
    return _ALIASES.get(name, name), unit


def _is_number(field: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?", field[:100], re.IGNORECASE) is not None


def _is_remark(line: str, separator: str | None) -> bool:
    """It starts with #, but so does a row whose first cell is a spreadsheet's error, such as #N/A."""
    line = line.strip(_BLANK)
    if not line.startswith("#"):
        return False
    first, *rest = line.split(separator)
    is_error = re.fullmatch(r"#{2,}|#[^\s\d.+-]\S*", first.strip(_BLANK)) is not None
    return not (is_error and len(rest) >= 2 and all(_is_number(cell.strip(_BLANK)) or "#" in cell for cell in rest[:2]))


def _layout(path: Path, lines: list[str]) -> tuple[int, str | None, list[tuple[str, str]]]:
    """The first line of data, the separator, and the headings."""
    for number, line in enumerate(lines[:_TITLE_LINES]):
        splits = [(separator, _fields(line, separator)) for separator in _SEPARATORS]
        for separator, fields in splits:
            headings = [_heading(field) for field in fields]
            if {"x", "y", "z"} <= {name for name, _ in headings}:
                return number + 1, separator, headings
        for separator, fields in splits:
            # Two numbers make a row, so that a damaged first row is refused, not skipped as a title.
            numbers = sum(map(_is_number, fields))
            if len(fields) >= 3 and numbers >= max(2, len(fields) - 1) and not _is_remark(line, separator):
                if len(list(filter(None, fields))) > 3:
                    raise InputError(f"{path}: line {number + 1} has no header above it; name the columns x, y, z")
                return number, separator, [("x", ""), ("y", ""), ("z", "")]
    raise InputError(f"{path}: found no columns named x, y and z; add that header, and save it as UTF-8 CSV")


def _columns(path: Path, headings: list[tuple[str, str]]) -> dict[str, tuple[int, float]]:
    """The place of each known column, and its factor to SI."""
    columns: dict[str, tuple[int, float]] = {}
    for place, (name, unit) in enumerate(headings):
        if name not in _UNITS:
            continue
        if name in columns:
            raise InputError(f"{path}: two columns are named {name}; remove one")
        if unit not in _UNITS[name]:
            known = ", ".join(filter(None, _UNITS[name]))
            raise InputError(f"{path}: column {name} is in '{unit}'; use one of {known}")
        columns[name] = place, _UNITS[name][unit]
    for group in (("vx", "vy", "vz"), ("wx", "wy", "wz")):
        if 0 < sum(name in columns for name in group) < 3:
            raise InputError(f"{path}: give all of the columns {', '.join(group)}, or none")
    return columns


def _parse(rows: list[str], separator: str | None, places: list[int], width: int) -> Any:
    """The wanted columns, or None if any row is not sound."""
    try:
        values = np.loadtxt(rows, delimiter=separator, usecols=places, quotechar='"', ndmin=2, comments=None)
    except ValueError:
        return None
    counts = (len(row.rstrip(_BLANK).split(separator)) for row in rows)
    long = (row for row, count in zip(rows, counts, strict=True) if count > width)
    if any(any(_fields(row, separator)[width:]) for row in long):
        return None
    return values if len(values) == len(rows) and (np.abs(values) <= LARGEST).all() else None


def read_bed(path: Path) -> dict[str, Any]:
    """The columns x, y, z and, where present, diameter, radius, vx to vz and wx to wz, in SI units."""
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").replace("\0", "\ufffd").split("\n")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; paths are relative to the scene file") from None
    start, separator, headings = _layout(path, lines)
    columns = _columns(path, headings)
    numbers = [k for k in range(start, len(lines)) if lines[k].strip(_BLANK)]
    numbers = [k for k in numbers if "#" not in lines[k] or not _is_remark(lines[k], separator)]
    rows = [lines[k] for k in numbers]
    if not rows:
        raise InputError(f"{path}: has a header but no rows; add one row for each grain")
    places = [place for place, _ in columns.values()]
    values = _parse(rows, separator, places, len(headings))
    if values is None and any("," in field for row in rows[:1000] for field in _fields(row, separator)):
        # Decimal commas. A point beside them could mark thousands, so it is made to fail.
        text = ["\t".join(_fields(row, ",")) for row in rows] if separator == "," else rows
        rows = [row.replace(".", "?").replace(",", ".") for row in text]
        separator = "\t" if separator == "," else separator
        values = _parse(rows, separator, places, len(headings))
    if values is None:
        low, high = 0, len(rows)
        while high - low > 1:
            middle = (low + high) // 2
            sound = _parse(rows[low:middle], separator, places, len(headings)) is not None
            low, high = (middle, high) if sound else (low, middle)
        raise InputError(
            f"{path}: line {numbers[low] + 1}, {lines[numbers[low]][:80]!r}, is not {len(headings)} fields with "
            f"finite numbers for {', '.join(columns)} and the same decimal mark as the rest; correct or remove it"
        )
    return {name: values[:, k] * factor for k, (name, (_, factor)) in enumerate(columns.items())}

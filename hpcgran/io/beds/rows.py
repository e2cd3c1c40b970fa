"""Parsing the rows of a text table. Each rank parses its own share of the bytes."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hpcgran.errors import InputError
from hpcgran.scene.table import MAX_MAGNITUDE

from .headings import BLANK, Heading, is_comment, split_fields

if TYPE_CHECKING:
    from hpcgran_decomposition import World

LINE_END = re.compile(rb"\r\n|\r|\n")
SOURCE = "source"
"""The name of an extra column that says where each row is in its file. In a text file it is the line number."""

_SAMPLE_ROWS = 1000
"""The number of rows at the top of a table that decide whether its decimal mark is a point or a comma."""


class TextTable(NamedTuple):
    """The location of a table's rows in a text file, and the way in which they are split into columns."""

    start: int
    """The offset of the first row, in bytes."""
    stop: int
    """The offset of the end of the last row, in bytes."""
    line: int
    """The line number of the first row, counted from 1."""
    separator: str | None
    """The character between fields, or None for any run of white space."""
    headings: list[Heading]
    trailing_comments: bool = False
    """True if a `#` anywhere in a row starts a comment."""

    def lines(self, data: bytes) -> list[str]:
        """Return the lines in some of the table's bytes, without any trailing comments."""
        lines = split_lines(data)
        return [line.partition("#")[0] for line in lines] if self.trailing_comments and b"#" in data else lines


def split_lines(data: bytes) -> list[str]:
    """Decode UTF-8 text, and return its lines, whatever their endings. Invalid bytes and NULs become U+FFFD."""
    text = data.decode("utf-8-sig", "replace").replace("\0", "\ufffd").replace("\r\n", "\n").replace("\r", "\n")
    return text.removesuffix("\n").split("\n") if text else []


def skip_lines(data: Any, start: int, count: int) -> int:
    """Return the offset that follows `count` line ends from `start`, or the end of the data if it has fewer."""
    for _ in range(count):
        start = end.end() if (end := LINE_END.search(data, start)) else len(data)
    return start


def _data_line_indices(lines: list[str], separator: str | None) -> list[int]:
    """Return the indices of the lines that are neither empty nor comments."""
    numbers = [k for k, line in enumerate(lines) if line.strip(BLANK)]
    return [k for k in numbers if "#" not in lines[k] or not is_comment(lines[k], separator)]


def _parse(rows: list[str], separator: str | None, places: list[int], width: int) -> Any:
    """Return the columns with the indices `places` as a float64 array, with one row for each of `rows`.

    Return None if any of those values is missing, not finite or out of range, or a row has more than `width` fields.
    """
    if not rows:
        return np.zeros((0, len(places)))
    try:
        values = np.loadtxt(rows, delimiter=separator, usecols=places, quotechar='"', ndmin=2, comments=None)
    except ValueError:
        return None
    counts = (len(row.rstrip(BLANK).split(separator)) for row in rows)
    long = (row for row, count in zip(rows, counts, strict=True) if count > width)
    if any(any(split_fields(row, separator)[width:]) for row in long):
        return None
    return values if len(values) == len(rows) and (np.abs(values) <= MAX_MAGNITUDE).all() else None


def _first_bad_row(rows: list[str], *layout: Any) -> int:
    """Return the index of the first row that `_parse` refuses, by bisection. There must be one."""
    low, high = 0, len(rows)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _parse(rows[low:middle], *layout) is None else (middle, high)
    return low


def _has_decimal_commas(data: Any, table: TextTable, places: list[int]) -> bool:
    """Return whether a table's first rows mark decimals with commas, in the columns with the indices `places`.

    The commoner mark wins, so that a row with a stray one is the row that is refused.
    """
    lines = table.lines(data[table.start : min(skip_lines(data, table.start, _SAMPLE_ROWS), table.stop)])
    rows = (split_fields(lines[k], table.separator) for k in _data_line_indices(lines, table.separator))
    text = "".join(field for row in rows for k, field in enumerate(row) if k in places)
    return text.count(",") >= max(text.count("."), 1)


def read_rows(
    world: "World", path: Path, data: Any, table: TextTable, names: list[str], kind: str | None
) -> dict[str, Any]:
    """Return the columns `names` of this rank's share of a table, as float64, in the order of the file.

    The column `SOURCE` is added, with the rows' line numbers. If `kind` is given, only the rows whose `type` column
    holds it are returned. This is collective, and all ranks raise InputError for the first row that cannot be parsed.
    """
    start, stop = (
        min(skip_lines(data, table.start + (table.stop - table.start) * rank // world.size, rank > 0), table.stop)
        for rank in (world.rank, world.rank + 1)
    )
    lines, separator = table.lines(data[start:stop]), table.separator
    first_line = table.line + sum(world.allgather(len(lines))[: world.rank])
    headings = [name for name, _ in table.headings]
    places, width = [headings.index(name) for name in names], len(headings)

    commas = _has_decimal_commas(data, table, places)

    def parse() -> dict[str, Any]:
        numbers = _data_line_indices(lines, separator)
        rows, layout = [lines[k] for k in numbers], (separator, places, width)
        if commas:  # A point beside decimal commas could separate thousands, so it is made to fail.
            rows = ["\t".join(split_fields(row, ",")) for row in rows] if separator == "," else rows
            rows = [row.replace(".", "?").replace(",", ".") for row in rows]
            layout = "\t" if separator == "," else separator, places, width
        values = _parse(rows, *layout)
        if values is None:
            bad = numbers[_first_bad_row(rows, *layout)]
            needs = (
                f"finite numbers up to {MAX_MAGNITUDE:g} for {', '.join(names)}, with the same decimal mark as the rest"
            )
            problem = f"must have {needs}, and at most {width} fields; correct or remove it"
            raise InputError(f"{path}: line {first_line + bad}, {lines[bad][:80]!r}, {problem}")
        chosen: Any = slice(None)
        if kind is not None:
            place, wanted = headings.index("type"), [kind.lower()]
            chosen = [split_fields(lines[k].lower(), separator)[place : place + 1] == wanted for k in numbers]
        return dict(zip(names, values[chosen].T, strict=True)) | {SOURCE: first_line + np.array(numbers, int)[chosen]}

    return world.on_every_rank(parse)

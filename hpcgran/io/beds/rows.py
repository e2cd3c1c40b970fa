"""The rows of a text table. Each rank parses its own share of the bytes."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hpcgran.errors import InputError
from hpcgran.scene.table import LARGEST

from .headings import BLANK, Heading, fields_of, is_remark

if TYPE_CHECKING:
    from hpcgran_decomposition import World

LINE_END = re.compile(rb"\r\n|\r|\n")
_SAMPLE = 1000  # rows that decide the decimal mark


class Rows(NamedTuple):
    """Where a table's rows are in a file, and how they are divided."""

    start: int
    stop: int
    """Bytes."""
    line: int
    """The number of the first, from 1."""
    separator: str | None
    headings: list[Heading]


def lines_of(data: bytes) -> list[str]:
    text = data.decode("utf-8-sig", "replace").replace("\0", "\ufffd").replace("\r\n", "\n").replace("\r", "\n")
    return text.removesuffix("\n").split("\n") if text else []


def skip_lines(data: Any, start: int, count: int) -> int:
    """The byte after that many line ends, or the end of the data."""
    for _ in range(count):
        start = end.end() if (end := LINE_END.search(data, start)) else len(data)
    return start


def _filled(lines: list[str], separator: str | None) -> list[int]:
    numbers = [k for k, line in enumerate(lines) if line.strip(BLANK)]
    return [k for k in numbers if "#" not in lines[k] or not is_remark(lines[k], separator)]


def _parse(rows: list[str], separator: str | None, places: list[int], width: int) -> Any:
    """The wanted columns, or None if any row is not sound."""
    if not rows:
        return np.zeros((0, len(places)))
    try:
        values = np.loadtxt(rows, delimiter=separator, usecols=places, quotechar='"', ndmin=2, comments=None)
    except ValueError:
        return None
    counts = (len(row.rstrip(BLANK).split(separator)) for row in rows)
    long = (row for row, count in zip(rows, counts, strict=True) if count > width)
    if any(any(fields_of(row, separator)[width:]) for row in long):
        return None
    return values if len(values) == len(rows) and (np.abs(values) <= LARGEST).all() else None


def _first_unsound(rows: list[str], *layout: Any) -> int:
    low, high = 0, len(rows)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _parse(rows[low:middle], *layout) is None else (middle, high)
    return low


def read_rows(world: "World", path: Path, data: Any, table: Rows, names: list[str], kind: str | None) -> dict[str, Any]:
    """The named columns of this rank's rows, in the file's order; with `kind`, of the rows of that type. Collective."""
    start, stop = (
        min(skip_lines(data, table.start + (table.stop - table.start) * rank // world.size, rank > 0), table.stop)
        for rank in (world.rank, world.rank + 1)
    )
    lines, separator = lines_of(data[start:stop]), table.separator
    first_line = table.line + sum(world.gather(len(lines))[: world.rank])
    headings = [name for name, _ in table.headings]
    places, width = [headings.index(name) for name in names], len(headings)

    sample = lines_of(data[table.start : min(skip_lines(data, table.start, _SAMPLE), table.stop)])
    sample = [sample[k] for k in _filled(sample, separator)]
    commas = any("," in field for row in sample for k, field in enumerate(fields_of(row, separator)) if k in places)

    def parse() -> dict[str, Any]:
        numbers = _filled(lines, separator)
        rows, layout = [lines[k] for k in numbers], (separator, places, width)
        if commas:  # a point beside decimal commas could mark thousands, so it is made to fail
            rows = ["\t".join(fields_of(row, ",")) for row in rows] if separator == "," else rows
            rows = [row.replace(".", "?").replace(",", ".") for row in rows]
            layout = "\t" if separator == "," else separator, places, width
        values = _parse(rows, *layout)
        if values is None:
            bad = numbers[_first_unsound(rows, *layout)]
            raise InputError(
                f"{path}: line {first_line + bad}, {lines[bad][:80]!r}, is not {width} fields with finite numbers for "
                f"{', '.join(names)} and the same decimal mark as the rest; correct or remove it"
            )
        if kind is not None:
            place, wanted = headings.index("type"), [kind.lower()]
            values = values[[fields_of(lines[k].lower(), separator)[place : place + 1] == wanted for k in numbers]]
        return dict(zip(names, values.T, strict=True))

    return world.everywhere(parse)

"""Locating the tables of spheres in LAMMPS data and dump files."""

import re
from pathlib import Path
from typing import Any

from hpcgran.errors import InputError

from .headings import parse_heading
from .rows import TextTable, skip_lines, split_lines

_SPHERE = ("id", "type", "diameter", "density", "x", "y", "z", "ix", "iy", "iz")
_VELOCITIES = ("id", "vx", "vy", "vz", "wx", "wy", "wz")
_DUMP_NAMES = {"xu": "x", "yu": "y", "zu": "z"}
_COUNT = re.compile(rb"^[ \t]*(\d+)[ \t]+atoms\b", re.MULTILINE)
_SECTION = re.compile(rb"\n[ \t]*([A-Z][A-Za-z ]*?)[ \t]*(?:#[ \t]*(\S*).*?)?\r?(?=\n)")
_HEADER_BYTES = 1 << 14
"""The number of bytes at the start of a file in which its header is looked for."""


def is_dump(data: Any) -> bool:
    """Return whether a file's bytes start like a LAMMPS dump file."""
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*ITEM: ", data[:_HEADER_BYTES]))


def is_data(data: Any) -> bool:
    """Return whether a file's bytes start like a LAMMPS data file."""
    return bool(_COUNT.search(data[:_HEADER_BYTES]) and b"atom types" in data[:_HEADER_BYTES])


def _line_at(data: Any, place: int) -> int:
    """Return the number, from 1, of the line that holds the byte at `place`. It copies only 16 MiB at a time."""
    return 1 + sum(data[start : min(start + (1 << 24), place)].count(b"\n") for start in range(0, place, 1 << 24))


def data_tables(path: Path, data: Any) -> tuple[int, list[TextTable]]:
    """Return the number of atoms that a data file states, and its Atoms table followed by any Velocities table."""
    sections, tables = list(_SECTION.finditer(data)), {}
    for section, following in zip(sections, [*sections[1:], None], strict=False):
        if section[1] == b"Atoms" and section[2] not in (None, b"", b"sphere"):
            raise InputError(f"{path}: its atoms are not of atom_style sphere; write it with that style")
        if names := {b"Atoms": _SPHERE, b"Velocities": _VELOCITIES}.get(section[1]):
            start, stop = skip_lines(data, section.end(), 1), following.start() + 1 if following else len(data)
            tables[section[1]] = TextTable(start, stop, _line_at(data, start), None, [(name, "") for name in names])
    count = _COUNT.search(data[:_HEADER_BYTES])
    if b"Atoms" not in tables or not count:
        raise InputError(f"{path}: has no Atoms section; give a LAMMPS data file of atom_style sphere")
    return int(count[1]), [tables[name] for name in sorted(tables)]


def dump_tables(path: Path, data: Any) -> tuple[int, list[TextTable]]:
    """Return the number of atoms that the last frame of a dump file states, and a list of that frame's one table."""
    counted, place = data.rfind(b"ITEM: NUMBER OF ATOMS"), data.rfind(b"ITEM: ATOMS")
    count = re.match(rb"[A-Z: ]+\s+(\d+)", data[counted : counted + 100]) if 0 <= counted < place else None
    if not count:
        raise InputError(f"{path}: its last frame is cut short; remove that frame")
    start = skip_lines(data, place, 1)
    names = split_lines(data[place:start])[0].split()[2:]
    names = [name if _DUMP_NAMES.get(name) in names else _DUMP_NAMES.get(name, name) for name in names]
    headings = [parse_heading(name) for name in names]
    if not {"x", "y", "z"} <= {name for name, _ in headings}:
        raise InputError(f"{path}: has no columns x, y and z; write it with `dump custom`, and not scaled")
    return int(count[1]), [TextTable(start, len(data), _line_at(data, start), None, headings)]

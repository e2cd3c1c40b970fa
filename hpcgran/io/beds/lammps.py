"""Finds the tables of spheres in LAMMPS's data and dump files."""

import re
from pathlib import Path
from typing import Any

from hpcgran.errors import InputError

from .headings import heading
from .rows import Rows, lines_of, skip_lines

_SPHERE = ("id", "type", "diameter", "density", "x", "y", "z", "ix", "iy", "iz")
_VELOCITIES = ("id", "vx", "vy", "vz", "wx", "wy", "wz")
_DUMP_NAMES = {"xu": "x", "yu": "y", "zu": "z"}
_COUNT = re.compile(rb"^[ \t]*(\d+)[ \t]+atoms\b", re.MULTILINE)
_SECTION = re.compile(rb"\n[ \t]*([A-Z][A-Za-z ]*?)[ \t]*(?:#[ \t]*(\S*).*?)?\r?(?=\n)")
_HEAD = 1 << 14  # bytes


def is_dump(data: Any) -> bool:
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*ITEM: ", data[:_HEAD]))


def is_data(data: Any) -> bool:
    return bool(_COUNT.search(data[:_HEAD]) and b"atom types" in data[:_HEAD])


def _line_at(data: Any, place: int) -> int:
    return 1 + sum(data[start : min(start + (1 << 24), place)].count(b"\n") for start in range(0, place, 1 << 24))


def data_tables(path: Path, data: Any) -> tuple[int, list[Rows]]:
    """The count that the file states, then Atoms and any Velocities."""
    sections, tables = list(_SECTION.finditer(data)), {}
    for section, following in zip(sections, [*sections[1:], None], strict=False):
        if section[1] == b"Atoms" and section[2] not in (None, b"", b"sphere"):
            raise InputError(f"{path}: its atoms are not of atom_style sphere; write it with that style")
        if names := {b"Atoms": _SPHERE, b"Velocities": _VELOCITIES}.get(section[1]):
            start, stop = skip_lines(data, section.end(), 1), following.start() + 1 if following else len(data)
            tables[section[1]] = Rows(start, stop, _line_at(data, start), None, [(name, "") for name in names])
    count = _COUNT.search(data[:_HEAD])
    if b"Atoms" not in tables or not count:
        raise InputError(f"{path}: has no Atoms section; give a LAMMPS data file of atom_style sphere")
    return int(count[1]), [tables[name] for name in sorted(tables)]


def dump_tables(path: Path, data: Any) -> tuple[int, list[Rows]]:
    """The count that the last frame states, and its table."""
    counted, place = data.rfind(b"ITEM: NUMBER OF ATOMS"), data.rfind(b"ITEM: ATOMS")
    count = re.match(rb"[A-Z: ]+\s+(\d+)", data[counted : counted + 100]) if 0 <= counted < place else None
    if not count:
        raise InputError(f"{path}: its last frame is cut short; remove that frame")
    start = skip_lines(data, place, 1)
    names = lines_of(data[place:start])[0].split()[2:]
    headings = [heading(name if _DUMP_NAMES.get(name) in names else _DUMP_NAMES.get(name, name)) for name in names]
    if not {"x", "y", "z"} <= {name for name, _ in headings}:
        raise InputError(f"{path}: has no columns x, y and z; write it with `dump custom`, and not scaled")
    return int(count[1]), [Rows(start, len(data), _line_at(data, start), None, headings)]

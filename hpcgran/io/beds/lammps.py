"""Locating the tables of spheres in LAMMPS data and dump files, and refusing files of other particles.

Neither kind of file has to name its atom style, and the Atoms rows of several styles have as many fields as those of
spheres. So the style is also inferred from what else the file holds.
"""

import re
from collections.abc import Iterator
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
_FIRST_ROW = re.compile(rb"\s*(\d[^#\r\n]*)")
_SPHERE_STYLE = re.compile(rb"(sphere|granular)(/(kk|omp|gpu|intel|opt|cuda)(/device|/host)?)?")
"""The names of the sphere style, with any accelerator suffix. `granular` is the name that LIGGGHTS also uses."""
_SPHERE_WIDTHS = (7, 10)
"""The number of fields in a sphere's Atoms row, without and with the image flags."""
_OTHER_SECTIONS = (b"Ellipsoids", b"Lines", b"Triangles", b"Bodies", b"Bonds", b"Angles", b"Dihedrals", b"Impropers")
"""The sections that only other styles have. The header counts each one's entries under the same word in lower case."""
_OTHER_COUNT = re.compile(rb"\n[ \t]*(0*[1-9]\d*[ \t]+(?:%b))\b" % b"|".join(_OTHER_SECTIONS).lower())
_SHAPE_COLUMN = re.compile(r".*(shape|blockiness).*|angmom[xyz]|block[12]|(end|corner)\d[xyz]|c_diameter\[[23]\]")
"""The usual names of the dump columns that only aspherical particles have. A compute's name is the user's choice."""
_ORIENTATION_COLUMN = re.compile(r".*quat.*|c_(q|orient)\[4\]")
"""The usual names of a quaternion's columns. Spheres may have one too, but can then also dump their radius."""
_ONLY_SPHERES = "only atom_style sphere can be read"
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


def _signs_of_other_style(data: Any, sections: list[re.Match[bytes]]) -> Iterator[tuple[int, str]]:
    """Yield the signs that a data file is not of spheres, each as its offset in bytes and in words, clearest first."""
    atoms = next(section for section in sections if section[1] == b"Atoms")
    if atoms[2] and not _SPHERE_STYLE.fullmatch(atoms[2]):
        yield atoms.start(1), f"says that the atom style is {atoms[2][:40].decode(errors='replace')!r}"
    if count := _OTHER_COUNT.search(data[: min(sections[0].start(), _HEADER_BYTES)]):
        yield count.start(1), f"declares {' '.join(count[1].decode().split())}"
    for section in sections:
        # Spheres have masses of their own, so LAMMPS refuses a Masses section with them.
        if section[1] in _OTHER_SECTIONS or (section[1] == b"Masses" and not atoms[2]):
            yield section.start(1), f"starts a section of {section[1].decode()}, which spheres do not have"
    row = _FIRST_ROW.match(data, atoms.end())
    if not atoms[2] and row and (width := len(row[1].split())) not in _SPHERE_WIDTHS:
        yield row.start(1), f"has {width} fields, where a sphere has 7, or 10 with image flags"


def data_tables(path: Path, data: Any) -> tuple[int, list[TextTable]]:
    """Return the number of atoms that a data file states, and its Atoms table followed by any Velocities table."""
    sections, tables = list(_SECTION.finditer(data)), {}
    for section, following in zip(sections, [*sections[1:], None], strict=False):
        if names := {b"Atoms": _SPHERE, b"Velocities": _VELOCITIES}.get(section[1]):
            start, stop = skip_lines(data, section.end(), 1), following.start() + 1 if following else len(data)
            headings = [(name, "") for name in names]
            tables[section[1]] = TextTable(start, stop, _line_at(data, start), None, headings, trailing_comments=True)
    head = data[:_HEADER_BYTES]
    count = _COUNT.search(head, skip_lines(head, 0, 1)) or _COUNT.search(head)  # The title may look like a count.
    if b"Atoms" not in tables or not count:
        raise InputError(f"{path}: has no Atoms section; give a LAMMPS data file of atom_style sphere")
    if sign := next(_signs_of_other_style(data, sections), None):
        raise InputError(f"{path}: line {_line_at(data, sign[0])} {sign[1]}; {_ONLY_SPHERES}")
    return int(count[1]), [tables[name] for name in sorted(tables)]


def _aspherical_column(names: list[str]) -> str | None:
    """Return the first of a dump's columns which shows that its particles are not spheres, or None."""
    patterns = [_SHAPE_COLUMN] if {"radius", "diameter"} & set(names) else [_SHAPE_COLUMN, _ORIENTATION_COLUMN]
    return next((name for pattern in patterns for name in names if pattern.fullmatch(name.lower())), None)


def dump_tables(path: Path, data: Any) -> tuple[int, list[TextTable]]:
    """Return the number of atoms that the last frame of a dump file states, and a list of that frame's one table."""
    counted, place = data.rfind(b"ITEM: NUMBER OF ATOMS"), data.rfind(b"ITEM: ATOMS")
    count = re.match(rb"[A-Z: ]+\s+(\d+)", data[counted : counted + 100]) if 0 <= counted < place else None
    if not count:
        raise InputError(f"{path}: its last frame is cut short; remove that frame")
    start = skip_lines(data, place, 1)
    names = split_lines(data[place:start])[0].split()[2:]
    if column := _aspherical_column(names):
        problem = f"has the column {column}, which belongs to ellipsoids or other particles that are not spheres"
        remedy = f"{_ONLY_SPHERES}, so if these are spheres, dump them without such columns"
        raise InputError(f"{path}: line {_line_at(data, place)} {problem}; {remedy}")
    names = [name if _DUMP_NAMES.get(name) in names else _DUMP_NAMES.get(name, name) for name in names]
    headings = [parse_heading(name) for name in names]
    if not {"x", "y", "z"} <= {name for name, _ in headings}:
        raise InputError(f"{path}: has no columns x, y and z; write it with `dump custom`, and not scaled")
    return int(count[1]), [TextTable(start, len(data), _line_at(data, start), None, headings)]

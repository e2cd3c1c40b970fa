"""The reader of STL and OBJ mesh files."""

import functools
import io
import logging
import re
import warnings
from pathlib import Path

import numpy as np

from hpcgran.errors import InputError
from hpcgran.scene.table import MAX_MAGNITUDE

from .surfaces import Surface

MAX_TRIANGLES = 5_000_000
"""The most triangles that a mesh file may have."""

_MAX_BYTES = 300 * MAX_TRIANGLES
"""The largest file that is read. A triangle of a text STL file takes about 300 bytes."""

_HEADER, _RECORD = 84, 50
"""The sizes, in bytes, of the header and of one triangle in a binary STL file."""


def _checked_stl(data: bytes) -> bytes:
    """Return STL data for trimesh, or raise ValueError if it is cut short, which trimesh would not report."""
    count = int.from_bytes(data[_HEADER - 4 : _HEADER], "little")
    if len(data) == _HEADER + _RECORD * count:
        return data
    text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "replace").read().lower().strip()
    if "\0" in text or not text.startswith("solid"):
        raise ValueError(f"has {len(data):,} bytes, and is neither text nor a whole binary STL; is it cut short?")
    if not text.rpartition("\n")[2].strip().startswith("endsolid"):
        raise ValueError("does not end with endsolid; is it cut short?")
    if len(re.findall(r"^\s*vertex\s", text, re.MULTILINE)) != 3 * len(re.findall(r"^\s*endfacet", text, re.MULTILINE)):
        raise ValueError("has a facet without three vertices; export it again")
    return re.sub(r"(?m)^\s*(solid|endsolid).*$", r"\1", text).encode()


def _checked_obj(data: bytes) -> bytes:
    """Return only the vertices and triangles of OBJ data, so that trimesh keeps their order and opens no other file."""
    text = re.sub(r"\\\r?\n", " ", data.decode("utf-8-sig", "replace").lower())
    lines, vertices = [], 0
    for number, line in enumerate(text.splitlines(), 1):
        kind, *values = line.partition("#")[0].split() or [""]
        if kind in ("v", "f") and len(values) < 3:
            raise ValueError(f"line {number} has fewer than three values; is the file cut short?")
        if kind == "v":
            vertices += 1
            lines.append("v {!r} {!r} {!r}".format(*map(float, values[:3])))
        elif kind == "f":
            corners = [int(value.partition("/")[0]) for value in values]
            if min(corners := [k + vertices + 1 if k < 0 else k for k in corners]) < 1:
                raise ValueError(f"line {number} names a vertex that is not there; export it again")
            lines += (f"f {corners[0]} {corners[k - 1]} {corners[k]}" for k in range(2, len(corners)))
    return "\n".join(lines).encode() + b"\n"


@functools.lru_cache(64)
def _read(path: Path, stamp: tuple[int, int]) -> Surface:
    """Read and check a mesh file. `stamp` is its time and size, so that the cache misses once the file changes."""
    import trimesh  # It is slow to load, and most scenes have no mesh.

    kind, data = path.suffix.lower()[1:], path.read_bytes()
    if not data.strip():
        raise ValueError("is empty; export it again")
    logging.getLogger("trimesh").setLevel(logging.CRITICAL)
    data = _checked_stl(data) if kind == "stl" else _checked_obj(data)
    with warnings.catch_warnings(action="ignore"):
        mesh = trimesh.load_mesh(io.BytesIO(data), file_type=kind, process=False)
    if not 0 < len(mesh.faces) <= MAX_TRIANGLES:
        raise ValueError(f"has {len(mesh.faces):,} triangles; give from 1 to {MAX_TRIANGLES:,}")
    points = np.asarray(mesh.vertices, float)
    if (bad := np.flatnonzero(~(np.abs(points) <= MAX_MAGNITUDE).all(axis=1))).size:
        raise ValueError(f"has the vertex {points[bad[0]].tolist()}, which is not a finite place; correct it")
    points, welded = np.unique(points + 0.0, axis=0, return_inverse=True)
    surface = Surface(points, welded.ravel()[mesh.faces])
    if not surface.areas.any():
        raise ValueError("has no triangle with an area; export it again")
    return surface


def read_mesh(path: Path) -> Surface:
    """Return the surface in an STL or OBJ file, or raise InputError if the file is unreadable or damaged.

    The triangles are in the file's order, and equal vertices are merged. The arrays are cached and must not be changed.
    """
    if path.suffix.lower() not in (".stl", ".obj"):
        raise InputError(f"{path}: is not named .stl or .obj; export it as one of those")
    try:
        status = path.stat()
        if status.st_size > _MAX_BYTES:
            raise ValueError(f"is too large for the limit of {MAX_TRIANGLES:,} triangles; export a coarser one")
        return _read(path, (status.st_mtime_ns, status.st_size))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; paths are relative to the scene file") from None
    except IndexError:
        raise InputError(f"{path}: a face names a vertex that is not there; is the file cut short?") from None
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: {error}") from None

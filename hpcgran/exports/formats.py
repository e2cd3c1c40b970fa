"""The text of other codes' files. Neutronics codes take centimetres."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hpcgran.io.frames import Frame
from hpcgran.scene import Scene

_CENTIMETRES = 100
_ROWS = 1 << 16  # formatted at once


def _lines(pattern: str, columns: Sequence[Any]) -> Iterator[str]:
    for start in range(0, len(columns[0]), _ROWS):
        rows = zip(*(column[start : start + _ROWS].tolist() for column in columns), strict=True)
        yield "".join(map(f"{pattern}\n".__mod__, rows))


def _fixed(frame: Frame) -> str:
    """A length in centimetres, to within 1e-8 of the smallest radius."""
    return f"%.{max(8 - int(np.floor(np.log10(_CENTIMETRES * frame.radius.min(initial=1)))), 0)}f"


def universes(frame: Frame, scene: Scene, by: str) -> Any:
    """A name for each grain. Both codes take any plain word, and Serpent keeps 0 for itself."""
    if by != "material":
        return np.char.add(by, getattr(frame, by).astype(str))
    plain = [
        name if re.fullmatch(r"(?!material\d)[A-Za-z][A-Za-z0-9_]*", name) else f"material{k}"
        for k, name in enumerate(scene.materials)
    ]
    return np.array(plain)[frame.material]


def serpent(frame: Frame, names: Any) -> Iterator[str]:
    return _lines(
        " ".join([_fixed(frame)] * 4 + ["%s"]), [*_CENTIMETRES * frame.position.T, _CENTIMETRES * frame.radius, names]
    )


def openmc(frame: Frame, names: Any) -> Iterator[str]:
    return itertools.chain(["x,y,z,radius,universe\n"], (text.replace(" ", ",") for text in serpent(frame, names)))


def hxf(frame: Frame, position: Any) -> Iterator[str]:
    return itertools.chain(["x,y,z\n"], _lines(",".join([_fixed(frame)] * 3), list(_CENTIMETRES * position.T)))


def table(frame: Frame) -> Iterator[str]:
    """A bed file that hpcgran reads back bit for bit."""
    yield "id,x (m),y (m),z (m),radius (m),vx,vy,vz,wx,wy,wz,type,tag,passes\n"
    columns = [frame.id, *frame.position.T, frame.radius, *frame.velocity.T, *frame.angular_velocity.T]
    yield from _lines(",".join(["%r"] * 14), [*columns, frame.material, frame.tag, frame.passes])


def lammps(frame: Frame, scene: Scene) -> Iterator[str]:
    """For `units si` and `atom_style sphere`. Ids and types count from 1."""
    yield f"hpcgran frame at t = {frame.time:g} s, in SI units\n\n"
    yield f"{len(frame)} atoms\n{len(scene.materials)} atom types\n\n"
    room = 2 * float(frame.radius.max())
    for axis, values, span in zip("xyz", frame.position.T, scene.domain.periodic.spans, strict=True):
        low, high = span or (float(values.min()) - room, float(values.max()) + room)
        yield f"{low!r} {high!r} {axis}lo {axis}hi\n"
    density = np.array([material.density for material in scene.materials.values()])[frame.material]
    yield "\nAtoms # sphere\n\n"
    yield from _lines(
        " ".join(["%r"] * 7), [frame.id + 1, frame.material + 1, 2 * frame.radius, density, *frame.position.T]
    )
    yield "\nVelocities\n\n"
    yield from _lines("%d" + " %.9g" * 6, [frame.id + 1, *frame.velocity.T, *frame.angular_velocity.T])

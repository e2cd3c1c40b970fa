"""The text of other codes' input files, yielded in chunks. The neutronics formats are in centimetres."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from hpcgran.io.frames import Frame
from hpcgran.scene import Scene

_CM_PER_M = 100
_CHUNK_ROWS = 1 << 16  # This many rows are formatted at once, which bounds the memory.


def _lines(pattern: str, columns: Sequence[Any]) -> Iterator[str]:
    """Yield chunks of text with one line for each row of `columns`, formatted by the printf-style `pattern`."""
    for start in range(0, len(columns[0]), _CHUNK_ROWS):
        rows = zip(*(column[start : start + _CHUNK_ROWS].tolist() for column in columns), strict=True)
        yield "".join(map(f"{pattern}\n".__mod__, rows))


def _length_format(frame: Frame) -> str:
    """Return the printf format that writes a length in cm to within 1e-8 of the smallest radius."""
    return f"%.{max(8 - int(np.floor(np.log10(_CM_PER_M * frame.radius.min(initial=1)))), 0)}f"


def universes(frame: Frame, scene: Scene, by: str) -> Any:
    """Return each grain's universe name, made from its field `by`, such as "fuel" or "passes14".

    Serpent and OpenMC both accept any plain word, but Serpent reserves 0, so no name is a bare number. A material whose
    name is not a plain word is named by its index, as in "material2".
    """
    if by != "material":
        return np.char.add(by, getattr(frame, by).astype(str))
    plain_word = re.compile(r"(?!material\d)[A-Za-z][A-Za-z0-9_]*")
    plain = [name if plain_word.fullmatch(name) else f"material{k}" for k, name in enumerate(scene.materials)]
    return np.array(plain)[frame.material]


def serpent(frame: Frame, names: Any) -> Iterator[str]:
    """Return the text of a Serpent `pbed` file: x, y, z and radius in cm, and the universe from `names`."""
    columns = [*_CM_PER_M * frame.position.T, _CM_PER_M * frame.radius, names]
    return _lines(" ".join([_length_format(frame)] * 4 + ["%s"]), columns)


def openmc(frame: Frame, names: Any) -> Iterator[str]:
    """Return the text of a CSV file for OpenMC: x, y, z and radius in cm, and the universe from `names`."""
    return itertools.chain(["x,y,z,radius,universe\n"], (text.replace(" ", ",") for text in serpent(frame, names)))


def hxf(frame: Frame, position: Any) -> Iterator[str]:
    """Return the text of one HxF step: a CSV file of the (n, 3) `position`, converted from m to cm."""
    return itertools.chain(["x,y,z\n"], _lines(",".join([_length_format(frame)] * 3), list(_CM_PER_M * position.T)))


def bed_csv(frame: Frame) -> Iterator[str]:
    """Yield the text of a CSV bed file in SI units, which hpcgran reads back bit for bit."""
    yield "id,x (m),y (m),z (m),radius (m),vx,vy,vz,wx,wy,wz,type,tag,passes\n"
    columns = [frame.id, *frame.position.T, frame.radius, *frame.velocity.T, *frame.angular_velocity.T]
    yield from _lines(",".join(["%r"] * 14), [*columns, frame.material, frame.tag, frame.passes])


def lammps(frame: Frame, scene: Scene) -> Iterator[str]:
    """Yield the text of a LAMMPS data file for `units si` and `atom_style sphere`. Its ids and types count from 1."""
    yield f"hpcgran frame at t = {frame.time:g} s, in SI units\n\n"
    yield f"{len(frame)} atoms\n{len(scene.materials)} atom types\n\n"
    padding = 2 * float(frame.radius.max())
    for axis, values, span in zip("xyz", frame.position.T, scene.domain.periodic.spans, strict=True):
        low, high = span or (float(values.min()) - padding, float(values.max()) + padding)
        yield f"{low!r} {high!r} {axis}lo {axis}hi\n"
    density = np.array([material.density for material in scene.materials.values()])[frame.material]
    yield "\nAtoms # sphere\n\n"
    columns = [frame.id + 1, frame.material + 1, 2 * frame.radius, density, *frame.position.T]
    yield from _lines(" ".join(["%r"] * 7), columns)
    yield "\nVelocities\n\n"
    yield from _lines("%d" + " %.9g" * 6, [frame.id + 1, *frame.velocity.T, *frame.angular_velocity.T])

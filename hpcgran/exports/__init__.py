"""Hands a run's beds to other codes."""

import dataclasses
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.io.files import replacing
from hpcgran.io.frames import Frame
from hpcgran.io.results import Results, open_run
from hpcgran.scene.table import suggestion

from . import formats

FORMATS = ("serpent", "openmc", "hxf", "lammps", "csv")
UNIVERSES = ("material", "tag", "passes", "id")


def _write(path: Path, text: Iterable[str]) -> None:
    with replacing(path) as partial, partial.open("w", encoding="ascii", newline="") as file:
        file.writelines(text)


def _apart(frame: Frame, run: Results) -> Frame:
    from .separation import separated

    return dataclasses.replace(frame, position=separated(frame, run.scene))


def _ancestors(run: Results) -> Any:
    """For each id, that of the first grain in the line of those that it has replaced."""
    rows = run.passages
    first = np.arange(max(rows["id"].max(initial=0) + 1, run.summary["initial_bodies"]))
    fresh = np.flatnonzero(rows["replaces"] >= 0)
    for new, old in zip(rows["id"][fresh].tolist(), rows["replaces"][fresh].tolist(), strict=True):
        first[new] = first[old]
    return first


def _series(run: Results, output: Path) -> None:
    """Row i is the same grain in every file, or the fresh one that has taken its place."""
    if len(set(sizes := run.frames.sizes)) > 1:
        number = next(k for k, size in enumerate(sizes) if size != sizes[0])
        problem = (
            f"HxF needs a constant count, but frame 0 has {sizes[0]:,} grains and frame {number} has {sizes[number]:,}"
        )
        raise InputError(f"{problem}; return all grains to an inlet that has room for them")
    ancestors, partial = _ancestors(run), Path(tempfile.mkdtemp(dir=output.absolute().parent))
    try:
        (partial / "series").mkdir()
        rows = run.frames[0].id
        for number, frame in enumerate(run.frames):
            if frame.id.max() >= len(ancestors) or not np.array_equal(
                np.sort(ancestors[frame.id]), np.sort(ancestors[rows])
            ):
                raise InputError(
                    f"frame {number} has grains that take no earlier grain's place; HxF cannot follow them"
                )
            position = _apart(frame, run).position[np.argsort(ancestors[frame.id])]
            _write(partial / f"series/step_{number:06d}.csv", formats.hxf(frame, position))
        (partial / "series").rename(output)
    finally:
        shutil.rmtree(partial)


def export(
    folder: str | os.PathLike[str],
    format: str,
    output: str | os.PathLike[str],
    *,
    frame: int | None = None,
    universe: str = "material",
) -> None:
    """One frame, by default the last, as a new file; or for "hxf" all frames, as a new folder.

    For Serpent, OpenMC and HxF the grains keep their radii, and are moved until none overlaps another or a wall.
    `universe` is the field that names each grain's universe.
    """
    run, output = open_run(folder).of_grains(), Path(output)
    for word, choices in ((format, FORMATS), (universe, UNIVERSES)):
        if word not in choices:
            raise InputError(f"'{word}' is unknown; {suggestion(word, list(choices))}")
    if output.exists() or not output.absolute().parent.is_dir():
        raise InputError(f"{output} exists, or its folder does not; choose another name")
    if format == "hxf" and frame is not None:
        raise InputError("hxf takes every frame; leave the frame out")
    chosen = run.frames[run.frames.number(0 if format == "hxf" else frame)]
    if not len(chosen):
        raise InputError(f"{folder}: the frame at t = {chosen.time:g} s has no grains; choose another frame")
    if format != "csv" and any(table.shape for table in (*run.scene.grains, *run.scene.inlets)):
        raise InputError(f"{folder}: {format} holds only spheres, and these grains have a shape; export them as csv")
    if format == "hxf":
        _series(run, output)
    elif format in ("serpent", "openmc"):
        _write(output, getattr(formats, format)(_apart(chosen, run), formats.universes(chosen, run.scene, universe)))
    else:
        _write(output, formats.lammps(chosen, run.scene) if format == "lammps" else formats.table(chosen))

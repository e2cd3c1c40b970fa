"""Export of a run's beds in the input formats of other codes."""

import dataclasses
import os
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.io.files import atomic_write
from hpcgran.io.frames import Frame
from hpcgran.io.results import Results, open_run
from hpcgran.scene.table import suggestion

from . import formats

FORMATS = ("serpent", "openmc", "hxf", "lammps", "csv")
UNIVERSES = ("material", "tag", "passes", "id")


def _write(path: Path, text: Iterable[str]) -> None:
    with atomic_write(path) as partial, partial.open("w", encoding="ascii", newline="") as file:
        file.writelines(text)


def _without_overlap(frame: Frame, run: Results) -> Frame:
    """Return the frame with its grains moved just clear of each other and of the walls."""
    from .separation import separated  # The other formats need neither MPI nor the compiler.

    return dataclasses.replace(frame, position=separated(frame, run.scene))


def _original_ids(run: Results) -> Any:
    """Return, for each id, the id of the first grain in the chain of grains that it has replaced."""
    rows = run.passages
    first = np.arange(max(rows["id"].max(initial=0) + 1, run.summary["initial_bodies"]))
    replacements = np.flatnonzero(rows["replaces"] >= 0)
    for new, old in zip(rows["id"][replacements].tolist(), rows["replaces"][replacements].tolist(), strict=True):
        first[new] = first[old]
    return first


def _write_hxf_series(run: Results, output: Path) -> None:
    """Write every frame into the new folder `output`, which appears only when it is complete.

    Row i is the same grain in every file, or the fresh grain that has replaced it.
    """
    if len(set(sizes := run.frames.sizes)) > 1:
        number = next(k for k, size in enumerate(sizes) if size != sizes[0])
        counts = f"frame 0 has {sizes[0]:,} grains and frame {number} has {sizes[number]:,}"
        remedy = "return all grains to an inlet that has room for them"
        raise InputError(f"HxF needs a constant count, but {counts}; {remedy}")
    original_ids, partial = _original_ids(run), Path(tempfile.mkdtemp(dir=output.absolute().parent))
    try:
        (partial / "series").mkdir()
        initial = run.frames[0].id
        for number, frame in enumerate(run.frames):
            known = frame.id.max() < len(original_ids)
            if not (known and np.array_equal(np.sort(original_ids[frame.id]), np.sort(original_ids[initial]))):
                raise InputError(f"frame {number} has grains that replace no earlier grain; HxF cannot follow them")
            position = _without_overlap(frame, run).position[np.argsort(original_ids[frame.id])]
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
    """Write the grains of the run in `folder` to `output`, which must not exist, in another code's format.

    `format` is "serpent", "openmc", "lammps" or "csv" for a file of one `frame`, by default the last, or "hxf" for a
    folder of all frames. For Serpent, OpenMC and HxF the grains keep their radii, and are moved until none overlaps
    another or a wall. `universe` is the field that names each grain's universe: "material", "tag", "passes" or "id".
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
        _write_hxf_series(run, output)
    elif format in ("serpent", "openmc"):
        separated, names = _without_overlap(chosen, run), formats.universes(chosen, run.scene, universe)
        _write(output, getattr(formats, format)(separated, names))
    else:
        _write(output, formats.lammps(chosen, run.scene) if format == "lammps" else formats.bed_csv(chosen))

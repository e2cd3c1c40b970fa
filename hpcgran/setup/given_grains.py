"""Reads the grains whose positions a scene gives, in a list or in a file. Each rank reads a share of them."""

import math
from typing import Any

import numpy as np
from hpcgran_decomposition import World

from hpcgran.backend import Cpu
from hpcgran.bounds import bounding_box
from hpcgran.errors import InputError
from hpcgran.geometry.catalogue import catalogue_of
from hpcgran.geometry.rotations import IDENTITY, normalised
from hpcgran.grains.table import GrainTable, from_table
from hpcgran.io.beds import read_bed
from hpcgran.scene import Revolved, Scene

_MIN_COUNT = 50  # With fewer grains than this, a file's extent says nothing about its unit.
_PACKING_RANGE = (0.1, 0.8)  # A bed fills a fraction of its bounding box that lies in this range.


def _diameters(scene: Scene, number: int, columns: dict[str, Any]) -> Any:
    grains, key = scene.grains[number], f"grains[{number}]"
    assert grains.file
    sizes = [columns[name] * factor for name, factor in (("diameter", 1), ("radius", 2)) if name in columns]
    sizes += [np.full(len(columns["x"]), grains.diameter)] if grains.diameter else []
    sizes = sizes or [np.full(len(columns["x"]), 2 * catalogue_of(scene).of(grains).radius)] * bool(grains.shape)
    if not sizes:
        raise scene.input_error(f"{key}.diameter", f"is missing; add it, or a diameter column to {grains.file.name}")
    if not all(np.allclose(size, sizes[0], rtol=1e-6, atol=0) for size in sizes):
        remedy = "state the file's unit, or give the size in one place"
        raise scene.input_error(f"{key}.diameter", f"disagrees with the sizes in {grains.file.name}; {remedy}")
    return sizes[0]


def _vectors(columns: dict[str, Any], prefix: str) -> Any:
    return np.stack([columns[prefix + axis] for axis in "xyz"], axis=1) if prefix + "x" in columns else 0.0


def _check_unit(world: World, scene: Scene, number: int, position: Any, diameter: Any) -> None:
    """Refuse a bed whose file seems to be in a smaller unit than metres. Collective.

    Such a bed is far wider than its vessel, or would be a packing if its positions were divided by 100 or 1000. A bed
    that is read in too small a unit overlaps itself, and the overlap check refuses it.
    """
    count, solid, sizes = world.sum([len(diameter), math.pi / 6 * np.sum(diameter**3), diameter.sum()])
    if count < _MIN_COUNT:
        return
    low, high = bounding_box(Cpu(), world, position)
    width = max(high[:2] - low[:2])
    radii = [math.hypot(*wall.centre) + wall.max_radius for wall in scene.walls if isinstance(wall, Revolved)]
    vessel = max(radii, default=0)
    packings = [solid / np.prod((high - low) / factor + sizes / count) for factor in (100, 1000)]
    boxed = any(scene.domain.periodic.spans) or any(any(getattr(wall, "normal", ())[:2]) for wall in scene.walls)
    too_wide = vessel and width > 8 * vessel and not boxed
    if too_wide and world.total(np.sum(np.hypot(*position[:, :2].T) < vessel)) < count / 10:
        found = f"is {width:g} m wide and its vessel {2 * vessel:g} m"
    elif any(_PACKING_RANGE[0] < packing < _PACKING_RANGE[1] for packing in packings) and width > 200 * sizes / count:
        found = f"is {width:g} m wide, far too sparse for a bed of grains of {sizes / count:g} m"
    else:
        return
    remedy = 'state the file\'s unit, such as unit = "cm"; unit = "m" takes it as it is'
    raise scene.input_error(f"grains[{number}].unit", f"the bed {found}; {remedy}")


def read_given(world: World, scene: Scene, number: int) -> tuple[GrainTable, int]:
    """Return this rank's share of `scene.grains[number]`, with ids from 0, and the count on all ranks. Collective."""
    grains, columns = scene.grains[number], dict[str, Any]()
    if grains.file:
        try:
            columns, unit_stated = read_bed(world, grains)
        except InputError as error:
            raise scene.input_error(f"grains[{number}].file", str(error)) from None
        diameter = world.on_every_rank(lambda: _diameters(scene, number, columns))
        position, velocity, spin = (_vectors(columns, prefix) for prefix in ("", "v", "w"))
        orientation = columns.get("orientation", IDENTITY) if grains.shape else IDENTITY
        if not unit_stated:
            _check_unit(world, scene, number, position, diameter)
    else:
        assert grains.positions is not None
        given = grains.positions, grains.velocities, grains.angular_velocities
        rows = world.even_slice(len(grains.positions))
        diameter, (position, velocity, spin) = grains.diameter, (0.0 if each is None else each[rows] for each in given)
        orientation = IDENTITY if grains.orientations is None else normalised(grains.orientations[rows])
    counts = world.allgather(np.shape(position)[0])
    ids = sum(counts[: world.rank]) + np.arange(counts[world.rank])
    vectors = {"position": position, "velocity": velocity, "spin": spin, "orientation": orientation}
    return from_table(scene, number, ids, diameter / 2, columns, **vectors), sum(counts)

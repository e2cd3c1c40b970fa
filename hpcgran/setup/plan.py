"""Reads and checks all of a scene before anything is written, and plans its grid of ranks and its pour."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from hpcgran_decomposition import THICKNESS, Shape, World, choose_shape, thinnest_period

from hpcgran.backend import Cpu
from hpcgran.bounds import bounding_box
from hpcgran.errors import SimulationError
from hpcgran.filling.lattice_insertion import check_room
from hpcgran.filling.pouring import FillPlan
from hpcgran.filling.pouring_frame import to_pouring_frame
from hpcgran.filling.zones import USUAL_PACKING, Zone, find_zones
from hpcgran.geometry.catalogue import catalogue_of
from hpcgran.geometry.walls import check_meshes
from hpcgran.grains.margins import MIN_SKIN
from hpcgran.grains.table import GrainTable, tag_of
from hpcgran.model.model import build_model
from hpcgran.model.prescribed_motion import WallMotions
from hpcgran.model.scales import Scales
from hpcgran.scene import Scene

from .given_grains import read_given
from .initial_assembly import initial_multibody
from .limits import check_limits, check_tags
from .measurement import measure_scales
from .overlap_check import check_overlaps


def rank_grid(scene: Scene, scales: Scales, extent: list[float], ranks: int) -> Shape:
    """Return the number of subdomains along each axis, for bodies that span `extent`, in m."""
    periods, chosen = scene.domain.periodic.spans, scene.domain.ranks
    thickness = THICKNESS * scales.largest / 2 * (1 + MIN_SKIN)
    if not scene.has_grains:  # Every rank holds all the named bodies.
        return ranks, 1, 1
    if chosen and math.prod(chosen) != ranks:
        problem = f"{list(chosen)} needs {math.prod(chosen)} ranks, and there are {ranks}; change or remove it"
        raise scene.input_error("domain.ranks", problem)
    sides = [span[1] - span[0] if span else side for span, side in zip(periods, extent, strict=True)]
    shape = chosen or choose_shape(ranks, sides, periods, thickness)
    if shape is None or thinnest_period(shape, periods) < thickness:
        problem = f"on {ranks} ranks a subdomain would be thinner than its halo needs, {thickness:g} m"
        key = "domain.ranks" if chosen else "domain.periodic"
        raise scene.input_error(key, f"{problem}; use fewer ranks, or longer periods")
    return shape


class Plan(NamedTuple):
    """A checked scene's scales, time step in s, number of subdomains along each axis, and plan for pouring."""

    scales: Scales
    dt: float
    shape: Shape
    filling: FillPlan


def _default_diameters(scene: Scene) -> None:
    """Give each table of grains or inlet that has a shape but no size the diameter of that shape."""
    for table in (*scene.grains, *scene.inlets):
        if table.shape and not (table.diameter or table.sizes or getattr(table, "file", None)):
            table.diameter = 2 * catalogue_of(scene).of(table).radius


def _extent(world: World, scene: Scene, given: GrainTable, zones: list[Zone], diameter: float) -> list[float]:
    """Estimate the size along each axis, in m, of the space that the grains will fill. Collective."""
    corners = bounding_box(Cpu(), world, np.array(given.position, order="C"))
    points = [corner for corner in corners if np.isfinite(corner).all()]
    for zone in zones:
        vessel = zone.vessel
        solid = sum(sum(each.expected) for each in zones if each.vessel is vessel) * diameter**3
        depth = math.pi / 6 * solid / USUAL_PACKING / np.prod(vessel.high - vessel.low)
        # The grains stand about twice as high while they are loose, and in a round vessel.
        points += [[*vessel.low, vessel.bottom], [*vessel.high, vessel.bottom + 2 * depth]]
    for inlet in scene.inlets:
        points += [np.add(inlet.centre, (side, side, 0)) for side in (-inlet.radius, inlet.radius)]
        points += [(*inlet.centre[:2], outlet.level) for outlet in scene.outlets]
    return np.ptp(points or [(0, 0, 0)], axis=0).tolist()


def _tags(world: World, scene: Scene, given: GrainTable) -> set[int]:
    made: list[Any] = [grains for grains in scene.grains if grains.fill]
    made += [inlet for inlet in scene.inlets if inlet.rate]
    tags = {tag_of(table, list(scene.materials).index(table.material)) for table in made}
    return tags.union(*world.allgather(np.unique(given.tag).tolist()))


def plan(scene: Scene, ranks: int, world: World | None = None) -> Plan:
    """Check a scene for a run on this many ranks, and return its plan. It gives the scene any missing diameters.

    It is collective over `world`, which either has that many ranks or, by default, is this rank alone.
    """
    world = world or World.alone()
    check_meshes(scene)
    _default_diameters(scene)
    poured = {k: grains.count or 1 for k, grains in enumerate(scene.grains) if grains.fill}
    read = {k: read_given(world, scene, k) for k in range(len(scene.grains)) if k not in poured}
    given = GrainTable.joined([table for table, _ in read.values()])
    try:
        for motion in WallMotions(scene).each:
            motion.at(np.linspace(0, scene.run.duration, 10_000))
        check_limits(scene, measure_scales(world, scene, given, poured), ranks)
    except SimulationError as error:
        raise scene.input_error("walls", f"{error}; correct its formula") from None

    pouring_scene, sign = to_pouring_frame(scene) if poured else (scene, 1.0)
    zones = find_zones(pouring_scene)
    expected = {k: n for zone in zones for k, n in zip(zone.tables, zone.expected, strict=True)}
    scales = measure_scales(world, scene, given, expected)
    check_limits(scene, scales, ranks)
    check_room(pouring_scene, zones)
    counts = {k: n for zone in zones for k, n in zip(zone.tables, zone.counts, strict=True)}
    counts |= {k: n for k, (_, n) in read.items()}
    first_ids = [0, *itertools.accumulate(counts[k] for k in range(len(scene.grains)))]
    given = GrainTable.joined([table._replace(id=table.id + first_ids[k]) for k, (table, _) in read.items()])

    shape = rank_grid(scene, scales, _extent(world, scene, given, zones, scales.mean), ranks)
    model = build_model(Cpu(), World.alone(), scene, scales, (1, 1, 1))
    multibody = initial_multibody(model)
    if any(count for _, count in read.values()):
        check_overlaps(world, model, multibody, given, first_ids, shape if world.size == ranks else (1, 1, 1))
    if any(inlet.takes for inlet in scene.inlets):
        check_tags(scene, _tags(world, scene, given))
    return Plan(scales, model.dt, shape, FillPlan(pouring_scene, sign, zones, first_ids, given))

"""Reads and checks all of a scene, before anything is written."""

import itertools
import math
import os
from typing import Any, NamedTuple

import numpy as np
from hpcgran_decomposition import THICKNESS, Shape, World, choose_shape, thinnest_period

from hpcgran.backend import Cpu
from hpcgran.bounds import bounding_box
from hpcgran.collision.broadphase import MAX_SPHERES
from hpcgran.errors import SimulationError
from hpcgran.filling.lattice_insertion import check_room
from hpcgran.filling.pouring import FillPlan
from hpcgran.filling.pouring_frame import to_pouring_frame
from hpcgran.filling.zones import USUAL_PACKING, Zone, find_zones
from hpcgran.geometry.catalogue import catalogue_of
from hpcgran.geometry.walls import check_meshes
from hpcgran.grains.margins import LEAST_SKIN
from hpcgran.grains.table import GrainTable, masses, outer_radii, tag_of
from hpcgran.model.forces import fastest_drag, grain_materials, mass_of
from hpcgran.model.model import build_model, fits_sphere_pipeline
from hpcgran.model.prescribed_motion import WallMotions
from hpcgran.model.scales import Scales
from hpcgran.model.step_limits import default_step
from hpcgran.scene import Scene

from .given_grains import read_given
from .initial_assembly import initial_multibody
from .overlap_check import check_overlaps

MOST_SIZE_RATIO = 1000
MOST_STEPS, MOST_METERED_STEPS = 1e10, 1e12
BYTES_PER_BODY = {"single": 1250, "double": 2000}
"""At the peak, while the neighbour list of a dense bed is renewed."""
BYTES_PER_SHAPE = 6000
"""For a grain that is not a sphere under friction and restitution alone."""
BYTES_PER_RANK = 250e6


def memory_needed(scene: Scene, scales: Scales, ranks: int) -> float:
    """Bytes on each rank, about."""
    return (
        BYTES_PER_RANK
        + (BYTES_PER_BODY[scene.solver.precision] if fits_sphere_pipeline(scene) else BYTES_PER_SHAPE)
        * scales.bodies
        / ranks
    )


def max_steps(scene: Scene) -> float:
    """A metered run skips most of its steps."""
    return MOST_METERED_STEPS if scene.gates else MOST_STEPS


def check_tags(scene: Scene, tags: set[int]) -> None:
    """A grain that returns must have an inlet to go to."""
    inlets = dict(zip(scene.inlet_names, scene.inlets, strict=True))
    for k, outlet in enumerate(scene.outlets):
        lists = [inlets[name].takes for name in outlet.return_to or ()]
        if lists and None not in lists and (left := tags.difference(*lists)):  # type: ignore[arg-type]
            raise scene.input_error(
                f"outlets[{k}].return_to", f"none of its inlets takes tag {min(left)}; add it to one's takes"
            )


def check_limits(scene: Scene, scales: Scales, ranks: int) -> None:
    if scene.has_grains and scales.largest > MOST_SIZE_RATIO * scales.smallest:
        problem = f"diameters run from {scales.smallest:g} to {scales.largest:g} m, past the limit of"
        raise scene.input_error("grains", f"{problem} {MOST_SIZE_RATIO} to 1; check the units")
    dt = scene.run.dt or default_step(scene, scales)
    if (steps := scene.run.duration / dt) > max_steps(scene):
        problem = f"takes {steps:.2g} steps, past the limit of {max_steps(scene):.0e}; shorten it, or lengthen run.dt"
        raise scene.input_error("run.duration", problem)
    if dt * (rate := fastest_drag(scene, scales.smallest, grain_materials(scene))) > 1:
        raise scene.input_error(
            "run.dt", f"is too long for the fluid's drag; remove it, or make it at most {1 / rate:.2g} s"
        )
    needed, present = (memory_needed(scene, scales, ranks), os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    if needed > present or scales.bodies / ranks > MAX_SPHERES / 2:
        problem = f"{scales.bodies:,} grains need {needed / 1e9:.0f} GB on each of {ranks} rank(s), and a rank is"
        limits = f"limited to this machine's {present / 1e9:.0f} GB and {MAX_SPHERES // 2:,} grains"
        raise scene.input_error("grains", f"{problem} {limits}; use more machines or fewer grains")
    for axis, span in zip("xyz", scene.domain.periodic.spans, strict=True):
        if span and span[1] - span[0] < 2 * scales.largest * (1 - 1e-12) * scene.has_grains:
            problem = f"the period is thinner than its halo; make it at least {2 * scales.largest:g} m, two diameters"
            raise scene.input_error(f"domain.periodic.{axis}", problem)


def rank_grid(scene: Scene, scales: Scales, extent: list[float], ranks: int) -> Shape:
    """How many subdomains along each axis, for bodies that span `extent`."""
    periods, given = scene.domain.periodic.spans, scene.domain.ranks
    thickness = THICKNESS * scales.largest / 2 * (1 + LEAST_SKIN)
    if not scene.has_grains:  # every rank holds all the bodies
        return ranks, 1, 1
    if given and math.prod(given) != ranks:
        problem = f"{list(given)} needs {math.prod(given)} ranks, and there are {ranks}; change or remove it"
        raise scene.input_error("domain.ranks", problem)
    sides = [span[1] - span[0] if span else side for span, side in zip(periods, extent, strict=True)]
    shape = given or choose_shape(ranks, sides, periods, thickness)
    if shape is None or thinnest_period(shape, periods) < thickness:
        problem = f"on {ranks} ranks a subdomain would be thinner than its halo needs, {thickness:g} m"
        raise scene.input_error(
            "domain.ranks" if given else "domain.periodic", f"{problem}; use fewer ranks, or longer periods"
        )
    return shape


class Plan(NamedTuple):
    """A checked scene."""

    scales: Scales
    dt: float
    shape: Shape
    filling: FillPlan


def _measure_named(scene: Scene) -> Scales:
    catalogue, bodies = catalogue_of(scene), [part.table for part in scene.instances("bodies")]
    bodies = [body for body in bodies if not body.fixed] or bodies
    sizes, mass = (
        [2 * catalogue.of(body).radius for body in bodies],
        np.mean([mass_of(scene, body) for body in bodies]),
    )
    return Scales(0, min(sizes), float(np.mean(sizes)), max(sizes), 0.0, 2.0 ** round(math.log2(mass)))


def _give_sizes(scene: Scene) -> None:
    """A shape with no diameter keeps its own size."""
    for table in (*scene.grains, *scene.inlets):
        if table.shape and not (table.diameter or table.sizes or getattr(table, "file", None)):
            table.diameter = 2 * catalogue_of(scene).of(table).radius


def _measure(world: World, scene: Scene, placed: GrainTable, counts: dict[int, int]) -> Scales:
    """Of the placed spheres, of `counts` still to be poured from some tables, and of those that inlets make."""
    if not scene.has_grains:
        return _measure_named(scene)
    sources: list[Any] = [(scene.grains[k], count) for k, count in counts.items()]
    sources += [(inlet, inlet.count or inlet.rate) for inlet in scene.inlets if inlet.rate]
    number, size, mass = world.sum(
        [len(placed.id), 2 * placed.radius.sum(), masses(scene, placed.material, placed.radius).sum()]
    )
    speed = math.sqrt(np.einsum("ij,ij->i", placed.velocity, placed.velocity).max(initial=0))
    ends = world.max(
        [
            -2 * placed.radius.min(initial=np.inf),
            2 * outer_radii(scene, placed.radius, placed.shape).max(initial=0),
            speed,
        ]
    ).tolist()
    smallest, largest, bodies = -ends[0], ends[1], int(number) + sum(counts.values())
    for table, count in sources:
        diameter = table.diameters((np.arange(1000) + 0.5) / 1000)
        smallest = min(smallest, float(table.diameters(0.0)))
        largest = max(largest, float(table.diameters(1.0)) * catalogue_of(scene).of(table).reach)
        number, size = number + count, size + count * diameter.mean()
        mass += count * masses(scene, list(scene.materials).index(table.material), diameter / 2).mean()
    if not number:
        raise scene.input_error("grains", "there is nothing to simulate; give at least one position")
    fastest = max([ends[2], *(math.hypot(*inlet.velocity) for inlet in scene.inlets)])
    mean = min(max(float(size / number), smallest), largest)
    return Scales(bodies, smallest, mean, largest, fastest, mass_unit=2.0 ** round(math.log2(mass / number)))


def _extent(world: World, scene: Scene, placed: GrainTable, zones: list[Zone], diameter: float) -> list[float]:
    """About the size of the space that bodies will fill."""
    points = [
        corner
        for corner in bounding_box(Cpu(), world, np.array(placed.position, order="C"))
        if np.isfinite(corner).all()
    ]
    for zone in zones:
        vessel, solid = (
            zone.vessel,
            sum(sum(each.expected) for each in zones if each.vessel is zone.vessel) * diameter**3,
        )
        depth = math.pi / 6 * solid / USUAL_PACKING / np.prod(vessel.high - vessel.low)
        points += [[*vessel.low, vessel.bottom], [*vessel.high, vessel.bottom + 2 * depth]]  # loose, in a round vessel
    for inlet in scene.inlets:
        points += [np.add(inlet.centre, (side, side, 0)) for side in (-inlet.radius, inlet.radius)]
        points += [(*inlet.centre[:2], outlet.level) for outlet in scene.outlets]
    return np.ptp(points or [(0, 0, 0)], axis=0).tolist()


def _tags(world: World, scene: Scene, placed: GrainTable) -> set[int]:
    made: list[Any] = [
        *(grains for grains in scene.grains if grains.fill),
        *(inlet for inlet in scene.inlets if inlet.rate),
    ]
    tags = {tag_of(table, list(scene.materials).index(table.material)) for table in made}
    return tags.union(*world.allgather(np.unique(placed.tag).tolist()))


def plan(scene: Scene, ranks: int, world: World | None = None) -> Plan:
    """For a run on `ranks`. It gives the scene's shapes their diameters.

    Collective over `world`, which is either that large or, by default, this rank alone.
    """
    world = world or World.alone()
    check_meshes(scene)
    _give_sizes(scene)
    poured = {k: grains.count or 1 for k, grains in enumerate(scene.grains) if grains.fill}
    read = {k: read_given(world, scene, k) for k in range(len(scene.grains)) if k not in poured}
    placed = GrainTable.joined([spheres for spheres, _ in read.values()])
    try:
        for drive in WallMotions(scene).each:
            drive.at(np.linspace(0, scene.run.duration, 10_000))
        check_limits(scene, _measure(world, scene, placed, poured), ranks)
    except SimulationError as error:
        raise scene.input_error("walls", f"{error}; correct its formula") from None

    standing, sign = to_pouring_frame(scene) if poured else (scene, 1.0)
    zones = find_zones(standing)
    scales = _measure(
        world, scene, placed, {k: n for zone in zones for k, n in zip(zone.tables, zone.expected, strict=True)}
    )
    check_limits(scene, scales, ranks)
    check_room(standing, zones)
    counts = {k: n for zone in zones for k, n in zip(zone.tables, zone.counts, strict=True)} | {
        k: n for k, (_, n) in read.items()
    }
    first_ids = [0, *itertools.accumulate(counts[k] for k in range(len(scene.grains)))]
    placed = GrainTable.joined([spheres._replace(id=spheres.id + first_ids[k]) for k, (spheres, _) in read.items()])

    shape = rank_grid(scene, scales, _extent(world, scene, placed, zones, scales.mean), ranks)
    model = build_model(Cpu(), World.alone(), scene, scales, (1, 1, 1))
    multibody = initial_multibody(model)
    if any(count for _, count in read.values()):
        check_overlaps(world, model, multibody, placed, first_ids, shape if world.size == ranks else (1, 1, 1))
    if any(inlet.takes for inlet in scene.inlets):
        check_tags(scene, _tags(world, scene, placed))
    return Plan(scales, model.dt, shape, FillPlan(standing, sign, zones, first_ids, placed))

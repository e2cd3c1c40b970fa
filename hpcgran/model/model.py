"""What stays constant while a scene runs, in the form that kernels read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from hpcgran_decomposition import Periods, Shape, World

from hpcgran.backend import Cpu, Device, Vec3
from hpcgran.collision import laws
from hpcgran.collision.manifold_points import CollisionTables
from hpcgran.collision.pairs import Surroundings
from hpcgran.collision.shapes import tabulate_shapes
from hpcgran.collision.wall_tables import tabulate
from hpcgran.geometry.catalogue import Catalogue, catalogue_of
from hpcgran.geometry.pieces import POINT
from hpcgran.scene import Scene, Wall
from hpcgran.state import Array

from .forces import Medium, fastest_drag, grain_materials, medium_of, strongest_pull, usual_gravity
from .prescribed_motion import Drives

STEP_FACTOR = 0.05
"""The default step over sqrt(d / g). Longer steps slow a discharge by more than 5 %."""

STEP_TRAVEL = 0.25
"""The most diameters that the fastest grain at the start moves in a default step."""

_ROUND_STEPS = (6.25, 5.0, 4.0, 3.125, 2.5, 2.0, 1.25, 1.0)  # each divides a round interval between frames
_EARTH = 9.81
_STEP_DRAG = 0.1  # the most of its slip that drag takes from a grain in a default step


class Scales(NamedTuple):
    """Sizes of the grains that a scene starts with; or, if it has none, of its named bodies.

    Tolerances follow these, never a fixed length.
    """

    bodies: int
    """The count of grains."""
    smallest: float
    """Diameter, in m."""
    mean: float
    largest: float
    """The diameter of the sphere around the largest."""
    fastest: float
    """m/s."""
    mass_unit: float
    """kg: the power of two nearest the mean mass."""


def default_step(scene: Scene, scales: Scales) -> float:
    """Never depends on the duration or the output, so those cannot change the motion."""
    names = grain_materials(scene)
    gravity = usual_gravity(scene, strongest_pull(scene, scales.smallest, names))
    limits = [STEP_FACTOR * math.sqrt(scales.smallest / (gravity or _EARTH))]
    limits += [drive.longest_step(limits[0], STEP_TRAVEL * scales.smallest) for drive in Drives(scene).each]
    limits += [STEP_TRAVEL * scales.smallest / scales.fastest] if scales.fastest else []
    limits += [_STEP_DRAG / rate] if (rate := fastest_drag(scene, scales.smallest, names)) else []
    if scene.has_bodies:
        from .step_limits import longest_step

        catalogue = catalogue_of(scene)
        sizes = [2 * catalogue.of(part.table).radius for part in scene.placed("bodies") if not part.table.fixed]
        limits.append(STEP_FACTOR * math.sqrt(min(sizes, default=math.inf) / (gravity or _EARTH)))
        limits.append(longest_step(scene, min(limits[0], limits[-1]), STEP_TRAVEL * scales.smallest))
    limit = 1.05 * min(limits)
    decade = math.floor(math.log10(limit))
    return next((dt for step in _ROUND_STEPS if (dt := float(f"{step}e{decade}")) <= limit), 10.0**decade)


def _laws_of_grains(scene: Scene) -> Any:
    """Between grains, and between grains and walls."""
    names = list(scene.materials)
    grains = [names.index(name) for name in grain_materials(scene)]
    others = grains + [names.index(wall.material) for wall in (*scene.walls, *scene.gates)]
    return laws.law_table(scene, 1.0)[np.ix_(grains, others)]


def is_plain(scene: Scene) -> bool:
    """Whether all grains are spheres, and meet each other and walls by friction and restitution alone."""
    return catalogue_of(scene).plain and laws.is_plain(_laws_of_grains(scene))


def host_tables(scene: Scene, scales: Scales, props: Sequence[Wall] = ()) -> CollisionTables:
    kinds = catalogue_of(scene).kinds
    faceted = any(piece.kind != POINT for kind in kinds for piece in kind.pieces)
    walls = tabulate(scene, props, scales.smallest if faceted else 0.0)
    return CollisionTables(tabulate_shapes(scene, kinds), walls, laws.law_table(scene, scales.mass_unit))


def _on_device(device: Device, value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value)(*(_on_device(device, each) for each in value))
    return device.xp.asarray(value) if isinstance(value, np.ndarray) else value


@dataclass(frozen=True)
class Model:
    device: Device
    world: World
    scene: Scene
    scales: Scales
    dt: float
    shape: Shape
    real: type
    periods: Periods
    surroundings: Surroundings
    outlets: Array
    """(k, 6) float64: the level, 1 if grains come from above or else -1, x, y, the radius, and 1 if grains leave
    there freely and for good."""
    medium: Medium
    pull: Vec3
    """m/s²: the strongest on a grain at rest, buoyancy and the fluid's flow included."""
    gravity: float
    """m/s²: what scales of time and speed follow."""
    drives: Drives
    catalogue: Catalogue
    tables: CollisionTables
    host_tables: CollisionTables
    """The same, for the named bodies."""
    reaches: Array
    """(kinds,) float64: how far each kind of body can act, over its radius."""
    attraction: float
    """The part of that which is due to cohesion."""
    plain: bool
    """All grains are spheres under friction and restitution alone."""
    slides: bool
    """Some wall is a conveyor."""
    rebounds: bool
    rolls: bool
    sticks: bool
    yields: bool
    one_step: bool
    """The method projects onto cones."""

    @property
    def uses(self) -> tuple[bool, bool]:
        """Whether there can be any of each of `WarmStartCache`."""
        return self.plain, not self.plain or self.scene.has_bodies

    def pose_walls(self, poses: Any) -> None:
        self.host_tables.walls.poses[: len(poses)] = poses
        if self.tables is not self.host_tables:
            self.tables.walls.poses[: len(poses)] = self.device.xp.asarray(poses)

    def place_walls(self, time: float, h: float) -> None:
        if self.drives:
            self.pose_walls(self.drives.poses(time, h))

    @classmethod
    def build(
        cls, device: Device, world: World, scene: Scene, scales: Scales, shape: Shape, props: Sequence[Wall] = ()
    ) -> "Model":
        """`props` are walls besides the scene's own."""
        periods = scene.domain.periodic.spans
        x, y, z = (span[1] - span[0] if span and n == 1 else 0.0 for span, n in zip(periods, shape, strict=True))
        catalogue, host = catalogue_of(scene), host_tables(scene, scales, props)
        tables, table = host if isinstance(device, Cpu) else _on_device(device, host), host.laws
        attraction = laws.MOST_GRIP if table[..., laws.COHESION].any() else 0.0
        pull = strongest_pull(scene, scales.smallest, grain_materials(scene))
        outlets = [
            (each.level, each.inward, *each.centre, each.radius or math.inf, not (each.metered or each.return_to))
            for each in scene.outlets
        ]
        return cls(
            device,
            world,
            scene,
            scales,
            dt=scene.run.dt or default_step(scene, scales),
            shape=shape,
            real=np.float32 if scene.solver.precision == "single" else np.float64,
            periods=periods,
            surroundings=Surroundings(tables.walls, tables.laws, (x, y, z)),
            outlets=device.xp.asarray(np.array(outlets, float).reshape(-1, 6)),
            medium=medium_of(device, scene, scales.mass_unit),
            pull=pull,
            gravity=usual_gravity(scene, pull),
            drives=Drives(scene),
            catalogue=catalogue,
            tables=tables,
            host_tables=host,
            reaches=device.xp.asarray(catalogue.reaches + attraction / 2),
            attraction=attraction,
            plain=is_plain(scene),
            slides=any(getattr(wall, "surface_velocity", None) for wall in scene.walls),
            rebounds=bool(table[..., laws.RESTITUTION].any()),
            rolls=bool(table[..., laws.ROLLING : laws.COHESION].any()),
            sticks=attraction > 0,
            yields=laws.yields(_laws_of_grains(scene)),
            one_step=scene.solver.friction_law == "convex" or scene.solver.method in ("apgd", "spg"),
        )

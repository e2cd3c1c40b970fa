"""The model: a scene's constants, in the form that kernels read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from hpcgran_decomposition import Periods, Shape, World

from hpcgran.backend import Cpu, Device, Vec3
from hpcgran.collision import laws
from hpcgran.collision.manifold_points import CollisionTables
from hpcgran.collision.shapes import tabulate_shapes
from hpcgran.collision.wall_tables import tabulate_walls
from hpcgran.geometry.catalogue import Catalogue, catalogue_of
from hpcgran.geometry.pieces import POINT
from hpcgran.scene import Scene, Wall
from hpcgran.state import Array

from .forces import Medium, grain_materials, largest_acceleration, medium_of, reference_gravity
from .prescribed_motion import WallMotions
from .scales import Scales
from .step_limits import default_step


def _laws_of_grains(scene: Scene) -> Any:
    """Return the rows of the table of contact laws that apply among grains, and between grains and walls."""
    names = list(scene.materials)
    grains = [names.index(name) for name in grain_materials(scene)]
    others = grains + [names.index(wall.material) for wall in (*scene.walls, *scene.gates)]
    return laws.law_table(scene, 1.0)[np.ix_(grains, others)]


def fits_sphere_pipeline(scene: Scene) -> bool:
    """Return whether all grains are spheres that meet each other and the walls with only friction and restitution."""
    return catalogue_of(scene).plain and laws.is_plain(_laws_of_grains(scene))


def host_tables(scene: Scene, scales: Scales, extra_walls: Sequence[Wall] = ()) -> CollisionTables:
    """Return the tables of a scene's shapes, walls and contact laws, with the walls where they stand at time 0."""
    kinds = catalogue_of(scene).kinds
    faceted = any(piece.kind != POINT for kind in kinds for piece in kind.pieces)
    walls = tabulate_walls(scene, extra_walls, scales.smallest if faceted else 0.0)
    return CollisionTables(tabulate_shapes(scene, kinds), walls, laws.law_table(scene, scales.mass_unit))


def _on_device(device: Device, value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value)(*(_on_device(device, each) for each in value))
    return device.xp.asarray(value) if isinstance(value, np.ndarray) else value


def _with_poses(tables: CollisionTables, poses: Array) -> CollisionTables:
    return CollisionTables(tables.shapes, tables.walls._replace(poses=poses), tables.laws)


class Instant(NamedTuple):
    """A time at which contacts are detected, with the collision tables in which the walls stand as they do then."""

    time: float
    h: float
    """The length of the substep that follows, in s."""
    tables: CollisionTables
    host_tables: CollisionTables


@dataclass(frozen=True)
class Model:
    """Everything that stays constant while a scene runs. Neither its fields nor their arrays are ever changed."""

    device: Device
    world: World
    scene: Scene
    scales: Scales
    dt: float
    rank_grid: Shape
    """The number of subdomains along each axis."""
    real: type
    """The type of the solver's numbers, which is float32 or float64."""
    periods: Periods
    local_period: tuple[float, float, float]
    """The length of each periodic axis that is not cut into subdomains, and zero for the other axes."""
    outlets: Array
    """A (k, 6) float64 table. Each row has an outlet's level, 1 if grains come from above or else -1, the x and y of
    its centre, its radius, and 1 if grains leave there freely and for good."""
    medium: Medium
    acceleration: Vec3
    """The largest acceleration of a grain at rest by gravity, buoyancy and the fluid's flow, in m/s²."""
    gravity: float
    """The acceleration that the scales of time and speed follow, in m/s²."""
    wall_motions: WallMotions
    catalogue: Catalogue
    tables: CollisionTables
    """The shapes, walls and laws on the device. See `at` for the poses of moving walls."""
    host_tables: CollisionTables
    """The shapes, walls and laws on the host, where the named bodies are solved."""
    reaches: Array
    """How far each shape can act from its centre, over its radius: (shapes,) float64."""
    cohesion_reach: float
    """How far cohesion can act beyond a surface, over the smaller radius. It is zero if no material has cohesion."""
    sphere_pipeline: bool
    """True if all grains are spheres under friction and restitution alone."""
    has_conveyors: bool
    has_restitution: bool
    has_rolling_friction: bool
    """True if any material has rolling or spinning friction."""
    isotropic_steps: bool
    """True if the solver projects onto friction cones, which needs one step size in all directions."""

    @property
    def caches_points(self) -> bool:
        """Whether any grain can have manifold points, whose forces `WarmStartCache.points` then holds."""
        return not self.sphere_pipeline or self.scene.has_bodies

    def posed_tables(self, poses: Any) -> tuple[CollisionTables, CollisionTables]:
        """Return the tables on the device and on the host, with these rows as the poses of the scene's walls."""
        poses = np.concatenate([poses, self.host_tables.walls.poses[len(poses) :]])
        return _with_poses(self.tables, self.device.xp.asarray(poses)), _with_poses(self.host_tables, poses)

    def at(self, time: float, h: float) -> Instant:
        """Return the walls as they stand at a time, with their velocities over substeps of `h` before and after it."""
        if self.wall_motions:
            return Instant(time, h, *self.posed_tables(self.wall_motions.poses(time, h)))
        return Instant(time, h, self.tables, self.host_tables)


def build_model(
    device: Device,
    world: World,
    scene: Scene,
    scales: Scales,
    rank_grid: Shape,
    extra_walls: Sequence[Wall] = (),
    damping: float = 0.0,
) -> Model:
    """Return the model of a scene. A pour adds walls of its own, and damps every velocity at a rate in 1/s."""
    periodic, catalogue, host = scene.domain.periodic, catalogue_of(scene), host_tables(scene, scales, extra_walls)
    x, y, z = (length if parts == 1 else 0.0 for length, parts in zip(periodic.lengths, rank_grid, strict=True))
    cohesion_reach = laws.MAX_COHESION_REACH if host.laws[..., laws.COHESION].any() else 0.0
    acceleration = largest_acceleration(scene, scales.smallest, grain_materials(scene))
    outlets = [
        (each.level, each.inward, *each.centre, each.radius or math.inf, not (each.metered or each.return_to))
        for each in scene.outlets
    ]
    return Model(
        device,
        world,
        scene,
        scales,
        dt=scene.run.dt or default_step(scene, scales),
        rank_grid=rank_grid,
        real=np.float32 if scene.solver.precision == "single" else np.float64,
        periods=periodic.spans,
        local_period=(x, y, z),
        outlets=device.xp.asarray(np.array(outlets, float).reshape(-1, 6)),
        medium=medium_of(device, scene, scales.mass_unit, damping),
        acceleration=acceleration,
        gravity=reference_gravity(scene, acceleration),
        wall_motions=WallMotions(scene),
        catalogue=catalogue,
        tables=host if isinstance(device, Cpu) else _on_device(device, host),
        host_tables=host,
        reaches=device.xp.asarray(catalogue.reaches + cohesion_reach / 2),
        cohesion_reach=cohesion_reach,
        sphere_pipeline=fits_sphere_pipeline(scene),
        has_conveyors=any(getattr(wall, "surface_velocity", None) for wall in scene.walls),
        has_restitution=bool(host.laws[..., laws.RESTITUTION].any()),
        has_rolling_friction=bool(host.laws[..., laws.ROLLING : laws.COHESION].any()),
        isotropic_steps=scene.solver.friction_law == "convex" or scene.solver.method in ("apgd", "spg"),
    )

"""Finds, on the host, which spheres overlap a wall or a named body, and which positions are free for new grains."""

from typing import Any

import numpy as np
from hpcgran_decomposition import wrap

from hpcgran.backend import Cpu, Vec3, kernel, vector
from hpcgran.collision import manifold_points, shapes
from hpcgran.collision.broadphase import find_pairs
from hpcgran.collision.poses import in_wall_frame
from hpcgran.collision.shapes import PlacedBodies
from hpcgran.collision.sphere_meshes import NearbyTriangles, choose_contacts, find_nearby, new_contacts
from hpcgran.collision.walls import MERIDIANS, WALL, Walls, find_features, wall_contact
from hpcgran.geometry.rotations import IDENTITY, rotate
from hpcgran.multibody.system import MultibodySystem
from hpcgran.scene import Scene
from hpcgran.state import Array


@kernel()
def _wall_gaps(k: int, walls: Walls, position: Array, radius: Array, body: Array, feature: Array, gap: Array) -> None:
    gap[k] = wall_contact(walls, feature[k], vector(position, body[k], 0), radius[body[k]])[1]


@kernel()
def _mesh_gaps(k: int, walls: Walls, position: Array, radius: Array, nearby: NearbyTriangles, gap: Array) -> None:
    i, chosen = nearby.body[k], new_contacts()
    centre = in_wall_frame(walls.poses, walls.links[nearby.segment[k], WALL], vector(position, i, 0))
    choose_contacts(walls.triangles, nearby, k, centre, radius[i], Vec3(0.0, 0.0, 0.0), chosen)
    gap[k] = chosen[0, 3]


def at_rest(position: Any, radius: Any, shape: Any = 0, orientation: Any = IDENTITY) -> PlacedBodies:
    """Return free bodies of the first material, at rest, for collision tests. Each has its index as its key."""
    places, labels = np.zeros((len(radius), shapes.PLACE_ROW)), np.zeros((len(radius), shapes.LABEL_ROW), np.int64)
    places[:, :3], places[:, shapes.RADIUS] = position, radius
    places[:, shapes.AXES : shapes.RADIUS] = rotate(np.reshape(orientation, (-1, 1, 4)), np.eye(3)).reshape(-1, 9)
    labels[:, shapes.INDEX] = labels[:, shapes.KEY] = np.arange(len(radius))
    labels[:, shapes.KIND], labels[:, shapes.FREE] = shape, 1
    return PlacedBodies(places, labels)


class Obstacles:
    """The walls, in tables on the host, and any named bodies, which new grains must stay clear of."""

    def __init__(self, walls: Walls, multibody: MultibodySystem | None = None) -> None:
        self.walls, self.multibody = walls, multibody

    def overlaps(self, position: Any, radius: Any) -> tuple[Any, Any, Any]:
        """Return the sphere's index, the obstacle's key and the negative gap, in m, of every overlap with an obstacle.

        The keys of walls and named bodies are those of `collision.manifold_points`.
        """
        walls, cpu, position = self.walls, Cpu(), np.ascontiguousarray(position)
        body, feature = find_features(cpu, walls, position, radius)
        cpu.launch(_wall_gaps, len(body), walls, position, radius, body, feature, gap := np.empty(len(body)))
        parts = [(body, -1 - walls.links[feature // MERIDIANS, WALL], gap)]
        if len(walls.meshes):
            nearby = find_nearby(cpu, walls, position, radius)
            cpu.launch(_mesh_gaps, len(nearby.body), walls, position, radius, nearby, gap := np.empty(len(nearby.body)))
            parts.append((nearby.body, -1 - walls.links[nearby.segment, WALL], gap))
        if self.multibody:
            found = self.multibody.detector.touching(at_rest(position, radius))
            parts.append((found.body, found.partner, found.values[:, manifold_points.GAP]))
        body, partner, gap = map(np.concatenate, zip(*parts, strict=True))
        return body[gap < 0], partner[gap < 0], gap[gap < 0]


def free_places(
    scene: Scene, obstacles: Obstacles, places: Any, reach: float, position: Any, radius: Any, mutual: bool = False
) -> Any:
    """Return, in order, the `places` at which a sphere of radius `reach` meets no obstacle and no given sphere.

    `position` and `radius` describe the given spheres. With `mutual`, a place that meets an earlier one is dropped too.
    """
    places = np.delete(places, obstacles.overlaps(places, np.full(len(places), reach))[0], axis=0)
    if not len(places) or not (len(radius) or mutual):
        return places
    position, radius = np.vstack([position, places]), np.r_[radius, np.full(len(places), reach)]
    wrap(position, scene.domain.periodic.spans)
    given = len(radius) - len(places)
    kind = np.where(np.arange(len(radius)) < given, 1, 0 if mutual else 2).astype(np.uint8)
    # The broad phase leaves out pairs whose kinds share a bit.
    pairs = find_pairs(Cpu(), position, radius, kind, scene.domain.periodic.lengths)
    return np.delete(places, np.maximum(pairs.first, pairs.second) - given, axis=0)

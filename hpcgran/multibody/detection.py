"""Collision detection among named bodies, and between them and the walls.

There is no neighbour list. A tree of bounding boxes is built over the bodies for each detection.
"""

import itertools
from typing import Any

import numpy as np

from hpcgran.backend import Cpu, Vec3, inlined, kernel, vector
from hpcgran.collision import shapes as table
from hpcgran.collision.convex import to_world
from hpcgran.collision.detection import CandidatePairs, Lookahead, search_distance
from hpcgran.collision.manifold_points import CACHED_ROW, ManifoldPoints, PointDetector, no_cached_points
from hpcgran.collision.narrowphase import OverlapTotals
from hpcgran.collision.shapes import PlacedBodies, Shapes, set_place
from hpcgran.collision.trees import build_tree, leaves_for
from hpcgran.dynamics.named_bodies import NamedState
from hpcgran.dynamics.rotation import axes_in
from hpcgran.model.model import Instant, Model
from hpcgran.state import Array, CachedForces

from .bodies import NamedBodies


@inlined
def _wrapped(value: float, spans: Array, axis: int) -> float:
    return spans[axis, 0] + (value - spans[axis, 0]) % spans[axis, 1] if spans[axis, 1] else value


@kernel()
def _place(
    i: int,
    state: NamedState,
    shapes: Shapes,
    spans: Array,
    lookahead: Lookahead,
    unwrapped: Array,
    placed: PlacedBodies,
    boxes: Array,
) -> None:
    """Write a body's pose to `unwrapped`, its pose within the periodic ranges to `placed`, and its bounding box."""
    radius, axes, centre = unwrapped[i, table.RADIUS], axes_in(state.orientation, i), vector(state.position, i, 0)
    velocity, spin = vector(state.motion, i, 0), vector(state.motion, i, 4) * (1 / radius)
    set_place(unwrapped, i, centre, axes, radius, velocity, spin)
    centre = Vec3(_wrapped(centre.x, spans, 0), _wrapped(centre.y, spans, 1), _wrapped(centre.z, spans, 2))
    set_place(placed.places, i, centre, axes, radius, velocity, spin)
    placed.places[i, table.ENVELOPE], kind = state.envelope[i], placed.labels[i, table.KIND]
    root, room = shapes.links[kind, table.TREE] + 1, search_distance(shapes, placed, i, lookahead)
    low, high = vector(shapes.nodes, root, 0), vector(shapes.nodes, root, 3)
    middle, half, reach = (
        to_world(axes, low + high) * (radius / 2),
        (high - low) * (radius / 2),
        radius * shapes.kinds[kind, table.REACH],
    )
    for axis in range(3):
        extent = abs(axes.x[axis]) * half.x + abs(axes.y[axis]) * half.y + abs(axes.z[axis]) * half.z
        boxes[i, axis] = centre[axis] + max(middle[axis] - extent, -reach) - room
        boxes[i, axis + 3] = centre[axis] + min(middle[axis] + extent, reach) + room


class BodyDetector:
    """Finds the manifold points of the named bodies, and keeps their forces from one step to the next.

    Each row of `exempt` is a pair of bodies that never collide, because a joint ties them.
    """

    def __init__(self, model: Model, cpu: Cpu, bodies: NamedBodies, exempt: Any) -> None:
        self._model, self._cpu, count = model, cpu, bodies.count
        self.unwrapped = places = np.zeros((count + 1, table.PLACE_ROW))
        """The poses that joints see, which are never wrapped into a periodic range. The last row is the world's."""
        places[:, table.RADIUS], places[-1, table.AXES : table.AXES + 9] = bodies.radius, np.eye(3).ravel()
        self.placed = PlacedBodies(places[:-1].copy(), bodies.labels[:-1])
        self._spans = np.array([(span[0], span[1] - span[0]) if span else (0, 0) for span in model.periods], float)
        images = itertools.product(*((0, -length, length) if length else (0,) for length in self._spans[:, 1]))
        pairs, none = np.sort(exempt, axis=1), np.zeros(0, np.int32)
        keys = np.unique((pairs @ (count, 1))[pairs[:, 1] < count])
        search = np.array(list(images), float), np.zeros((2 * leaves_for(count), 6)), np.zeros((count, 6))
        self.candidates = CandidatePairs(none, np.zeros(count, np.int32), none, *search, keys, True, count)
        self._detector, self._cached = PointDetector(cpu, count), no_cached_points(cpu)

    def detect(self, state: NamedState, now: Instant) -> OverlapTotals:
        """Find the manifold points for the bodies in a state, and keep them in `manifold`."""
        placed, tree, lookahead = self.placed, self.candidates, Lookahead(now.h, self._model.cohesion_reach)
        self.tables = tables = now.host_tables
        arguments = state, tables.shapes, self._spans, lookahead, self.unwrapped, placed, tree.boxes
        self._cpu.launch(_place, len(tree.boxes), *arguments)
        self._cpu.launch(build_tree, 1, tree.boxes, tree.listed, tree.nodes)
        self.manifold, found = self._detector.find(tables, placed, placed, tree, lookahead, self._cached)
        return found

    @property
    def for_grains(self) -> CandidatePairs:
        """The tree of the last detection, set up so that other bodies can be searched against it."""
        return self.candidates._replace(exempt=self.candidates.exempt[:0], same=False, with_walls=0)

    def touching(self, others: PlacedBodies) -> ManifoldPoints:
        """Return the points at which some other bodies, at rest and on the host, touch the named ones."""
        detector, cached = PointDetector(self._cpu, len(others.places)), no_cached_points(self._cpu)
        return detector.find(self.tables, others, self.placed, self.for_grains, Lookahead(0.0, 0.0), cached)[0]

    def cache_forces(self) -> None:
        """Let the next detection hand the forces of the present points on to the points that it finds."""
        self._cached = self.manifold.cached

    def arrays(self) -> dict[str, Any]:
        """Return the warm-start cache, for a checkpoint."""
        return self._cached._replace(force=self._cached.force[:, :CACHED_ROW].copy())._asdict()

    def restore(self, arrays: dict[str, Any]) -> None:
        """Take the warm-start cache from the arrays of a checkpoint."""
        self._cached = CachedForces(*(arrays[name] for name in CachedForces._fields))

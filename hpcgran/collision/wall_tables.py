"""The conversion of a scene's walls into the tables that detection reads."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcgran.geometry.holes import cut_holes, rim_arcs
from hpcgran.geometry.surfaces import Surface
from hpcgran.geometry.walls import mesh_surface
from hpcgran.scene import Mesh, Plane, Revolved, Scene, Wall
from hpcgran.state import FAR

from .poses import COSINE, POSE_ROW
from .rims import SHAPE_ROW
from .shapes import group_bits
from .trees import Forest, Tree
from .triangles import TRIANGLE_ROW, tabulate_triangles
from .walls import KIND_OF, MESH, MOVES, PLANE, REVOLVED, RIM, TREE, Walls

_BLOCK = 16
"""The most segments of a revolved wall that share a bounding box."""

_SAG = 5e-4
"""How far the facets of a revolved wall may lie inside the true surface, as a fraction of a body's diameter."""

_MIN_SIDES, _MAX_SIDES, _MAX_FACETS = 48, 4096, 1_000_000
_NO_TREE = Tree(0, 0, 0, 0)


def _sides(wall: Revolved, diameter: float) -> int:
    """Return how many facets round its axis a revolved wall needs for bodies of the given diameter."""
    wanted = math.pi * math.sqrt(wall.max_radius / (2 * _SAG * diameter))
    return round(max(min(wanted, _MAX_SIDES, _MAX_FACETS / len(wall.profile)), _MIN_SIDES))


def _box(points: Sequence[tuple[float, float]]) -> tuple[float, ...]:
    """Return the least and greatest r, and then z, of some points of a profile."""
    r, z = zip(*points, strict=True)
    return min(r), max(r), min(z), max(z)


def tabulate_walls(scene: Scene, props: Sequence[Wall] = (), faceted_for: float = 0.0) -> Walls:
    """Return the tables, on the host, of the scene's walls, its gates and the extra walls `props`, in that order.

    If `faceted_for` is not zero, revolved walls also get triangles, fine enough for bodies of that diameter, in m.
    """
    walls = [*scene.walls, *scene.gates, *props]
    materials, groups, forest = list(scene.materials), scene.groups, Forest()
    shape, links, boxes, holes = (list[tuple[Any, ...]]() for _ in range(4))
    blocks, triangles, poses = [], [np.zeros((0, TRIANGLE_ROW))], np.zeros((len(walls), POSE_ROW))
    poses[:, COSINE] = 1

    def add_tree(surface: Surface) -> Tree:
        tree, rows = tabulate_triangles(forest, surface)
        triangles.append(rows)
        return tree

    for number, wall in enumerate(walls):
        own_holes = [(*hole.centre, hole.radius) for hole in getattr(wall, "holes", None) or ()]
        moves = bool(wall.motion or getattr(wall, "surface_velocity", None))
        group = group_bits(scene, groups.index(wall.group) if wall.group in groups else -1)[0]
        labels = materials.index(wall.material), number, moves, len(holes), len(holes) + len(own_holes), group
        first, holes = len(shape), holes + own_holes
        if not isinstance(wall, Revolved):
            if isinstance(wall, Plane):
                shape.append((*wall.point, *wall.unit_normal))
            else:
                shape.append((*(wall.surface_velocity or (0, 0, 0)), 0, 0, 0))
            kind, tree = (MESH, add_tree(mesh_surface(wall))) if isinstance(wall, Mesh) else (PLANE, _NO_TREE)
            links.append((kind, -1, -1, *labels, *tree))
            boxes.append((-FAR, FAR, -FAR, FAR))
            blocks.append(first)
            continue
        edges, closed, tree = len(wall.profile) - 1, wall.profile[0] == wall.profile[-1], _NO_TREE
        for k in range(edges):
            if k % _BLOCK == 0:
                boxes.append(_box(points := wall.profile[k : k + _BLOCK + 1]))
                blocks.append(first + k)
                if faceted_for:
                    whole = Surface.revolved(points, _sides(wall, faceted_for), wall.centre)
                    facets = cut_holes(whole, wall.holes, _SAG * faceted_for)
                    tree = add_tree(facets) if len(facets.triangles) else _NO_TREE
            shape.append((*wall.profile[k], *wall.profile[k + 1], *wall.centre))
            adjacent = [first + n % edges if closed or 0 <= n < edges else -1 for n in (k - 1, k + 1)]
            links.append((REVOLVED, *adjacent, *labels, *tree))
        arcs = rim_arcs(wall)
        for k, (edge, hole, angles, beside) in enumerate(arcs):
            if k % _BLOCK == 0:
                boxes.append(_box([wall.profile[arc.edge + end] for arc in arcs[k : k + _BLOCK] for end in (0, 1)]))
                blocks.append(len(shape))
            shape.append((*shape[first + edge], *hole.centre, hole.radius, *angles))
            links.append((RIM, *(first + edges + n if n >= 0 else -1 for n in beside), *labels, *_NO_TREE))
    shape = [row + (0,) * (SHAPE_ROW - len(row)) for row in shape]
    table = np.array(links, np.int64).reshape(-1, TREE + len(_NO_TREE))
    segments = np.array(shape, np.float64).reshape(-1, SHAPE_ROW), table
    bounds = np.array(boxes, np.float64).reshape(-1, 4), np.array([*blocks, len(shape)], np.int32)
    meshes = np.vstack(triangles), forest.nodes, np.flatnonzero(table[:, KIND_OF] == MESH)
    circles = np.array(holes, np.float64).reshape(-1, 3)
    return Walls(*segments, *bounds, circles, poses, *meshes, any(row[MOVES] for row in links))

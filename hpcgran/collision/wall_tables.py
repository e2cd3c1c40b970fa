"""From a scene's walls to the tables that detection reads."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hpcgran.geometry.surfaces import Surface
from hpcgran.geometry.walls import mesh_surface
from hpcgran.scene import Mesh, Plane, Revolved, Scene, Wall
from hpcgran.state import FAR

from .poses import COSINE, POSE
from .shapes import group_bits
from .trees import Forest, Tree
from .triangles import TRIANGLE_ROW, tabulate_triangles
from .walls import MESH, PLANE, REVOLVED, TREE, Walls

_BLOCK = 16  # segments that share a bounding box
_SAG = 5e-4  # of a body's diameter: how far the facets of a revolved wall may lie inside it
_FEWEST_SIDES, _MOST_SIDES, _MOST_FACETS = 48, 4096, 1_000_000
_NO_TREE = Tree(0, 0, 0, 0)


def _sides(wall: Revolved, diameter: float) -> int:
    wanted = math.pi * math.sqrt(wall.widest / (2 * _SAG * diameter))
    return round(max(min(wanted, _MOST_SIDES, _MOST_FACETS / len(wall.profile)), _FEWEST_SIDES))


def tabulate(scene: Scene, props: Sequence[Wall] = (), faceted_for: float = 0.0) -> Walls:
    """On the host, of the scene's walls, its gates, and `props`.

    With `faceted_for`, revolved walls get triangles too, fine enough for bodies of that diameter.
    """
    walls, materials, groups, forest = (
        [*scene.walls, *scene.gates, *props],
        list(scene.materials),
        scene.groups,
        Forest(),
    )
    shape, links, boxes, holes = (list[tuple[Any, ...]]() for _ in range(4))
    blocks, triangles, poses = [], [np.zeros((0, TRIANGLE_ROW))], np.zeros((len(walls), POSE))
    poses[:, COSINE] = 1

    def plant(surface: Surface) -> Tree:
        tree, rows = tabulate_triangles(forest, surface)
        triangles.append(rows)
        return tree

    for number, wall in enumerate(walls):
        own = [(*hole.centre, hole.radius) for hole in getattr(wall, "holes", None) or ()]
        moves = bool(wall.motion or getattr(wall, "surface_velocity", None))
        group = group_bits(scene, groups.index(wall.group) if wall.group in groups else -1)[0]
        labels = materials.index(wall.material), number, moves, len(holes), len(holes) + len(own), group
        first, holes = len(shape), holes + own
        if not isinstance(wall, Revolved):
            if isinstance(wall, Plane):
                shape.append((*wall.point, *wall.unit_normal))
            else:
                shape.append((*(wall.surface_velocity or (0, 0, 0)), 0, 0, 0))
            kind, tree = (MESH, plant(mesh_surface(wall))) if isinstance(wall, Mesh) else (PLANE, _NO_TREE)
            links.append((kind, -1, -1, *labels, *tree))
            boxes.append((-FAR, FAR, -FAR, FAR))
            blocks.append(first)
            continue
        edges, closed, tree = len(wall.profile) - 1, wall.profile[0] == wall.profile[-1], _NO_TREE
        for k in range(edges):
            if k % _BLOCK == 0:
                r, z = zip(*(points := wall.profile[k : k + _BLOCK + 1]), strict=True)
                boxes.append((min(r), max(r), min(z), max(z)))
                blocks.append(first + k)
                tree = plant(Surface.revolved(points, _sides(wall, faceted_for), wall.centre)) if faceted_for else tree
            shape.append((*wall.profile[k], *wall.profile[k + 1], *wall.centre))
            around = [first + n % edges if closed or 0 <= n < edges else -1 for n in (k - 1, k + 1)]
            links.append((REVOLVED, *around, *labels, *tree))
    table = np.array(links, np.int64).reshape(-1, TREE + len(_NO_TREE))
    arrays = (
        np.array(shape, np.float64).reshape(-1, 6),
        table,
        np.array(boxes, np.float64).reshape(-1, 4),
        np.array([*blocks, len(shape)], np.int32),
        np.array(holes, np.float64).reshape(-1, 3),
        poses,
        np.vstack(triangles),
        forest.nodes,
        np.flatnonzero(table[:, 0] == MESH),
    )
    return Walls._make((*arrays, any(row[5] for row in links)))

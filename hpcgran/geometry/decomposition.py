"""A solid mesh as convex parts."""

import hashlib
import importlib.metadata
import json
from pathlib import Path
from typing import Any

import numpy as np

from .meshes import read_mesh
from .pieces import Polytope
from .surfaces import Surface

_CONVEX = 1e-4  # of its size: how far below its hull a convex mesh may lie, for the rounding in its file
_MOST_VERTICES = 48  # in a part
_SAMPLES = 2000


def _is_convex(surface: Surface) -> bool:
    hull, middles = Polytope(surface.points), surface.corners.mean(axis=1)
    batches = np.array_split(middles, 1 + len(middles) * len(hull.planes) // 10**7)
    heights = ((batch @ hull.planes[:, :3].T + hull.planes[:, 3]).max(axis=1).min() for batch in batches)
    own, whole = (np.linalg.norm(each.areas, axis=1).sum() for each in (surface, hull.surface))
    return own > 0.99 * whole and all(height > -_CONVEX * np.ptp(surface.points, axis=0).max() for height in heights)


def _split(surface: Surface, concavity: float) -> bytes:
    import coacd

    coacd.set_log_level("off")
    search = {"resolution": _SAMPLES, "mcts_iterations": 60, "mcts_max_depth": 2, "seed": 1}
    parts = coacd.run_coacd(coacd.Mesh(*surface), concavity, decimate=True, max_ch_vertex=_MOST_VERTICES, **search)
    return json.dumps([points.tolist() for points, _ in parts]).encode()


def stored_parts(path: Path) -> Path:
    """Beside a run's copy of a mesh, so that the run goes on with the same parts under any version of the library."""
    return path.with_name(f"{path.name}.parts.json")


def convex_parts(path: Path, concavity: float) -> list[Any]:
    """The points of each, in the file's unit. Raises ValueError for a mesh with no volume."""
    if stored_parts(path).exists():
        return [np.array(points, float) for points in json.loads(stored_parts(path).read_bytes())]
    if _is_convex(surface := read_mesh(path)):
        return [surface.points]
    from hpcgran.backend.cache import remembered

    recipe = repr((concavity, importlib.metadata.version("coacd"), _MOST_VERTICES, _SAMPLES)).encode()
    name = hashlib.sha256(recipe + b"".join(array.tobytes() for array in surface)).hexdigest()[:20]
    return [np.array(points) for points in json.loads(remembered(f"parts_{name}", lambda: _split(surface, concavity)))]

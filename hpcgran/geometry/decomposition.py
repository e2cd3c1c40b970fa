"""The approximate convex decomposition of a solid mesh, by the CoACD library."""

import hashlib
import importlib.metadata
import json
from pathlib import Path
from typing import Any

import numpy as np

from .meshes import read_mesh
from .pieces import Polytope
from .surfaces import Surface

_CONVEX = 1e-4
"""How far a convex mesh may lie below its hull, as a fraction of its size. This allows for rounding in its file."""

_MAX_VERTICES = 48
"""The most vertices of one convex part."""

_SAMPLES = 2000


def _is_convex(surface: Surface) -> bool:
    """Return whether a surface covers its own convex hull, and nowhere lies below it."""
    hull, middles = Polytope(surface.points), surface.corners.mean(axis=1)
    batches = np.array_split(middles, 1 + len(middles) * len(hull.planes) // 10**7)
    heights = ((batch @ hull.planes[:, :3].T + hull.planes[:, 3]).max(axis=1).min() for batch in batches)
    own, whole = (np.linalg.norm(each.areas, axis=1).sum() for each in (surface, hull.surface))
    return own > 0.99 * whole and all(height > -_CONVEX * np.ptp(surface.points, axis=0).max() for height in heights)


def _split(surface: Surface, concavity: float) -> bytes:
    """Run CoACD on a surface, and return the points of each part as JSON."""
    import coacd  # It is slow to load, and only a concave mesh needs it.

    coacd.set_log_level("off")
    search = {"resolution": _SAMPLES, "mcts_iterations": 60, "mcts_max_depth": 2, "seed": 1}
    parts = coacd.run_coacd(coacd.Mesh(*surface), concavity, decimate=True, max_ch_vertex=_MAX_VERTICES, **search)
    return json.dumps([points.tolist() for points, _ in parts]).encode()


def stored_parts(path: Path) -> Path:
    """Return the path of the file that stores the convex parts of a run's copy of a mesh.

    With that file, a restarted run has the same parts under any version of the library.
    """
    return path.with_name(f"{path.name}.parts.json")


def convex_parts(path: Path, concavity: float) -> list[Any]:
    """Return the (n, 3) points of each convex part of a mesh file, in the file's unit of length.

    `concavity` is CoACD's threshold. Stored parts are used if there are any, and a new decomposition is cached on disk.
    Raise ValueError for a mesh with no volume.
    """
    if stored_parts(path).exists():
        return [np.array(points, float) for points in json.loads(stored_parts(path).read_bytes())]
    if _is_convex(surface := read_mesh(path)):
        return [surface.points]
    from hpcgran.backend.cache import cached_bytes  # Importing the back end loads the compiler.

    recipe = repr((concavity, importlib.metadata.version("coacd"), _MAX_VERTICES, _SAMPLES)).encode()
    name = hashlib.sha256(recipe + b"".join(array.tobytes() for array in surface)).hexdigest()[:20]
    return [
        np.array(points) for points in json.loads(cached_bytes(f"parts_{name}", lambda: _split(surface, concavity)))
    ]

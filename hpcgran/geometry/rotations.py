"""Quaternions (w, x, y, z) as NumPy arrays, one or many."""

from typing import Any

import numpy as np

UNTURNED = (1.0, 0.0, 0.0, 0.0)


def normalised(rows: Any) -> Any:
    rows = np.asarray(rows, float)
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def rotate(quaternion: Any, vector: Any) -> Any:
    q = normalised(quaternion)
    twice = 2 * np.cross(q[..., 1:], vector)
    return vector + q[..., :1] * twice + np.cross(q[..., 1:], twice)


def inverse(quaternion: Any) -> Any:
    return np.multiply(quaternion, (1, -1, -1, -1))


def product(later: Any, earlier: Any) -> Any:
    a, b = normalised(later), normalised(earlier)
    w = a[..., :1] * b[..., :1] - (a[..., 1:] * b[..., 1:]).sum(axis=-1, keepdims=True)
    return np.concatenate([w, a[..., :1] * b[..., 1:] + b[..., :1] * a[..., 1:] + np.cross(a[..., 1:], b[..., 1:])], -1)


def at_random(random: np.random.Generator, count: int) -> Any:
    """Spread evenly over all turns."""
    return normalised(random.normal(size=(count, 4)))

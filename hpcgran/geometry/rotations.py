"""Quaternions (w, x, y, z) as NumPy arrays. The last axis holds the components, and the other axes broadcast."""

from typing import Any

import numpy as np

IDENTITY = (1.0, 0.0, 0.0, 0.0)
"""The identity quaternion."""


def normalised(rows: Any) -> Any:
    """Return the rows scaled to unit length, as float64."""
    rows = np.asarray(rows, float)
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def rotate(quaternion: Any, vector: Any) -> Any:
    """Return vectors rotated by quaternions, which need not be of unit length."""
    q = normalised(quaternion)
    twice = 2 * np.cross(q[..., 1:], vector)
    return vector + q[..., :1] * twice + np.cross(q[..., 1:], twice)


def inverse(quaternion: Any) -> Any:
    """Return the conjugate of a quaternion, which is the opposite rotation."""
    return np.multiply(quaternion, (1, -1, -1, -1))


def product(later: Any, earlier: Any) -> Any:
    """Return the unit quaternion of the rotation `earlier` followed by the rotation `later`."""
    a, b = normalised(later), normalised(earlier)
    w = a[..., :1] * b[..., :1] - (a[..., 1:] * b[..., 1:]).sum(axis=-1, keepdims=True)
    return np.concatenate([w, a[..., :1] * b[..., 1:] + b[..., :1] * a[..., 1:] + np.cross(a[..., 1:], b[..., 1:])], -1)


def random_rotations(random: np.random.Generator, count: int) -> Any:
    """Return (count, 4) unit quaternions that are distributed uniformly over all rotations."""
    return normalised(random.normal(size=(count, 4)))

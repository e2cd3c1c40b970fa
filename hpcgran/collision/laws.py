"""The contact law between each two materials, as a table."""

import math
from typing import Any

import numpy as np

from hpcgran.scene import Scene

FRICTION, RESTITUTION, ROLLING, SPINNING, COHESION, SOFTNESS, DAMPING, YIELD, LAW_ROW = range(9)
"""Forces are in mass units. The softness is 1 / stiffness."""

GRIP, MOST_GRIP = 0.01, 0.08
"""Of the smaller radius: how far cohesion reaches beyond the stretch at which it yields, and the most in all."""

_KEYS = {"friction": 0.0, "restitution": 0.0, "rolling_friction": 0.0, "spinning_friction": 0.0, "cohesion": 0.0}
_KEYS |= {"stiffness": math.inf, "damping": math.inf, "yield_force": math.inf}
_ENDLESS = 1e30  # finite in float32


def law_table(scene: Scene, mass_unit: float) -> Any:
    """(materials, materials, LAW_ROW): the smaller of the two materials' values, unless a pair gives its own."""
    names = list(scene.materials)
    own = np.array([[getattr(each, key) or usual for key, usual in _KEYS.items()] for each in scene.materials.values()])
    own[:, DAMPING] = [(each.damping or 0.0) if each.stiffness else math.inf for each in scene.materials.values()]
    table = np.minimum(own[:, None], own[None, :])
    for pair in scene.pairs:
        i, j = map(names.index, pair.materials)
        for column, key in enumerate(_KEYS):
            if (value := getattr(pair, key)) is not None:
                table[i, j, column] = table[j, i, column] = value
    table[..., COHESION:] /= mass_unit
    table[..., SOFTNESS] = 1 / table[..., SOFTNESS]
    table[..., DAMPING][np.isinf(table[..., DAMPING])] = 0
    table[..., RESTITUTION] *= table[..., SOFTNESS] == 0
    return np.minimum(table, _ENDLESS)


def is_plain(table: Any) -> bool:
    """Whether all laws are only friction and restitution."""
    return not table[..., ROLLING:DAMPING].any() and bool((table[..., YIELD] == _ENDLESS).all())


def yields(table: Any) -> bool:
    """Whether any contact gives way, elastically or for good."""
    return bool(table[..., SOFTNESS].any() or (table[..., YIELD] < _ENDLESS).any())

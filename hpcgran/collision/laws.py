"""The table of contact laws, with one row of parameters for each pair of materials."""

import math
from typing import Any

import numpy as np

from hpcgran.scene import Scene

FRICTION, RESTITUTION, ROLLING, SPINNING, COHESION, COMPLIANCE, DAMPING, YIELD, LAW_ROW = range(9)
"""The columns of a contact law, and the width of its row.

The first four are the coefficients of friction, restitution, rolling friction and spinning friction. COHESION is the
tensile strength of a contact, COMPLIANCE its compliance (1 / stiffness, and 0 if it is hard), DAMPING its damping
coefficient, and YIELD the force at which it yields. Masses in these last four are in the model's mass unit.
"""

COHESION_REACH, MAX_COHESION_REACH = 0.01, 0.08
"""The range of cohesion, as fractions of the smaller radius.

COHESION_REACH is how far cohesion reaches beyond the stretch at which it yields.
MAX_COHESION_REACH is the limit on the whole range.
"""

# These are the scene's keys in the order of the columns, each with the value that it has if it is not given.
_DEFAULTS = {"friction": 0.0, "restitution": 0.0, "rolling_friction": 0.0, "spinning_friction": 0.0, "cohesion": 0.0}
_DEFAULTS |= {"stiffness": math.inf, "damping": math.inf, "yield_force": math.inf}

_UNLIMITED = 1e30
"""The value that stands for infinity in the table. It is finite in float32."""


def law_table(scene: Scene, mass_unit: float) -> Any:
    """Return the contact laws of a scene as a (materials, materials, LAW_ROW) float64 array. `mass_unit` is in kg.

    Each parameter is the smaller of the two materials' values, unless the scene gives one for that pair. A compliant
    contact has no restitution.
    """
    names, materials = list(scene.materials), scene.materials.values()
    own = np.array([[getattr(each, key) or default for key, default in _DEFAULTS.items()] for each in materials])
    own[:, DAMPING] = [(each.damping or 0.0) if each.stiffness else math.inf for each in materials]
    table = np.minimum(own[:, None], own[None, :])
    for pair in scene.pairs:
        i, j = map(names.index, pair.materials)
        for column, key in enumerate(_DEFAULTS):
            if (value := getattr(pair, key)) is not None:
                table[i, j, column] = table[j, i, column] = value
    table[..., COHESION:] /= mass_unit
    table[..., COMPLIANCE] = 1 / table[..., COMPLIANCE]
    table[..., DAMPING][np.isinf(table[..., DAMPING])] = 0
    table[..., RESTITUTION] *= table[..., COMPLIANCE] == 0
    return np.minimum(table, _UNLIMITED)


def is_plain(table: Any) -> bool:
    """Return whether every law in the table is a hard contact with only friction and restitution."""
    return not table[..., ROLLING:DAMPING].any() and bool((table[..., YIELD] == _UNLIMITED).all())

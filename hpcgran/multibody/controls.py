"""Changes the laws of motors, brakes and applied forces while a run goes on."""

from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.scene.joints import DRIVES
from hpcgran.scene.laws import checked
from hpcgran.scene.table import suggestion

from .bodies import LAWS
from .joints import rows as r
from .joints.building import MODES
from .system import MultibodySystem

Target = tuple[Any, Any, int]
"""A table, some of its rows, and the column that names a law."""


def _joint_target(machine: MultibodySystem, name: str, key: str) -> Target:
    number, rows = machine.joints.numbers[name], machine.link.rows
    own, table = machine.joints.rows_of(number), machine.joints.parts[number].table
    if key not in (*DRIVES, "limit", "friction"):
        raise InputError(f"'{name}' has no {key}; {suggestion(key, [*DRIVES, 'limit', 'friction'])}")
    if getattr(table, needed := "friction" if key == "friction" else "motor", None) is None:
        raise InputError(f"'{name}' has no {needed} to steer; give it one in the scene")
    if key == "friction":
        return rows, own[rows[own, r.MODE] == r.FRICTION], r.MOST
    return rows, own[-1:], r.MOST if key == "limit" else r.LAW


def _targets(machine: MultibodySystem, name: str, key: str, law: Any) -> list[tuple[Target, Any]]:
    if name in machine.joints.numbers:
        return [(_joint_target(machine, name, key), law)]
    forces = [part.name for part in machine.forces]
    if name not in forces:
        raise InputError(
            f"no joint or force is named '{name}'; {suggestion(name, [*machine.joints.numbers, *forces][:100])}"
        )
    if key not in ("force", "torque") or not isinstance(law, list | tuple | np.ndarray) or len(law) != 3:
        raise InputError(f"'{name}' takes a force or a torque, each of three components")
    return [((machine.force_table, forces.index(name), LAWS + 3 * (key == "torque") + k), law[k]) for k in range(3)]


def steer(machine: MultibodySystem, name: str, laws: dict[str, Any]) -> None:
    """Nothing changes unless all the laws are sound."""
    if name in machine.joints.numbers and sum(key in DRIVES for key in laws) > 1:
        raise InputError(f"'{name}' can follow only one of {', '.join(DRIVES)}")
    try:
        changes = {
            key: [(target, checked(each)) for target, each in _targets(machine, name, key, law)]
            for key, law in laws.items()
        }
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"the law for '{name}': {error}") from None
    kept = machine.steered.setdefault(name, {})
    for key, parts in changes.items():
        for (table, rows, column), law in parts:
            table[rows, column] = machine.schedule.slot(
                law, f"the {key} of '{name}'", own=(name, key == "friction", column)
            )
        if table is machine.link.rows and key in DRIVES:
            table[rows, r.MODE] = MODES[DRIVES[key]]
            for other in DRIVES:
                kept.pop(other, None)
        kept[key] = parts[0][1] if len(parts) == 1 else [law for _, law in parts]
    if machine.link.laws is not machine.schedule.values:
        machine.link = machine.link._replace(laws=machine.schedule.values)


def missing_function(machine: MultibodySystem) -> str | None:
    """What a Python function drove before the run was stored, if nothing has taken its place."""
    if not machine.schedule.missing:
        return None
    rows = machine.link.rows
    timed = rows[(rows[:, r.MODE] > r.LIMIT) & (rows[:, r.MODE] != r.SPRING)]
    used = np.r_[timed[:, r.LAW], timed[:, r.MOST], machine.force_table[:, LAWS:].ravel()]
    return next((what for slot, what in machine.schedule.missing.items() if slot in used), None)

"""Checks the new laws that a program gives to motors, joint friction and applied loads while a run goes on."""

from typing import Any

import numpy as np

from hpcgran.errors import InputError
from hpcgran.scene.joints import MOTOR_MODES
from hpcgran.scene.laws import checked_law
from hpcgran.scene.table import suggestion

from .applied_loads import AppliedLoads
from .joints.building import Joints


class Controls:
    """Passes new laws on to the joints and loads, and remembers them so that a checkpoint can store them."""

    def __init__(self, joints: Joints, loads: AppliedLoads) -> None:
        self._joints, self._loads = joints, loads
        self.steered: dict[str, dict[str, Any]] = {}
        """The laws that a program has set since time 0, by the name of the joint or load."""

    def _check(self, name: str, key: str, law: Any) -> Any:
        if name not in self._joints.index_by_name:
            if key not in ("force", "torque") or not isinstance(law, list | tuple | np.ndarray) or len(law) != 3:
                raise InputError(f"'{name}' takes a force or a torque, each of three components")
        elif key not in (keys := [*MOTOR_MODES, "limit", "friction"]):
            raise InputError(f"'{name}' has no {key}; {suggestion(key, keys)}")
        else:
            needed = "friction" if key == "friction" else "motor"
            if getattr(self._joints.instances[self._joints.index_by_name[name]].table, needed, None) is None:
                raise InputError(f"'{name}' has no {needed} to steer; give it one in the scene")
        try:
            return checked_law(law) if name in self._joints.index_by_name else [checked_law(each) for each in law]
        except ValueError as error:
            raise InputError(f"the law for '{name}': {error}") from None

    def steer(self, name: str, laws: dict[str, Any]) -> None:
        """Give new laws to a joint or a load. Nothing changes unless all of the laws are valid."""
        is_joint = name in self._joints.index_by_name
        if not is_joint and name not in self._loads.names:
            known = [*self._joints.index_by_name, *self._loads.names][:100]
            raise InputError(f"no joint or force is named '{name}'; {suggestion(name, known)}")
        if is_joint and sum(key in MOTOR_MODES for key in laws) > 1:
            raise InputError(f"'{name}' can follow only one of {', '.join(MOTOR_MODES)}")
        laws = {key: self._check(name, key, law) for key, law in laws.items()}
        for key, law in laws.items():
            (self._joints if is_joint else self._loads).set_law(name, key, law)
        replaced = (
            MOTOR_MODES if is_joint and laws.keys() & MOTOR_MODES else ()
        )  # A motor follows only its latest kind of law.
        self.steered[name] = {key: law for key, law in self.steered.get(name, {}).items() if key not in replaced} | laws

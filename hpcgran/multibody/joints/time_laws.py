"""The laws of time that motors, brakes and applied forces follow. Equal ones are worked out once."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hpcgran.errors import SimulationError
from hpcgran.scene.laws import FUNCTION_PLACEHOLDER, as_function
from hpcgran.scene.table import MAX_MAGNITUDE

from .laws import ENDLESS


class TimeLaws:
    def __init__(self) -> None:
        self.values = np.full((1, 2), ENDLESS)
        """See `JointTables.laws`. It is replaced when it grows."""
        self._count, self._slots = 1, dict[Any, int]()
        self._varying: dict[int, tuple[Callable[[float], float], str]] = {}
        self._end = math.nan
        self.missing: dict[int, str] = {}
        """What each function drove that a stored scene could not hold."""

    def slot(self, law: Any, what: str, own: Any = None) -> int:
        """Its row of `values`. Under a key of its `own`, a law takes the place of the last one with that key."""
        if law is None:
            return 0
        key = own or (what if law == FUNCTION_PLACEHOLDER else id(law) if callable(law) else repr(law))
        if (slot := self._slots.setdefault(key, self._count)) == self._count:
            self._count += 1
            if slot == len(self.values):
                self.values = np.vstack([self.values, self.values])
        elif not own:
            return slot
        self._varying.pop(slot, None)
        self.missing.pop(slot, None)
        if isinstance(law, float):
            self.values[slot] = law
        elif law == FUNCTION_PLACEHOLDER:
            self.missing[slot] = what
        else:
            self._varying[slot], self._end = (as_function(law), what), math.nan
        return slot

    def update(self, start: float, end: float) -> None:
        """For a step between these times."""
        if not self._varying:
            return
        values, known, self._end = self.values, start == self._end, math.nan
        with np.errstate(all="ignore"):
            for slot, (function, what) in self._varying.items():
                values[slot] = now, soon = values[slot, 1] if known else function(start), function(end)
                if not (abs(now) <= MAX_MAGNITUDE and abs(soon) <= MAX_MAGNITUDE):
                    raise SimulationError(f"{what} is not a finite number below {MAX_MAGNITUDE:g} near t = {end:g} s")
        self._end = end

"""The laws of time that motors, joint friction and applied forces follow."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from hpcgran.errors import SimulationError
from hpcgran.scene.laws import FUNCTION_PLACEHOLDER, as_function
from hpcgran.scene.table import MAX_MAGNITUDE

from .laws import UNBOUNDED


class TimeLaws:
    """A table of the values of all laws of time in the present step. Equal laws share a row, and are evaluated once."""

    def __init__(self) -> None:
        self.values = np.full((1, 2), UNBOUNDED)
        """The array that `JointTables.laws` describes. It is replaced by a new one when it grows."""
        self._count, self._slots = 1, dict[Any, int]()
        self._varying: dict[int, tuple[Callable[[float], float], str]] = {}
        self._end = math.nan
        self.formulas: dict[int, Callable[[Any], Any]] = {}
        """The laws that are formulas, by row. Unlike Python functions, they may be sampled at any array of times."""
        self.missing: dict[int, str] = {}
        """What each Python function drove, by row, for the functions that a stored scene could not hold."""

    def slot(self, law: Any, what: str, own: Any = None) -> int:
        """Register a law, and return its row of `values`. None gives row 0, which is unbounded.

        `what` names the law in messages. A law with a key of its `own` replaces the last one that had that key.
        """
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
        self.formulas.pop(slot, None)
        if isinstance(law, float):
            self.values[slot] = law
        elif law == FUNCTION_PLACEHOLDER:
            self.missing[slot] = what
        else:
            self._varying[slot], self._end = (as_function(law), what), math.nan
            if isinstance(law, str):
                self.formulas[slot] = as_function(law)
        return slot

    def update(self, start: float, end: float) -> None:
        """Evaluate the laws for a step between these times. Raise SimulationError if a value is too large or is NaN."""
        if not self._varying:
            return
        values, known, self._end = self.values, start == self._end, math.nan
        with np.errstate(all="ignore"):
            for slot, (function, what) in self._varying.items():
                values[slot] = now, soon = values[slot, 1] if known else function(start), function(end)
                if not (abs(now) <= MAX_MAGNITUDE and abs(soon) <= MAX_MAGNITUDE):
                    raise SimulationError(f"{what} is not a finite number below {MAX_MAGNITUDE:g} near t = {end:g} s")
        self._end = end

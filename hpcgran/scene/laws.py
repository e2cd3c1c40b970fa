"""Laws of time: values that are given as a number, a formula of t, a table, or a Python function."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from .formulas import formula
from .table import MAX_MAGNITUDE

FUNCTION_PLACEHOLDER = "python"
"""The placeholder that a stored scene holds for a Python function, since no file may run code."""


def checked_curve(value: Any) -> list[list[float]]:
    """Return a table as rows of two floats. Raise ValueError unless they are finite and the first column ascends."""
    try:
        rows = np.array(value, float)
    except (ValueError, TypeError):
        rows = np.zeros(0)
    if rows.ndim != 2 or rows.shape[1] != 2 or len(rows) < 2 or not (np.abs(rows) <= MAX_MAGNITUDE).all():
        raise ValueError("a table needs two rows or more, each of two finite numbers, such as [[0, 0], [1, 2.5]]")
    if np.diff(rows[:, 0]).min() <= 0:
        raise ValueError("a table's first column must ascend; sort it, and remove repeats")
    return rows.tolist()


def checked_law(value: Any) -> Any:
    """Validate a law of time, and return it as a function, a formula's text, a float or a list of rows.

    Raise ValueError if it is none of those.
    """
    if callable(value):
        return value
    if isinstance(value, str):
        if len(value) > 500:
            raise ValueError("a formula may have at most 500 characters; give a table instead")
        if value != FUNCTION_PLACEHOLDER:
            formula(value)
        return value
    if isinstance(value, Real) and not isinstance(value, bool):
        if not abs(float(value)) <= MAX_MAGNITUDE:
            raise ValueError(f"must be a finite number up to {MAX_MAGNITUDE:g}, not {value}")
        return float(value)
    return checked_curve(value)


Law = Annotated[Any, PlainValidator(checked_law), PlainSerializer(lambda value: value)]
Curve = Annotated[Any, PlainValidator(checked_curve), PlainSerializer(lambda value: value)]


def as_function(law: Any) -> Callable[[float], float]:
    """Return a validated law as a function of the time in s.

    A table is interpolated linearly between its rows, and is constant beyond them. `FUNCTION_PLACEHOLDER` gives NaN.
    """
    if callable(law):
        return law
    if isinstance(law, str):
        return (lambda time: math.nan) if law == FUNCTION_PLACEHOLDER else formula(law)
    if isinstance(law, float):
        return lambda time: law
    times, values = np.array(law).T.copy()
    return lambda time: np.interp(time, times, values)

"""The base class of the scene's tables, and the types of their values.

Unknown keys and numbers that are not finite are refused, with a message that names the key and the remedy.
"""

import difflib
import math
import typing
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator, ValidationError
from pydantic._internal._model_construction import ModelMetaclass

from hpcgran.errors import InputError

MAX_MAGNITUDE = 1e9
"""The limit on any length, speed or time in a scene. It keeps squares far inside the range of float32."""

SMALLEST_DIAMETER, LARGEST_DIAMETER = 1e-7, 1e4
"""The range of diameters that a grain or a shape may have, in m."""


def _check_number(value: Any) -> Any:
    """Refuse booleans and strings, which pydantic would otherwise convert to numbers."""
    if isinstance(value, bool | str):
        raise ValueError("must be a number, written without quotes")
    return value


def _as_rows(value: Any, width: int = 3) -> Any:
    """Return a list of rows as an (n, width) float64 array. Raise ValueError unless all are finite numbers in range."""
    try:
        array = np.array(value)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "iuf" or array.ndim != 2 or array.shape[1] != width:
        words, example = {3: ("three", "[[0, 0, 0.5], [0, 0, 0.6]]"), 4: ("four", "[[1, 0, 0, 0.5]]")}[width]
        raise ValueError(f"must be rows of {words} numbers, such as {example}")
    if (bad := ~(np.abs(array) <= MAX_MAGNITUDE).all(axis=1)).any():
        row = int(bad.argmax())
        raise ValueError(f"row {row} is {array[row].tolist()}; use finite numbers no larger than {MAX_MAGNITUDE:g}")
    return array.astype(np.float64)


def _check_not_zero(value: tuple[float, ...]) -> tuple[float, ...]:
    if math.hypot(*value) < 1e-100:
        example = "a direction, such as [0, 0, 1]" if len(value) == 3 else "a quaternion, such as [1, 0, 0, 0]"
        raise ValueError(f"is zero; give {example}")
    return value


def unit_vector(vector: tuple[float, ...]) -> tuple[float, ...]:
    """Return a vector or a quaternion scaled to a length of 1."""
    return tuple(value / math.hypot(*vector) for value in vector)


Number = Annotated[
    float, BeforeValidator(_check_number), Field(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE, allow_inf_nan=False)
]
Positive = Annotated[Number, Field(gt=0)]
Diameter = Annotated[Positive, Field(ge=SMALLEST_DIAMETER, le=LARGEST_DIAMETER)]
Integer = Annotated[int, BeforeValidator(_check_number)]
Vector = tuple[Number, Number, Number]
Rows = Annotated[Any, PlainValidator(_as_rows), PlainSerializer(lambda array: array)]
RowsOfFour = Annotated[Any, PlainValidator(lambda value: _as_rows(value, 4)), PlainSerializer(lambda array: array)]
Direction = Annotated[Vector, AfterValidator(_check_not_zero)]
Quaternion = Annotated[tuple[Number, Number, Number, Number], AfterValidator(_check_not_zero)]
NotNegative = Annotated[Number, Field(ge=0)]
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]


def _tables_in(annotation: Any) -> Iterator[type["Table"]]:
    """Yield every table class that a type annotation mentions, at any depth."""
    if isinstance(annotation, type) and issubclass(annotation, Table):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _tables_in(argument)


def _locate(root: type["Table"], location: tuple[int | str, ...]) -> tuple[str, list[str]]:
    """Return a pydantic error's location as a key such as `walls[0].normal`, and the keys that its table allows."""
    tables, path, keys = [root], "", []
    for part in location:
        kinds = [table for table in tables if getattr(table.model_fields.get("type"), "default", 0) == part]
        if kinds and len(tables) > 1:
            tables = kinds
            continue
        if isinstance(part, str) and not tables and not path.endswith("materials"):
            break  # The rest is pydantic's name for one member of a union, which users never write.
        path += f"[{part}]" if isinstance(part, int) else f".{part}"
        keys = [key for table in tables for key in table.model_fields]
        if part in keys and not path.endswith(f"assemblies.{part}"):
            tables = [sub for table in tables for sub in _tables_in(table.model_fields[str(part)].annotation)]
    return path.lstrip("."), keys


def suggestion(word: str, choices: list[str]) -> str:
    """Return the remedy for an unknown name: the closest of `choices` if one is close, and otherwise all of them."""
    if close := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"did you mean '{close[0]}'?"
    return f"choose from {', '.join(choices)}" if choices else "none is defined"


def explain_failure(root: type["Table"], failure: ValidationError) -> str:
    """Return a message about one of the errors in a failed validation of the table class `root`.

    An unknown key is reported in preference to other errors, since it often causes them.
    """
    error = min(failure.errors(), key=lambda each: each["type"] != "extra_forbidden")
    (path, keys), kind, context = _locate(root, error["loc"]), error["type"], error.get("ctx", {})
    given = repr(error["input"])[:60]
    if kind == "extra_forbidden":
        problem = f"unknown key; {suggestion(str(error['loc'][-1]), keys)}"
    elif kind == "missing":
        problem = "is missing; add it"
    elif kind == "union_tag_not_found":
        problem = "needs a type; add one, such as " + ('type = "box"' if "shape" in path else 'type = "plane"')
    elif kind == "union_tag_invalid":
        problem = f"type '{context['tag']}' is unknown; choose from {context['expected_tags']}"
    elif kind == "string_pattern_mismatch":
        problem = f"{given} has a control character; remove it"
    elif kind == "value_error":
        problem = str(context["error"])
    elif isinstance(error["input"], float) and not np.isfinite(error["input"]):
        problem = f"must be a finite number, not {given}"
    else:
        problem = f"{error['msg'].replace('Input should', 'must')}, not {given}"
    return f"{path}: {problem}" if path else problem


class _ExplainingMetaclass(ModelMetaclass):
    """Turns a failed validation into an InputError when a table's class is called from Python.

    Pydantic builds nested tables without calling their classes, so their errors keep their full location.
    """

    def __call__(cls, *arguments: Any, **values: Any) -> Any:
        try:
            return super().__call__(*arguments, **values)
        except ValidationError as failure:
            root: Any = cls
            raise InputError(f"{cls.__name__}: {explain_failure(root, failure)}") from None


class Table(pydantic.BaseModel, metaclass=_ExplainingMetaclass):
    """The base class of every table in a scene. It refuses unknown keys, and raises InputError for a bad value."""

    model_config = pydantic.ConfigDict(extra="forbid", defer_build=True)

"""The base of every scene table: strict keys, finite numbers, and errors that name the key and the remedy."""

import difflib
import math
import typing
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
)
from pydantic._internal._model_construction import ModelMetaclass

from hpcgran.errors import InputError

LARGEST = 1e9
"""No length, speed or time in a scene is larger. Squares then stay far inside float32's range."""

SMALLEST_DIAMETER, LARGEST_DIAMETER = 1e-7, 1e4


def _number(value: Any) -> Any:
    if isinstance(value, bool | str):
        raise ValueError("must be a number, written without quotes")
    return value


def _rows(value: Any, width: int = 3) -> Any:
    try:
        array = np.array(value)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "iuf" or array.ndim != 2 or array.shape[1] != width:
        words, example = {3: ("three", "[[0, 0, 0.5], [0, 0, 0.6]]"), 4: ("four", "[[1, 0, 0, 0.5]]")}[width]
        raise ValueError(f"must be rows of {words} numbers, such as {example}")
    if (bad := ~(np.abs(array) <= LARGEST).all(axis=1)).any():
        row = int(bad.argmax())
        raise ValueError(f"row {row} is {array[row].tolist()}; use finite numbers no larger than {LARGEST:g}")
    return array.astype(np.float64)


def _has_direction(value: tuple[float, ...]) -> tuple[float, ...]:
    if math.hypot(*value) < 1e-100:
        example = "a direction, such as [0, 0, 1]" if len(value) == 3 else "a quaternion, such as [1, 0, 0, 0]"
        raise ValueError(f"is zero; give {example}")
    return value


def unit(vector: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(value / math.hypot(*vector) for value in vector)


Number = Annotated[float, BeforeValidator(_number), Field(ge=-LARGEST, le=LARGEST, allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
Diameter = Annotated[Positive, Field(ge=SMALLEST_DIAMETER, le=LARGEST_DIAMETER)]
Whole = Annotated[int, BeforeValidator(_number)]
Vector = tuple[Number, Number, Number]
Rows = Annotated[Any, PlainValidator(_rows), PlainSerializer(lambda array: array)]
RowsOfFour = Annotated[Any, PlainValidator(lambda value: _rows(value, 4)), PlainSerializer(lambda array: array)]
Direction = Annotated[Vector, AfterValidator(_has_direction)]
Quaternion = Annotated[tuple[Number, Number, Number, Number], AfterValidator(_has_direction)]
NotNegative = Annotated[Number, Field(ge=0)]
Name = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f]*$")]


def _tables(annotation: Any) -> Iterator[type["Table"]]:
    if isinstance(annotation, type) and issubclass(annotation, Table):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _tables(argument)


def _locate(root: type["Table"], location: tuple[int | str, ...]) -> tuple[str, list[str]]:
    """A place as users write it, and the keys that are allowed there."""
    tables, path, keys = [root], "", []
    for part in location:
        kinds = [table for table in tables if getattr(table.model_fields.get("type"), "default", 0) == part]
        if kinds and len(tables) > 1:
            tables = kinds
            continue
        if isinstance(part, str) and not tables and not path.endswith("materials"):
            break  # pydantic's name for one of a value's several types
        path += f"[{part}]" if isinstance(part, int) else f".{part}"
        keys = [key for table in tables for key in table.model_fields]
        if part in keys and not path.endswith(f"assemblies.{part}"):
            tables = [sub for table in tables for sub in _tables(table.model_fields[str(part)].annotation)]
    return path.lstrip("."), keys


def suggestion(word: str, choices: list[str]) -> str:
    if close := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"did you mean '{close[0]}'?"
    return f"choose from {', '.join(choices)}" if choices else "none is defined"


def explain(root: type["Table"], failure: ValidationError) -> str:
    """One problem of a failed validation. An unknown key goes first, since it often causes the others."""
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


class _Checked(ModelMetaclass):
    """Calling a table's class explains what is wrong. Nested tables are built without a call, and keep their place."""

    def __call__(cls, *arguments: Any, **values: Any) -> Any:
        try:
            return super().__call__(*arguments, **values)
        except ValidationError as failure:
            root: Any = cls
            raise InputError(f"{cls.__name__}: {explain(root, failure)}") from None


class Table(BaseModel, metaclass=_Checked):
    model_config = ConfigDict(extra="forbid", defer_build=True)

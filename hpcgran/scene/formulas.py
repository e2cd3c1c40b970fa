"""Formulas of time. They are read as arithmetic, and never run as code."""

import ast
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

Formula = Callable[[Any], Any]

_FUNCTIONS: dict[str, Any] = {name: getattr(np, name) for name in "sin cos tan tanh exp log sqrt abs floor".split()}  # noqa: SIM905
_FUNCTIONS |= {"min": np.minimum, "max": np.maximum}
_OPERATORS: dict[type, Any] = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
_OPERATORS |= {ast.Pow: np.power, ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive}


def _applied(function: Any, operands: list[ast.expr]) -> Formula:
    parts = [_read(each) for each in operands]
    return lambda t: function(*(part(t) for part in parts))


def _read(node: ast.expr) -> Formula:
    match node:
        case ast.Constant(value=int() | float() as number):
            constant = float(number)
            return lambda t: constant
        case ast.Name(id="t"):
            return lambda t: t
        case ast.Name(id="pi"):
            return lambda t: math.pi
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _applied(_OPERATORS[type(operator)], [left, right])
        case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
            return _applied(_OPERATORS[type(operator)], [operand])
        case ast.Call(ast.Name(id=name), operands, []) if name in _FUNCTIONS and len(operands) == _FUNCTIONS[name].nin:
            return _applied(_FUNCTIONS[name], operands)
    raise ValueError(f"cannot use '{ast.unparse(node)}'; use t, pi, numbers, + - * / ^ %, and {', '.join(_FUNCTIONS)}")


@functools.lru_cache(1000)
def formula(text: str) -> Formula:
    """A function of a time, or of an array of times. Raises ValueError."""
    try:
        return _read(ast.parse(text.strip().lower().replace("^", "**"), mode="eval").body)
    except (SyntaxError, RecursionError, OverflowError):
        raise ValueError(f"'{text}' is not a formula; write it like \"0.01 * sin(2 * pi * 5 * t)\"") from None

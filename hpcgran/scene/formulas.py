"""Formulas of time, such as "0.01 * sin(30 * t)". They are parsed as arithmetic, and never run as Python code."""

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


def _compile_call(function: Any, operands: list[ast.expr]) -> Formula:
    parts = [_compile(each) for each in operands]
    return lambda t: function(*(part(t) for part in parts))


def _compile(node: ast.expr) -> Formula:
    """Return the function of time that a syntax tree stands for. Raise ValueError if it is not plain arithmetic."""
    match node:
        case ast.Constant(value=int() | float() as number):
            constant = float(number)
            return lambda t: constant
        case ast.Name(id="t"):
            return lambda t: t
        case ast.Name(id="pi"):
            return lambda t: math.pi
        case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
            return _compile_call(_OPERATORS[type(operator)], [left, right])
        case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
            return _compile_call(_OPERATORS[type(operator)], [operand])
        case ast.Call(ast.Name(id=name), operands, []) if name in _FUNCTIONS and len(operands) == _FUNCTIONS[name].nin:
            return _compile_call(_FUNCTIONS[name], operands)
    raise ValueError(f"cannot use '{ast.unparse(node)}'; use t, pi, numbers, + - * / ^ %, and {', '.join(_FUNCTIONS)}")


@functools.lru_cache(1000)
def formula(text: str) -> Formula:
    """Parse a formula of t, and return it as a function of one time or of an array of times, in s.

    Raise ValueError if the text is not such a formula.
    """
    try:
        return _compile(ast.parse(text.strip().lower().replace("^", "**"), mode="eval").body)
    except (SyntaxError, RecursionError, OverflowError):
        raise ValueError(f"'{text}' is not a formula; write it like \"0.01 * sin(2 * pi * 5 * t)\"") from None

"""Writes reference.md from the scene's classes and their docstrings."""

import ast
import inspect
import itertools
import json
import typing
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from hpcgran import scene

PAGE = Path(__file__).with_name("reference.md")
HEAD = """# Scene reference

Every table and key, with the class that stands for it in Python. `make reference` writes this page from those classes.
[Scenes](scenes.md) explains how they fit together.
"""
ORDER = """Run Material Pair Collisions Fluid Domain Periodic Output Solver Plane Revolved Hole Mesh Motion Grains Sizes
Inlet Outlet Body Force Joint Motor Elastic Spring Assembly Placement Sphere Box Capsule Cylinder Cone Ellipsoid Hull
Polyhedron Clump Compound"""


def _meanings(table: type) -> dict[str, str]:
    """The docstring that follows each field."""
    found: dict[str, str] = {}
    for base in reversed([each for each in table.__mro__ if each.__module__.startswith("hpcgran")]):
        for field, after in itertools.pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[field.target.id] = " ".join(after.value.value.split())
    return found


def _choices(annotation: Any) -> list[str]:
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return (
        [choice for each in typing.get_args(annotation) for choice in _choices(each)]
        if type(None) in typing.get_args(annotation)
        else []
    )


def _row(key: str, field: FieldInfo, meaning: str) -> str:
    default = (
        "required"
        if field.is_required()
        else ""
        if field.default_factory or field.default is None
        else f"`{json.dumps(field.default)}`"
    )
    choices = ", ".join(f"`{each}`" for each in _choices(field.annotation))
    return f"| `{key}` | {default} | {meaning}{f' One of {choices}.' * bool(choices)} |"


def _section(table: Any) -> str:
    meanings, title = _meanings(table), inspect.cleandoc(table.__doc__)
    rows = [
        _row(key, field, meanings[key])
        for key, field in table.model_fields.items()
        if key != "type" or field.is_required()
    ]
    return "\n".join([f"## {table.__name__}", "", title, "", "| Key | Default | Meaning |", "|---|---|---|", *rows, ""])


def text() -> str:
    return "\n".join([HEAD, *(_section(getattr(scene, name)) for name in ORDER.split())])


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")

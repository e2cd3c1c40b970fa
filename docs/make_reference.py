"""Generate reference.md from the scene's classes and their docstrings."""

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

This page lists every table and key of a scene file. Each heading is the Python class that stands for the table, and
takes the same keys as arguments. [Scenes](scenes.md) explains how the tables fit together.

Units are SI, angles are in radians, and z is up. A quaternion is written (w, x, y, z), and need not be normalised.
Paths are relative to the scene file. Where the Default column is empty, the key's text says what happens without it.

`make reference` generates this page from the docstrings of the classes.
"""
ORDER = """Run Material Pair Collisions Fluid Domain Periodic Output Solver Plane Revolved Hole Mesh Motion Grains Sizes
Inlet Outlet Body Force Joint Motor Elastic Spring Assembly Placement Sphere Box Capsule Cylinder Cone Ellipsoid Hull
Polyhedron Clump Compound"""


def _meanings(table: type) -> dict[str, str]:
    """Return the docstring that follows each field of a table, by the field's name. Inherited fields are included."""
    found: dict[str, str] = {}
    for base in reversed([each for each in table.__mro__ if each.__module__.startswith("hpcgran")]):
        for field, after in itertools.pairwise(ast.parse(inspect.getsource(base)).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                found[field.target.id] = " ".join(after.value.value.split())
    return found


def _choices(annotation: Any) -> list[str]:
    """Return the values that a key may take if its type is a `Literal` or an optional one, and otherwise none."""
    members = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return list(members)
    return [choice for each in members for choice in _choices(each)] if type(None) in members else []


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    return "" if field.default_factory or field.default is None else f"`{json.dumps(field.default)}`"


def _row(key: str, field: FieldInfo, meaning: str) -> str:
    choices = [f"`{each}`" for each in _choices(field.annotation)]
    if not all(choice in meaning for choice in choices):
        meaning += f" The choices are {', '.join(choices)}."
    return f"| `{key}` | {_default(field)} | {meaning} |"


def _section(table: Any) -> str:
    meanings, title = _meanings(table), inspect.cleandoc(table.__doc__)
    fields = {key: field for key, field in table.model_fields.items() if key != "type" or field.is_required()}
    rows = [_row(key, field, meanings[key]) for key, field in fields.items()]
    return "\n".join([f"## {table.__name__}", "", title, "", "| Key | Default | Meaning |", "|---|---|---|", *rows, ""])


def text() -> str:
    """Return the whole page as Markdown."""
    return "\n".join([HEAD, *(_section(getattr(scene, name)) for name in ORDER.split())])


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")

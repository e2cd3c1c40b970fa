"""A scene as plain data: changing it by key, and making it fit for TOML."""

import re
import tomllib
from pathlib import Path
from typing import Any

from hpcgran.errors import InputError

from .laws import FUNCTION


def assign(data: dict[str, Any], setting: str) -> None:
    """Apply one `key.path=value`, where the value is TOML or a bare word."""
    key, equals, text = setting.partition("=")
    parts = re.findall(r"[^.\[\]]+", key.strip())
    if not equals or not parts:
        raise InputError(f"--set {setting}: write key=value, such as --set run.duration=5")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        value = text.strip()
    table: Any = data
    for depth, part in enumerate(parts, 1):
        place: Any = part
        if isinstance(table, list):
            names = [row.get("name") if isinstance(row, dict) else None for row in table]
            place = names.index(part) if part in names else int(part) if part.isdecimal() else len(table)
            if place >= len(table):
                raise InputError(f"--set {setting}: there is no '{part}'; use a name, or a number below {len(table)}")
        elif not isinstance(table, dict):
            raise InputError(f"--set {setting}: '{parts[depth - 2]}' is a value, not a table")
        if depth == len(parts):
            table[place] = value
        else:
            table = table[place] if isinstance(table, list) else table.setdefault(place, {})


def plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if callable(value):
        return FUNCTION
    return str(value) if isinstance(value, Path) else value.tolist() if hasattr(value, "shape") else value

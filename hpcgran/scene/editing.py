"""Operations on a scene as nested dictionaries and lists: changing one key, and preparing it for TOML."""

import re
import tomllib
from pathlib import Path
from typing import Any

from hpcgran.errors import InputError

from .laws import FUNCTION_PLACEHOLDER


def apply_setting(data: dict[str, Any], setting: str) -> None:
    """Apply one setting of the form `key.path=value` to `data`, in place.

    The value is TOML or a bare word. An item of a list is chosen by its name or its index. Raise InputError if the
    setting is malformed or its path leads nowhere.
    """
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
        index: Any = part
        if isinstance(table, list):
            names = [row.get("name") if isinstance(row, dict) else None for row in table]
            index = names.index(part) if part in names else int(part) if part.isdecimal() else len(table)
            if index >= len(table):
                raise InputError(f"--set {setting}: there is no '{part}'; use a name, or a number below {len(table)}")
        elif not isinstance(table, dict):
            raise InputError(f"--set {setting}: '{parts[depth - 2]}' is a value, not a table")
        if depth == len(parts):
            table[index] = value
        else:
            table = table[index] if isinstance(table, list) else table.setdefault(index, {})


def to_toml_data(value: Any) -> Any:
    """Return a copy of nested data that holds only what TOML can store.

    Tuples and arrays become lists, paths become strings, and a Python function becomes `FUNCTION_PLACEHOLDER`.
    """
    if isinstance(value, dict):
        return {key: to_toml_data(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [to_toml_data(each) for each in value]
    if callable(value):
        return FUNCTION_PLACEHOLDER
    return str(value) if isinstance(value, Path) else value.tolist() if hasattr(value, "shape") else value

"""A whole scene: reading it, changing it by key, and writing it back."""

import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PrivateAttr, ValidationError, model_validator

from hpcgran.errors import InputError

from .parts import Grains, Material, Outlet, Plane, Wall
from .settings import Domain, Output, Run, Solver
from .table import Name, Table, explain, suggestion

MOST_TABLES = 1000
"""Of materials, of walls and of outlets."""


def examples() -> dict[str, Path]:
    """The shipped scenes, by name."""
    return {path.stem: path for path in sorted((Path(__file__).parents[1] / "examples").glob("*.toml"))}


def _assign(data: dict[str, Any], setting: str) -> None:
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


def _identity(scene: "Scene") -> dict[str, Any]:
    data = tomllib.loads(scene.to_toml())
    densities = [(name, material.density) for name, material in scene.materials.items()]
    fixed = {"domain.periodic": scene.domain.periodic, "solver.precision": scene.solver.precision}
    return {key: data[key] for key in ("walls", "grains", "outlets")} | fixed | {"a material's density": densities}


class Scene(Table):
    """Everything that decides a run. Units are SI, and z is up."""

    run: Run
    solver: Solver = Field(default_factory=Solver)
    domain: Domain = Field(default_factory=Domain)
    output: Output = Field(default_factory=Output)
    materials: Annotated[dict[Name, Material], Field(max_length=MOST_TABLES)]
    walls: Annotated[list[Wall], Field(max_length=MOST_TABLES)] = Field(default_factory=list)
    grains: list[Grains] = Field(default_factory=list)
    outlets: Annotated[list[Outlet], Field(max_length=MOST_TABLES)] = Field(default_factory=list)

    _source: str = PrivateAttr("scene")

    @property
    def wall_names(self) -> list[str]:
        return [wall.name or f"wall{k}" for k, wall in enumerate(self.walls)]

    @property
    def outlet_names(self) -> list[str]:
        return [outlet.name or f"outlet{k}" for k, outlet in enumerate(self.outlets)]

    def refusal(self, key: str, problem: str) -> InputError:
        """An error that names this scene's file and one of its keys."""
        return InputError(f"{self._source}: {key}: {problem}")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.grains:
            raise ValueError("grains: there is nothing to simulate; add a [[grains]] table")
        for key in ("walls", "grains"):
            for k, part in enumerate(getattr(self, key)):
                if part.material not in self.materials:
                    hint = suggestion(part.material, list(self.materials))
                    raise ValueError(f"{key}[{k}].material: '{part.material}' is not in [materials]; {hint}")
        for key, names in (("walls", self.wall_names), ("outlets", self.outlet_names)):
            for k, name in enumerate(names):
                if name in names[:k]:
                    raise ValueError(f"{key}[{k}].name: '{name}' is used twice; rename one")
        for k, grains in enumerate(self.grains):
            if grains.fill is not None and grains.fill not in self.wall_names:
                hint = suggestion(grains.fill, self.wall_names)
                raise ValueError(f"grains[{k}].fill: no wall is named '{grains.fill}'; {hint}")
        for k, wall in enumerate(self.walls):
            for axis, span in enumerate(self.domain.periodic.spans):
                if span and isinstance(wall, Plane) and wall.normal[axis]:
                    remedy = "to make a slope, keep the plane level and tilt run.gravity"
                    raise ValueError(f"walls[{k}].normal: the plane crosses periodic {'xyz'[axis]}; {remedy}")
        return self

    @classmethod
    def _from_data(cls, data: dict[str, Any], source: str, settings: Iterable[str]) -> Self:
        for setting in settings:
            _assign(data, setting)
        try:
            scene = cls.model_validate(data)
        except ValidationError as failure:
            raise InputError(f"{source}: {explain(cls, failure)}") from None
        scene._source = source
        return scene

    @classmethod
    def load(cls, source: str | os.PathLike[str], settings: Iterable[str] = ()) -> Self:
        """Read a TOML file or a shipped scene. Each of `settings` is a change such as "run.duration=5"."""
        path = Path(source)
        if not path.is_file():
            path = examples().get(str(source), path)
        try:
            data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except OSError as error:
            shipped = ", ".join(examples())
            raise InputError(f"{source}: {error.strerror}; give a TOML file, or one of {shipped}") from None
        except UnicodeDecodeError:
            raise InputError(f"{source}: not UTF-8 text; save it as UTF-8") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(f"{source}: not valid TOML: {error}; correct that line") from None
        scene = cls._from_data(data, str(source), settings)
        for grains in scene.grains:
            if grains.file is not None:
                grains.file = path.parent.absolute() / grains.file
        return scene

    def changed(self, *settings: str) -> Self:
        """A checked copy, with changes such as "run.duration=5"."""
        return self._from_data(self.model_dump(exclude_none=True, warnings=False), self._source, settings)

    def continued(self, *settings: str) -> Self:
        """As `changed`, for a run that has begun. What its bodies, walls and log are made of must stay."""
        new = self.changed(*settings)
        before, after = _identity(self), _identity(new)
        for key in before:
            if before[key] != after[key]:
                allowed = "run, output, solver, domain.ranks and each material's friction"
                raise InputError(f"--set: {key} cannot change once a run has begun; only {allowed} can")
        return new

    def to_toml(self) -> str:
        import tomli_w

        data = self.model_dump(exclude_none=True)
        for grains in data["grains"]:
            for key, value in grains.items():
                grains[key] = str(value) if key == "file" else value.tolist() if hasattr(value, "shape") else value
        return tomli_w.dumps(data)

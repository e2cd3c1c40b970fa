"""A whole scene: reading it, changing it by key, and writing it back."""

import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PrivateAttr, ValidationError, model_validator

from hpcgran.errors import InputError

from .grains import Grains
from .materials import Fluid, Material
from .openings import Inlet, Outlet
from .settings import Domain, Output, Run, Solver
from .table import Name, Table, explain, suggestion
from .walls import Motion, Plane, Revolved, Wall

MOST_TABLES = 1000
"""Of materials, of walls, of inlets and of outlets."""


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


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return str(value) if isinstance(value, Path) else value.tolist() if hasattr(value, "shape") else value


def _identity(scene: "Scene") -> dict[str, Any]:
    data = tomllib.loads(scene.to_toml())
    densities = [(name, material.density) for name, material in scene.materials.items()]
    fixed = {"domain.periodic": scene.domain.periodic, "solver.precision": scene.solver.precision}
    for outlet, table in zip(scene.outlets, data["outlets"], strict=True):
        table.update(rate=outlet.metered, batch=None, passes=None)
    for inlet, table in zip(scene.inlets, data["inlets"], strict=True):
        table.update(rate=bool(inlet.rate), count=None)
    parts = {key: data[key] for key in ("walls", "grains", "inlets", "outlets")}
    return parts | fixed | {"a material's density": densities}


class Scene(Table):
    """Everything that decides a run. Units are SI, and z is up."""

    run: Run
    solver: Solver = Field(default_factory=Solver)
    domain: Domain = Field(default_factory=Domain)
    output: Output = Field(default_factory=Output)
    fluid: Fluid = Field(default_factory=Fluid)
    materials: Annotated[dict[Name, Material], Field(max_length=MOST_TABLES)]
    walls: Annotated[list[Wall], Field(max_length=MOST_TABLES)] = Field(default_factory=list)
    grains: list[Grains] = Field(default_factory=list)
    inlets: Annotated[list[Inlet], Field(max_length=MOST_TABLES)] = Field(default_factory=list)
    outlets: Annotated[list[Outlet], Field(max_length=MOST_TABLES)] = Field(default_factory=list)

    _source: str = PrivateAttr("scene")

    @property
    def wall_names(self) -> list[str]:
        return [wall.name or f"wall{k}" for k, wall in enumerate(self.walls)]

    @property
    def outlet_names(self) -> list[str]:
        return [outlet.name or f"outlet{k}" for k, outlet in enumerate(self.outlets)]

    @property
    def inlet_names(self) -> list[str]:
        return [inlet.name or f"inlet{k}" for k, inlet in enumerate(self.inlets)]

    @property
    def gates(self) -> list[Wall]:
        """A wall for each metered outlet. They are of the first wall's material, or else of the first material."""
        material, gates = self.walls[0].material if self.walls else next(iter(self.materials)), list[Wall]()
        for name, outlet in zip(self.outlet_names, self.outlets, strict=True):
            if outlet.metered and outlet.radius:
                profile = [(0.0, outlet.level), (outlet.radius, outlet.level)]
                gates.append(Revolved(name=name, profile=profile, centre=outlet.centre, material=material))
            elif outlet.metered:
                gates.append(
                    Plane(name=name, point=(0, 0, outlet.level), normal=(0, 0, outlet.inward), material=material)
                )
        return gates

    def with_files(self) -> dict[str, Any]:
        """The tables that name a file, by a name that is fit for a copy of it."""
        motions = {f"motion-{k}": wall.motion for k, wall in enumerate(self.walls)}
        tables: dict[str, Grains | Motion | None] = {f"grains-{k}": grains for k, grains in enumerate(self.grains)}
        return {name: table for name, table in (tables | motions).items() if table and table.file}

    def refusal(self, key: str, problem: str) -> InputError:
        """An error that names this scene's file and one of its keys."""
        return InputError(f"{self._source}: {key}: {problem}")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.grains and not any(inlet.rate for inlet in self.inlets):
            raise ValueError("grains: there is nothing to simulate; add a [[grains]] table, or an inlet with a rate")
        for key in ("walls", "grains", "inlets"):
            for k, part in enumerate(getattr(self, key)):
                if part.material and part.material not in self.materials:
                    hint = suggestion(part.material, list(self.materials))
                    raise ValueError(f"{key}[{k}].material: '{part.material}' is not in [materials]; {hint}")
        for key, names in (("walls", self.wall_names), ("inlets", self.inlet_names), ("outlets", self.outlet_names)):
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

    @model_validator(mode="after")
    def _connected(self) -> Self:
        for k, outlet in enumerate(self.outlets):
            for name in set(outlet.return_to or ()) - set(self.inlet_names):
                raise ValueError(
                    f"outlets[{k}].return_to: no inlet is named '{name}'; {suggestion(name, self.inlet_names)}"
                )
        fed = {name for outlet in self.outlets for name in outlet.return_to or ()}
        for k, (name, inlet) in enumerate(zip(self.inlet_names, self.inlets, strict=True)):
            if not inlet.rate and name not in fed:
                raise ValueError(
                    f"inlets[{k}]: nothing comes in here; give it a rate, or name it in an outlet's return_to"
                )
        if self.output.every_discharged and not self.outlets:
            raise ValueError("output.every_discharged: there is no outlet; add one, or remove the key")
        for k, wall in enumerate(self.walls):
            if wall.motion and wall.motion.angle and any(self.domain.periodic.spans):
                across = [axis for axis, span in enumerate(self.domain.periodic.spans) if span]
                if len(across) > 1 or any(value for axis, value in enumerate(wall.motion.axis) if axis not in across):
                    raise ValueError(
                        f"walls[{k}].motion.axis: the wall would turn across a periodic axis; turn it about that one"
                    )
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
        for table in scene.with_files().values():
            table.file = path.parent.absolute() / table.file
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
                allowed = "run, output, solver, fluid, domain.ranks, friction, and the rates and counts of openings"
                raise InputError(f"--set: {key} cannot change once a run has begun; only {allowed} can")
        return new

    def moves_like(self, other: Self) -> bool:
        """Whether a run that has begun goes on in the same way under both."""
        ignored: Any = {"run": {"duration"}, "output": True, "grains": True}
        return self.model_dump(exclude=ignored) == other.model_dump(exclude=ignored)

    def to_toml(self) -> str:
        import tomli_w

        return tomli_w.dumps(_plain(self.model_dump(exclude_none=True)))

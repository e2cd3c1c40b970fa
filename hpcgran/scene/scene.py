"""The whole scene: reading it from TOML, checking it, changing it by key, and writing it back."""

import os
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

import tomli_w
from pydantic import Field, PrivateAttr, ValidationError, model_validator

from hpcgran.errors import InputError

from .assemblies import Assembly, Instance, Placement, check_parts, instantiate
from .bodies import Body, Force
from .editing import apply_setting, to_toml_data
from .grains import Grains
from .joints import Joint, Spring
from .materials import Collisions, Fluid, Material, Pair
from .openings import Inlet, Outlet
from .settings import Domain, Output, Run, Solver
from .shapes import parts_of
from .table import Name, Table, explain_failure, suggestion
from .walls import Plane, Revolved, Wall

MAX_TABLES = 1000
"""The limit on the number of materials, of walls, of inlets and of outlets."""

MAX_GROUPS = 62
"""The limit on the number of groups that `collisions.ignore` names."""


def examples() -> dict[str, Path]:
    """Return the paths of the shipped scenes, by name."""
    return {path.stem: path for path in sorted((Path(__file__).parents[1] / "examples").glob("*.toml"))}


def _read_toml(path: Path, source: str, remedy: str) -> dict[str, Any]:
    """Return the contents of a TOML file. An error starts with `source`, and offers `remedy` if it cannot be opened."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{source}: {error.strerror}; {remedy}") from None
    except UnicodeDecodeError:
        raise InputError(f"{source}: not UTF-8 text; save it as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{source}: not valid TOML: {error}; correct that line") from None


def _relative_to(folder: Path, value: Any) -> Any:
    """Return a copy of nested TOML data in which the path of every `file` key is taken relative to `folder`."""
    if isinstance(value, dict):
        return {
            key: str(folder / each) if key == "file" and isinstance(each, str) else _relative_to(folder, each)
            for key, each in value.items()
        }
    return [_relative_to(folder, each) for each in value] if isinstance(value, list) else value


def _unchangeable_parts(scene: "Scene") -> dict[str, Any]:
    """Return the parts of a scene that cannot change once its run has begun, by the name that an error gives them.

    Values that may change, such as rates and the laws of motors, are blanked or reduced to whether they are present.
    """
    data = tomllib.loads(scene.to_toml())
    densities = [(name, material.density) for name, material in scene.materials.items()]
    fixed = {"domain.periodic": scene.domain.periodic, "solver.precision": scene.solver.precision}
    for outlet, table in zip(scene.outlets, data["outlets"], strict=True):
        table.update(rate=outlet.metered, batch=None, passes=None)
    for inlet, table in zip(scene.inlets, data["inlets"], strict=True):
        table.update(rate=bool(inlet.rate), count=None)
    for source in (data, *data["assemblies"].values()):
        for table in source["joints"]:
            table.update(motor="motor" in table, friction="friction" in table)
        for table in source["forces"]:
            table.update(force=None, torque=None)
    keys = "walls", "grains", "inlets", "outlets", "collisions", "placements", "assemblies", *Assembly.model_fields
    parts = {key: data[key] for key in keys}
    return parts | fixed | {"a material's density": densities}


class Scene(Table):
    """Everything that decides a run. Each field is a table, or a list of tables, of a scene file.

    Units are SI, and z is up. Build a scene from keyword arguments, or read one with `Scene.load`.
    """

    run: Run
    solver: Solver = Field(default_factory=Solver)
    domain: Domain = Field(default_factory=Domain)
    output: Output = Field(default_factory=Output)
    fluid: Fluid = Field(default_factory=Fluid)
    materials: Annotated[dict[Name, Material], Field(max_length=MAX_TABLES)]
    pairs: list[Pair] = Field(default_factory=list)
    collisions: Collisions = Field(default_factory=Collisions)
    walls: Annotated[list[Wall], Field(max_length=MAX_TABLES)] = Field(default_factory=list)
    grains: list[Grains] = Field(default_factory=list)
    inlets: Annotated[list[Inlet], Field(max_length=MAX_TABLES)] = Field(default_factory=list)
    outlets: Annotated[list[Outlet], Field(max_length=MAX_TABLES)] = Field(default_factory=list)
    bodies: list[Body] = Field(default_factory=list)
    joints: list[Joint] = Field(default_factory=list)
    springs: list[Spring] = Field(default_factory=list)
    forces: list[Force] = Field(default_factory=list)
    assemblies: dict[Name, Assembly] = Field(default_factory=dict)
    placements: list[Placement] = Field(default_factory=list)

    _source: str = PrivateAttr("scene")

    @property
    def wall_names(self) -> list[str]:
        """The name of each wall, with the default for one that has none."""
        return [wall.name or f"wall{k}" for k, wall in enumerate(self.walls)]

    @property
    def outlet_names(self) -> list[str]:
        """The name of each outlet, with the default for one that has none."""
        return [outlet.name or f"outlet{k}" for k, outlet in enumerate(self.outlets)]

    @property
    def inlet_names(self) -> list[str]:
        """The name of each inlet, with the default for one that has none."""
        return [inlet.name or f"inlet{k}" for k, inlet in enumerate(self.inlets)]

    @property
    def gates(self) -> list[Wall]:
        """One wall for each metered outlet, on which the bed rests.

        Gates have the material of the first wall, or the scene's first material if there are no walls.
        """
        material, gates = self.walls[0].material if self.walls else next(iter(self.materials)), list[Wall]()
        for name, outlet in zip(self.outlet_names, self.outlets, strict=True):
            if outlet.metered and outlet.radius:
                profile = [(0.0, outlet.level), (outlet.radius, outlet.level)]
                gates.append(Revolved(name=name, profile=profile, centre=outlet.centre, material=material))
            elif outlet.metered:
                point, normal = (0, 0, outlet.level), (0, 0, outlet.inward)
                gates.append(Plane(name=name, point=point, normal=normal, material=material))
        return gates

    @property
    def has_grains(self) -> bool:
        """Whether the scene starts with grains, or has an inlet that makes new ones."""
        return bool(self.grains) or any(inlet.rate for inlet in self.inlets)

    @property
    def has_bodies(self) -> bool:
        """Whether the scene has named bodies, of its own or from placed assemblies."""
        return bool(self.bodies) or any(self.assemblies[each.assembly].bodies for each in self.placements)

    @property
    def groups(self) -> list[str]:
        """The sorted names of the collision groups that `collisions.ignore` mentions."""
        return sorted({name for pair in self.collisions.ignore for name in pair})

    def instances(self, *kinds: str) -> list[Instance]:
        """Return every instance of the given kinds, including those in each placed copy of an assembly.

        Each kind is "bodies", "joints", "springs" or "forces".
        """
        return [part for kind in kinds for part in instantiate(self, kind)]

    def solids(self) -> dict[str, Any]:
        """Return every table of walls, grains, inlets and named bodies, by its key, such as `walls[0]`."""
        lists = {key: getattr(self, key) for key in ("walls", "grains", "inlets", "bodies")}
        lists |= {f"assemblies.{name}.bodies": each.bodies for name, each in self.assemblies.items()}
        return {f"{key}[{k}]": table for key, tables in lists.items() for k, table in enumerate(tables)}

    def with_files(self) -> dict[str, Any]:
        """Return the tables that name a file. Each key, such as "wall-0", can serve to name a copy of the file."""
        solids = list(self.solids().values())
        kinds: dict[str, list[Any]] = {
            "grains": self.grains,
            "wall": self.walls,
            "motion": [getattr(table, "motion", None) for table in solids],
            "shape": [part for table in solids for part in parts_of(getattr(table, "shape", None))],
        }
        named = {f"{kind}-{k}": table for kind, tables in kinds.items() for k, table in enumerate(tables)}
        return {name: table for name, table in named.items() if getattr(table, "file", None)}

    def input_error(self, key: str, problem: str) -> InputError:
        """Return an InputError to raise, which names this scene's file, one of its keys and the problem."""
        return InputError(f"{self._source}: {key}: {problem}")

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        """Check that something moves, that names are distinct and defined, and that planes fit the periodic axes."""
        check_parts(self)
        if not self.has_grains and not self.has_bodies:
            remedy = "add [[grains]] or [[bodies]], or an inlet with a rate"
            raise ValueError(f"grains: there is nothing to simulate; {remedy}")
        used = [(f"{key}.material", table.material) for key, table in self.solids().items() if table.material]
        used += [(f"pairs[{k}].materials", name) for k, pair in enumerate(self.pairs) for name in pair.materials]
        for key, name in used:
            if name not in self.materials:
                raise ValueError(f"{key}: '{name}' is not in [materials]; {suggestion(name, list(self.materials))}")
        groups = sorted({table.group for table in self.solids().values()} - {None})
        if unknown := [name for name in self.groups if name not in groups]:
            raise ValueError(f"collisions.ignore: no group is named '{unknown[0]}'; {suggestion(unknown[0], groups)}")
        if len(self.groups) > MAX_GROUPS:
            raise ValueError(f"collisions.ignore: names more than {MAX_GROUPS} groups; merge some")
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
    def _check_circulation_and_motion(self) -> Self:
        """Check that inlets and outlets are connected, and that no wall rotates across a periodic axis."""
        for k, outlet in enumerate(self.outlets):
            for name in set(outlet.return_to or ()) - set(self.inlet_names):
                hint = suggestion(name, self.inlet_names)
                raise ValueError(f"outlets[{k}].return_to: no inlet is named '{name}'; {hint}")
        fed = {name for outlet in self.outlets for name in outlet.return_to or ()}
        for k, (name, inlet) in enumerate(zip(self.inlet_names, self.inlets, strict=True)):
            if not inlet.rate and name not in fed:
                remedy = "give it a rate, or name it in an outlet's return_to"
                raise ValueError(f"inlets[{k}]: nothing comes in here; {remedy}")
        if self.output.every_discharged and not self.outlets:
            raise ValueError("output.every_discharged: there is no outlet; add one, or remove the key")
        for k, wall in enumerate(self.walls):
            if wall.motion and wall.motion.angle and any(self.domain.periodic.spans):
                across = [axis for axis, span in enumerate(self.domain.periodic.spans) if span]
                if len(across) > 1 or any(value for axis, value in enumerate(wall.motion.axis) if axis not in across):
                    problem = "the wall would turn across a periodic axis; turn it about that one"
                    raise ValueError(f"walls[{k}].motion.axis: {problem}")
        return self

    @classmethod
    def _from_data(cls, data: dict[str, Any], source: str, settings: Iterable[str]) -> Self:
        for setting in settings:
            apply_setting(data, setting)
        try:
            scene = cls.model_validate(data)
        except ValidationError as failure:
            raise InputError(f"{source}: {explain_failure(cls, failure)}") from None
        scene._source = source
        return scene

    @classmethod
    def load(cls, source: str | os.PathLike[str], settings: Iterable[str] = ()) -> Self:
        """Read a scene from a TOML file, or by the name of a shipped scene. Raise InputError if it is not valid.

        Each of `settings` is a change to apply first, such as "run.duration=5".
        """
        path = Path(source)
        if not path.is_file():
            path = examples().get(str(source), path)
        data = _read_toml(path, str(source), f"give a TOML file, or one of {', '.join(examples())}")
        for name, table in data["assemblies"].items() if isinstance(data.get("assemblies"), dict) else ():
            if isinstance(table, dict) and isinstance(table.get("file"), str):
                part = path.parent / table.pop("file")
                where = f"{source}: assemblies.{name}.file: {part}"
                given = _read_toml(part, where, "paths are relative to the scene file")
                table |= _relative_to(part.parent.absolute(), given) | table
        scene = cls._from_data(data, str(source), settings)
        for table in scene.with_files().values():
            table.file = path.parent.absolute() / table.file
        return scene

    def changed(self, *settings: str) -> Self:
        """Return a validated copy of the scene, with changes such as "run.duration=5"."""
        return self._from_data(self.model_dump(exclude_none=True, warnings=False), self._source, settings)

    def continued(self, *settings: str) -> Self:
        """Return a copy of the scene with changes, such as "run.duration=5", for a run that has already begun.

        Raise InputError if a change would alter the run's bodies, its walls or the columns of its log.
        """
        new = self.changed(*settings)
        before, after = _unchangeable_parts(self), _unchangeable_parts(new)
        for key in before:
            if before[key] != after[key]:
                allowed = "run, output, solver, fluid, domain.ranks, contact laws, motors, forces, and rates and counts"
                raise InputError(f"--set: {key} cannot change once a run has begun; only {allowed} can")
        return new

    def moves_like(self, other: Self) -> bool:
        """Return whether a run that has begun would move in the same way under this scene and under `other`."""
        ignored: Any = {"run": {"duration"}, "output": True, "grains": True}
        return to_toml_data(self.model_dump(exclude=ignored)) == to_toml_data(other.model_dump(exclude=ignored))

    def to_toml(self) -> str:
        """Return the text of a scene file that describes this scene. A Python function is written as a placeholder."""
        return tomli_w.dumps(to_toml_data(self.model_dump(exclude_none=True)))

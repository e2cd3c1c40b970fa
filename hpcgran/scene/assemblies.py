"""Groups of bodies and joints that are described once and placed many times."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Protocol, Self

from pydantic import Field, model_validator

from .bodies import WORLD, Body, Force
from .joints import Joint, Spring
from .table import Integer, Name, Quaternion, Table, Vector, suggestion

MAX_BODIES = 200_000
"""The limit on named bodies, over all placements. Every rank holds all of them."""

MAX_LOGGED = 100
"""The number of named bodies, or of joints and springs, up to which all are logged by default."""

Copies = Annotated[Integer, Field(ge=1, le=MAX_BODIES)]


class Assembly(Table):
    """An `[assemblies.NAME]` table describes a group of bodies and joints once, for `[[placements]]` to copy.

    Its tables are written as in a scene, but have their own coordinates and their own names. In a scene file, the key
    `file` may name a TOML file that holds these tables.
    """

    bodies: list[Body] = Field(default_factory=list)
    """The assembly's bodies, with the keys of `[[bodies]]` except `motion`."""
    joints: list[Joint] = Field(default_factory=list)
    """The assembly's joints, with the keys of `[[joints]]`."""
    springs: list[Spring] = Field(default_factory=list)
    """The assembly's springs, with the keys of `[[springs]]`."""
    forces: list[Force] = Field(default_factory=list)
    """The assembly's applied forces, with the keys of `[[forces]]`."""


class Placement(Table):
    """A `[[placements]]` table puts one copy of an assembly, or a grid of copies, into the scene."""

    assembly: Name
    """The name of the assembly to copy, from `[assemblies]`."""
    name: Name | None = None
    """The prefix of the copied parts' names: `name.part`, or `name0.part`, `name1.part` and so on in a grid. By default
    it is the assembly's name.
    """
    position: Vector = (0.0, 0.0, 0.0)
    """The position of the assembly's origin in the scene, in m. In a grid it is that of the first copy."""
    orientation: Quaternion = (1.0, 0.0, 0.0, 0.0)
    """The quaternion that rotates each copy about its own origin."""
    copies: tuple[Copies, Copies, Copies] | None = None
    """The numbers of copies along x, y and z. They are numbered along z first, then y, then x. By default there is one
    copy.
    """
    spacing: Vector | None = None
    """The distances from one copy to the next along x, y and z, in m. It is required with `copies`."""

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        if bool(self.copies) != bool(self.spacing):
            raise ValueError("copies and spacing go together; give both")
        return self

    @property
    def count(self) -> int:
        """The number of copies that this placement makes."""
        return math.prod(self.copies or ())


class Instance(NamedTuple):
    """One body, joint, spring or force, as it occurs in the scene itself or in one copy of an assembly."""

    table: Any
    """The Body, Joint, Spring or Force. All copies of an assembly share it."""
    name: str
    """The full name, with the prefix."""
    key: str
    """The table's key as users write it, such as `assemblies.truck.bodies[2]`, for error messages."""
    prefix: str
    """The copy's name and a full stop, such as "truck3.". It is empty for the scene's own tables."""
    position: tuple[float, ...]
    """The position of the copy's origin in the scene, in m."""
    orientation: tuple[float, ...]
    """The quaternion (w, x, y, z) that rotates the copy about its origin."""

    def full_name(self, name: str) -> str:
        """Return the full name of a body or joint that this instance's table refers to as `name`."""
        return name if name == WORLD else self.prefix + name


class AssembledScene(Protocol):
    """A `Scene`, as this module sees it. Its lists of bodies, joints, springs and forces are looked up by name."""

    assemblies: dict[str, Assembly]
    placements: list[Placement]


def _instances_in(source: Assembly | AssembledScene, kind: str, where: str) -> list[Instance]:
    """Return the tables of one kind that a scene or an assembly itself holds. `where` is the prefix of their keys."""
    stem, tables = kind.removesuffix("s"), enumerate(getattr(source, kind))
    unplaced = "", (0.0, 0.0, 0.0), (1.0, 0.0, 0.0, 0.0)
    return [Instance(table, table.name or f"{stem}{k}", f"{where}{kind}[{k}]", *unplaced) for k, table in tables]


def instantiate(scene: AssembledScene, kind: str) -> Iterator[Instance]:
    """Yield every instance of one kind: first the scene's own, and then those of each placement.

    `kind` is "bodies", "joints", "springs" or "forces".
    """
    yield from _instances_in(scene, kind, "")
    for each in scene.placements:
        parts = _instances_in(scene.assemblies[each.assembly], kind, f"assemblies.{each.assembly}.")
        for number, steps in enumerate(itertools.product(*map(range, each.copies or (1, 1, 1)))):
            prefix = f"{each.name or each.assembly}{number if each.copies else ''}."
            offsets = zip(each.position, steps, each.spacing or (0, 0, 0), strict=True)
            origin = tuple(start + step * pitch for start, step, pitch in offsets)
            for part in parts:
                yield Instance(part.table, prefix + part.name, part.key, prefix, origin, each.orientation)


def logged_indices(parts: Sequence[Instance]) -> list[int]:
    """Return the indices of the parts that have columns in the log, among all bodies or all joints and springs."""
    few = len(parts) <= MAX_LOGGED
    return [k for k, part in enumerate(parts) if (few if part.table.log is None else part.table.log)]


def _by_name(parts: Iterator[Instance]) -> dict[str, Any]:
    """Return the parts' tables by their full names. Raise ValueError if a name is used twice."""
    tables: dict[str, Any] = {}
    for part in parts:
        if part.name in tables:
            raise ValueError(f"{part.key}.name: '{part.name}' is used twice; rename one")
        tables[part.name] = part.table
    return tables


def _look_up(part: Instance, key: str, name: str, known: Mapping[str, Any], what: str) -> Any:
    """Return the table that `part` refers to as `name` in its key `key`. Raise ValueError if `known` lacks it."""
    if (whole := part.full_name(name)) not in known:
        near = [each.removeprefix(part.prefix) for each in known if each.startswith(part.prefix)][:MAX_LOGGED]
        raise ValueError(f"{part.key}.{key}: no {what} is named '{name}'; {suggestion(name, near)}")
    return known[whole]


def check_parts(scene: AssembledScene) -> None:
    """Raise ValueError unless the bodies, joints, springs and forces are within the limits and fit together.

    Every name must be distinct, and every reference must be to a suitable part that exists.
    """
    for k, each in enumerate(scene.placements):
        if each.assembly not in scene.assemblies:
            hint = suggestion(each.assembly, list(scene.assemblies))
            raise ValueError(f"placements[{k}].assembly: '{each.assembly}' is not in [assemblies]; {hint}")
    for kind in ("bodies", "joints", "springs", "forces"):
        most = MAX_BODIES if kind == "bodies" else 3 * MAX_BODIES
        sizes = {name: max(len(getattr(assembly, kind)), 1) for name, assembly in scene.assemblies.items()}
        count = len(getattr(scene, kind)) + sum(each.count * sizes[each.assembly] for each in scene.placements)
        if count > most:
            raise ValueError(f"{kind}: {count:,} are past the limit of {most:,}; use [[grains]] for similar bodies")
    bodies = _by_name(instantiate(scene, "bodies")) | {WORLD: None}
    links = [*instantiate(scene, "joints"), *instantiate(scene, "springs")]
    joints = _by_name(itertools.chain(links, instantiate(scene, "forces")))
    for part in instantiate(scene, "bodies"):
        if part.prefix and part.table.motion:
            raise ValueError(f"{part.key}.motion: an assembly's body cannot have one; move it with a joint's motor")
    for part in instantiate(scene, "forces"):
        if not _look_up(part, "body", part.table.body, bodies, "body"):
            raise ValueError(f"{part.key}.body: nothing moves the world; name a body")
    for part in links:
        if part.table.bodies:
            ends = [_look_up(part, "bodies", name, bodies, "body") for name in part.table.bodies]
            if len(set(part.table.bodies)) == 1 or all(not end or end.fixed or end.motion for end in ends):
                raise ValueError(f"{part.key}.bodies: '{part.name}' needs two bodies, of which one is free to move")
        for name in getattr(part.table, "joints", None) or ():
            if not getattr(_look_up(part, "joints", name, joints, "joint"), "has_coordinate", False):
                raise ValueError(f"{part.key}.joints: '{name}' has no coordinate; name a revolute or prismatic joint")

"""Groups of bodies and joints that are described once and placed many times."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from .bodies import WORLD, Body, Force
from .joints import Joint, Spring
from .table import Name, Quaternion, Table, Vector, Whole, suggestion

MOST_BODIES = 200_000
"""Named ones, over all placements. Every rank holds them all."""

MOST_LOGGED = 100

Copies = Annotated[Whole, Field(ge=1, le=MOST_BODIES)]


class Assembly(Table):
    """`[assemblies.NAME]`: tables as in a scene, in coordinates and with names of their own.

    In a scene file, `file` may stand for them: a TOML file that holds those tables.
    """

    bodies: list[Body] = Field(default_factory=list)
    """As `[[bodies]]`, but with no `motion`."""
    joints: list[Joint] = Field(default_factory=list)
    """As `[[joints]]`."""
    springs: list[Spring] = Field(default_factory=list)
    """As `[[springs]]`."""
    forces: list[Force] = Field(default_factory=list)
    """As `[[forces]]`."""


class Placement(Table):
    """`[[placements]]`: a copy of an assembly, or a grid of them."""

    assembly: Name
    """One of `[assemblies]`."""
    name: Name | None = None
    """Its parts are then `name.part`, or `name0.part`, `name1.part` and so on in a grid. By default the assembly's."""
    position: Vector = (0.0, 0.0, 0.0)
    """Where the assembly's origin goes, in m."""
    orientation: Quaternion = (1.0, 0.0, 0.0, 0.0)
    """How it is turned about that origin."""
    copies: tuple[Copies, Copies, Copies] | None = None
    """How many along x, y and z. They are numbered along z first."""
    spacing: Vector | None = None
    """Between the copies, in m."""

    @model_validator(mode="after")
    def _grid(self) -> Self:
        if bool(self.copies) != bool(self.spacing):
            raise ValueError("copies and spacing go together; give both")
        return self

    @property
    def count(self) -> int:
        return math.prod(self.copies or ())


class Instance(NamedTuple):
    """One table, in one copy of its assembly or in the scene itself."""

    table: Any
    name: str
    key: str
    """Of the table, as users write it."""
    prefix: str
    position: tuple[float, ...]
    orientation: tuple[float, ...]

    def named(self, name: str) -> str:
        """The whole name of a part that the table refers to."""
        return name if name == WORLD else self.prefix + name


def _own(source: Any, kind: str, where: str) -> list[Instance]:
    stem = kind.removesuffix("s")
    return [
        Instance(table, table.name or f"{stem}{k}", f"{where}{kind}[{k}]", "", (0.0, 0.0, 0.0), (1.0, 0.0, 0.0, 0.0))
        for k, table in enumerate(getattr(source, kind))
    ]


def place(scene: Any, kind: str) -> Iterator[Instance]:
    """The scene's own "bodies", "joints", "springs" or "forces", then those of each placement."""
    yield from _own(scene, kind, "")
    for each in scene.placements:
        parts = _own(scene.assemblies[each.assembly], kind, f"assemblies.{each.assembly}.")
        for number, steps in enumerate(itertools.product(*map(range, each.copies or (1, 1, 1)))):
            prefix = f"{each.name or each.assembly}{number if each.copies else ''}."
            at = tuple(
                x + n * pitch for x, n, pitch in zip(each.position, steps, each.spacing or (0, 0, 0), strict=True)
            )
            yield from (
                Instance(part.table, prefix + part.name, part.key, prefix, at, each.orientation) for part in parts
            )


def logged(parts: Sequence[Instance]) -> list[int]:
    """The places of those bodies, or joints and springs, that have columns in the log."""
    few = len(parts) <= MOST_LOGGED
    return [k for k, part in enumerate(parts) if (few if part.table.log is None else part.table.log)]


def _by_name(parts: Iterator[Instance]) -> dict[str, Any]:
    tables: dict[str, Any] = {}
    for part in parts:
        if part.name in tables:
            raise ValueError(f"{part.key}.name: '{part.name}' is used twice; rename one")
        tables[part.name] = part.table
    return tables


def _look_up(part: Instance, key: str, name: str, known: Mapping[str, Any], what: str) -> Any:
    if (whole := part.named(name)) not in known:
        near = [each.removeprefix(part.prefix) for each in known if each.startswith(part.prefix)][:MOST_LOGGED]
        raise ValueError(f"{part.key}.{key}: no {what} is named '{name}'; {suggestion(name, near)}")
    return known[whole]


def check_parts(scene: Any) -> None:
    """That every name is distinct, and every reference is to something. Raises ValueError."""
    for k, each in enumerate(scene.placements):
        if each.assembly not in scene.assemblies:
            hint = suggestion(each.assembly, list(scene.assemblies))
            raise ValueError(f"placements[{k}].assembly: '{each.assembly}' is not in [assemblies]; {hint}")
    for kind, most in (("bodies", MOST_BODIES), *((kind, 3 * MOST_BODIES) for kind in ("joints", "springs", "forces"))):
        copied = sum(
            each.count * max(len(getattr(scene.assemblies[each.assembly], kind)), 1) for each in scene.placements
        )
        if (count := len(getattr(scene, kind)) + copied) > most:
            raise ValueError(f"{kind}: {count:,} are past the limit of {most:,}; make like bodies [[grains]]")
    bodies = _by_name(place(scene, "bodies")) | {WORLD: None}
    links = [*place(scene, "joints"), *place(scene, "springs")]
    joints = _by_name(itertools.chain(links, place(scene, "forces")))
    for part in place(scene, "bodies"):
        if part.prefix and part.table.motion:
            raise ValueError(f"{part.key}.motion: an assembly cannot hold a path; drive the body by a joint's motor")
    for part in place(scene, "forces"):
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

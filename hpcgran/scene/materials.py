"""What grains and walls are made of, and the fluid around them."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from .table import Name, NotNegative, Number, Table, Vector

Friction = Annotated[Number, Field(ge=0, le=100)]
Share = Annotated[Number, Field(ge=0, le=1)]
Strength = Annotated[Number, Field(gt=0)]
Stiffness = Annotated[float, Field(gt=0, le=1e18, strict=True)]


class _Surface(Table):
    """How two bodies act where they touch. A contact takes the smaller of its materials' values of each key."""

    restitution: Share | None = None
    """The speed of a rebound over that of the impact. By default 0."""
    rolling_friction: Friction | None = None
    """The most torque against rolling, over the normal force times the reduced radius. By default 0."""
    spinning_friction: Friction | None = None
    """Likewise, against turning about the normal."""
    cohesion: NotNegative | None = None
    """The pull at which a contact yields, in N. By default 0."""
    stiffness: Stiffness | None = None
    """Of a compliant contact, in N/m. By default contacts are rigid."""
    damping: NotNegative | None = None
    """With `stiffness`, in N s/m. By default 0."""
    yield_force: Strength | None = None
    """The push at which a contact yields and keeps a dent, in N. By default there is no limit."""

    @model_validator(mode="after")
    def _one_bounce(self) -> Self:
        if self.stiffness and self.restitution:
            raise ValueError("a compliant contact rebounds by its stiffness and damping; remove restitution")
        return self


class Material(_Surface):
    """`[materials.NAME]`"""

    density: Annotated[Number, Field(ge=1e-6)]
    """kg/m³."""
    friction: Friction
    """Coulomb's coefficient."""
    restitution: Share = 0.0
    """The speed of a rebound over that of the impact."""

    @model_validator(mode="after")
    def _damped_spring(self) -> Self:
        if self.damping is not None and not self.stiffness:
            raise ValueError("damping goes with stiffness; give that, or remove damping")
        return self


class Pair(_Surface):
    """`[[pairs]]`: values for the contacts between two materials, in place of the smaller of their own."""

    materials: tuple[Name, Name]
    """Two of `[materials]`, or one of them twice."""
    friction: Friction | None = None
    """Coulomb's coefficient."""


class Collisions(Table):
    """`[collisions]`"""

    ignore: list[tuple[Name, Name]] = Field(default_factory=list)
    """Pairs of groups whose members pass through each other. A group may be paired with itself."""


class Fluid(Table):
    """`[fluid]`: it fills all space, and the grains do not disturb it."""

    density: Annotated[Number, Field(ge=0)] = 0.0
    """kg/m³, for buoyancy."""
    viscosity: Annotated[Number, Field(ge=0)] = 0.0
    """Pa s, for Stokes's drag of 3 pi viscosity diameter times the slip."""
    drag: Annotated[Number, Field(ge=0)] = 0.0
    """N s/m: the drag on each grain over its slip, in place of a viscosity."""
    velocity: Vector = (0.0, 0.0, 0.0)
    """m/s."""

    @model_validator(mode="after")
    def _one_drag(self) -> Self:
        if self.viscosity and self.drag:
            raise ValueError("give viscosity or drag, not both")
        if any(self.velocity) and not (self.viscosity or self.drag):
            raise ValueError("velocity acts only through drag; give viscosity or drag, or remove it")
        return self

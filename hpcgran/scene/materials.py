"""The materials of grains, bodies and walls, the rules for their contacts, and the fluid around them."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from .table import Name, NotNegative, Number, Positive, Table, Vector

Friction = Annotated[Number, Field(ge=0, le=100)]
Fraction = Annotated[Number, Field(ge=0, le=1)]
Stiffness = Annotated[float, Field(gt=0, le=1e18, strict=True)]


class _ContactProperties(Table):
    """The keys of the contact law that `Material` and `Pair` have in common."""

    restitution: Fraction | None = None
    """The coefficient of restitution, from 0 to 1: the normal speed after an impact divided by that before it. It
    cannot be combined with `stiffness`.
    """
    rolling_friction: Friction | None = None
    """The coefficient of rolling friction. The torque that resists rolling is at most this times the normal force times
    the reduced radius R₁ R₂ / (R₁ + R₂). A material has none by default.
    """
    spinning_friction: Friction | None = None
    """The coefficient of spinning (twisting) friction. The torque that resists rotation about the contact normal is at
    most this times the normal force times the reduced radius. A material has none by default.
    """
    cohesion: NotNegative | None = None
    """The greatest tensile force that a contact can carry, in N. A material has none by default."""
    stiffness: Stiffness | None = None
    """The normal stiffness of a compliant contact, in N/m. A material is rigid by default."""
    damping: NotNegative | None = None
    """The normal damping of a compliant contact, in N s/m. It needs `stiffness`. Against a rigid material, a contact
    takes the compliant material's damping. A material has none by default.
    """
    yield_force: Positive | None = None
    """The compressive force at which a contact yields and keeps a permanent dent, in N. A material never yields by
    default.
    """

    @model_validator(mode="after")
    def _check_restitution(self) -> Self:
        if self.stiffness and self.restitution:
            raise ValueError("a compliant contact rebounds by its stiffness and damping; remove restitution")
        return self


class Material(_ContactProperties):
    """A `[materials.NAME]` table defines a material for grains, bodies and walls.

    For each key of the contact law, a contact takes the smaller of its two materials' values, unless `[[pairs]]`
    overrides it.
    """

    density: Annotated[Number, Field(ge=1e-6)]
    """The density of the solid, in kg/m³."""
    friction: Friction
    """The coefficient of Coulomb (sliding) friction."""
    restitution: Fraction = 0.0
    """The coefficient of restitution, from 0 to 1: the normal speed after an impact divided by that before it. It
    cannot be combined with `stiffness`.
    """

    @model_validator(mode="after")
    def _check_damping(self) -> Self:
        if self.damping is not None and not self.stiffness:
            raise ValueError("damping goes with stiffness; give that, or remove damping")
        return self


class Pair(_ContactProperties):
    """A `[[pairs]]` table sets the contact law between two materials.

    Any key that is left out keeps its usual value, which is the smaller of the two materials' own.
    """

    materials: tuple[Name, Name]
    """The names of two materials from `[materials]`. The same name may be given twice."""
    friction: Friction | None = None
    """The coefficient of Coulomb (sliding) friction."""


class Collisions(Table):
    """The `[collisions]` table switches off the contacts between chosen groups of grains, bodies and walls."""

    ignore: list[tuple[Name, Name]] = Field(default_factory=list)
    """Pairs of group names, such as `[["fines", "sieve"]]`. The members of one group pass through those of the other. A
    group may be paired with itself. By default everything collides.
    """


class Fluid(Table):
    """The `[fluid]` table adds buoyancy and drag. The fluid fills all space, and the bodies do not disturb it."""

    density: NotNegative = 0.0
    """The fluid's density, which gives buoyancy, in kg/m³."""
    viscosity: NotNegative = 0.0
    """The dynamic viscosity, in Pa s. It gives each body the Stokes drag: 3 π times the viscosity, the body's diameter,
    and its velocity relative to the fluid.
    """
    drag: NotNegative = 0.0
    """The drag force on each body divided by its velocity relative to the fluid, in N s/m, as an alternative to
    `viscosity`.
    """
    velocity: Vector = (0.0, 0.0, 0.0)
    """The fluid's uniform velocity, in m/s. It acts only through `viscosity` or `drag`."""

    @model_validator(mode="after")
    def _check_drag(self) -> Self:
        if self.viscosity and self.drag:
            raise ValueError("give viscosity or drag, not both")
        if any(self.velocity) and not (self.viscosity or self.drag):
            raise ValueError("velocity acts only through drag; give viscosity or drag, or remove it")
        return self

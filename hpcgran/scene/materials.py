"""What grains and walls are made of, and the fluid around them."""

from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from .table import Number, Table, Vector


class Material(Table):
    """`[materials.NAME]`"""

    density: Annotated[Number, Field(ge=1e-6)]
    """kg/m³."""
    friction: Annotated[Number, Field(ge=0, le=100)]
    """Coulomb's coefficient. A contact takes the smaller of its two materials' values."""
    restitution: Number = 0.0
    """Must be 0: impacts are inelastic."""

    @field_validator("restitution")
    @classmethod
    def _inelastic(cls, value: float) -> float:
        if value != 0:
            raise ValueError("only inelastic impacts are supported; set it to 0 or remove it")
        return value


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

"""Named bodies, and the forces that are applied to them."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from .laws import Law
from .shapes import Shape
from .table import Name, Quaternion, Table, Vector
from .walls import Motion

WORLD = "world"

Heavy = Annotated[float, Field(gt=0, le=1e18, strict=True)]
Product = Annotated[float, Field(ge=-1e18, le=1e18, strict=True)]


class Body(Table):
    """`[[bodies]]`: one rigid body with a name. It may be of any size, and may have joints."""

    name: Name
    """For joints, forces, frames and the log."""
    shape: Shape | None = None
    """Without one it touches nothing, and needs `mass` and `inertia`."""
    material: Name | None = None
    """One of `[materials]`. A body with a shape needs it."""
    position: Vector | None = None
    """Of the centre of mass, in m."""
    origin: Vector | None = None
    """In place of `position`: where the origin of the shape's own coordinates goes. By default (0, 0, 0)."""
    orientation: Quaternion = (1.0, 0.0, 0.0, 0.0)
    """From the body's axes to the world's."""
    velocity: Vector = (0.0, 0.0, 0.0)
    """Of the centre of mass, in m/s."""
    angular_velocity: Vector = (0.0, 0.0, 0.0)
    """rad/s."""
    mass: Heavy | None = None
    """kg. By default the shape's volume times the density."""
    inertia: Annotated[list[Product], Field(min_length=3, max_length=6)] | None = None
    """Ixx, Iyy, Izz, and perhaps the tensor's Ixy, Ixz, Iyz: about the centre, in the body's axes, in kg m²."""
    centre: Vector | None = None
    """The centre of mass in the shape's coordinates, in m. By default its centroid."""
    fixed: bool = False
    """It never moves."""
    motion: Motion | None = None
    """A path that it follows whatever pushes on it, as a wall does."""
    group: Name | None = None
    """For `collisions.ignore`."""
    log: bool | None = None
    """Log the contact force on it. By default, in a scene of up to 100 bodies."""

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if self.name == WORLD:
            raise ValueError(f"the name '{WORLD}' stands for the ground in joints; choose another")
        if self.shape is None and (self.mass is None or self.inertia is None):
            raise ValueError("give a shape, or else both mass and inertia")
        if self.shape is not None and self.material is None:
            raise ValueError("material is missing; add it")
        if self.position and self.origin:
            raise ValueError("give position or origin, not both")
        if self.fixed + bool(self.motion) + any((*self.velocity, *self.angular_velocity)) > 1:
            raise ValueError("give only one of fixed, motion, and a starting velocity")
        if self.inertia and (len(self.inertia) not in (3, 6) or not np.linalg.eigvalsh(self.tensor)[0] > 0):
            raise ValueError("inertia needs three moments above 0, and perhaps three products that keep it positive")
        return self

    @property
    def tensor(self) -> np.ndarray:
        xx, yy, zz, xy, xz, yz = [*(self.inertia or ()), *[0.0] * 6][:6]
        return np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])


class Force(Table):
    """`[[forces]]`: a force and a torque on a named body. Each component is a law of time."""

    name: Name | None = None
    """For steering. By default `force0`, `force1` and so on."""
    body: Name
    """One of the bodies."""
    force: tuple[Law, Law, Law] = (0.0, 0.0, 0.0)
    """N."""
    torque: tuple[Law, Law, Law] = (0.0, 0.0, 0.0)
    """N m."""
    point: Vector | None = None
    """Where the force acts at time 0, in m. It moves with the body. By default the centre of mass."""
    axes: Literal["world", "body"] = "world"
    """With `body`, the force and torque turn with the body, as a thruster's do."""

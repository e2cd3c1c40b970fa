"""Named bodies, and the forces that are applied to them."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from .laws import Law
from .shapes import Shape
from .table import Name, Quaternion, Table, Vector
from .walls import Motion

WORLD = "world"
"""The name that stands for the fixed ground in a joint or a spring."""

Mass = Annotated[float, Field(gt=0, le=1e18, strict=True)]
InertiaComponent = Annotated[float, Field(ge=-1e18, le=1e18, strict=True)]


class Body(Table):
    """A `[[bodies]]` table describes one rigid body that has a name. It may be of any size, and may have joints."""

    name: Name
    """The name by which joints, forces, frames and the log refer to the body. It cannot be `world`."""
    shape: Shape | None = None
    """The body's collision shape. A body without one touches nothing, and needs `mass` and `inertia`."""
    material: Name | None = None
    """The name of the body's material, from `[materials]`. It is required with `shape`."""
    position: Vector | None = None
    """The position of the centre of mass at time 0, in m. By default `origin` places the body."""
    origin: Vector | None = None
    """The position at time 0 of the origin of the shape's own coordinates, in m, as an alternative to `position`. With
    neither key it is (0, 0, 0).
    """
    orientation: Quaternion = (1.0, 0.0, 0.0, 0.0)
    """The quaternion that rotates the body's axes into the world's axes at time 0."""
    velocity: Vector = (0.0, 0.0, 0.0)
    """The velocity of the centre of mass at time 0, in m/s."""
    angular_velocity: Vector = (0.0, 0.0, 0.0)
    """The angular velocity at time 0, in the world's axes, in rad/s."""
    mass: Mass | None = None
    """The mass, in kg. By default it is the shape's volume times the material's density."""
    inertia: Annotated[list[InertiaComponent], Field(min_length=3, max_length=6)] | None = None
    """The inertia tensor about the centre of mass, in the body's axes, in kg m². Give Ixx, Iyy and Izz, optionally
    followed by the tensor's entries Ixy, Ixz and Iyz. By default it follows from the shape and the mass.
    """
    centre: Vector | None = None
    """The centre of mass in the shape's coordinates, in m. By default it is the shape's centroid."""
    fixed: bool = False
    """If true, the body never moves."""
    motion: Motion | None = None
    """A prescribed [motion](#motion), which the body follows whatever forces act on it. By default the body moves
    freely.
    """
    group: Name | None = None
    """The name of the body's collision group, for `collisions.ignore`. By default it is in no group."""
    log: bool | None = None
    """Whether the log has the contact force and torque on the body. By default it does if the scene has at most 100
    named bodies.
    """

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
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
        if self.inertia and (len(self.inertia) not in (3, 6) or not np.linalg.eigvalsh(self.inertia_tensor)[0] > 0):
            raise ValueError("inertia needs three moments above 0, and perhaps three products that keep it positive")
        return self

    @property
    def inertia_tensor(self) -> np.ndarray:
        """The key `inertia` as a symmetric (3, 3) matrix, in kg m². It is zero if the key is not given."""
        xx, yy, zz, xy, xz, yz = [*(self.inertia or ()), *[0.0] * 6][:6]
        return np.array([[xx, xy, xz], [xy, yy, yz], [xz, yz, zz]])


class Force(Table):
    """A `[[forces]]` table applies a force and a torque to a named body.

    Each component is a law of time: a number, a formula of `t`, rows of time and value, or a Python function of time.
    """

    name: Name | None = None
    """The name by which `Simulation.steer` refers to the force. By default it is `force0`, `force1` and so on."""
    body: Name
    """The name of the body that the force and the torque act on."""
    force: tuple[Law, Law, Law] = (0.0, 0.0, 0.0)
    """The x, y and z components of the force, in N."""
    torque: tuple[Law, Law, Law] = (0.0, 0.0, 0.0)
    """The x, y and z components of the torque, in N m."""
    point: Vector | None = None
    """The point at which the force acts, in the world's coordinates at time 0, in m. It then moves with the body. By
    default it is the centre of mass.
    """
    axes: Literal["world", "body"] = "world"
    """The axes in which the components are given. With `world` they are fixed. With `body` they rotate with the body,
    as those of a thruster do.
    """

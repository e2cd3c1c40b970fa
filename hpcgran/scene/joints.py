"""Joints, motors and springs. Their points and axes are given in the world's coordinates at time 0."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from .laws import Curve, Law
from .materials import Stiffness
from .table import Direction, Name, NotNegative, Number, Positive, Table, Vector, unit_vector

MOTOR_MODES = {"position": "position", "angle": "position", "speed": "speed", "force": "force", "torque": "force"}
"""The quantity that each of a motor's keys prescribes."""

_AXIAL = ("revolute", "prismatic", "cylindrical", "point_on_line")
_WITH_COORDINATE = (*_AXIAL, "distance")
_KEY_OWNERS = {
    "axis": (*_AXIAL, "universal", "point_on_plane", "spherical"),
    "second_axis": ("universal",),
    "length": ("distance",),
    "swing": ("spherical",),
    "coordinate": ("cylindrical",),
    "limits": (*_WITH_COORDINATE, "spherical"),
    "friction": (*_WITH_COORDINATE, "spherical"),
    "motor": _WITH_COORDINATE,
    "spring": _WITH_COORDINATE,
    "joints": ("gear",),
    "ratio": ("gear",),
}
"""The types of joint that accept each optional key."""


class Motor(Table):
    """A joint's `motor` prescribes the position, the speed or the force of the joint's coordinate.

    Give exactly one key besides `limit`. Each value is a law of time: a number, a formula of `t`, rows of time and
    value, or a Python function of time.
    """

    position: Law | None = None
    """The value that the coordinate follows, in m or rad."""
    angle: Law | None = None
    """Another name for `position`, which reads better for a rotation."""
    speed: Law | None = None
    """The rate at which the coordinate changes, in m/s or rad/s."""
    force: Law | None = None
    """The force or torque that the motor applies to the coordinate, in N or N m."""
    torque: Law | None = None
    """Another name for `force`, which reads better for a rotation."""
    limit: Law | None = None
    """The greatest force or torque that the motor can exert, in N or N m. By default there is no limit."""

    @model_validator(mode="after")
    def _check_one_law(self) -> Self:
        if sum(getattr(self, key) is not None for key in MOTOR_MODES) != 1:
            raise ValueError(f"give exactly one of {', '.join(MOTOR_MODES)}")
        return self

    @property
    def mode_and_law(self) -> tuple[str, Any]:
        """The quantity that the motor prescribes ("position", "speed" or "force"), and its law of time."""
        return next((what, law) for key, what in MOTOR_MODES.items() if (law := getattr(self, key)) is not None)


class Elastic(Table):
    """A joint's `spring` is a spring and a damper that act on the joint's coordinate.

    Give a stiffness, a damping or both, each as a constant or as a curve. On an angle, forces are torques in N m and
    extensions are in rad.
    """

    stiffness: Stiffness | None = None
    """The force per unit of extension, in N/m or N m/rad. Without it or `curve` there is only a damper."""
    curve: Curve | None = None
    """A nonlinear spring, as an alternative to `stiffness`: rows of extension and the force that resists it, with the
    extensions ascending. The first and last segments are extrapolated.
    """
    damping: NotNegative | None = None
    """The force per unit rate of extension, in N s/m or N m s/rad. Without it or `damping_curve` there is no damper."""
    damping_curve: Curve | None = None
    """A nonlinear damper, as an alternative to `damping`: rows of the rate of extension and the force that resists it,
    with the rates ascending.
    """
    rest: Number | None = None
    """The coordinate or length at which the spring exerts no force, in m or rad. By default it is the value at time 0.
    """

    @model_validator(mode="after")
    def _check_constants(self) -> Self:
        if (self.stiffness and self.curve) or (self.damping and self.damping_curve):
            raise ValueError("give a constant or its curve, not both")
        if not (self.stiffness or self.curve or self.damping or self.damping_curve):
            raise ValueError("give stiffness, damping, curve or damping_curve")
        return self


class Spring(Elastic):
    """A `[[springs]]` table connects a point on one body to a point on another with a spring and a damper.

    Give a stiffness, a damping or both, each as a constant or as a curve.
    """

    name: Name | None = None
    """The spring's name in the log. By default it is `spring0`, `spring1` and so on."""
    bodies: tuple[Name, Name]
    """The names of the two bodies that the spring connects. One of them may be `world`, the fixed ground."""
    points: tuple[Vector, Vector]
    """The spring's two ends, one on each body, in the world's coordinates at time 0, in m."""
    log: bool | None = None
    """Whether the log has the spring's force and length. By default it does if the scene has at most 100 joints and
    springs.
    """

    @model_validator(mode="after")
    def _check_length(self) -> Self:
        if self.points[0] == self.points[1]:
            raise ValueError("its two points are the same; move one, or use a joint's spring")
        return self


class Joint(Table):
    """A `[[joints]]` table constrains the motion of one body relative to another.

    Points and axes are given in the world's coordinates at time 0. A joint's *coordinate* is the rotation of the first
    body about the axis (in rad) or its travel along the axis (in m), relative to the second body and counted from time
    0. The coordinate of a distance joint is its length.
    """

    name: Name | None = None
    """The joint's name in the log, in a gear and in `Simulation.steer`. By default it is `joint0`, `joint1` and so on.
    """
    type: Literal[
        "spherical", "revolute", "prismatic", "cylindrical", "universal", "fixed", "distance", "point_on_line",
        "point_on_plane", "gear",
    ]  # fmt: skip
    """The kind of joint, which decides the relative motions that stay free."""
    bodies: tuple[Name, Name] | None = None
    """The names of the two bodies that are joined. One of them may be `world`, the fixed ground. The line of
    `point_on_line` and the plane of `point_on_plane` are fixed in the second body. Every joint but a gear needs this
    key.
    """
    point: Vector | None = None
    """The point at which the two bodies are joined, in m. Every joint but a fixed joint or a gear needs `point` or
    `points`.
    """
    points: tuple[Vector, Vector] | None = None
    """One point on each body, in m, as an alternative to `point`. Before time 0 the bodies are moved until the joint
    holds. A distance joint needs this key.
    """
    axis: Direction | None = None
    """The direction of the rotation or the travel. For `point_on_plane` it is the plane's normal, for a universal joint
    the axis of the cross that is fixed in the first body, and for a spherical joint the axis of `swing` and `limits`.
    """
    second_axis: Direction | None = None
    """The axis of a universal joint's cross that is fixed in the second body. It must be at right angles to `axis`."""
    length: Positive | None = None
    """The length of a distance joint, in m. By default it is the distance between its `points`. If the joint has
    `limits`, `friction`, a `motor` or a `spring`, the length is free to change.
    """
    coordinate: Literal["travel", "angle"] | None = None
    """Which motion of a cylindrical joint is its coordinate, on which its limits, friction, motor and spring act:
    `travel` or `angle`. By default it is `travel`.
    """
    limits: tuple[Number, Number] | None = None
    """The least and the greatest value of the coordinate, in m or rad. For a spherical joint they limit the twist about
    `axis`. By default there are no limits.
    """
    swing: Annotated[Number, Field(gt=0, lt=3.1)] | None = None
    """The greatest angle by which a spherical joint's `axis` may tilt, in rad. By default there is no limit."""
    friction: Law | None = None
    """The greatest force or torque with which dry friction resists the joint's motion, as in a brake or a clutch, in N
    or N m. It is a law of time, like a motor's keys. By default there is no friction.
    """
    motor: Motor | None = None
    """A [motor](#motor) that drives the coordinate. By default there is none."""
    spring: Elastic | None = None
    """A [spring and damper](#elastic) that act on the coordinate. By default there are none."""
    joints: tuple[Name, Name] | None = None
    """The names of the two joints whose coordinates a gear ties together. A gear needs this key in place of `bodies`.
    """
    ratio: Number | None = None
    """A gear's ratio: the second joint's coordinate divided by the first's. It is negative for two wheels that mesh
    externally. A gear needs this key.
    """
    collide: bool = False
    """If true, the two bodies can touch each other. Otherwise they pass through each other."""
    log: bool | None = None
    """Whether the log has the joint's reaction and coordinate. By default it does if the scene has at most 100 joints
    and springs.
    """

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        for key, kinds in _KEY_OWNERS.items():
            if getattr(self, key) is not None and self.type not in kinds:
                raise ValueError(f"a {self.type} joint takes no {key}; remove it")
        needs = {"gear": ["joints", "ratio"], "distance": ["bodies", "points"], "fixed": ["bodies"]}.get(self.type)
        if needs is None:
            needs = ["bodies", "points" if self.points else "point"]
            needs += ["axis"] * (self.type != "spherical" or bool(self.swing or self.limits))
            needs += ["second_axis"] * (self.type == "universal")
        if missing := [key for key in needs if not getattr(self, key)]:
            raise ValueError(f"a {self.type} joint needs {missing[0]}; add it")
        if (self.point and self.points) or (self.joints and (self.bodies or self.point or self.points)):
            raise ValueError("give point or points, not both; and a gear takes neither, nor bodies")
        if self.type == "distance" and self.points and self.points[0] == self.points[1]:
            raise ValueError("its two points are the same; use a spherical joint")
        if self.axis and self.second_axis and abs(np.dot(unit_vector(self.axis), unit_vector(self.second_axis))) > 1e-3:
            raise ValueError("axis and second_axis must be at right angles")
        if self.limits and self.limits[0] > self.limits[1]:
            raise ValueError("limits is a range; give the lower end first")
        return self

    @property
    def has_coordinate(self) -> bool:
        """Whether the joint has a single coordinate that a motor, a spring or a gear can act on."""
        return self.type in _WITH_COORDINATE

    @property
    def is_angular(self) -> bool:
        """Whether the joint's coordinate is an angle. The twist of a spherical joint counts as one."""
        return self.type != "distance" and (self.type in ("revolute", "spherical") or self.coordinate == "angle")

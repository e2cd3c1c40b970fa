"""Joints, with their motors and springs. Points and axes are given as they lie at time 0."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from .laws import Curve, Law
from .materials import Stiffness
from .table import Direction, Name, NotNegative, Number, Positive, Table, Vector, unit

DRIVES = {"position": "position", "angle": "position", "speed": "speed", "force": "force", "torque": "force"}
"""What each of a motor's keys prescribes."""

_AXIAL = ("revolute", "prismatic", "cylindrical", "point_on_line")
_WITH_COORDINATE = (*_AXIAL, "distance")
_BELONGS = {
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


class Motor(Table):
    """A joint's `motor`: one law of time for its coordinate, in m and N, or in rad and N m."""

    position: Law | None = None
    """The coordinate to follow."""
    angle: Law | None = None
    """Another name for `position`."""
    speed: Law | None = None
    """The coordinate's rate."""
    force: Law | None = None
    """The effort to apply."""
    torque: Law | None = None
    """Another name for `force`."""
    limit: Law | None = None
    """The most effort that it can make. By default there is no limit."""

    @model_validator(mode="after")
    def _one_law(self) -> Self:
        if sum(getattr(self, key) is not None for key in DRIVES) != 1:
            raise ValueError(f"give exactly one of {', '.join(DRIVES)}")
        return self

    @property
    def drive(self) -> tuple[str, Any]:
        """What it prescribes, and the law."""
        return next((what, law) for key, what in DRIVES.items() if (law := getattr(self, key)) is not None)


class Elastic(Table):
    """A joint's `spring`, on its coordinate: in m and N, or in rad and N m."""

    stiffness: Stiffness | None = None
    """Effort over stretch."""
    curve: Curve | None = None
    """In place of `stiffness`: rows of stretch and the effort against it. Its end segments go on."""
    damping: NotNegative | None = None
    """Effort over rate."""
    damping_curve: Curve | None = None
    """In place of `damping`: rows of rate and the effort against it."""
    rest: Number | None = None
    """The coordinate or length at which there is no stretch. By default that at time 0."""

    @model_validator(mode="after")
    def _acts(self) -> Self:
        if (self.stiffness and self.curve) or (self.damping and self.damping_curve):
            raise ValueError("give a constant or its curve, not both")
        if not (self.stiffness or self.curve or self.damping or self.damping_curve):
            raise ValueError("give stiffness, damping, curve or damping_curve")
        return self


class Spring(Elastic):
    """`[[springs]]`: a spring and damper between two points."""

    name: Name | None = None
    """For the log. By default `spring0`, `spring1` and so on."""
    bodies: tuple[Name, Name]
    """Two bodies, or one and `world`."""
    points: tuple[Vector, Vector]
    """Its ends, one on each body, in m."""
    log: bool | None = None
    """As for a joint."""

    @model_validator(mode="after")
    def _has_length(self) -> Self:
        if self.points[0] == self.points[1]:
            raise ValueError("its two points are the same; move one, or use a joint's spring")
        return self


class Joint(Table):
    """`[[joints]]`. Its coordinate is the first body's turn about the axis, or travel along it, from time 0.

    That of a distance joint is its length.
    """

    name: Name | None = None
    """For steering and the log. By default `joint0`, `joint1` and so on."""
    type: Literal[
        "spherical", "revolute", "prismatic", "cylindrical", "universal", "fixed", "distance", "point_on_line",
        "point_on_plane", "gear",
    ]  # fmt: skip
    """What it leaves free."""
    bodies: tuple[Name, Name] | None = None
    """Two bodies, or one and `world`. A line or a plane is fixed in the second."""
    point: Vector | None = None
    """Where the two are joined, in m."""
    points: tuple[Vector, Vector] | None = None
    """In place of `point`: one on each body. Bodies are moved until such a joint closes."""
    axis: Direction | None = None
    """Of the turn or the travel; the normal of a plane; or a universal joint's arm on the first body."""
    second_axis: Direction | None = None
    """A universal joint's arm on the second body."""
    length: Positive | None = None
    """Of a distance joint, in m. By default that between its points. With limits, a motor or a spring it is free."""
    coordinate: Literal["travel", "angle"] | None = None
    """Of a cylindrical joint: the one that its limits, friction, motor and spring act on. By default `travel`."""
    limits: tuple[Number, Number] | None = None
    """The least and most of the coordinate; or of a spherical joint's twist about its axis."""
    swing: Annotated[Number, Field(gt=0, lt=3.1)] | None = None
    """The most that a spherical joint's axis may tilt, in radians."""
    friction: Law | None = None
    """The most effort of dry friction against the coordinate, as of a brake or a clutch."""
    motor: Motor | None = None
    """Drives the coordinate."""
    spring: Elastic | None = None
    """Acts on the coordinate."""
    joints: tuple[Name, Name] | None = None
    """Of a gear, in place of `bodies`: the two joints whose coordinates it ties."""
    ratio: Number | None = None
    """Of a gear: the second coordinate over the first. Negative for wheels that mesh outside each other."""
    collide: bool = False
    """Let its two bodies touch each other."""
    log: bool | None = None
    """Log its reaction and coordinate. By default, in a scene of up to 100 joints and springs."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for key, kinds in _BELONGS.items():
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
        if self.axis and self.second_axis and abs(np.dot(unit(self.axis), unit(self.second_axis))) > 1e-3:
            raise ValueError("axis and second_axis must be at right angles")
        if self.limits and self.limits[0] > self.limits[1]:
            raise ValueError("limits is a range; give the lower end first")
        return self

    @property
    def is_angular(self) -> bool:
        return self.type != "distance" and (self.type in ("revolute", "spherical") or self.coordinate == "angle")

    @property
    def has_coordinate(self) -> bool:
        return self.type in _WITH_COORDINATE

"""The tables that say how a scene is run."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .table import Number, Positive, Table, Vector, Whole


class Run(Table):
    """`[run]`"""

    duration: Annotated[Number, Field(ge=0)]
    """Simulated seconds. It is rounded up to whole steps."""
    dt: Annotated[Number, Field(ge=1e-12)] | None = None
    """The time step, in seconds. By default it is chosen from sizes, gravity, speeds, motors and springs."""
    gravity: Vector = (0.0, 0.0, -9.81)
    """m/s², in any direction, or zero."""
    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 1
    """Seeds pours, inlets and gates."""


class Solver(Table):
    """`[solver]`"""

    method: Literal["auto", "pgs", "pgj", "apgd", "spg"] = "auto"
    """`auto` is Gauss-Seidel with momentum and a coarse correction. The others are the textbook methods."""
    friction_law: Literal["coulomb", "convex"] = "coulomb"
    """`convex` is the cone complementarity relaxation, which lifts sliding bodies."""
    overlap_tolerance: Annotated[Number, Field(ge=1e-6, le=0.01)] = 2.5e-4
    """The mean depth of overlaps that the solver works to, as a fraction of the smaller diameter."""
    sweeps: Annotated[Whole, Field(ge=1, le=10**7)] | None = None
    """Stop each solve at this many iterations, whatever the overlap. By default the count adapts."""
    residual: Annotated[Number, Field(ge=0)] | None = None
    """Solve until a sweep changes contact velocities by less than this, in m/s; or for `sweeps` (default 100,000)."""
    omega: Annotated[Number, Field(gt=0, lt=2)] | None = None
    """Over-relaxation for `pgs` (default 1) and `pgj` (default 0.2)."""
    smoothing: Annotated[Number, Field(gt=0, le=1)] = 1.0
    """For `pgs` and `pgj`: lambda, the share of each projected update that is kept."""
    symmetric: bool = False
    """For `pgs`: every second sweep runs backward."""
    feedback: Annotated[Number, Field(ge=0, le=1)] | None = None
    """The factor on gap / dt for overlaps. By default all overlap beyond 0.2 of the tolerance is removed."""
    recovery_speed: Annotated[Number, Field(ge=0)] | None = None
    """The fastest that feedback pushes two bodies apart, in m/s. By default 0.005 d / dt."""
    post_stabilisation: bool = False
    """Project positions out of overlap after every step, at the cost of a second solve."""
    history: bool = False
    """Write the residual of every iteration to `convergence.csv`."""
    precision: Literal["single", "double"] = "single"
    """Of velocities and impulses. Positions are always double."""

    @model_validator(mode="after")
    def _options_apply(self) -> Self:
        relaxed = self.omega is not None or self.smoothing != 1
        if relaxed and self.method not in ("pgs", "pgj"):
            raise ValueError('omega and smoothing belong to method = "pgs" or "pgj"; choose one, or remove them')
        if self.symmetric and self.method != "pgs":
            raise ValueError('symmetric belongs to method = "pgs"; choose it, or remove the key')
        return self


Span = tuple[Number, Number]
Count = Annotated[Whole, Field(ge=1)]


class Periodic(Table):
    """`[domain] periodic`"""

    x: Span | None = None
    """The range that repeats, in m. At least two diameters long."""
    y: Span | None = None
    """Likewise."""
    z: Span | None = None
    """Likewise."""

    @property
    def spans(self) -> tuple[Span | None, Span | None, Span | None]:
        return self.x, self.y, self.z

    @property
    def lengths(self) -> tuple[float, float, float]:
        """Zero for an axis that does not repeat."""
        x, y, z = (span[1] - span[0] if span else 0.0 for span in self.spans)
        return x, y, z

    @model_validator(mode="after")
    def _ascending(self) -> Self:
        for axis, span in zip("xyz", self.spans, strict=True):
            if span and span[0] >= span[1]:
                raise ValueError(f"{axis} = {list(span)} is empty; give [low, high] with low below high")
        return self


class Domain(Table):
    """`[domain]`"""

    periodic: Periodic = Field(default_factory=Periodic)
    """The axes that repeat. Walls are not repeated."""
    ranks: tuple[Count, Count, Count] | None = None
    """Subdomains along x, y and z. By default the grid with the least area of cuts."""


class Output(Table):
    """`[output]`"""

    every: Positive | None = None
    """Simulated seconds between frames. The first and last state are always written."""
    checkpoint_every: Positive | None = None
    """Simulated seconds between checkpoints. By default every ten wall minutes, and at the start and the end."""
    every_discharged: Count | None = None
    """Grains through the outlets between frames."""
    contacts: bool = False
    """Add the contact forces to each frame, which about doubles it."""
    surfaces: bool | None = None
    """Write the surfaces of shapes and meshes with each frame, for ParaView. By default up to 5 million triangles."""

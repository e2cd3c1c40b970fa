"""The tables that say how a scene is run: its duration, solver, domain and output."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from .table import Integer, NotNegative, Number, Positive, Table, Vector


class Run(Table):
    """The `[run]` table sets the duration, the time step, gravity and the random seed."""

    duration: NotNegative
    """The simulated time, in s. It is rounded up to a whole number of steps."""
    dt: Annotated[Number, Field(ge=1e-12)] | None = None
    """The time step, in s. By default it is chosen from the scene's sizes, gravity, speeds, motors and springs."""
    gravity: Vector = (0.0, 0.0, -9.81)
    """The acceleration of gravity, in m/s². It may point in any direction, or be zero."""
    seed: Annotated[Integer, Field(ge=0, lt=2**63)] = 1
    """The seed of the random numbers that pours, inlets and metered outlets use."""


class Solver(Table):
    """The `[solver]` table chooses how the contact forces are solved. The defaults need no tuning.

    A *sweep* is one iteration of the solver over all contacts.
    """

    method: Literal["auto", "pgs", "pgj", "apgd", "spg"] = "auto"
    """The iterative method. `auto` is projected Gauss-Seidel with momentum and a coarse correction. The others are the
    textbook methods: `pgs` is projected Gauss-Seidel, `pgj` projected Jacobi, `apgd` accelerated projected gradient
    descent, and `spg` spectral projected gradient.
    """
    friction_law: Literal["coulomb", "convex"] = "coulomb"
    """`coulomb` is Coulomb's law. `convex` is its cone complementarity relaxation, under which sliding bodies lift
    apart slightly.
    """
    overlap_tolerance: Annotated[Number, Field(ge=1e-6, le=0.01)] = 2.5e-4
    """The mean overlap that the solver aims to stay within, as a fraction of the smaller diameter in each contact. A
    smaller value costs more sweeps.
    """
    sweeps: Annotated[Integer, Field(ge=1, le=10**7)] | None = None
    """The number of sweeps at which each solve stops, whatever the overlap. By default the number adapts to meet
    `overlap_tolerance`.
    """
    residual: NotNegative | None = None
    """Stop each solve once a sweep changes the contact velocities by less than this (root mean square), in m/s, or else
    after `sweeps`, which is then 100,000 by default. Without either key the solver follows `overlap_tolerance`.
    """
    omega: Annotated[Number, Field(gt=0, lt=2)] | None = None
    """The over-relaxation factor, between 0 and 2. It applies only to `pgs`, where it is 1 by default, and to `pgj`,
    where it is 0.2.
    """
    smoothing: Annotated[Number, Field(gt=0, le=1)] = 1.0
    """The fraction of each projected update that `pgs` and `pgj` keep, often written as lambda."""
    symmetric: bool = False
    """If true, every second sweep of `pgs` runs through the contacts backwards."""
    feedback: Annotated[Number, Field(ge=0, le=1)] | None = None
    """The stabilisation (Baumgarte) factor, from 0 to 1: overlapping bodies are pushed apart at this times their
    overlap divided by `run.dt`. By default the factor is 1, or less in a deep bed, and applies only to overlap
    beyond 0.2 of `overlap_tolerance`.
    """
    recovery_speed: NotNegative | None = None
    """The greatest speed at which stabilisation pushes two overlapping bodies apart, in m/s. By default it is 0.005
    times the smallest diameter, divided by `run.dt`.
    """
    post_stabilisation: bool = False
    """If true, positions are projected out of overlap after every step, at the cost of a second solve."""
    history: bool = False
    """If true, the residual of every iteration is written to `convergence.csv`."""
    precision: Literal["single", "double"] = "single"
    """The floating-point precision of velocities and impulses, `single` or `double`. Positions are always in double
    precision.
    """

    @model_validator(mode="after")
    def _check_method_options(self) -> Self:
        relaxed = self.omega is not None or self.smoothing != 1
        if relaxed and self.method not in ("pgs", "pgj"):
            raise ValueError('omega and smoothing belong to method = "pgs" or "pgj"; choose one, or remove them')
        if self.symmetric and self.method != "pgs":
            raise ValueError('symmetric belongs to method = "pgs"; choose it, or remove the key')
        return self


Span = tuple[Number, Number]
Count = Annotated[Integer, Field(ge=1)]


class Periodic(Table):
    """The `periodic` key of `[domain]` gives the range of each axis that has periodic boundaries.

    Each range must be at least two diameters long.
    """

    x: Span | None = None
    """The lower and upper bound of the periodic range along x, in m. By default x is not periodic."""
    y: Span | None = None
    """The lower and upper bound of the periodic range along y, in m. By default y is not periodic."""
    z: Span | None = None
    """The lower and upper bound of the periodic range along z, in m. By default z is not periodic."""

    @property
    def spans(self) -> tuple[Span | None, Span | None, Span | None]:
        """The ranges along x, y and z, in m, with None for an axis that is not periodic."""
        return self.x, self.y, self.z

    @property
    def lengths(self) -> tuple[float, float, float]:
        """The periods along x, y and z, in m, with 0 for an axis that is not periodic."""
        x, y, z = (span[1] - span[0] if span else 0.0 for span in self.spans)
        return x, y, z

    @model_validator(mode="after")
    def _check_ranges(self) -> Self:
        for axis, span in zip("xyz", self.spans, strict=True):
            if span and span[0] >= span[1]:
                raise ValueError(f"{axis} = {list(span)} is empty; give [low, high] with low below high")
        return self


class Domain(Table):
    """The `[domain]` table sets the periodic boundaries, and the division of space among MPI ranks."""

    periodic: Periodic = Field(default_factory=Periodic)
    """The [periodic ranges](#periodic), such as `{ x = [0, 1] }`. Walls are not repeated with them. By default no axis
    is periodic.
    """
    ranks: tuple[Count, Count, Count] | None = None
    """The numbers of subdomains along x, y and z, with one MPI rank for each subdomain. By default the grid is the one
    whose cuts have the least area.
    """


class Output(Table):
    """The `[output]` table says when frames and checkpoints are written, and what a frame holds."""

    every: Positive | None = None
    """The simulated time between frames, in s. The first and the last state are always written."""
    checkpoint_every: Positive | None = None
    """The simulated time between checkpoints, in s. By default one is written at the start, at the end, and after every
    ten minutes of wall time.
    """
    every_discharged: Count | None = None
    """Write a frame each time that this many more grains have left through the outlets. By default the discharge causes
    no frames.
    """
    contacts: bool = False
    """If true, each frame also holds the contact forces, which about doubles its size."""
    surfaces: bool | None = None
    """Whether the surfaces of shaped bodies and of mesh walls are written with each frame, for ParaView. By default
    they are, but the bodies' are left out of a frame in which they have more than 5 million triangles.
    """

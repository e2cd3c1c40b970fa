"""The arrays that a time step works on, with the shape and unit of each.

The type `real` is float32 or float64, as the scene's precision says. Masses are in units of `Scales.mass_unit`,
which keeps the squared impulses of fine sand inside the range of float32. Forces are in those units times m/s².
"""

from collections.abc import Callable
from typing import Any, NamedTuple

Array = Any
"""A NumPy or CuPy array, in the memory of the device that computes."""


class Bodies(NamedTuple):
    """The grains that this rank owns, one row each. Vectors are in the world frame."""

    id: Array
    """The global id, which is the same on every rank and for the whole run: (n,) int64."""
    material: Array
    """The index among the scene's materials: (n,) int32."""
    radius: Array
    """The radius of the sphere of equal volume: (n,) float64, in m."""
    position: Array
    """The centre of mass, which may lie up to a margin outside a periodic range: (n, 3) float64, in m."""
    orientation: Array
    """A unit quaternion (w, x, y, z): (n, 4) float64."""
    tag: Array
    """The user's own label: (n,) int32."""
    passes: Array
    """How often the grain has left by an outlet: (n,) int32."""
    shape: Array
    """The index in the scene's catalogue of shapes, which is 0 for a sphere: (n,) int32."""
    motion: Array
    """The velocity, 1 / mass, radius times angular velocity, and radius² / the sphere's inertia: (n, 8) real."""
    anchor: Array
    """The point for which the neighbour list was built: (n, 3) float64, in m."""
    margin: Array
    """How far from its anchor the grain may go before the list could miss a pair: (n,) float64, in m."""
    envelope: Array
    """The grain's share of the gap within which a pair is solved whatever its speed: (n,) real, in m."""
    outlet: Array
    """0 while the grain is in the scene, 1 + k as it leaves by outlet k, and then REMOVED: (n,) int32."""

    @property
    def size(self) -> int:
        """The number of rows, including those of grains that have left since the list was built."""
        return len(self.id)

    def map(self, function: Callable[[Array], Array]) -> "Bodies":
        """Return the grains that result from applying a function to every array."""
        return Bodies(*map(function, self))

    def joined(self, other: "Bodies", xp: Any) -> "Bodies":
        """Return these grains followed by the others. `xp` is NumPy or CuPy."""
        if not self.size or not other.size:
            return self if self.size else other
        return Bodies(*map(xp.concatenate, zip(self, other, strict=True)))

    def set_velocity(self, rows: Array, column: int, values: Array) -> None:
        """Set some grains' velocities if `column` is 0, or their angular velocities if it is 4."""
        self.motion[rows, column : column + 3] = values * (self.radius[rows][:, None] if column else 1)

    def set_tags(self, rows: Array, tags: Array) -> None:
        """Give some grains new tags."""
        self.tag[rows] = tags

    def remove(self, rows: Array) -> None:
        """Take some grains out of the scene. Their rows are dropped when the neighbour list is next rebuilt."""
        self.outlet[rows] = REMOVED


REMOVED = -1
"""The value of `Bodies.outlet` for a grain that has left and has been accounted for."""


class CachedForces(NamedTuple):
    """Contact forces in a form that outlives a neighbour list: attached to one body, and keyed by the other."""

    body: Array
    """The local index of the first body: (m,) int32."""
    partner: Array
    """The key of the second body or of a wall, as `collision.pairs` or `collision.manifold_points` makes it."""
    force: Array
    """The force on the first body: (m, 3) real for spheres, and a longer float64 row for a manifold point."""


class WarmStartCache(NamedTuple):
    """The last forces of all the grains' contacts, from which the next solve starts."""

    spheres: CachedForces
    """The contacts of the sphere pipeline."""
    points: CachedForces
    """The manifold points of the shape pipeline, and those between grains and named bodies."""


class Pairs(NamedTuple):
    """The neighbour list of the sphere pipeline, in colour sets that are each padded to whole batches."""

    first: Array
    """The local index of the smaller body, or of the one with the lower id: (m,) int32."""
    second: Array
    """The local index of the other body, or the row that stands for a wall: (m,) int32."""
    feature: Array
    """The periodic image, or the feature of the wall: (m,) int32."""
    offset: Array
    """The first anchor minus the second, subtracted in float64: (3, m) real, in m."""
    touch: Array
    """The distance between centres at which the pair touches: (m,) real, in m."""
    per_diameter: Array
    """One over the diameter of the first body: (m,) real, in 1/m."""
    friction: Array
    """The coefficient of friction: (m,) real."""
    normal: Array
    """The unit normal, from the second body to the first: (3, m) real."""
    gap: Array
    """The distance between the surfaces, which is negative for overlap: (m,) real, in m."""
    slot: Array
    """After detection, 1 if the pair can touch in this step. After assembly, its index in `Contacts` as
    `Device.compact` gives it. (m,) int32."""
    force: Array
    """The last impulse on the first body, divided by its time step: (3, m) real."""


class Contacts(NamedTuple):
    """The pairs that can touch in this step, in the order of `Pairs`, with only the fields that a sweep reads."""

    first: Array
    second: Array
    normal: Array
    bias: Array
    """The normal velocity may not fall below minus this value: (c,) real, in m/s."""
    friction: Array
    struck_bias: Array
    """The bias that a contact gets once it takes an impulse: (c,) real. It is empty if nothing rebounds."""


PADDING_ROW, FIXED_ROW, EXTRA_ROWS = 0, 1, 2
"""Arrays over local bodies end with two extra rows, counted from the last ghost. One is a free body that pads batches
and never moves, and the other is an immovable body that stands for every fixed wall. After them, each pair with a
moving wall has an immovable row of its own, which holds the wall's velocity at that point."""

FAR = 1e15
"""A gap or size beyond any scene, in m, that is still finite when it is squared or divided by a time step."""


class SetLayout(NamedTuple):
    """The division of `Pairs` or `Contacts` into colour sets, within which no two pairs share a body."""

    bounds: Array
    """The index at which each set starts: (sets + 1,) int64."""
    parts: list[int]
    """Phase p of a sweep takes sets parts[2 p] to parts[2 p + 1], which touch bodies that other ranks share, and
    then the interior sets up to parts[2 p + 2]."""
    size: int
    """The number of pairs, including padding."""

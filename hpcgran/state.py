"""The arrays that a step works on. `real` is float32 or float64, as the scene's precision says.

Masses are in units of `Model.mass_unit`, which keeps squared impulses of fine sand inside float32's range.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

Array = Any
"""An array on the device."""


class Bodies(NamedTuple):
    """The bodies that this rank owns, one row each. Vectors are in the world frame."""

    id: Array
    """(n,) int64, the same on every rank and for the whole run."""
    material: Array
    """(n,) int32, a place in the scene's materials."""
    radius: Array
    """(n,) float64, m: of the sphere of equal volume."""
    position: Array
    """(n, 3) float64, m. It may lie up to a margin outside a periodic range."""
    orientation: Array
    """(n, 4) float64, a unit quaternion (w, x, y, z)."""
    tag: Array
    """(n,) int32, the user's own."""
    passes: Array
    """(n,) int32: how often the body has left by an outlet."""
    shape: Array
    """(n,) int32, a place in the scene's catalogue: 0 for a sphere."""
    motion: Array
    """(n, 8) real: velocity, 1 / mass, radius times angular velocity, radius² / the sphere's inertia."""
    anchor: Array
    """(n, 3) float64, m: the point at which the neighbour list placed the body."""
    margin: Array
    """(n,) float64, m: how far from its anchor a body may go before the list could miss a pair."""
    envelope: Array
    """(n,) real, m: this body's share of the gap within which a pair is solved whatever its speed."""
    outlet: Array
    """(n,) int32: 0 in the scene, 1 + k on leaving by outlet k, and -1 from then until the next list."""

    @property
    def size(self) -> int:
        return len(self.id)

    def map(self, function: Callable[[Array], Array]) -> "Bodies":
        return Bodies(*map(function, self))

    def joined(self, other: "Bodies", xp: Any) -> "Bodies":
        if not self.size or not other.size:
            return self if self.size else other
        return Bodies(*map(xp.concatenate, zip(self, other, strict=True)))


class CachedForces(NamedTuple):
    """Contact forces in a form that outlives a neighbour list: attached to one body, keyed by the other."""

    body: Array
    """(m,) int32, the local index of the first body."""
    partner: Array
    """(m,) int64, the second body's id with its periodic image, or a wall feature. See `collision.pairs`."""
    force: Array
    """(m, 3) real, on the first body."""


class WarmStartCache(NamedTuple):
    """All that the grains' contacts remember."""

    loads: CachedForces
    """Of spheres under friction and restitution alone."""
    traces: CachedForces
    """Of other points, with the keys and the longer rows of `collision.manifold`."""


class Pairs(NamedTuple):
    """The neighbour list, in sets that share no body, each padded to whole batches."""

    first: Array
    """(m,) int32, a local index: the smaller body, or the lower id."""
    second: Array
    """(m,) int32, a local index, or a row for a wall."""
    feature: Array
    """(m,) int32, the periodic image or the wall feature."""
    offset: Array
    """(3, m) real, m: the first anchor minus the second, subtracted in float64."""
    touch: Array
    """(m,) real, m: the distance at which the pair touches."""
    per_diameter: Array
    """(m,) real, 1/m: of the first body."""
    friction: Array
    """(m,) real."""
    normal: Array
    """(3, m) real, from the second body to the first."""
    gap: Array
    """(m,) real, m; negative for overlap."""
    slot: Array
    """(m,) int32: after detection, 1 if the pair can touch in this step; after packing, its place in
    `Contacts` as `Device.compact` gives it."""
    force: Array
    """(3, m) real, on the first body: the last impulse over its time step."""


class Contacts(NamedTuple):
    """What a sweep reads of the pairs that can touch in this step, in the same order."""

    first: Array
    second: Array
    normal: Array
    bias: Array
    """(c,) real, m/s: the normal velocity may not fall below minus this."""
    friction: Array


PADDING_ROW, FIXED_ROW, EXTRA_ROWS = 0, 1, 2
"""Local row arrays end with two more rows, counted from the last ghost: a free body that pads batches and
never moves, and the immovable one that stands for every fixed wall. After them, each pair with a moving wall
has an immovable row of its own, which holds the wall's velocity there."""

FAR = 1e15
"""A gap or size beyond any scene, in m, that is still finite when squared or divided by a step."""


class SetLayout(NamedTuple):
    """How `Pairs` or `Contacts` are divided into sets."""

    bounds: Array
    """(sets + 1,) int64: where each set starts."""
    parts: list[int]
    """Phase p sweeps sets parts[2 p] to parts[2 p + 1] on shared bodies, then the rest to parts[2 p + 2]."""
    size: int

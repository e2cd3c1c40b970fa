"""The beds that the benchmarks measure. Each is poured once, and cached in benchmarks/.work."""

import dataclasses
import hashlib
import math
from pathlib import Path

import numpy as np

import hpcgran

WORK = Path(__file__).parent / ".work"
DENSITY, GRAVITY, PEBBLE = 1760.0, 9.81, 0.06  # These are in kg/m³, m/s² and m. PEBBLE is a diameter.


@dataclasses.dataclass(frozen=True)
class Bed:
    """A bed of spheres in a cylinder above a cone with a hole. Sizes and radii are in units of `diameter`, in m."""

    counts: tuple[int, ...] = (40_000,)
    """The number of grains of each size."""
    sizes: tuple[float, ...] = (1.0,)
    radius: float = 10.0
    """The radius of the cylinder."""
    hole: float = 25 / 6
    """The radius of the hole."""
    slope: float = dataclasses.field(default=math.pi / 6, repr=False)
    """The angle of the cone from the horizontal, in radians."""
    friction: float = 0.5
    diameter: float = PEBBLE
    given: Path | None = None
    """A CSV file of centres to use in place of a pour."""

    @property
    def time_scale(self) -> float:
        """The factor on the benchmarks' times, which are for pebbles. Smaller grains do the same motion sooner."""
        return math.sqrt(self.diameter / PEBBLE)

    @property
    def profile(self) -> list[tuple[float, float]]:
        """The vessel's (r, z) points in m: its rim, the top of the cone, and the edge of the hole."""
        volume = sum(count * size**3 for count, size in zip(self.counts, self.sizes, strict=True)) * math.pi / 6
        shoulder = (self.radius - self.hole) * math.tan(self.slope)
        top = shoulder + 2 + volume / 0.5 / (math.pi * self.radius**2)
        points = (self.radius, top), (self.radius, shoulder), (self.hole, 0.0)
        return [(r * self.diameter, z * self.diameter) for r, z in points]

    @property
    def outlet(self) -> float:
        """The height in m below which grains are removed."""
        return -10 / 3 * self.diameter

    def _scene(self, grains: list[hpcgran.Grains], duration: float, closed: bool) -> hpcgran.Scene:
        vessel = hpcgran.Revolved(name="vessel", profile=self.profile, material="graphite")
        plug = hpcgran.Plane(name="plug", point=(0, 0, 0), normal=(0, 0, 1), material="graphite")
        return hpcgran.Scene(
            run=hpcgran.Run(duration=duration * self.time_scale),
            output=hpcgran.Output(every=0.1 * self.time_scale),
            materials={"graphite": hpcgran.Material(density=DENSITY, friction=self.friction)},
            walls=[vessel, plug] if closed else [vessel],
            grains=grains,
            outlets=[hpcgran.Outlet(name="chute", below=self.outlet)],
        )

    def poured(self, closed: bool = False) -> hpcgran.Scene:
        """Return a scene of zero duration that pours this bed. If `closed`, a plane plugs the hole."""
        grains = [
            hpcgran.Grains(material="graphite", diameter=size * self.diameter, count=count, fill="vessel")
            for count, size in zip(self.counts, self.sizes, strict=True)
        ]
        return self._scene(grains, 0, closed)

    def file(self) -> Path:
        """Return the path of a CSV file of the bed at rest, and pour the bed first if it is not cached."""
        path = WORK / f"bed-{hashlib.sha256(repr(self).encode()).hexdigest()[:12]}.csv"
        if not path.exists():
            WORK.mkdir(exist_ok=True)
            if self.given:
                centres = np.loadtxt(self.given, delimiter=",", skiprows=1)
                rows = np.column_stack([centres, np.full(len(centres), self.diameter)])
            else:
                frame = hpcgran.Simulation(self.poured(closed=True)).frame()
                rows = np.column_stack([frame.position, 2 * frame.radius])
            np.savetxt(path.with_suffix(".part"), rows, "%.10g", ",", header="x,y,z,diameter", comments="")
            path.with_suffix(".part").replace(path)
        return path

    def scene(self, duration: float, closed: bool = False) -> hpcgran.Scene:
        """Return a scene that starts from the bed at rest, with the default solver settings and time step.

        It runs for `duration` times `time_scale` seconds. If `closed`, a plane plugs the hole.
        """
        return self._scene([hpcgran.Grains(material="graphite", file=self.file())], duration, closed)


BEDS = {
    "standard": Bed(),
    "wide": Bed(counts=(50_000,), radius=30.0),
    "deep": Bed(counts=(47_000,), radius=7.5),
    "two-sizes": Bed(counts=(12_000, 28_000), sizes=(1.0, 2 / 3), radius=8.5),
    "sand": Bed(counts=(30_000,), radius=12.0, diameter=0.0005),
    "smooth": Bed(friction=0.1),
    "rough": Bed(friction=0.9),
}

SMALL = Bed(counts=(6_000,), radius=6.0)
"""A bed that is small enough for Chrono, and for long runs."""

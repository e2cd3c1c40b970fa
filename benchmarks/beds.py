"""The beds that are measured. Each is poured once and kept in benchmarks/.work."""

import dataclasses
import hashlib
import math
from pathlib import Path

import numpy as np

import hpcgran

WORK = Path(__file__).parent / ".work"
DENSITY, GRAVITY, PEBBLE = 1760.0, 9.81, 0.06


@dataclasses.dataclass(frozen=True)
class Bed:
    """Grains in a cylinder over a cone with a hole. Lengths are in units of `diameter`."""

    counts: tuple[int, ...] = (40_000,)
    sizes: tuple[float, ...] = (1.0,)
    radius: float = 10.0
    hole: float = 25 / 6
    slope: float = dataclasses.field(default=math.pi / 6, repr=False)
    friction: float = 0.5
    diameter: float = PEBBLE
    given: Path | None = None
    """A CSV file of centres to use in place of a pour."""

    @property
    def time_scale(self) -> float:
        """Times in the benchmarks are for pebbles. Smaller grains go through the same motion sooner."""
        return math.sqrt(self.diameter / PEBBLE)

    @property
    def profile(self) -> list[tuple[float, float]]:
        volume = sum(count * size**3 for count, size in zip(self.counts, self.sizes, strict=True)) * math.pi / 6
        shoulder = (self.radius - self.hole) * math.tan(self.slope)
        top = shoulder + 2 + volume / 0.5 / (math.pi * self.radius**2)
        points = (self.radius, top), (self.radius, shoulder), (self.hole, 0.0)
        return [(r * self.diameter, z * self.diameter) for r, z in points]

    @property
    def outlet(self) -> float:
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
        grains = [
            hpcgran.Grains(material="graphite", diameter=size * self.diameter, count=count, fill="vessel")
            for count, size in zip(self.counts, self.sizes, strict=True)
        ]
        return self._scene(grains, 0, closed)

    def file(self) -> Path:
        """A CSV file of the bed at rest."""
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
        """With default solver settings and time step."""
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

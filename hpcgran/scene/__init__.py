"""What a user describes. Each TOML table maps to one of these classes."""

from .grains import Grains
from .materials import Fluid, Material
from .openings import Inlet, Outlet
from .scene import Scene, examples
from .settings import Domain, Output, Periodic, Run, Solver
from .sizes import Sizes
from .walls import Hole, Motion, Plane, Revolved, Wall

__all__ = [
    "Domain", "Fluid", "Grains", "Hole", "Inlet", "Material", "Motion", "Outlet", "Output", "Periodic", "Plane",
    "Revolved", "Run", "Scene", "Sizes", "Solver", "Wall", "examples",
]  # fmt: skip

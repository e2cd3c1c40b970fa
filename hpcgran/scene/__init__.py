"""What a user describes: the same validated classes from TOML and from Python."""

from .parts import Grains, Material, Outlet, Plane, Revolved, Wall
from .scene import Scene, examples
from .settings import Domain, Output, Periodic, Run, Solver

__all__ = [
    "Domain", "Grains", "Material", "Outlet", "Output", "Periodic", "Plane", "Revolved", "Run", "Scene",
    "Solver", "Wall", "examples",
]  # fmt: skip

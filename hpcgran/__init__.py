"""hpcgran simulates millions of rigid bodies with hard frictional contacts, on MPI ranks.

The public names are imported on first use, so that reading results starts neither MPI nor the compiler.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.4.0"

_EXPORTS = {
    "analysis": ["analyze"],
    "exports": ["export"],
    "pictures": ["render"],
    "errors": ["HpcgranError", "InputError", "OutputError", "SimulationError", "Stopped"],
    "io.frames": ["BodyState", "ContactForces", "Frame"],
    "io.results": ["Results", "open_run"],
    "scene": [
        "Assembly", "Body", "Box", "Capsule", "Clump", "Collisions", "Compound", "Cone", "Cylinder", "Domain",
        "Elastic", "Ellipsoid", "Fluid", "Force", "Grains", "Hole", "Hull", "Inlet", "Joint", "Material", "Mesh",
        "Motion", "Motor", "Outlet", "Output", "Pair", "Periodic", "Placement", "Plane", "Polyhedron", "Revolved",
        "Run", "Scene", "Sizes", "Solver", "Sphere", "Spring",
    ],
    "simulation": ["Simulation"],
}  # fmt: skip
"""The public names, listed under the module that defines them."""

if TYPE_CHECKING:
    from .analysis import analyze as analyze
    from .errors import *  # noqa: F403
    from .exports import export as export
    from .io.frames import BodyState as BodyState
    from .io.frames import ContactForces as ContactForces
    from .io.frames import Frame as Frame
    from .io.results import Results as Results
    from .io.results import open_run as open_run
    from .pictures import render as render
    from .scene import *  # noqa: F403
    from .simulation import Simulation as Simulation
else:
    __all__ = sorted(name for names in _EXPORTS.values() for name in names)


def __getattr__(name: str) -> Any:
    if name == "analysis":
        return importlib.import_module(f"{__name__}.analysis")
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module 'hpcgran' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [name for names in _EXPORTS.values() for name in names]

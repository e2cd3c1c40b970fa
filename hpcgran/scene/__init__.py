"""The description of a simulation, as users write it. Each table of a scene file is one of these classes.

The docstrings of the classes and their fields are also the users' reference: `make reference` copies them into
docs/reference.md.
"""

from .assemblies import Assembly, Placement
from .bodies import Body, Force
from .grains import Grains
from .joints import Elastic, Joint, Motor, Spring
from .materials import Collisions, Fluid, Material, Pair
from .openings import Inlet, Outlet
from .scene import Scene, examples
from .settings import Domain, Output, Periodic, Run, Solver
from .shapes import Box, Capsule, Clump, Compound, Cone, Cylinder, Ellipsoid, Hull, Polyhedron, Shape, Sphere
from .sizes import Sizes
from .walls import Hole, Mesh, Motion, Plane, Revolved, Wall

__all__ = [
    "Assembly", "Body", "Box", "Capsule", "Clump", "Collisions", "Compound", "Cone", "Cylinder", "Domain", "Elastic",
    "Ellipsoid", "Fluid", "Force", "Grains", "Hole", "Hull", "Inlet", "Joint", "Material", "Mesh", "Motion", "Motor",
    "Outlet", "Output", "Pair", "Periodic", "Placement", "Plane", "Polyhedron", "Revolved", "Run", "Scene", "Shape",
    "Sizes", "Solver", "Sphere", "Spring", "Wall", "examples",
]  # fmt: skip

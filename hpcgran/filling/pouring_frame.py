"""The pouring frame: a copy of a scene in which walls stand still, and grains fall with no fluid or restitution.

If the grains float, the copy is mirrored in z.
"""

from hpcgran.geometry.rotations import product
from hpcgran.model.forces import largest_acceleration
from hpcgran.scene import Fluid, Mesh, Plane, Scene


def _remove_wall_cohesion(scene: Scene) -> None:
    """Give each wall a twin of its material that has no cohesion.

    Grains would otherwise stay where they brushed a wall, far above the bed.
    """
    twins = {wall.material: f"wall {k}" for k, wall in enumerate(scene.walls)}
    for name, twin in twins.items():
        while twin in scene.materials:
            twin += "'"
        twins[name], scene.materials[twin] = twin, scene.materials[name].model_copy(update={"cohesion": None})
    for pair in list(scene.pairs):
        for own, other in dict.fromkeys((pair.materials, pair.materials[::-1])):
            if own in twins:
                scene.pairs.append(pair.model_copy(update={"materials": (twins[own], other), "cohesion": None}))
    for wall in scene.walls:
        wall.material = twins[wall.material]


def to_pouring_frame(scene: Scene) -> tuple[Scene, float]:
    """Return a copy of a scene in the pouring frame, and the factor, 1 or -1, that was applied to z."""
    poured = {k: grains for k, grains in enumerate(scene.grains) if grains.fill}
    diameter = min(float(grains.diameters(0.5)) for grains in poured.values())
    x, y, z = largest_acceleration(scene, diameter, [grains.material for grains in poured.values()])
    if not z or scene.domain.periodic.z:
        problem = "pouring needs grains that sink or float along a z that is not periodic"
        raise scene.input_error(f"grains[{min(poured)}].fill", f"{problem}; give positions or a file instead")
    if z > 0 and (scene.has_bodies or any(grains.shape for grains in scene.grains)):
        problem = "grains that float are poured only as spheres, with no named bodies"
        raise scene.input_error(f"grains[{min(poured)}].fill", f"{problem}; give positions or a file, or use an inlet")
    sign, scene = -1.0 if z > 0 else 1.0, scene.changed()
    scene.run.gravity, scene.fluid = (x, y, sign * z), Fluid()
    for wall in scene.walls:
        wall.motion = None
        if isinstance(wall, Plane):
            wall.point, wall.normal = ((x, y, sign * z) for x, y, z in (wall.point, wall.normal))
        elif isinstance(wall, Mesh):
            wall.surface_velocity, wall.position = None, (*wall.position[:2], sign * wall.position[2])
            if sign < 0:  # A reflection is half a turn followed by an inversion.
                wall.orientation, wall.scale = tuple(product((0, 0, 0, 1), wall.orientation)), -wall.scale
        else:
            wall.profile = [(r, sign * z) for r, z in wall.profile]
    for surface in (*scene.materials.values(), *scene.pairs):
        surface.restitution = 0.0
    if any(surface.cohesion for surface in (*scene.materials.values(), *scene.pairs)):
        _remove_wall_cohesion(scene)
    for outlet in scene.outlets:
        level = sign * outlet.level
        outlet.below, outlet.above = (level, None) if sign * outlet.inward > 0 else (None, level)
    for grains in scene.grains:
        grains.height = None if grains.height is None else sign * grains.height
    return scene, sign

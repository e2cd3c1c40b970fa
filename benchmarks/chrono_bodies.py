"""A script that runs the bodies and joints of job.json with Chrono's hard contacts, on one core.

It runs in the Python of the environment that holds Chrono, so it cannot import hpcgran.
"""

import json
import time
from pathlib import Path
from typing import Any

import pychrono as chrono

LOCKS = {"revolute": chrono.ChLinkLockRevolute}
MOTORS = {
    ("revolute", "position"): chrono.ChLinkMotorRotationAngle,
    ("revolute", "speed"): chrono.ChLinkMotorRotationSpeed,
    ("prismatic", "position"): chrono.ChLinkMotorLinearPosition,
}


def frame(position: list[float], orientation: list[float]) -> Any:
    """Return the Chrono frame with a position and a quaternion (w, x, y, z)."""
    return chrono.ChFramed(chrono.ChVector3d(*position), chrono.ChQuaterniond(*orientation))


def shape(piece: dict[str, Any], material: Any) -> Any:
    """Return the Chrono collision shape of one convex piece: a box, a cylinder or a hull."""
    if piece["type"] == "box":
        return chrono.ChCollisionShapeBox(material, *piece["size"])
    if piece["type"] == "cylinder":
        return chrono.ChCollisionShapeCylinder(material, piece["size"][0] / 2, piece["size"][2])
    points = chrono.vector_ChVector3d([chrono.ChVector3d(*point) for point in piece["points"]])
    return chrono.ChCollisionShapeConvexHull(material, points)


def add_body(system: Any, row: dict[str, Any], kind: dict[str, Any], materials: dict[float, Any]) -> Any:
    """Add the body `row` to the system and return it. `materials` caches a contact material for each friction."""
    body = chrono.ChBody()
    body.SetMass(kind["mass"])
    body.SetInertiaXX(chrono.ChVector3d(*kind["moments"]))
    body.SetInertiaXY(chrono.ChVector3d(*kind["products"]))
    body.SetPos(chrono.ChVector3d(*row["position"]))
    body.SetRot(chrono.ChQuaterniond(*row["orientation"]))
    body.SetFixed(kind["fixed"])
    material = materials.setdefault(kind["friction"], chrono.ChContactMaterialNSC())
    material.SetFriction(kind["friction"])
    for piece in kind["pieces"]:
        body.AddCollisionShape(shape(piece, material), frame(piece["position"], piece["orientation"]))
    body.EnableCollision(True)
    if kind["family"]:  # Jointed bodies do not collide with each other.
        body.GetCollisionModel().SetFamily(kind["family"])
        body.GetCollisionModel().DisallowCollisionsWith(kind["family"])
    system.Add(body)
    return body


def add_joint(system: Any, row: dict[str, Any], bodies: list[Any], laws: list[Any]) -> None:
    """Add the joint `row` to the system, as a motor that follows one of `laws` if it is driven."""
    link = MOTORS[row["type"], row["drive"]]() if row["drive"] else LOCKS[row["type"]]()
    link.Initialize(*(bodies[k] for k in row["bodies"]), frame(row["position"], row["orientation"]))
    if row["drive"]:
        link.SetMotorFunction(laws[row["law"]])
    system.Add(link)


def main() -> None:
    """Run job.json, and write the wall time of the steps and each frame's poses to result.json."""
    job, system = json.loads(Path("job.json").read_text()), chrono.ChSystemNSC()
    system.SetCollisionSystemType(chrono.ChCollisionSystem.Type_BULLET)
    chrono.ChCollisionModel.SetDefaultSuggestedEnvelope(job["envelope"])
    chrono.ChCollisionModel.SetDefaultSuggestedMargin(job["envelope"] / 4)
    system.SetNumThreads(1, 1, 1)
    system.SetGravitationalAcceleration(chrono.ChVector3d(0, 0, -9.81))
    system.SetSolverType(chrono.ChSolver.Type_PSOR)
    system.GetSolver().AsIterative().SetMaxIterations(job["iterations"])
    system.GetSolver().AsIterative().EnableWarmStart(job["warm"])
    materials, laws = {}, [chrono.ChFunctionInterp() for _ in job["laws"]]
    bodies = [add_body(system, row, job["kinds"][row["kind"]], materials) for row in job["bodies"]]
    for law, points in zip(laws, job["laws"], strict=True):
        for point in points:
            law.AddPoint(*point)
    for row in job["joints"]:
        add_joint(system, row, bodies, laws)

    system.DoStepDynamics(job["dt"])  # This step is not timed, because it also builds the collision system.
    seconds, frames = 0.0, []
    for number in range(job["frames"]):
        started = time.perf_counter()
        for _ in range(job["steps_per_frame"] - (number == 0)):
            system.DoStepDynamics(job["dt"])
        seconds += time.perf_counter() - started
        poses = ((body.GetPos(), body.GetRot()) for body in bodies)
        frames.append([(at.x, at.y, at.z, turn.e0, turn.e1, turn.e2, turn.e3) for at, turn in poses])
    Path("result.json").write_text(json.dumps({"seconds": seconds, "frames": frames}))


if __name__ == "__main__":
    main()

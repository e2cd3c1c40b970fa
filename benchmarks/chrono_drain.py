"""A script that drains the bed of job.json with Chrono's hard contacts, on one core.

It runs in the Python of the environment that holds Chrono, so it cannot import hpcgran.
"""

import json
import math
import time
from pathlib import Path

import pychrono as chrono

SIDES = 48  # This many boxes go round the vessel for each segment of its profile.


def vessel(profile: list[list[float]], material: object, thickness: float) -> object:
    """Return the vessel as boxes round its profile, which collide faster and more robustly than a triangle mesh."""
    body = chrono.ChBody()
    body.SetFixed(True)
    for (r0, z0), (r1, z1) in zip(profile, profile[1:], strict=False):  # noqa: RUF007
        lean, length = math.atan2(r0 - r1, z0 - z1), math.hypot(r0 - r1, z0 - z1)
        r, z = (r0 + r1 + thickness * math.cos(lean)) / 2, (z0 + z1 - thickness * math.sin(lean)) / 2
        for side in range(SIDES):
            angle = 2 * math.pi * side / SIDES
            box = chrono.ChCollisionShapeBox(material, thickness, 2 * r0 * math.tan(math.pi / SIDES), length)
            turn = chrono.QuatFromAngleZ(angle) * chrono.QuatFromAngleY(lean)
            body.AddCollisionShape(
                box, chrono.ChFramed(chrono.ChVector3d(r * math.cos(angle), r * math.sin(angle), z), turn)
            )
    body.EnableCollision(True)
    return body


def main() -> None:
    """Run job.json, and write the wall time of the steps and each frame's centres and radii to result.json."""
    job = json.loads(Path("job.json").read_text())
    rows = [[float(cell) for cell in line.split(",")] for line in Path(job["bed"]).read_text().splitlines()[1:]]
    diameter = max(row[3] for row in rows)
    system, material = chrono.ChSystemNSC(), chrono.ChContactMaterialNSC()
    material.SetFriction(job["friction"])
    system.SetCollisionSystemType(chrono.ChCollisionSystem.Type_BULLET)
    # These must follow the creation of the system, which resets them.
    chrono.ChCollisionModel.SetDefaultSuggestedEnvelope(0.02 * diameter)
    chrono.ChCollisionModel.SetDefaultSuggestedMargin(0.005 * diameter)
    system.SetNumThreads(1, 1, 1)
    system.SetGravitationalAcceleration(chrono.ChVector3d(0, 0, -9.81))
    system.SetSolverType(getattr(chrono.ChSolver, f"Type_{job['solver']}"))
    system.GetSolver().AsIterative().SetMaxIterations(job["iterations"])
    system.GetSolver().AsIterative().EnableWarmStart(True)
    system.Add(vessel(job["profile"], material, diameter))
    grains = []
    for x, y, z, size in rows:
        grains.append((chrono.ChBodyEasySphere(size / 2, job["density"], False, True, material), size / 2))
        grains[-1][0].SetPos(chrono.ChVector3d(x, y, z))
        system.Add(grains[-1][0])

    seconds, frames = 0.0, []
    for _ in range(job["frames"]):
        started = time.perf_counter()
        for _ in range(job["steps_per_frame"]):
            system.DoStepDynamics(job["dt"])
        seconds += time.perf_counter() - started
        frames.append([(body.GetPos().x, body.GetPos().y, body.GetPos().z, radius) for body, radius in grains])
        for body, _ in grains:
            if body.GetPos().z < job["outlet"] and not body.IsFixed():
                body.SetFixed(True)
                body.EnableCollision(False)
    Path("result.json").write_text(json.dumps({"seconds": seconds, "frames": frames}))


if __name__ == "__main__":
    main()

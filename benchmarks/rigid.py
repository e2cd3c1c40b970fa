"""Helpers that run one scene of shaped bodies in hpcgran and in Chrono, and measure both results alike."""

import json
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

import hpcgran
from hpcgran.backend import Cpu
from hpcgran.circulation.clearance import at_rest
from hpcgran.collision import manifold_points
from hpcgran.collision.detection import CandidatePairs, Lookahead
from hpcgran.geometry import pieces
from hpcgran.geometry.catalogue import SPHERE_INERTIA, catalogue_of
from hpcgran.geometry.rotations import IDENTITY, inverse, rotate
from hpcgran.model.model import host_tables
from hpcgran.model.scales import Scales
from hpcgran.scene.laws import as_function

from . import peers
from .ours import scratch

_FRAMES = 4


class RigidResult(NamedTuple):
    """The cost and the motion of one run of shaped bodies, in either code."""

    seconds: float
    """The wall time of one step."""
    poses: Any
    """Each body's position and quaternion in each frame, (frames, bodies, 7)."""


def ours(scene: hpcgran.Scene, steps: int) -> tuple[RigidResult, hpcgran.Frame]:
    """Run a scene in hpcgran, and return the result and the frame at time 0. An untimed run loads the compiled code."""
    hpcgran.Simulation(scene).run(steps=2)
    simulation, seconds, poses = hpcgran.Simulation(scene), 0.0, []
    first = simulation.frame()
    for _ in range(_FRAMES):
        started = time.perf_counter()
        simulation.run(steps=steps // _FRAMES)
        seconds += time.perf_counter() - started
        poses.append(np.hstack([(frame := simulation.frame()).position, frame.orientation]))
    return RigidResult(seconds / simulation.step, np.array(poses)), first


def _quaternion(rotation: Rotation) -> list[float]:
    return rotation.as_quat()[[3, 0, 1, 2]].tolist()


def _kind(scene: hpcgran.Scene, first: hpcgran.Frame, row: int, family: int) -> dict[str, Any]:
    """Return the mass, inertia, friction and convex pieces of the body in `row`, as chrono_bodies.py reads them."""
    kind, radius, mass = catalogue_of(scene).kinds[first.shape[row]], float(first.radius[row]), float(first.mass[row])
    inertia, parts = kind.inertia * (SPHERE_INERTIA * mass * radius**2), []
    for piece in (piece.moved(np.zeros(3), IDENTITY, radius) for piece in kind.pieces):
        parts.append({"type": {pieces.BOX: "box", pieces.CYLINDER: "cylinder", pieces.HULL: "hull"}[piece.kind]})
        parts[-1] |= {"size": (2 * piece.half).tolist(), "position": piece.centre.tolist()}
        parts[-1] |= {"orientation": _quaternion(Rotation.from_matrix(piece.axes.T))}
        parts[-1] |= {"points": (piece.polytope.surface.points * piece.half).tolist()} if piece.polytope else {}
    friction = list(scene.materials.values())[first.material[row]].friction
    tensor = {"moments": inertia.diagonal().tolist(), "products": inertia[[0, 0, 1], [1, 2, 2]].tolist()}
    return {"mass": mass, "friction": friction, "fixed": False, "family": family, "pieces": parts} | tensor


def _joints(scene: hpcgran.Scene, first: hpcgran.Frame, duration: float) -> tuple[list[dict[str, Any]], list[Any]]:
    """Return the scene's joints and their motors' tabulated laws of time, as chrono_bodies.py reads them."""
    rows, laws, times = [], dict[int, Any](), np.linspace(0, duration + 0.1, 200)
    for part in scene.instances("joints"):
        joint = part.table
        drive, law = joint.motor.mode_and_law if joint.motor else (None, None)
        if drive and id(joint) not in laws:
            laws[id(joint)] = np.column_stack([times, as_function(law)(times)]).tolist()
        row = {"type": joint.type, "drive": drive, "law": list(laws).index(id(joint)) if drive else None}
        row |= {"bodies": [first.names.places[part.full_name(name)] for name in joint.bodies], "axis": joint.axis}
        turn = Rotation.align_vectors([joint.axis], [(0, 0, 1)])[0]
        rows.append(row | {"position": np.add(part.position, joint.point).tolist(), "orientation": _quaternion(turn)})
    return rows, list(laws.values())


def chrono(
    scene: hpcgran.Scene, first: hpcgran.Frame, steps: int, dt: float, iterations: int, warm: bool
) -> RigidResult:
    """Run a scene in Chrono from the frame `first`, with a warm start if `warm`, and return the result.

    The scene's only wall must be the floor, and its placements must not be rotated.
    """
    joints, laws = _joints(scene, first, steps * dt)
    jointed, (_, rows, numbers) = {k for joint in joints for k in joint["bodies"]}, np.unique(first.shape, True, True)
    kinds = [_kind(scene, first, row, int(row in jointed)) for row in rows.tolist()]
    low, high = first.position.min(axis=0), first.position.max(axis=0)
    slab = {"type": "box", "size": [*(high - low + 20)[:2].tolist(), 1], "position": [0, 0, 0], "orientation": IDENTITY}
    friction = scene.materials[scene.walls[0].material].friction
    kinds.append(kinds[0] | {"fixed": True, "family": 0, "pieces": [slab], "friction": friction})
    poses = [*zip(numbers.tolist(), first.position.tolist(), first.orientation.tolist(), strict=True)]
    poses.append((len(kinds) - 1, [*((low + high)[:2] / 2).tolist(), -0.5], IDENTITY))
    job = {
        "kinds": kinds,
        "bodies": [dict(zip(("kind", "position", "orientation"), pose, strict=True)) for pose in poses],
    }
    job |= {"joints": joints, "laws": laws, "dt": dt, "iterations": iterations, "warm": warm, "frames": _FRAMES}
    job |= {"steps_per_frame": steps // _FRAMES, "envelope": 0.04 * float(first.radius.min())}
    with scratch() as folder:
        (folder / "job.json").write_text(json.dumps(job))
        peers.start("python", Path(__file__).with_name("chrono_bodies.py"), folder=folder)
        result = json.loads((folder / "result.json").read_text())
    return RigidResult(result["seconds"] / (steps - 1), np.array(result["frames"])[:, :-1])


def overlap(scene: hpcgran.Scene, first: hpcgran.Frame, poses: Any) -> tuple[float, float]:
    """Return the mean overlap between grains of one size, and the median of each frame's worst, in % of a diameter."""
    diameter, depths, cpu = 2 * float(first.radius[0]), [], Cpu()
    tables = host_tables(scene, Scales(len(first), diameter, diameter, diameter, 0.0, 1.0))
    for pose in poses:
        pairs = cKDTree(pose[:, :3]).query_pairs(diameter * catalogue_of(scene).reaches.max(), output_type="ndarray")
        i, j = pairs[np.argsort(pairs[:, 0])].T
        lists = (each.astype(np.int32) for each in (np.searchsorted(i, np.arange(len(pose) + 1)), j, 0 * j))
        candidates = CandidatePairs(*lists, np.zeros((1, 3)), *np.zeros((2, 0, 6)), np.zeros(0, int), False, 0)
        placed = at_rest(pose[:, :3], first.radius, first.shape, pose[:, 3:])
        found = manifold_points.PointDetector(cpu, len(pose)).find(
            tables, placed, placed, candidates, Lookahead(0.0, 0.0), manifold_points.no_cached_points(cpu)
        )
        depths.append(-100 * found[0].values[:, manifold_points.GAP] / diameter)
    return float(np.concatenate(depths).mean()), float(np.median([each.max() for each in depths]))


def joint_error(scene: hpcgran.Scene, first: hpcgran.Frame, poses: Any) -> float:
    """Return the largest separation of the two sides of any joint in mm, across the axis for a prismatic joint."""
    joints = _joints(scene, first, 0.0)[0]
    ends, point, axis = (np.array([joint[key] for joint in joints]) for key in ("bodies", "position", "axis"))
    back, slides = inverse(first.orientation[ends]), np.array([[joint["type"] == "prismatic"] for joint in joints])
    arms, along = rotate(back, point[:, None] - first.position[ends]), rotate(back[:, 1], axis * slides)
    apart = np.diff(poses[:, ends, :3] + rotate(poses[:, ends, 3:], arms), axis=2)[:, :, 0]
    along = rotate(poses[:, ends[:, 1], 3:], along)
    return 1e3 * float(np.linalg.norm(apart - along * (apart * along).sum(axis=2, keepdims=True), axis=2).max())

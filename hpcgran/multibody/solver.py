"""The solver for named bodies: it sorts them into islands, and solves the contacts and joints of each."""

from typing import Any

import numpy as np

from hpcgran.backend import ROW, Cpu
from hpcgran.dynamics.named_bodies import OutsideForces
from hpcgran.model.model import Model
from hpcgran.solver.assembly import AssemblyInput
from hpcgran.solver.law import Relaxation
from hpcgran.solver.points import allocate_points
from hpcgran.solver.work import Resolution, Work

from . import coupling_kernels, island_kernels
from .bodies import NamedBodies
from .island_newton import newton_arrays
from .island_problem import IslandProblem, IslandTotals
from .islands import Islands, find_islands, find_mechanisms
from .joints.building import Joints
from .joints.laws import RowStep
from .reactions import COORDINATE, READING_ROW, Workspace
from .work import multibody_work

_TEST_IMPULSE = 0.02  # This share of an impulse is too little to take a motor or a stop past its limit.


class IslandSolver:
    """Solves for the motion of the named bodies in one substep. `places` are the poses that their joints see."""

    def __init__(self, model: Model, cpu: Cpu, bodies: NamedBodies, joints: Joints, places: Any) -> None:
        self._model, self._cpu, self._bodies, self._joints, rows = model, cpu, bodies, joints, bodies.count + 1
        self._mechanisms, self._leaders = find_mechanisms(joints.tables, bodies.free)
        self._driven, self._capacity = np.flatnonzero(~bodies.free[:-1]), -1
        motion, previous, self._mobility = (cpu.zeros((rows, ROW), float) for _ in range(3))
        motion[:] = previous[:] = bodies.state.motion
        loads = np.zeros((rows + len(model.host_tables.walls.poses), 6))
        readings = np.zeros((len(joints.instances), READING_ROW))
        self.work = Workspace(bodies.state, places, places.copy(), motion, previous, loads, readings)
        self._stiffness, self._means = np.zeros((rows, 6)), cpu.zeros((2, rows, ROW), float)

    def assemble(self, inputs: AssemblyInput, time: float, applied: Any, first: bool) -> None:
        """Sort the bodies into islands. `applied` has the load on each, and `first` is true in a run's first step."""
        work, h, rows, count = self.work, inputs.stabilisation.h, len(self.work.motion), len(inputs.manifold.body)
        if count > self._capacity:
            self._capacity = size = max(2 * count, rows, len(self._leaders))
            self._points = allocate_points(
                self._cpu, size, np.float64, self._model.has_rolling_friction, self._mobility
            )
            self._islands = Islands(*(np.zeros(shape, np.int64) for shape in (rows, (3, rows + 2), (3, size))))
            self._newton = newton_arrays(rows, size)
        if not inputs.positions_only:
            work.loads.fill(0)
        if len(self._driven):
            work.motion[self._driven] = 0
            if not inputs.positions_only:
                self._bodies.follow_paths(time, h, work.motion)
            self._cpu.launch(island_kernels.predict_driven, 1, self._driven, work, h)
        arguments = self._mechanisms, self._leaders, inputs.manifold.links, self._islands
        self._count = int(self._cpu.launch(find_islands, 1, *arguments)[0])
        force_time, joints = inputs.stabilisation.force_time, self._joints
        forces = OutsideForces(force_time, self._model.medium.flow, applied, self._stiffness)
        per_unit = 1 / self._model.scales.mass_unit
        step = RowStep(h, h / 2 if first else force_time, inputs.positions_only, per_unit, h / self._model.dt)
        parts = self._islands, work, forces, joints.tables, joints.history, inputs, *self._points
        self._problem = IslandProblem(*parts, step, first, self._newton)

    def solve(self, budget: int, tolerance: float, onto_cone: bool) -> IslandTotals:
        """Solve every island in one launch, by the accelerated method with a budget of sweeps."""
        arguments = budget, tolerance, self._model.scene.solver.residual is None, Relaxation(1.0, 1.0, onto_cone)
        return IslandTotals(*self._cpu.launch(island_kernels.solve, self._count, self._problem, *arguments))

    def start(self) -> None:
        """Go to the first iterate, ahead of sweeps that are launched one at a time."""
        self._cpu.launch(island_kernels.start, self._count, self._problem)

    def sweep(self, how: Relaxation, momentum: float) -> float:
        """Sweep every island once, and return the sum of the squared changes in contact velocity."""
        how = Relaxation(float(how.omega), float(how.smoothing), how.onto_cone)
        return self._cpu.launch(island_kernels.sweep, self._count, self._problem, momentum, how)[0]

    def finish(self) -> IslandTotals:
        """Close the joints after the last of the single sweeps, and store the forces."""
        return IslandTotals(*self._cpu.launch(island_kernels.finish, self._count, self._problem))

    def measure_work(self, scale: Resolution) -> Work:
        """Return the work of the last solve, and fill `mean_motion`."""
        problem, work = self._problem, self.work
        bodies = work.state, work.motion, problem.forces.loads, problem.joints
        count = len(problem.inputs.manifold.body)
        return Work(
            *self._cpu.launch(multibody_work, 1, *bodies, *self._points, count, problem.forces.time, scale, self._means)
        )

    @property
    def mean_motion(self) -> Any:
        """The mean of each body's motion before and after the substep that was last measured."""
        return self._means[0]

    def take_impulses(self, touched: Any, sums: Any, whole: bool, shares: Any) -> None:
        """Give some bodies the impulses that grains propose, and write the share that each took to `shares`."""
        self._cpu.launch(
            coupling_kernels.apply_to_body, len(touched), touched, sums, whole, self.work.motion, self._mobility, shares
        )

    def add_loads(self, touched: Any, loads: Any) -> None:
        """Add the forces and torques of grains to the loads that are logged for some bodies."""
        self.work.loads[touched] += loads

    def effective_inverse_masses(self, touched: Any, impulses: Any) -> Any:
        """Return the inverse masses with which some bodies would meet more of these impulses, given their joints.

        A light wheel that carries a frame is as hard to push up as the frame is. The joints are left solved.
        """
        motion, groups, joints = self.work.motion, len(self._leaders), self._joints.tables
        own = motion[touched, 3]
        if not groups:
            return own
        kick = _TEST_IMPULSE * impulses * own[:, None]
        mechanism = np.unique(self._mechanisms[touched], return_inverse=True)[1]
        self._cpu.launch(island_kernels.solve_joints, groups, joints, motion)
        before = motion[touched, :3]
        motion[touched, :3] += kick
        self._cpu.launch(island_kernels.solve_joints, groups, joints, motion)
        changes = motion[touched, :3] - before, kick
        held, free = (np.bincount(mechanism, (change * impulses).sum(axis=1)) for change in changes)
        motion[touched, :3] -= kick
        self._cpu.launch(island_kernels.solve_joints, groups, joints, motion)
        return own * np.minimum(np.divide(np.abs(held), free, np.ones_like(free), where=free > 0), 1)[mechanism]

    def forget_joint_forces(self) -> None:
        """Discard the joints' forces, so that no later step starts from them."""
        self._joints.history.effort.fill(0)
        self.work.readings[:, :COORDINATE] = 0

    def freeze(self) -> None:
        """Leave every body out of all later solves."""
        self.work.motion[:] = self._mobility[:] = 0
        self._mechanisms[:], self._leaders = -1, self._leaders[:0]

    def arrays(self) -> dict[str, Any]:
        """Return the joints' readings and the bodies' loads, by name. They are not copies."""
        return {"readings": self.work.readings, "loads": self.work.loads}

    def restore(self, arrays: dict[str, Any]) -> None:
        """Take the readings and loads from the arrays of a checkpoint."""
        for name, array in self.arrays().items():
            array[:] = arrays[name]

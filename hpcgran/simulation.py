"""The public `Simulation`, which builds a scene's state, steps it, and lets a program read and steer it."""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from hpcgran_decomposition import World, launchers

from hpcgran.errors import InputError, SimulationError
from hpcgran.interruptions import Deadline, catch_signals
from hpcgran.io.folder import RunFolder
from hpcgran.io.frames import BodyState, ContactForces, Frame
from hpcgran.io.log import Log, column_names
from hpcgran.multibody.readout import JointState
from hpcgran.run import starting, steering, views
from hpcgran.run.recorder import Recorder, log_row, summarise
from hpcgran.scene import Scene
from hpcgran.setup.limits import max_steps
from hpcgran.step.records import StepperState, StepReport
from hpcgran.step.stepper import NotFinite, Stepper

Progress = Callable[[float], None]


def _open_world(comm: Any) -> World:
    if comm is None and (mismatch := launchers.mismatch()):
        raise InputError(mismatch)
    world = World(comm)
    world.end_job_on_error()
    return world


@contextlib.contextmanager
def _writing(folder: RunFolder | None) -> Iterator[None]:
    """Turn signals into a stop at a checkpoint while `folder` is being written, and unlock it afterwards."""
    with contextlib.ExitStack() as stack:
        if folder:
            stack.enter_context(catch_signals())
            stack.callback(folder.unlock)
        yield


def _ignore_progress(fraction: float) -> None:
    pass


class Simulation:
    """A running simulation of a scene. It starts at time 0, and writes to the folder `output` if one is given.

    Under an MPI launcher every rank runs the same script, and every method is collective unless it says otherwise.
    `device` is "auto", "cpu" or "gpu". `wall_time` limits the wall-clock time, in seconds or as text such as "12h".
    `comm` is an mpi4py communicator, by default the world. `on_pouring` is called with the progress of any pour, from 0
    to 1.
    """

    device_reason: str
    """The name of the GPU that is in use, or the reason for using the CPU."""

    def __init__(
        self,
        scene: Scene,
        output: str | os.PathLike[str] | None = None,
        *,
        device: str = "auto",
        wall_time: float | str | None = None,
        comm: Any = None,
        on_pouring: Progress = _ignore_progress,
    ) -> None:
        world, deadline = _open_world(comm), Deadline(wall_time)
        folder = None if output is None else RunFolder(world, output)
        if folder:
            folder.check_unused()
        elif wall_time is not None:
            raise InputError("wall_time stops a run at a checkpoint, which needs a folder; give output")
        with _writing(folder):
            started = starting.start(world, scene.changed(), device, None, folder, deadline, on_pouring)
            self._attach(*started, folder, deadline)
            if self._recorder:
                self._recorder.begin()

    @classmethod
    def resume(
        cls,
        output: str | os.PathLike[str],
        settings: Iterable[str] = (),
        *,
        device: str = "auto",
        wall_time: float | str | None = None,
        comm: Any = None,
        on_pouring: Progress = _ignore_progress,
    ) -> Self:
        """Return a simulation that continues from a folder's newest sound checkpoint, on any number of ranks.

        Each of `settings` is a change such as "run.duration=5", which is kept in the folder's scene. The other
        arguments are those of the constructor.
        """
        world, deadline, self = _open_world(comm), Deadline(wall_time), cls.__new__(cls)
        folder = RunFolder(world, output)
        summary = world.on_root(folder.layout.read_summary)
        with _writing(folder):
            folder.lock()
            before = world.on_root(lambda: Scene.load(folder.layout.scene))
            scene, stored = before.continued(*settings), folder.newest_checkpoint()
            if stored:
                self._attach(*starting.restart(world, scene, device, summary["device"], stored), folder, deadline)
                if not scene.moves_like(before):
                    self._stepper.wake()
                folder.take_over(scene)
                folder.rewind(scene, stored.checkpoint.values)
                folder.publish(self.summary, final=True)
            elif summary["steps"]:
                remedy = f"start again with `hpcgran run {folder.layout.scene}`"
                raise InputError(f"{folder.layout.name}: has no sound checkpoint; {remedy}")
            else:
                folder.take_over(scene)
                started = starting.start(world, scene, device, summary["device"], folder, deadline, on_pouring)
                self._attach(*started, folder, deadline)
                assert self._recorder
                self._recorder.begin()
        return self

    @classmethod
    def replay(
        cls, output: str | os.PathLike[str], step: int | None = None, *, device: str = "auto", comm: Any = None
    ) -> Self:
        """Return a stored run as it stood just before one of its steps, by default the last.

        It is stepped there from the nearest checkpoint, or from time 0, with the folder's present settings. It writes
        nothing. It is refused if a program may have changed the run during those steps.
        """
        world, deadline, self = _open_world(comm), Deadline(None), cls.__new__(cls)
        folder = RunFolder(world, output)
        summary = world.on_root(folder.layout.read_summary)
        step = max(summary["steps"], 1) if step is None else step
        if not 1 <= step <= summary["steps"] + 1:
            raise InputError(f"{folder.layout.name}: has no step {step}; choose from 1 to {summary['steps'] + 1}")
        scene = world.on_root(lambda: Scene.load(folder.layout.scene))
        if stored := folder.newest_checkpoint(step - 1):
            started = starting.restart(world, scene, device, summary["device"], stored)
        else:
            started = starting.start(world, scene, device, summary["device"], None, deadline, _ignore_progress)
        self._attach(*started, None, deadline)
        if self.step < step - 1 and (newest := folder.newest_checkpoint()):
            later = StepperState.from_dict(newest.checkpoint.values["stepper"])
            if later.interventions > self._stepper.state.interventions and later.first_intervention < step - 1:
                raise InputError(
                    f"{folder.layout.name}: a program changed the run after step {self.step}, which a replay cannot "
                    "repeat; choose the step after a checkpoint, or export the step from that program"
                )
        self.run(steps=step - 1 - self.step)
        return self

    def _attach(self, stepper: Stepper, reason: str, folder: RunFolder | None, deadline: Deadline) -> None:
        self._stepper, self._clock, self.device_reason = stepper, stepper.clock, reason
        self._model, self._world = stepper.system.model, stepper.system.model.world
        self._recorder = folder and Recorder(folder, stepper, deadline)
        self._report: StepReport | None = None
        self._stopping = False

    @property
    def scene(self) -> Scene:
        """A copy of the scene, with its time step filled in. Not collective."""
        return self._model.scene.changed()

    @property
    def rank(self) -> int:
        """The MPI rank of this process. Not collective."""
        return self._world.rank

    @property
    def time(self) -> float:
        """The simulated time, in s. Not collective."""
        return self._clock.time

    @property
    def step(self) -> int:
        """The number of steps taken since time 0. Not collective."""
        return self._clock.step

    @property
    def dt(self) -> float:
        """The time step, in s. Not collective."""
        return self._clock.dt

    @functools.cached_property
    def _columns(self) -> list[str]:
        return column_names(self._model.scene)

    @property
    def last(self) -> dict[str, Any]:
        """The latest step's row of the log, by column. It is empty until this object takes a step. Not collective."""
        log = Log(self._columns, log_row(self._clock, self._report)) if self._report else {}
        return {name: column[0] for name, column in log.items()}

    @property
    def summary(self) -> dict[str, Any]:
        """The run's totals since time 0, such as its steps and wall time. Not collective.

        `stepping_seconds` includes output and callbacks, but not set-up or compiling.
        """
        return summarise(self._stepper)

    def owned(self) -> Frame:
        """Return a copy of the bodies that this rank owns, sorted by id.

        Rank 0 owns the named bodies. Not collective.
        """
        return views.owned(self._stepper.system, self.time, self.step)

    def body(self, name: str) -> BodyState:
        """Return a copy of a named body's state. Every rank has it, so this is not collective."""
        return views.named_body(self._stepper.system, steering.body_number(self._stepper.system, name))

    def joint(self, name: str) -> JointState:
        """Return the reaction and coordinate of a joint or a spring in the latest step. Not collective."""
        multibody, readout = self._stepper.system.multibody, self._stepper.readout
        number = steering.look_up(name, multibody.joints.index_by_name if multibody else {}, "joint")
        assert readout
        return readout.joint(number)

    def steer(self, name: str, **laws: Any) -> None:
        """Give new laws to a joint's motor or friction, or to an applied force. Every rank passes the same ones.

        A joint takes one of position, angle, speed, force and torque; and limit and friction. An applied force takes
        force and torque, each of three. A law is a number, a formula of t, a table, or a function of time.
        """
        if not (multibody := self._stepper.system.multibody):
            raise InputError(f"no joint or force is named '{name}'; none is defined")
        multibody.controls.steer(name, laws)
        self._stepper.record_intervention()

    def apply(self, function: steering.ForceField | None) -> None:
        """Add the forces that `function` returns to every substep from now on, or stop doing so if it is None.

        It is called before each substep with a Frame of some of the bodies, and returns their forces in N, or a pair of
        their forces and torques. It must not call anything collective.
        """
        self._stepper.apply(function and steering.applied_forces(function))
        self._stepper.record_intervention()

    def frame(self) -> Frame:
        """Return a copy of all bodies, sorted by id, on every rank."""
        return Frame.merged(self._world.allgather(self.owned())) if self._world.size > 1 else self.owned()

    def contacts(self) -> ContactForces:
        """Return a copy of all contacts that carry a force, on every rank."""
        shares = self._world.allgather(views.owned_contacts(self._stepper.system))
        return ContactForces(*map(np.concatenate, zip(*shares, strict=True)))

    def set_velocity(self, ids: Any, velocity: Any = None, angular_velocity: Any = None) -> None:
        """Set the velocities, in m/s, and angular velocities, in rad/s, of bodies that are given by id or by name.

        Each is one vector for all bodies, or a row for each. Every rank passes the same values.
        """
        steering.set_velocity(self._stepper.system, np.atleast_1d(ids), velocity, angular_velocity)
        self._stepper.wake()
        self._stepper.record_intervention()

    def set_tags(self, ids: Any, tags: Any) -> None:
        """Give bodies new tags: one for all, or one for each. Every rank passes the same values."""
        steering.set_tags(self._stepper.system, np.atleast_1d(ids), tags)
        self._stepper.record_intervention()

    def export_fclib(self, path: str | os.PathLike[str]) -> None:
        """Write the coming step's contact problem as an FCLIB global problem. This does not change the motion."""
        # These imports are lazy, so that SciPy is loaded only for an export.
        from hpcgran.io.fclib import write_problem
        from hpcgran.run.fclib_export import global_problem

        problem = global_problem(self._stepper)
        description = f"Spheres at t = {self.time:g} s, for a step of {self._stepper.system.h:g} s. SI units."
        self._world.on_root(lambda: write_problem(Path(path), problem, description) if problem else None)

    def stop(self) -> None:
        """Make `run` return after the present step. Any one rank may call this, from a callback or a signal handler."""
        self._stopping = True

    def run(
        self,
        duration: float | None = None,
        *,
        steps: int | None = None,
        callback: Callable[[Self], object] | None = None,
    ) -> None:
        """Advance by `duration` seconds or by `steps`; given neither, up to the scene's duration.

        `callback` is called with this simulation after every step. The state at the end is written as a frame
        and a checkpoint. Splitting a run into several calls does not change its motion. With a folder, a
        signal or the wall-time limit raises `Stopped` after a checkpoint.
        """
        end, recorder = self.step + self._count_steps(duration, steps), self._recorder
        self._check_functions()
        with _writing(recorder.folder if recorder else None):
            if recorder:
                recorder.folder.lock()
                recorder.watchdog.restart()
            self._stepper.stopwatch.restart()
            try:
                interrupted = self._advance(end, callback)
            except SimulationError as error:
                raise self._save_after_failure(error) from None
            finally:
                self._stopping = False
        if recorder and interrupted and (self.step < end or (duration, steps) != (None, None)):
            raise recorder.watchdog.stopped(f"at t = {self.time:g} s")

    def _check_functions(self) -> None:
        """Refuse to run without a Python function that the stored run used, since a checkpoint cannot hold one."""
        system, remedy = self._stepper.system, "resume the run from Python, and give the function again with"
        if self._stepper.lacks_applied_forces:
            raise InputError(f"a Python function applied forces in this run; {remedy} Simulation.apply")
        if what := system.multibody and system.multibody.missing_function():
            raise InputError(f"{what} was a Python function; {remedy} Simulation.steer")

    def _count_steps(self, duration: float | None, steps: int | None) -> int:
        if duration is not None and steps is not None:
            raise InputError("run takes a duration or a number of steps; give one of them")
        if not 0 <= (steps or (duration or 0) / self.dt) <= (limit := max_steps(self._model.scene)):
            raise InputError(f"cannot run for {duration or steps}; give between 0 and {limit:.0e} steps")
        if steps is not None:
            return steps
        return self._clock.steps_in(self._model.scene.run.duration - self.time if duration is None else duration)

    def _advance(self, end: int, callback: Callable[[Self], object] | None) -> bool:
        """Advance to step `end`, or until stopped. Return true if a signal or the wall-time limit stopped the run."""
        recorder, stepper, stopped, interrupted = self._recorder, self._stepper, False, False
        while self.step < end and not (stopped or interrupted):
            self._report = stepper.advance(min(end - self.step, recorder.steps_to_output() if recorder else math.inf))
            if recorder:
                recorder.log_step(self._report)
            if callback:
                callback(self)
                stepper.stopwatch.lap("callbacks")
            requests = recorder.overdue() if recorder else [False]
            stopped, interrupted, *overdue = self._world.any((self._stopping, *requests))
            if recorder:
                recorder.write(self.step == end, stopped or interrupted, *overdue)
        return interrupted

    def _save_after_failure(self, error: SimulationError) -> SimulationError:
        """Save the logs of a failed run, and a checkpoint if its state is finite. Return the error to raise."""
        message, recorder = f"stopped at t = {self.time:g} s: {error}", self._recorder
        if recorder and isinstance(error, NotFinite):
            recorder.folder.flush_logs()
            message += f"; the last good checkpoint is kept in {recorder.folder.layout.name}"
        elif recorder:
            recorder.checkpoint(final=True)
            message += f"; a checkpoint is in {recorder.folder.layout.name}"
        return SimulationError(message)

"""A scene in motion."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
from hpcgran_decomposition import World, launchers

from hpcgran import interruptions
from hpcgran.errors import InputError, SimulationError
from hpcgran.io.folder import RunFolder
from hpcgran.io.frames import BodyState, ContactForces, Frame
from hpcgran.io.log import Log, column_names
from hpcgran.multibody.readout import JointState
from hpcgran.run import starting, steering, views
from hpcgran.run.recorder import Recorder, log_row, summarise
from hpcgran.run.watchdog import Watchdog
from hpcgran.scene import Scene
from hpcgran.setup.plan import max_steps
from hpcgran.step.records import StepReport
from hpcgran.step.stepper import NotFinite, Stepper

Progress = Callable[[float], None]


def _join(comm: Any) -> World:
    if comm is None and (trouble := launchers.mismatch()):
        raise InputError(trouble)
    world = World(comm)
    world.end_job_on_error()
    return world


@contextlib.contextmanager
def _writing(folder: RunFolder | None) -> Iterator[None]:
    """While there is work to lose, signals stop it at a checkpoint. Afterwards other jobs may have the folder."""
    with contextlib.ExitStack() as stack:
        if folder:
            stack.enter_context(interruptions.catch_signals())
            stack.callback(folder.unlock)
        yield


def _quietly(share: float) -> None:
    pass


class Simulation:
    """Builds a scene's state at time 0, and writes it to the folder `output` if one is given.

    Under an MPI launcher every rank runs the same script, and every method is collective unless it says
    otherwise. `device` is "auto", "cpu" or "gpu". `wall_time` is seconds, or text such as "12h". `comm` is an mpi4py
    communicator, by default the world. `on_pouring` hears how far any pouring has come, from 0 to 1.
    """

    device_reason: str
    """Which card is in use, or why the CPU is."""

    def __init__(
        self,
        scene: Scene,
        output: str | os.PathLike[str] | None = None,
        *,
        device: str = "auto",
        wall_time: float | str | None = None,
        comm: Any = None,
        on_pouring: Progress = _quietly,
    ) -> None:
        world, deadline = _join(comm), interruptions.Deadline(wall_time)
        folder = None if output is None else RunFolder(world, output)
        if folder:
            folder.check_unused()
        elif wall_time is not None:
            raise InputError("wall_time stops a run at a checkpoint, which needs a folder; give output")
        with _writing(folder):
            self._adopt(
                *starting.start(world, scene.changed(), device, None, folder, deadline, on_pouring), folder, deadline
            )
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
        on_pouring: Progress = _quietly,
    ) -> Self:
        """Go on from a folder's newest sound checkpoint, on any number of ranks.

        Each of `settings` is a change such as "run.duration=5". It is kept in the folder's scene.
        """
        world, deadline, self = _join(comm), interruptions.Deadline(wall_time), cls.__new__(cls)
        folder = RunFolder(world, output)
        summary = world.on_root(folder.layout.read_summary)
        with _writing(folder):
            folder.lock()
            before = world.on_root(lambda: Scene.load(folder.layout.scene))
            scene, stored = before.continued(*settings), folder.newest_checkpoint()
            if stored:
                self._adopt(*starting.restart(world, scene, device, summary["device"], stored), folder, deadline)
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
                self._adopt(
                    *starting.start(world, scene, device, summary["device"], folder, deadline, on_pouring),
                    folder,
                    deadline,
                )
                assert self._recorder
                self._recorder.begin()
        return self

    @classmethod
    def replay(
        cls, output: str | os.PathLike[str], step: int | None = None, *, device: str = "auto", comm: Any = None
    ) -> Self:
        """A run as it stood just before one of its steps, by default the last. It writes nothing.

        It is stepped there from the nearest checkpoint, or from time 0, with the folder's present settings.
        """
        world, deadline, self = _join(comm), interruptions.Deadline(None), cls.__new__(cls)
        folder = RunFolder(world, output)
        summary = world.on_root(folder.layout.read_summary)
        step = max(summary["steps"], 1) if step is None else step
        if not 1 <= step <= summary["steps"] + 1:
            raise InputError(f"{folder.layout.name}: has no step {step}; choose from 1 to {summary['steps'] + 1}")
        scene = world.on_root(lambda: Scene.load(folder.layout.scene))
        if stored := folder.newest_checkpoint(step - 1):
            self._adopt(*starting.restart(world, scene, device, summary["device"], stored), None, deadline)
        else:
            self._adopt(
                *starting.start(world, scene, device, summary["device"], None, deadline, _quietly), None, deadline
            )
        self.run(steps=step - 1 - self.step)
        return self

    def _adopt(self, stepper: Stepper, reason: str, folder: RunFolder | None, deadline: interruptions.Deadline) -> None:
        self._stepper, self._clock, self.device_reason = stepper, stepper.clock, reason
        self._model, self._world = stepper.system.model, stepper.system.model.world
        self._recorder = folder and Recorder(
            folder, stepper, Watchdog(self._world, self._model.device, deadline, folder.layout.name)
        )
        self._report: StepReport | None = None
        self._stopping = False

    @property
    def scene(self) -> Scene:
        """A copy of the scene, with its time step filled in. Not collective."""
        return self._model.scene.changed()

    @property
    def rank(self) -> int:
        """This process's rank. Not collective, nor are `time`, `step`, `dt`, `last` and `summary`."""
        return self._world.rank

    @property
    def time(self) -> float:
        """Simulated seconds."""
        return self._clock.time

    @property
    def step(self) -> int:
        """Steps taken since time 0."""
        return self._clock.step

    @property
    def dt(self) -> float:
        """The time step, in seconds."""
        return self._clock.dt

    @functools.cached_property
    def _columns(self) -> list[str]:
        return column_names(self._model.scene)

    @property
    def last(self) -> dict[str, Any]:
        """The latest step's row of the log, by column; empty until this object has taken a step."""
        if self._report is None:
            return {}
        log = Log(self._columns, log_row(self._clock, self._report))
        return {name: column[0] for name, column in log.items()}

    @property
    def summary(self) -> dict[str, Any]:
        """Totals since time 0. `stepping_seconds` includes output and callbacks, but not set-up or compiling."""
        return summarise(self._stepper)

    def owned(self) -> Frame:
        """A copy of the bodies that this rank owns, sorted by id. Rank 0 has the named ones. Not collective."""
        return views.owned(self._stepper.system, self.time, self.step)

    def body(self, name: str) -> BodyState:
        """A copy of a named body's state. Every rank has it, so this is not collective, nor is `joint`."""
        return views.named_body(self._stepper.system, steering.body_number(self._stepper.system, name))

    def joint(self, name: str) -> JointState:
        """The reaction and coordinate of a joint or a spring, in the latest step."""
        multibody, readout = self._stepper.system.multibody, self._stepper.readout
        number = steering.look_up(name, multibody.joints.numbers if multibody else {}, "joint")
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

    def apply(self, function: steering.ForceField | None) -> None:
        """From now on, add the forces that a function gives; or, with None, stop.

        It is called before each substep with a Frame of some of the bodies, and returns their forces in N, or a pair
        of their forces and torques. It must not call anything collective.
        """
        self._stepper.apply(function and steering.applied_forces(function))

    def frame(self) -> Frame:
        """A copy of all bodies, sorted by id, on every rank."""
        return Frame.merged(self._world.allgather(self.owned())) if self._world.size > 1 else self.owned()

    def contacts(self) -> ContactForces:
        """A copy of all contacts that carry a force, on every rank."""
        shares = self._world.allgather(views.owned_contacts(self._stepper.system))
        return ContactForces(*map(np.concatenate, zip(*shares, strict=True)))

    def set_velocity(self, ids: Any, velocity: Any = None, angular_velocity: Any = None) -> None:
        """Give bodies, by id or name, one velocity for all or a row for each. Every rank passes the same values."""
        steering.set_velocity(self._stepper.system, np.atleast_1d(ids), velocity, angular_velocity)
        self._stepper.wake()

    def set_tags(self, ids: Any, tags: Any) -> None:
        """Give bodies new tags: one for all, or one for each. Every rank passes the same values."""
        steering.set_tags(self._stepper.system, np.atleast_1d(ids), tags)

    def export_fclib(self, path: str | os.PathLike[str]) -> None:
        """Write the coming step's contact problem as an FCLIB global problem. This does not change the motion."""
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
                raise self._salvage(error) from None
            finally:
                self._stopping = False
        if recorder and interrupted and (self.step < end or (duration, steps) != (None, None)):
            raise recorder.watchdog.stopped(f"at t = {self.time:g} s")

    def _check_functions(self) -> None:
        """A stored run cannot hold Python functions, and must not go on without them."""
        system, remedy = self._stepper.system, "resume the run from Python, and give the function again with"
        if self._stepper.lacks_applied_forces:
            raise InputError(f"a Python function applied forces in this run; {remedy} Simulation.apply")
        if what := system.multibody and system.multibody.missing_function():
            raise InputError(f"{what} was a Python function; {remedy} Simulation.steer")

    def _count_steps(self, duration: float | None, steps: int | None) -> int:
        if duration is not None and steps is not None:
            raise InputError("run takes a duration or a number of steps; give one of them")
        if not 0 <= (steps or (duration or 0) / self.dt) <= (most := max_steps(self._model.scene)):
            raise InputError(f"cannot run for {duration or steps}; give between 0 and {most:.0e} steps")
        if steps is not None:
            return steps
        return self._clock.steps_in(self._model.scene.run.duration - self.time if duration is None else duration)

    def _advance(self, end: int, callback: Callable[[Self], object] | None) -> bool:
        """Up to a step. Returns whether a signal or the wall-time limit came."""
        recorder, stepper, stopped, interrupted = self._recorder, self._stepper, False, False
        while self.step < end and not (stopped or interrupted):
            self._report = stepper.advance(
                min(end - self.step, recorder.steps_to_output()) if recorder else end - self.step
            )
            if recorder:
                recorder.log_step(self._report)
            if callback:
                callback(self)
                stepper.stopwatch.lap("callbacks")
            stopped, interrupted, *overdue = self._world.any(
                (self._stopping, *(recorder.overdue() if recorder else [False]))
            )
            if recorder:
                recorder.write(self.step == end, stopped or interrupted, *overdue)
        return interrupted

    def _salvage(self, error: SimulationError) -> SimulationError:
        """Save what is worth saving of a run that cannot go on."""
        message, recorder = f"stopped at t = {self.time:g} s: {error}", self._recorder
        if recorder and isinstance(error, NotFinite):
            recorder.folder.flush_logs()
            message += f"; the last good checkpoint is kept in {recorder.folder.layout.name}"
        elif recorder:
            recorder.checkpoint(final=True)
            message += f"; a checkpoint is in {recorder.folder.layout.name}"
        return SimulationError(message)

"""A scene in motion."""

import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

import numpy as np
from hpcgran_decomposition import World

from hpcgran.engine import setup, snapshots
from hpcgran.engine.clock import Clock
from hpcgran.engine.devices import Need, choose_device
from hpcgran.engine.recorder import Recorder, log_row, summarise
from hpcgran.engine.stepper import Memory, NotFinite, Report, Stepper
from hpcgran.errors import InputError, SimulationError
from hpcgran.io.checkpoints import Stored
from hpcgran.io.folder import RunFolder
from hpcgran.io.frames import Frame
from hpcgran.io.log import Log, column_names
from hpcgran.scene import Scene

_logger = logging.getLogger("hpcgran")


def _open(output: str | os.PathLike[str], comm: Any) -> tuple[World, RunFolder, dict[str, Any]]:
    world = World(comm)
    world.end_job_on_error()
    folder = RunFolder(world, output)
    return world, folder, world.on_root(folder.layout.read_summary)


class Simulation:
    """Builds a scene's state at time 0, and writes it to the folder `output` if one is given.

    Under an MPI launcher every rank runs the same script, and every method is collective unless it says
    otherwise. `device` is "auto", "cpu" or "gpu". `comm` is an mpi4py communicator, by default the world.
    `on_pouring` hears how far any pouring has come, from 0 to 1.
    """

    def __init__(
        self,
        scene: Scene,
        output: str | os.PathLike[str] | None = None,
        *,
        device: str = "auto",
        comm: Any = None,
        on_pouring: Callable[[float], None] = lambda share: None,
    ) -> None:
        world, scene = World(comm), scene.changed()
        world.end_job_on_error()
        folder = None if output is None else RunFolder(world, output)
        if folder:
            folder.check_unused()
        plan = setup.share_plan(world, scene)
        chosen, self.device_reason = choose_device(world, device, Need(plan.scales.bodies, scene.solver.precision))
        """Which card is in use, or why the CPU is."""
        system = setup.start(chosen, world, scene, plan, on_pouring)
        del plan
        scene.run.dt = system.model.dt
        self._adopt(Stepper(system, Memory([0] * len(scene.outlets))), Clock(system.model.dt), folder)
        if self._recorder:
            try:
                self._recorder.folder.create(scene, self.owned())
                self._recorder.checkpoint(final=True)
            finally:
                self._recorder.folder.unlock()

    @classmethod
    def resume(
        cls, output: str | os.PathLike[str], settings: Iterable[str] = (), *, device: str = "auto", comm: Any = None
    ) -> Self:
        """Go on from a folder's newest sound checkpoint, on any number of ranks.

        Each of `settings` is a change such as "run.duration=5". It is kept in the folder's scene.
        """
        world, folder, summary = _open(output, comm)
        folder.lock()
        try:
            scene = world.on_root(lambda: Scene.load(folder.layout.scene).continued(*settings))
            stored = folder.newest_checkpoint(_logger.warning)
            if stored is None:
                remedy = f"start again with `hpcgran run {folder.layout.scene}`"
                raise InputError(f"{folder.layout.name}: has no sound checkpoint; {remedy}")
            simulation = cls._restored(world, scene, stored, folder, device, summary["device"])
            folder.rewind(scene, stored.checkpoint)
        finally:
            folder.unlock()
        return simulation

    @classmethod
    def replay(
        cls, output: str | os.PathLike[str], step: int | None = None, *, device: str = "auto", comm: Any = None
    ) -> Self:
        """A run as it stood just before one of its steps, by default the last. It writes nothing.

        It is stepped there from the nearest checkpoint, or from time 0, with the folder's present settings.
        """
        world, folder, summary = _open(output, comm)
        step = max(summary["steps"], 1) if step is None else step
        if not 1 <= step <= summary["steps"] + 1:
            raise InputError(f"{folder.layout.name}: has no step {step}; choose from 1 to {summary['steps'] + 1}")
        scene = world.on_root(lambda: Scene.load(folder.layout.scene))
        stored = folder.newest_checkpoint(_logger.warning, step - 1)
        if stored:
            simulation = cls._restored(world, scene, stored, None, device, summary["device"])
        else:
            simulation = cls(
                scene, device="cpu" if (device, summary["device"]) == ("auto", "cpu") else device, comm=comm
            )
        simulation.run(steps=step - 1 - simulation.step)
        return simulation

    @classmethod
    def _restored(
        cls, world: World, scene: Scene, stored: Stored, folder: RunFolder | None, device: str, earlier: str
    ) -> Self:
        simulation, values = cls.__new__(cls), stored.checkpoint.values
        need = Need(int(world.total(len(stored.checkpoint.bodies["id"]))), scene.solver.precision)
        chosen, simulation.device_reason = choose_device(world, device, need, earlier)
        stepper = snapshots.restore(chosen, world, scene, stored)
        stepper.watch.seconds.update(values["seconds"])
        simulation._adopt(stepper, Clock(**values["clock"]).with_step(stepper.system.model.dt), folder)
        return simulation

    def _adopt(self, stepper: Stepper, clock: Clock, folder: RunFolder | None) -> None:
        self._stepper, self._clock = stepper, clock
        self._recorder = Recorder(folder, stepper, clock) if folder else None
        self._model, self._world = stepper.system.model, stepper.system.model.world
        self._report: Report | None = None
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

    @property
    def last(self) -> dict[str, Any]:
        """The latest step's row of the log, by column; empty until this object has taken a step."""
        if self._report is None:
            return {}
        names = column_names(self._model.scene.wall_names, self._model.scene.outlet_names)
        log = Log(names, log_row(self._clock, self._report))
        return {name: column[0] for name, column in log.items()}

    @property
    def summary(self) -> dict[str, Any]:
        """Totals since time 0. `stepping_seconds` includes output and callbacks, but not set-up or compiling."""
        return summarise(self._stepper, self._clock)

    def owned(self) -> Frame:
        """A copy of the bodies that this rank owns, in no particular order. Not collective."""
        return snapshots.owned_frame(self._stepper.system, self.time, self.step)

    def frame(self) -> Frame:
        """A copy of all bodies, sorted by id, on every rank."""
        return Frame.merged(self._world.gather(self.owned()))

    def set_velocity(self, ids: Any, velocity: Any = None, angular_velocity: Any = None) -> None:
        """Give bodies new velocities: one vector for all, or a row for each. Every rank passes the same values."""
        self._stepper.system.set_velocity(np.atleast_1d(ids), velocity, angular_velocity)

    def export_fclib(self, path: str | os.PathLike[str]) -> None:
        """Write the coming step's contact problem as an FCLIB global problem. This does not change the motion."""
        from hpcgran.engine.export import global_problem
        from hpcgran.io.fclib import write_problem

        problem = global_problem(self._stepper.system)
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
        and a checkpoint. Splitting a run into several calls does not change its motion.
        """
        count, watch = self._count_steps(duration, steps), self._stepper.watch
        if self._recorder:
            self._recorder.folder.lock()
        watch.restart()
        try:
            self._advance(count, callback)
        except SimulationError as error:
            raise self._salvage(error) from None
        finally:
            self._stopping = False
            if self._recorder:
                self._recorder.folder.unlock()

    def _count_steps(self, duration: float | None, steps: int | None) -> int:
        if duration is not None and steps is not None:
            raise InputError("run takes a duration or a number of steps; give one of them")
        if not 0 <= (steps or (duration or 0) / self.dt) <= setup.MOST_STEPS:
            raise InputError(f"cannot run for {duration or steps}; give between 0 and {setup.MOST_STEPS:.0e} steps")
        if steps is not None:
            return steps
        return self._clock.steps_in(self._model.scene.run.duration - self.time if duration is None else duration)

    def _advance(self, count: int, callback: Callable[[Self], object] | None) -> None:
        recorder = self._recorder
        for remaining in reversed(range(count)):
            self._report = self._stepper.step()
            self._clock.step += 1
            if recorder:
                recorder.note(self._report)
            if callback:
                callback(self)
                self._stepper.watch.lap("callbacks")
            stopped, *overdue = self._world.any((self._stopping, *(recorder.overdue() if recorder else ())))
            if recorder:
                recorder.write(not remaining, stopped, *overdue)
            if stopped:
                return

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

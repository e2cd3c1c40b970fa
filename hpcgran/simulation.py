"""A scene in motion."""

import dataclasses
import logging
import math
import os
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from hpcgran_decomposition import World

from hpcgran.backend import Cpu
from hpcgran.engine import setup, snapshots
from hpcgran.engine.clock import Clock
from hpcgran.engine.stepper import Memory, NotFinite, Report, Stepper
from hpcgran.errors import InputError, SimulationError
from hpcgran.io.folder import RunFolder
from hpcgran.io.frames import Frame
from hpcgran.io.log import Log, column_names
from hpcgran.scene import Scene

CHECKPOINT_SECONDS = 600.0
"""Wall time between checkpoints, unless the scene gives `checkpoint_every`."""

_LOG_SECONDS = 2.0  # between writes of the log

_logger = logging.getLogger("hpcgran")


class Simulation:
    """Builds a scene's state at time 0, and writes it to the folder `output` if one is given.

    Under an MPI launcher every rank runs the same script, and every method is collective unless it says
    otherwise. `comm` is an mpi4py communicator, by default the world. `on_pouring` hears how far any
    pouring has come, from 0 to 1.
    """

    def __init__(
        self,
        scene: Scene,
        output: str | os.PathLike[str] | None = None,
        *,
        comm: Any = None,
        on_pouring: Callable[[float], None] = lambda share: None,
    ) -> None:
        world, scene = World(comm), scene.changed()
        world.end_job_on_error()
        folder = None if output is None else RunFolder(world, output)
        if folder:
            folder.check_unused()
        system = setup.start(Cpu(), world, scene, setup.share_plan(world, scene), on_pouring)
        scene.run.dt = system.model.dt
        self._adopt(Stepper(system, Memory([0] * len(scene.outlets))), Clock(system.model.dt), folder)
        if folder:
            try:
                folder.create(scene, self.owned())
                self._checkpoint(final=True)
            finally:
                folder.unlock()

    @classmethod
    def resume(cls, output: str | os.PathLike[str], settings: Iterable[str] = (), *, comm: Any = None) -> Self:
        """Go on from a folder's newest sound checkpoint, on any number of ranks.

        Each of `settings` is a change such as "run.duration=5". It is kept in the folder's scene.
        """
        world = World(comm)
        world.end_job_on_error()
        folder = RunFolder(world, output)
        world.on_root(folder.layout.read_summary)
        folder.lock()
        try:
            scene = world.on_root(lambda: Scene.load(folder.layout.scene).continued(*settings))
            stored = folder.newest_checkpoint(lambda text: _logger.warning(text) if world.rank == 0 else None)
            stepper, values = snapshots.restore(Cpu(), world, scene, stored), stored.checkpoint.values
            folder.rewind(scene, stored.checkpoint)
        finally:
            folder.unlock()
        stepper.watch.seconds.update(values["seconds"])
        simulation = cls.__new__(cls)
        simulation._adopt(stepper, Clock(**values["clock"]).with_step(stepper.system.model.dt), folder)
        return simulation

    def _adopt(self, stepper: Stepper, clock: Clock, folder: RunFolder | None) -> None:
        self._stepper, self._clock, self._folder = stepper, clock, folder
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
        log = Log(
            column_names(self._model.scene.wall_names, self._model.scene.outlet_names),
            self._row(self._report),
        )
        return {name: column[0] for name, column in log.items()}

    @property
    def summary(self) -> dict[str, Any]:
        """Totals since time 0. `stepping_seconds` includes output and callbacks, but not set-up or compiling."""
        seconds = dict(self._stepper.watch.seconds)
        return {
            "steps": self.step,
            "time": self.time,
            "dt": self.dt,
            "initial_bodies": self._model.scales.bodies,
            "ranks": self._world.size,
            "rank_grid": list(self._model.shape),
            "device": self._model.device.name,
            "stepping_seconds": sum(seconds.values()),
            "stage_seconds": seconds,
        }

    def owned(self) -> Frame:
        """A copy of the bodies that this rank owns, in no particular order. Not collective."""
        return snapshots.owned_frame(self._stepper.system, self.time, self.step)

    def frame(self) -> Frame:
        """A copy of all bodies, sorted by id, on every rank."""
        return Frame.merged(self._world.gather(self.owned()))

    def set_velocity(self, ids: Any, velocity: Any = None, angular_velocity: Any = None) -> None:
        """Give bodies new velocities: one vector for all, or a row for each. Every rank passes the same values."""
        self._stepper.system.set_velocity(np.atleast_1d(ids), velocity, angular_velocity)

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
        if self._folder:
            self._folder.lock()
        watch.restart()
        try:
            self._advance(count, callback)
        except SimulationError as error:
            raise self._explain(error) from None
        finally:
            self._stopping = False
            if self._folder:
                self._folder.unlock()

    def _count_steps(self, duration: float | None, steps: int | None) -> int:
        if duration is not None and steps is not None:
            raise InputError("run takes a duration or a number of steps; give one of them")
        if not 0 <= (steps or (duration or 0) / self.dt) <= setup.MOST_STEPS:
            raise InputError(f"cannot run for {duration or steps}; give between 0 and {setup.MOST_STEPS:.0e} steps")
        if steps is not None:
            return steps
        return self._clock.steps_in(self._model.scene.run.duration - self.time if duration is None else duration)

    def _advance(self, count: int, callback: Callable[[Self], object] | None) -> None:
        folder, output, watch = self._folder, self._model.scene.output, self._stepper.watch
        next_log = time.monotonic() + _LOG_SECONDS
        next_checkpoint = math.inf if output.checkpoint_every else time.monotonic() + CHECKPOINT_SECONDS
        for remaining in reversed(range(count)):
            self._report = self._stepper.step()
            self._clock.step += 1
            if callback:
                callback(self)
                watch.lap("callbacks")
            now = time.monotonic()
            wishes = self._stopping, now > next_log, now > next_checkpoint
            stopping, log_due, checkpoint_due = self._world.any(wishes)
            if folder:
                folder.add_row(self._row(self._report))
                if self._clock.just_passed(output.every) or not remaining:
                    folder.add_frame(self.owned())
                if stopping or not remaining or checkpoint_due or self._clock.just_passed(output.checkpoint_every):
                    self._checkpoint(final=stopping or not remaining)
                    next_checkpoint = max(next_checkpoint, time.monotonic() + CHECKPOINT_SECONDS)
                elif log_due:
                    folder.flush_log()
                    next_log = now + _LOG_SECONDS
                watch.lap("output")
            if stopping:
                return

    def _row(self, report: Report) -> tuple[float, ...]:
        scalars = (
            report.bodies,
            report.contacts,
            report.substeps,
            report.sweeps,
            report.residual,
            *report.depths,
        )
        return (
            self.time,
            self.step,
            *scalars,
            report.kinetic,
            report.potential,
            *report.wall_forces,
            *report.outlet_counts,
        )

    def _checkpoint(self, final: bool) -> None:
        assert self._folder
        checkpoint, watch = snapshots.capture(self._stepper), self._stepper.watch
        checkpoint.values.update(clock=dataclasses.asdict(self._clock), seconds=dict(watch.seconds))
        self._folder.add_checkpoint(self.step, checkpoint)
        if self.step:
            watch.lap("output")
        self._folder.publish(self.summary, final)

    def _explain(self, error: SimulationError) -> SimulationError:
        """Save what is worth saving of a run that cannot go on."""
        message = f"stopped at t = {self.time:g} s: {error}"
        if self._folder and isinstance(error, NotFinite):
            self._folder.flush_log()
            message += f"; the last good checkpoint is kept in {self._folder.layout.name}"
        elif self._folder:
            self._checkpoint(final=True)
            message += f"; a checkpoint is in {self._folder.layout.name}"
        return SimulationError(message)

"""What is written when: log rows, frames and checkpoints."""

import dataclasses
import math
import time
from typing import Any

from hpcgran.io.folder import RunFolder

from . import snapshots
from .clock import Clock
from .stepper import Report, Stepper

CHECKPOINT_SECONDS = 600.0
"""Wall time between checkpoints, unless the scene gives `checkpoint_every`."""

_LOG_SECONDS = 2.0  # between writes of the log


def log_row(clock: Clock, report: Report) -> tuple[float, ...]:
    """In the order of `io.log.column_names`."""
    counts = clock.step, report.bodies, report.contacts, report.substeps, report.sweeps
    measures = report.residual, *report.depths, report.kinetic, report.potential
    return clock.time, *counts, *measures, *report.wall_forces, *report.outlet_counts


def summarise(stepper: Stepper, clock: Clock) -> dict[str, Any]:
    model, seconds = stepper.system.model, dict(stepper.watch.seconds)
    return {
        "steps": clock.step,
        "time": clock.time,
        "dt": clock.dt,
        "initial_bodies": model.scales.bodies,
        "ranks": model.world.size,
        "rank_grid": list(model.shape),
        "device": model.device.name,
        "stepping_seconds": sum(seconds.values()),
        "stage_seconds": seconds,
    }


class Recorder:
    """Writes a stepper's progress to a folder. None of it changes the motion."""

    def __init__(self, folder: RunFolder, stepper: Stepper, clock: Clock) -> None:
        self.folder, self._stepper, self._clock = folder, stepper, clock
        self._output = stepper.system.model.scene.output
        self._last_log = self._last_checkpoint = time.monotonic()

    def note(self, report: Report) -> None:
        """Add the latest step to the log. Not collective."""
        history = enumerate(self._stepper.last_solve.history or (), 1)
        self.folder.add_rows(log_row(self._clock, report), [(self._clock.step, *entry) for entry in history])

    def overdue(self) -> tuple[bool, bool]:
        """Whether this rank's wall clock calls for writing the log, and a checkpoint. Not collective."""
        now, wait = time.monotonic(), math.inf if self._output.checkpoint_every else CHECKPOINT_SECONDS
        return now > self._last_log + _LOG_SECONDS, now > self._last_checkpoint + wait

    def write(self, finished: bool, stopped: bool, log_due: bool, checkpoint_due: bool) -> None:
        """Write all that the latest step calls for. Collective, with the same arguments on every rank."""
        clock = self._clock
        # A run that is only stopped gets no extra frame, so that it resumes to the frames of an unbroken one.
        if finished or clock.just_passed(self._output.every):
            self.folder.add_frame(snapshots.owned_frame(self._stepper.system, clock.time, clock.step))
        if finished or stopped or checkpoint_due or clock.just_passed(self._output.checkpoint_every):
            self.checkpoint(final=finished or stopped)
        elif log_due:
            self.folder.flush_logs()
            self._last_log = time.monotonic()
        self._stepper.watch.lap("output")

    def checkpoint(self, final: bool) -> None:
        """Collective."""
        checkpoint, watch = snapshots.capture(self._stepper), self._stepper.watch
        checkpoint.values.update(clock=dataclasses.asdict(self._clock), seconds=dict(watch.seconds))
        self.folder.add_checkpoint(self._clock.step, checkpoint)
        if self._clock.step:
            watch.lap("output")
        self.folder.publish(summarise(self._stepper, self._clock), final)
        self._last_log = self._last_checkpoint = time.monotonic()

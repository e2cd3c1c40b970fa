"""Decides when a run's log rows, frames and checkpoints are due, and writes them."""

import time
from typing import Any

import numpy as np
from hpcgran_decomposition import Shape, World

from hpcgran.backend import Device
from hpcgran.bounds import bounding_box
from hpcgran.interruptions import Deadline
from hpcgran.io.folder import RunFolder
from hpcgran.model.scales import Scales
from hpcgran.step.clock import Clock
from hpcgran.step.records import StepReport
from hpcgran.step.stepper import Stepper

from . import snapshots, views
from .surfaces import surfaces
from .watchdog import Watchdog

_LOG_SECONDS = 2.0  # The log is written at this interval of wall time.


def log_row(clock: Clock, report: StepReport) -> tuple[float, ...]:
    """Return a step's row of the log, in the order of `io.log.column_names`."""
    counts = clock.step, report.bodies, report.contacts, report.substeps, report.sweeps
    measures = report.residual, *report.depths, report.kinetic_energy, report.potential_energy
    parts = *report.wall_forces, *report.counts, *report.multibody_values
    return clock.time, *counts, *measures, *parts, *report.energy_balance, report.retries


def describe(device: Device, world: World, scales: Scales, shape: Shape, dt: float) -> dict[str, Any]:
    """Return the summary of a run at time 0."""
    progress = {"steps": 0, "skipped_steps": 0, "time": 0.0, "dt": dt, "initial_bodies": scales.bodies}
    hardware = {"ranks": world.size, "rank_grid": list(shape), "device": device.name}
    return progress | hardware | {"stepping_seconds": 0, "stage_seconds": {}}


def summarise(stepper: Stepper) -> dict[str, Any]:
    """Return the summary of a run so far: its progress, ranks, device and wall time. Not collective."""
    model, clock, seconds = stepper.system.model, stepper.clock, dict(stepper.stopwatch.seconds)
    progress = {"steps": clock.step, "skipped_steps": stepper.state.skipped_steps, "time": clock.time}
    spent = {"stepping_seconds": sum(seconds.values()), "stage_seconds": seconds}
    return describe(model.device, model.world, model.scales, model.rank_grid, clock.dt) | progress | spent


class Recorder:
    """Writes a stepper's progress to a folder. Writing never changes the motion."""

    def __init__(self, folder: RunFolder, stepper: Stepper, deadline: Deadline) -> None:
        self.folder, self._stepper, self._clock, model = folder, stepper, stepper.clock, stepper.system.model
        self.watchdog = Watchdog(model.world, model.device, deadline, folder.layout.name)
        self._output, self._last_log = model.scene.output, time.monotonic()
        self._step, self._intervals = stepper.clock.step, self._discharge_intervals()

    def _discharge_intervals(self) -> int:
        """Return how many whole intervals of `every_discharged` grains have left. Each calls for a frame."""
        every = self._output.every_discharged
        return self._stepper.state.circulation.settled_count // every if every else 0

    def begin(self) -> None:
        """Write the state at time 0. Collective."""
        system, model = self._stepper.system, self._stepper.system.model
        low, high = bounding_box(model.device, model.world, system.bodies.position)
        if system.multibody:
            boxes = np.vstack([np.r_[low, high], system.multibody.detector.candidates.boxes])
            low, high = boxes[:, :3].min(axis=0), boxes[:, 3:].max(axis=0)
        self.folder.begin(model.scene, summarise(self._stepper))
        self.folder.begin_results(model.scene, low - model.scales.largest / 2, high + model.scales.largest / 2)
        self.frame()
        self.checkpoint(final=True)
        self.folder.remove_pour_checkpoint()

    def steps_to_output(self) -> float:
        """Return the number of steps to the next scheduled frame or checkpoint, which a skip must not pass."""
        return min(map(self._clock.steps_to_multiple, (self._output.every, self._output.checkpoint_every)))

    def log_step(self, report: StepReport) -> None:
        """Add the latest step to the log. Not collective."""
        history = [(self._clock.step, *entry) for entry in enumerate(self._stepper.last_solve.history or (), 1)]
        self.folder.add_rows([log_row(self._clock, report)], history, report.passages)

    def overdue(self) -> tuple[bool, bool, bool]:
        """Return whether this rank wants to stop the run, to write a checkpoint, and to write the log.

        Not collective.
        """
        interrupted, due = self.watchdog.check()
        return interrupted, due and not self._output.checkpoint_every, time.monotonic() > self._last_log + _LOG_SECONDS

    def write(self, finished: bool, stopped: bool, checkpoint_due: bool, log_due: bool) -> None:
        """Write all that the latest step calls for. Collective, with the same arguments on every rank."""
        clock, output, intervals = self._clock, self._output, self._intervals
        steps, self._step, self._intervals = clock.step - self._step, clock.step, self._discharge_intervals()
        # A run that is only stopped gets no extra frame, so that it resumes to the frames of an unbroken one.
        if finished or self._intervals > intervals or clock.passed(output.every, steps):
            self.frame()
        if finished or stopped or checkpoint_due or clock.passed(output.checkpoint_every, steps):
            self.checkpoint(final=finished or stopped)
        elif log_due:
            self.folder.flush_logs()
            self._last_log = time.monotonic()
        self._stepper.stopwatch.lap("output")

    def frame(self) -> None:
        """Write the present state as a frame. Collective."""
        system, clock = self._stepper.system, self._clock
        contacts = views.owned_contacts(system) if self._output.contacts else None
        tables = {"contacts": contacts, "mesh_loads": (loads := views.mesh_loads(system))}
        shown = surfaces(system, loads)
        self.folder.add_frame(clock.time, clock.step, *views.owned_parts(system, clock.time, clock.step), tables, shown)

    def checkpoint(self, final: bool) -> None:
        """Write a checkpoint and the summary. If `final`, also index every frame so far. Collective."""
        stopwatch = self._stepper.stopwatch
        self.folder.add_checkpoint(self._clock.step, snapshots.capture(self._stepper, seconds=dict(stopwatch.seconds)))
        if self._clock.step:
            stopwatch.lap("output")
        self.folder.publish(summarise(self._stepper), final)
        self._last_log = time.monotonic()
        self.watchdog.checkpointed()

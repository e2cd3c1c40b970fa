"""A run's progress display, and the table of timings that closes it."""

import datetime
import math
import os
import sys
import time
from typing import Any

from hpcgran.simulation import Simulation

_BAR_SECONDS, _LINE_SECONDS = 0.2, 10.0  # The wall time between updates of the bar, and between plain lines.


class ProgressDisplay:
    """The progress of a run, shown as one bar on a terminal and as occasional plain lines elsewhere.

    Every rank has one, but it prints only if `enabled`, which should be true on one rank.
    """

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        # A launcher puts a pipe between the ranks and the terminal, so the wrappers in launch/ set this.
        self._terminal = sys.stdout.isatty() or os.environ.get("HPCGRAN_TERMINAL") == "1"
        self._bar: Any = None
        self._last_update = -math.inf
        self._start_time = self._end_time = self._wall_at_start = 0.0

    def print_line(self, text: str) -> None:
        """Print a line at once, if the display is enabled. A run goes on if the reader of its lines has gone away."""
        try:
            if self._enabled:
                print(text, flush=True)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def _due(self, fraction: float) -> bool:
        wait = _BAR_SECONDS if self._terminal else _LINE_SECONDS
        return self._enabled and (fraction >= 1 or time.monotonic() > self._last_update + wait)

    def _show(self, fraction: float, text: str) -> None:
        self._last_update = time.monotonic()
        if not self._terminal:
            self.print_line(f"{fraction:4.0%}  {text}")
            return
        if self._bar is None:
            # Only a terminal needs rich, so batch jobs do not pay for its import.
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
            self._bar = Progress(*columns, console=Console(force_terminal=True), auto_refresh=False)
            self._bar.add_task("", total=1)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=fraction, description=text, refresh=True)

    def close(self) -> None:
        """Finish the present bar, so that the next update starts a new one."""
        if self._bar is not None:
            self._bar.stop()
        self._bar, self._last_update = None, -math.inf

    def on_pouring(self, fraction: float) -> None:
        """Show the `fraction` of the initial pour that is done, if an update is due."""
        if self._due(fraction):
            self._show(fraction, "pouring")

    def start(self, simulation: Simulation, end: float) -> None:
        """Print the run's size, device and rank grid, and measure progress towards the simulated time `end`."""
        summary = simulation.summary
        self._start_time, self._end_time, self._wall_at_start = simulation.time, end, summary["stepping_seconds"]
        grid = " x ".join(map(str, summary["rank_grid"]))
        self.print_line(
            f"{summary['initial_bodies']:,} bodies on the {summary['device'].upper()} ({simulation.device_reason}), "
            f"rank grid {grid}, from t = {simulation.time:g} to {end:g} s in steps of {simulation.dt:g} s"
        )

    def on_step(self, simulation: Simulation) -> None:
        """Show the simulated time, the cost and the wall time left, if an update is due."""
        now = simulation.time
        fraction = min(now / self._end_time, 1.0)
        if self._due(fraction):
            cost = (simulation.summary["stepping_seconds"] - self._wall_at_start) / (now - self._start_time)
            left = datetime.timedelta(seconds=round(min(cost * max(self._end_time - now, 0), 1e10)))
            self._show(fraction, f"t = {now:.4g} s, {cost:.3g} s per simulated s, {left} left")

    def print_timings(self, simulation: Simulation) -> None:
        """Print the wall time of each stage of a step, longest first, unless no step was taken."""
        summary = simulation.summary
        total, steps = summary["stepping_seconds"], summary["steps"] - summary["skipped_steps"]
        if not total or not steps:
            return
        rows = [*sorted(summary["stage_seconds"].items(), key=lambda row: -row[1]), ("total", total)]
        self.print_line(f"\n{'Where the time went':20}{'seconds':>10}{'share':>8}{'ms a step':>12}")
        for stage, seconds in rows:
            self.print_line(f"{stage:20}{seconds:10.2f}{seconds / total:8.0%}{1e3 * seconds / steps:12.3f}")
        self.print_line("")

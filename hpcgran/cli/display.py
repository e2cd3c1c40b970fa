"""Progress, as one bar on a terminal and as plain lines elsewhere, and the closing table."""

import datetime
import math
import os
import sys
import time
from typing import Any

from hpcgran.simulation import Simulation

_BAR_SECONDS, _LINE_SECONDS = 0.2, 10.0


class Display:
    """Silent unless `speaks`, which is true on one rank."""

    def __init__(self, speaks: bool) -> None:
        self._speaks = speaks
        # A launcher puts a pipe between the ranks and the terminal, so the wrappers in launch/ set this.
        self._terminal = sys.stdout.isatty() or os.environ.get("HPCGRAN_TERMINAL") == "1"
        self._bar: Any = None
        self._shown = -math.inf
        self._begin = self._end = self._seconds = 0.0

    def say(self, text: str) -> None:
        if self._speaks:
            print(text, flush=True)

    def _due(self, share: float) -> bool:
        wait = _BAR_SECONDS if self._terminal else _LINE_SECONDS
        return self._speaks and (share >= 1 or time.monotonic() > self._shown + wait)

    def _show(self, share: float, text: str) -> None:
        self._shown = time.monotonic()
        if not self._terminal:
            self.say(f"{share:4.0%}  {text}")
            return
        if self._bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

            columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}", markup=False)
            self._bar = Progress(*columns, console=Console(force_terminal=True), auto_refresh=False)
            self._bar.add_task("", total=1)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=share, description=text, refresh=True)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()
        self._bar, self._shown = None, -math.inf

    def poured(self, share: float) -> None:
        if self._due(share):
            self._show(share, "pouring")

    def start(self, simulation: Simulation, end: float) -> None:
        summary = simulation.summary
        self._begin, self._end, self._seconds = simulation.time, end, summary["stepping_seconds"]
        grid = " x ".join(map(str, summary["rank_grid"]))
        self.say(
            f"{summary['initial_bodies']:,} bodies on the {summary['device'].upper()} ({simulation.device_reason}), "
            f"rank grid {grid}, from t = {simulation.time:g} to {end:g} s in steps of {simulation.dt:g} s"
        )

    def stepped(self, simulation: Simulation) -> None:
        now = simulation.time
        share = min(now / self._end, 1.0)
        if self._due(share):
            cost = (simulation.summary["stepping_seconds"] - self._seconds) / (now - self._begin)
            left = datetime.timedelta(seconds=round(min(cost * max(self._end - now, 0), 1e10)))
            self._show(share, f"t = {now:.4g} s, {cost:.3g} s per simulated s, {left} left")

    def table(self, simulation: Simulation) -> None:
        summary = simulation.summary
        total, steps = summary["stepping_seconds"], summary["steps"] - summary["skipped_steps"]
        if not total or not steps:
            return
        rows = [*sorted(summary["stage_seconds"].items(), key=lambda row: -row[1]), ("total", total)]
        self.say(f"\n{'Where the time went':20}{'seconds':>10}{'share':>8}{'ms a step':>12}")
        for stage, seconds in rows:
            self.say(f"{stage:20}{seconds:10.2f}{seconds / total:8.0%}{1e3 * seconds / steps:12.3f}")
        self.say("")

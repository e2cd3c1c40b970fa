"""Signals and wall-time limits, either of which stops a run at a checkpoint."""

import contextlib
import math
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from typing import Any

from .errors import InputError

SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)

_STARTED = time.monotonic()
_SLACK, _SLURM_SLACK = 2.0, 60.0
"""The seconds that are kept for ending the job before a given limit, and at most before Slurm's limit.

Slurm's clock is accurate only to about half a minute.
"""
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

caught_signals: list[str] = []
"""The names of the signals that this process has received since a run last stopped for one."""


def _record_signal(number: int, frame: Any) -> None:
    if number == signal.SIGINT and "SIGINT" in caught_signals:  # A second Ctrl-C ends the process without a checkpoint.
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    caught_signals.append(signal.Signals(number).name)


@contextlib.contextmanager
def catch_signals() -> Iterator[None]:
    """Record the `SIGNALS` in `caught_signals` while this context is open, instead of letting them end the process.

    A handler that the user's program has installed is left alone. Nothing is caught outside the main thread.
    """
    ours = (signal.SIG_DFL, signal.default_int_handler, _record_signal)
    main = threading.current_thread() is threading.main_thread()
    before = {each: signal.signal(each, _record_signal) for each in SIGNALS if main and signal.getsignal(each) in ours}
    for each in before:
        signal.siginterrupt(each, False)  # An interrupted write on a network file system could fail.
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def parse_time(text: str) -> float:
    """Return the seconds in a duration such as "90m" (with s, m, h or d) or [[days-]hours:]minutes:seconds."""
    if number := re.fullmatch(r"(\d+\.?\d*)\s*([smhd])", text.strip().lower()):
        return float(number[1]) * _SECONDS[number[2]]
    if clock := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):(\d\d)", text.strip()):
        return float(sum(int(part) * unit for part, unit in zip(clock.groups("0"), (86400, 3600, 60, 1), strict=True)))
    raise InputError(f"wall time '{text}' is not clear; write it like 90m, 12h or 1-12:00:00")


def _slurm_seconds_left() -> float:
    """Return the seconds until this Slurm job ends, or infinity if there is no job or its end is not known."""
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return math.inf
    with contextlib.suppress(OSError, subprocess.SubprocessError, InputError):
        answer = subprocess.run(["squeue", "-h", "-j", job, "-o", "%L"], capture_output=True, text=True, timeout=20)
        return math.inf if "UNLIMITED" in answer.stdout else parse_time(answer.stdout)
    end = os.environ.get("SLURM_JOB_END_TIME", "")
    return int(end) - time.time() if end.isdecimal() else math.inf


class Deadline:
    """The time by which a run must stop: the earlier of its wall-time limit and the end of any Slurm job.

    `wall_time` is a number of seconds or a text such as "12h", and counts from when this process loaded hpcgran.
    """

    def __init__(self, wall_time: float | str | None) -> None:
        seconds = parse_time(wall_time) if isinstance(wall_time, str) else math.inf if wall_time is None else wall_time
        if not seconds > 0:
            raise InputError(f"wall time {wall_time} leaves no time; give more")
        self._given, self._slurm = _STARTED + seconds - _SLACK, -math.inf

    def within(self, seconds: float) -> bool:
        """Return whether the deadline falls within the next `seconds`. This may run `squeue`, and is not collective."""
        now = time.monotonic()
        # Slurm is asked on the first call, and again near the end, since a job can be given more time.
        if now + seconds > self._slurm:
            left = _slurm_seconds_left()
            self._slurm = now + left - min(_SLURM_SLACK, (now + left - _STARTED) / 4)
        return now + seconds > min(self._given, self._slurm)

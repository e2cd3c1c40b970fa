"""Signals and wall-time limits, which stop a run at a checkpoint."""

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
_SLACK, _SLURM_SLACK = 2.0, 60.0  # seconds left for ending the job; Slurm's clock is good to about half a minute
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}

caught: list[str] = []
"""The signals that have come since a run last stopped for one."""


def _note(number: int, frame: Any) -> None:
    if number == signal.SIGINT and "SIGINT" in caught:  # a second Ctrl-C does not wait
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
    caught.append(signal.Signals(number).name)


@contextlib.contextmanager
def catching() -> Iterator[None]:
    """Note the signals in place of ending the process. A handler of the program's own is left alone."""
    ours = (signal.SIG_DFL, signal.default_int_handler, _note)
    main = threading.current_thread() is threading.main_thread()
    before = {each: signal.signal(each, _note) for each in SIGNALS if main and signal.getsignal(each) in ours}
    for each in before:
        signal.siginterrupt(each, False)  # or a write on a network file system could fail
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def parse_time(text: str) -> float:
    """Seconds, from a number with s, m, h or d, or from [[days-]hours:]minutes:seconds."""
    if number := re.fullmatch(r"(\d+\.?\d*)\s*([smhd])", text.strip().lower()):
        return float(number[1]) * _SECONDS[number[2]]
    if clock := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):(\d\d)", text.strip()):
        return float(sum(int(part) * unit for part, unit in zip(clock.groups("0"), (86400, 3600, 60, 1), strict=True)))
    raise InputError(f"wall time '{text}' is not clear; write it like 90m, 12h or 1-12:00:00")


def _slurm_seconds_left() -> float:
    if not (job := os.environ.get("SLURM_JOB_ID")):
        return math.inf
    with contextlib.suppress(OSError, subprocess.SubprocessError, InputError):
        answer = subprocess.run(["squeue", "-h", "-j", job, "-o", "%L"], capture_output=True, text=True, timeout=20)
        return math.inf if "UNLIMITED" in answer.stdout else parse_time(answer.stdout)
    end = os.environ.get("SLURM_JOB_END_TIME", "")
    return int(end) - time.time() if end.isdecimal() else math.inf


class Deadline:
    """The earlier of `wall_time`, counted from when this process loaded hpcgran, and the end of any Slurm job."""

    def __init__(self, wall_time: float | str | None) -> None:
        seconds = parse_time(wall_time) if isinstance(wall_time, str) else math.inf if wall_time is None else wall_time
        if not seconds > 0:
            raise InputError(f"wall time {wall_time} leaves no time; give more")
        self._given, self._slurm = _STARTED + seconds - _SLACK, -math.inf

    def within(self, seconds: float) -> bool:
        now = time.monotonic()
        if now + seconds > self._slurm:  # at first; and again at the end, since a job can be given more time
            left = _slurm_seconds_left()
            self._slurm = now + left - min(_SLURM_SLACK, (now + left - _STARTED) / 4)
        return now + seconds > min(self._given, self._slurm)

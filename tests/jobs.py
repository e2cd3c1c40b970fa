"""A small recirculating run, started and ended as a cluster would."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from scenes import CROWDED, assert_same_bits, command, poured, revolved, scene

from hpcgran import open_run


def write_scene(path, duration=1.0):
    """It writes all the time, so that many kills land in a write."""
    source = scene(
        poured(500),
        walls=[revolved((0.36, 1.2), (0.36, 0.08), (0.22, 0), (0.22, -0.2))],
        inlets=[{"name": "top", "centre": (0, 0, 0.8), "radius": 0.3}],
        outlets=[{"name": "chute", "below": -0.2, "rate": 150, "return_to": "top"}],
        output={"every": 0.008, "checkpoint_every": 0.02},
        duration=duration,
        dt=0.004,
    )
    path.write_text(source.to_toml())
    return path


def unbroken(source, ranks):
    folder = source.with_name(f"whole-{ranks}")
    if not folder.exists():
        result = command("run", source, "-o", folder, ranks=ranks)
        assert result.returncode == 0, result.stderr
    return folder


@contextlib.contextmanager
def started(*arguments, ranks=1, launcher=("mpiexec",)):
    line = [*([*launcher, "-n", str(ranks)] if ranks > 1 else []), sys.executable, "-m", "hpcgran", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    pipes["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job ignores it
    with subprocess.Popen(line, env=os.environ | CROWDED | {"BIND": "none"}, **pipes) as job:
        try:
            yield job
        finally:
            kill(family(job.pid) if job.poll() is None else [])


def family(pid):
    """A process that a test started, and all that it started."""
    found = [pid]
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found += [each for child in path.read_text().split() for each in family(int(child))]
    return found


def ranks_of(job):
    programs = {pid: Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[0] for pid in family(job.pid)}
    return [pid for pid, program in programs.items() if program == os.fsencode(sys.executable)]


def kill(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def wait_for(condition, job=None, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition() and (job is None or job.poll() is None):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.0005)


def assert_frames_right(folder, whole):
    """Those that there are so far."""
    for ours, theirs in zip(open_run(folder).frames, open_run(whole).frames, strict=False):
        assert_same_bits(ours, theirs)


def assert_as_if_unbroken(folder, whole):
    assert_frames_right(folder, whole)
    ours, theirs = open_run(folder), open_run(whole)
    assert (len(ours.frames), ours.summary["steps"]) == (len(theirs.frames), theirs.summary["steps"])
    for name in ("log.csv", "passages.csv", "frames.vtkhdf.series"):
        assert (folder / name).read_bytes() == (whole / name).read_bytes(), name
    assert not list(folder.rglob("*.partial"))

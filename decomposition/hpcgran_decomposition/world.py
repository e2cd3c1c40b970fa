"""The ranks of a job, and every way in which they talk."""

import ctypes
import errno
import math
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI

from .memory import ArrayMemory, Host

Result = TypeVar("Result")

_EAGER_BYTES = 8000
_ARRIVAL = 1  # a message tag; all other messages have 0
_FULL_BLOCKS = 16
_WRITE_BYTES = 1 << 30  # MPI before version 4 counts in 32 bits


def _bytes(array: Any) -> Any:
    return array.reshape(-1).view(np.uint8)


def _pieces(array: Any) -> list[Any]:
    """MPI delivers a small message without waiting for its receiver, so a modest one is worth splitting."""
    if not len(array):
        return []
    data = _bytes(array)
    size = _EAGER_BYTES if len(data) <= 4 * _EAGER_BYTES else len(data)
    return [data[start : start + size] for start in range(0, len(data), size)]


def _free(requests: list[Any]) -> None:
    if not MPI.Is_finalized():
        for request in requests:
            request.Free()


def _as_os_error(error: Any, path: Path) -> OSError:
    known = {MPI.ERR_NO_SPACE: errno.ENOSPC, MPI.ERR_QUOTA: errno.EDQUOT, MPI.ERR_ACCESS: errno.EACCES}
    known |= {MPI.ERR_NO_SUCH_FILE: errno.ENOENT, MPI.ERR_READ_ONLY: errno.EROFS}
    # Most failures are classed as "other". MPICH names the cause in its text, and Open MPI not at all.
    named = [each for each in known.values() if os.strerror(each) in str(error)]
    named += [errno.ENOSPC] if os.statvfs(path.parent).f_bavail < _FULL_BLOCKS else []
    number = known.get(error.Get_error_class()) or next(iter(named), None)
    return OSError(number or errno.EIO, os.strerror(number) if number else " ".join(str(error).split()), str(path))


class Channel:
    """A buffer that goes to one rank and another that comes from one, set up once and sent many times.

    An empty buffer needs no rank.
    """

    def __init__(self, world: "World", outgoing: Any, to: Any, incoming: Any, source: Any) -> None:
        self._world, self._bytes = world, outgoing.nbytes
        self._requests = [world.comm.Recv_init(piece, source, 0) for piece in _pieces(incoming)]
        self._requests += [world.comm.Send_init(piece, to, 0) for piece in _pieces(outgoing)]
        weakref.finalize(self, _free, self._requests)  # also at exit, or MPICH complains of each

    def start(self) -> None:
        MPI.Prequest.Startall(self._requests)
        self._world.messages += self._bytes > 0
        self._world.bytes_sent += self._bytes

    def wait(self) -> None:
        MPI.Request.Waitall(self._requests)


class World:
    """A communicator; all of MPI's world by default. Every method that moves data is collective."""

    def __init__(self, comm: Any = None) -> None:
        self.comm = MPI.COMM_WORLD if comm is None else comm
        self.rank: int = self.comm.rank
        self.size: int = self.comm.size
        self.memory: ArrayMemory = Host()
        """Where the arrays over bodies live. Reductions always take and give values on the host."""
        self.messages = self.bytes_sent = self.reductions = 0
        """Counts of what this rank has sent to its neighbours, and of the reductions that it has joined."""

    @classmethod
    def alone(cls) -> "World":
        """This rank by itself."""
        return cls(MPI.COMM_SELF)

    def on_host(self) -> "World":
        """The same ranks, for arrays in the host's memory."""
        return World(self.comm)

    def on_machine(self, value: Result) -> tuple[int, list[Result]]:
        """This rank's place among those that share its machine, and their values."""
        machine = self.comm.Split_type(MPI.COMM_TYPE_SHARED, key=self.rank)
        try:
            return machine.rank, machine.allgather(value)
        finally:
            machine.Free()

    @staticmethod
    def takes_cuda_buffers() -> bool:
        """Whether the MPI library says that it does. Not collective."""
        if os.environ.get("MPICH_GPU_SUPPORT_ENABLED") == "1" and "CRAY" in MPI.Get_library_version().upper():
            return True
        query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
        return bool(query and query())

    def end_job_on_error(self) -> None:
        """Make an uncaught exception on this rank end every rank, which would otherwise wait for ever."""
        previous = sys.excepthook
        if self.size == 1 or getattr(previous, "ends_job", False):
            return

        def hook(*exception: Any) -> None:
            previous(*exception)
            self.abort(getattr(exception[1], "exit_status", 1))

        vars(hook)["ends_job"] = True
        sys.excepthook = hook

    def abort(self, status: int) -> None:
        """End every rank now. Not collective."""
        sys.stdout.flush()
        sys.stderr.flush()
        MPI.COMM_WORLD.Abort(status)

    def all_arrive(self, patience: float = 3.0) -> bool:
        """Whether every rank calls this within `patience` seconds, as they do after an error that all share."""
        if self.size == 1:
            return True
        # Messages, not a barrier, which could be mistaken for the collective that the other ranks are in.
        deadline, others = time.monotonic() + patience, range(1, self.size) if self.rank == 0 else [0]
        nothing = np.empty(0)
        if self.rank:
            self.comm.Isend(nothing, 0, _ARRIVAL).Free()
        requests = [self.comm.Irecv(nothing, rank, _ARRIVAL) for rank in others]
        while not MPI.Request.Testall(requests):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.001)
        if self.rank == 0:
            MPI.Request.Waitall([self.comm.Isend(nothing, rank, _ARRIVAL) for rank in others])
        return True

    def _reduce(self, values: Any, operation: Any) -> Any:
        """An array keeps its type. Anything else is float64, so that a 0 on one rank matches a 0.5 on another."""
        result = np.array(values, None if isinstance(values, np.ndarray) else float)
        if self.size > 1:
            self.reductions += 1
            self.comm.Allreduce(MPI.IN_PLACE, result, operation)
        return result

    def sum(self, values: Any) -> Any:
        return self._reduce(values, MPI.SUM)

    def total(self, value: float) -> float:
        """The sum of one number."""
        return value if self.size == 1 else float(self.sum(value))

    def max(self, values: Any) -> Any:
        return self._reduce(values, MPI.MAX)

    def sum_and_max(self, sums: Sequence[float], peaks: Sequence[float]) -> tuple[Sequence[float], Sequence[float]]:
        """Reduce a few numbers, at no cost on one rank."""
        if self.size == 1:
            return sums, peaks
        return self.sum(sums).tolist(), self.max(peaks).tolist() if peaks else ()

    def any(self, flags: Sequence[bool]) -> Sequence[bool]:
        """Which of the flags are set on any rank."""
        return flags if self.size == 1 else self._reduce(np.array(flags, bool), MPI.LOR).tolist()

    def gather(self, value: Result) -> list[Result]:
        """Every rank's value, on every rank."""
        return self.comm.allgather(value)

    def collect(self, value: Result) -> list[Result] | None:
        """Every rank's value, on rank 0."""
        return self.comm.gather(value)

    def on_root(self, action: Callable[[], Result], share: bool = True) -> Any:
        """Do something on rank 0. If it fails, every rank raises its error; else all may share its result."""
        result = error = None
        if self.rank == 0:
            try:
                result = action()
            except Exception as caught:
                error = caught
        if self.size > 1:
            shared = self.comm.bcast((result if share else None, error))
            result, error = (result, error) if self.rank == 0 else shared
        if error is not None:
            raise error
        return result

    def everywhere(self, action: Callable[[], Result]) -> Result:
        """Do something on every rank. If any fails, all raise the lowest one's error."""
        result: Any = None
        error = None
        try:
            result = action()
        except Exception as caught:
            error = caught
        for rank, each in enumerate(self.gather(error) if self.size > 1 else [error]):
            if each is not None:
                raise error if error and rank == self.rank else each
        return result

    def share(self, count: int) -> slice:
        """This rank's even share of so many rows. Not collective."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def shift(self, rows: Any, to: int | None, source: int | None) -> Any:
        """Send rows to one rank, and return those from another. None stands for no rank."""
        ends: dict[str, Any] = {
            "dest": MPI.PROC_NULL if to is None else to,
            "source": MPI.PROC_NULL if source is None else source,
        }
        rows = self.memory.to_host(rows)
        count = self.comm.sendrecv(len(rows), recvtag=0, **ends) or 0
        received = np.empty((count, *rows.shape[1:]), rows.dtype)
        self.comm.Sendrecv(_bytes(np.ascontiguousarray(rows)), recvbuf=_bytes(received), recvtag=0, **ends)
        if to is not None:
            self.messages += 2
            self.bytes_sent += rows.nbytes
        return self.memory.xp.asarray(received)

    def counts_from_all(self, counts: Any) -> Any:
        """What each rank will send here, given what this rank will send to each."""
        received = np.empty_like(counts)
        self.comm.Alltoall(counts, received)
        return received

    def all_to_all(self, rows: Any, counts: Any, incoming: Any) -> Any:
        """Send consecutive runs of `counts` rows to the ranks in order, and receive runs of `incoming`."""
        rows = self.memory.to_host(rows)
        received = np.empty((incoming.sum(), *rows.shape[1:]), rows.dtype)
        row = MPI.BYTE.Create_contiguous(rows.itemsize * math.prod(rows.shape[1:])).Commit()
        self.comm.Alltoallv([_bytes(rows), counts, row], [_bytes(received), incoming, row])
        row.Free()
        self.bytes_sent += rows.nbytes
        return self.memory.xp.asarray(received)

    def write(self, path: Path, pieces: Iterable[tuple[int, Any]], sync: bool) -> None:
        """Write each rank's arrays at their byte offsets in one existing file. All raise if any one fails."""

        def put() -> None:
            status = MPI.Status()
            for offset, array in pieces:
                data = _bytes(np.ascontiguousarray(array))
                while len(data):
                    file.Write_at(offset, data[:_WRITE_BYTES], status)
                    if not (written := status.Get_count()) > 0:
                        raise MPI.Exception(MPI.ERR_NO_SPACE)
                    offset, data = offset + written, data[written:]

        try:
            file = self.everywhere(lambda: MPI.File.Open(self.comm, str(path.absolute()), MPI.MODE_WRONLY))
            try:
                self.everywhere(put)
                if sync:
                    self.everywhere(file.Sync)
            finally:
                self.everywhere(file.Close)
        except MPI.Exception as error:
            raise _as_os_error(error, path) from None

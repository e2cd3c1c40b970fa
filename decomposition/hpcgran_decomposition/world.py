"""The ranks of a job, and all the communication between them."""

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

from .memory import ArrayMemory, HostMemory

Result = TypeVar("Result")

_EAGER_BYTES = 8000
"""The size of a message that MPI delivers without waiting for its receiver."""
_ARRIVAL_TAG = 1
"""The tag of the messages of `World.all_arrive`. All other messages have the tag 0."""
_MIN_FREE_BLOCKS = 16
"""The number of free blocks below which a failed write is put down to a full disk."""
_MAX_WRITE_BYTES = 1 << 30
"""The size of the largest single write, since MPI before version 4 counts in 32 bits."""


def _as_bytes(array: Any) -> Any:
    return array.reshape(-1).view(np.uint8)


def _split_message(array: Any) -> list[Any]:
    """Return an array's bytes as a list of messages. A modest array is split so that each piece is sent eagerly."""
    if not len(array):
        return []
    data = _as_bytes(array)
    size = _EAGER_BYTES if len(data) <= 4 * _EAGER_BYTES else len(data)
    return [data[start : start + size] for start in range(0, len(data), size)]


def _free(requests: list[Any]) -> None:
    if not MPI.Is_finalized():
        for request in requests:
            request.Free()


def _attempt(action: Callable[[], Any]) -> tuple[Any, Exception | None]:
    """Call `action`, and return either (its result, None) or (None, the exception that it raised)."""
    try:
        return action(), None
    except Exception as error:
        return None, error


def _as_os_error(error: Any, path: Path) -> OSError:
    """Return the OSError that best explains an error of MPI-IO on a file."""
    known = {MPI.ERR_NO_SPACE: errno.ENOSPC, MPI.ERR_QUOTA: errno.EDQUOT, MPI.ERR_ACCESS: errno.EACCES}
    known |= {MPI.ERR_NO_SUCH_FILE: errno.ENOENT, MPI.ERR_READ_ONLY: errno.EROFS}
    # Most failures are classed as "other". MPICH names the cause in its text, and Open MPI not at all.
    named = [each for each in known.values() if os.strerror(each) in str(error)]
    named += [errno.ENOSPC] if os.statvfs(path.parent).f_bavail < _MIN_FREE_BLOCKS else []
    number = known.get(error.Get_error_class()) or next(iter(named), None)
    return OSError(number or errno.EIO, os.strerror(number) if number else " ".join(str(error).split()), str(path))


class Channel:
    """Persistent MPI requests that send one buffer to the rank `to`, and receive another from the rank `source`.

    They are set up once and started many times. The rank for an empty buffer may be None.
    """

    def __init__(self, world: "World", outgoing: Any, to: Any, incoming: Any, source: Any) -> None:
        self._world, self._size = world, outgoing.nbytes
        self._requests = [world.comm.Recv_init(piece, source, 0) for piece in _split_message(incoming)]
        self._requests += [world.comm.Send_init(piece, to, 0) for piece in _split_message(outgoing)]
        weakref.finalize(self, _free, self._requests)  # This also runs at exit, where MPICH warns of leaks.

    def start(self) -> None:
        """Start the send and the receive, without blocking."""
        MPI.Prequest.Startall(self._requests)
        self._world.messages += self._size > 0
        self._world.bytes_sent += self._size

    def wait(self) -> None:
        """Block until the send and the receive have both finished."""
        MPI.Request.Waitall(self._requests)


class World:
    """An MPI communicator, by default MPI_COMM_WORLD, with the operations that a simulation needs.

    A method that is marked collective must be called by every rank, in the same order.
    """

    def __init__(self, comm: Any = None) -> None:
        self.comm = MPI.COMM_WORLD if comm is None else comm
        self.rank: int = self.comm.rank
        self.size: int = self.comm.size
        self.memory: ArrayMemory = HostMemory()
        """The memory in which arrays over bodies live. Reductions always take and return values on the host."""
        self.messages = self.bytes_sent = self.reductions = 0
        """Counts of the messages and bytes that this rank has sent, and of the reductions that it has joined."""

    @classmethod
    def alone(cls) -> "World":
        """Return a world that holds only this rank."""
        return cls(MPI.COMM_SELF)

    def use_memory(self, memory: ArrayMemory) -> None:
        """Keep arrays over bodies in `memory` from now on. Call it before building a halo, relay or migration."""
        self.memory = memory

    def on_host(self) -> "World":
        """Return a world of the same ranks whose arrays live in the host's memory."""
        return World(self.comm)

    def allgather_on_node(self, value: Result) -> tuple[int, list[Result]]:
        """Return this rank's number among the ranks on its node, and the values of all those ranks. Collective."""
        node = self.comm.Split_type(MPI.COMM_TYPE_SHARED, key=self.rank)
        try:
            return node.rank, node.allgather(value)
        finally:
            node.Free()

    @staticmethod
    def is_cuda_aware() -> bool:
        """Return whether the MPI library reports that it is CUDA-aware. It is not collective."""
        if os.environ.get("MPICH_GPU_SUPPORT_ENABLED") == "1" and "CRAY" in MPI.Get_library_version().upper():
            return True
        query = getattr(ctypes.CDLL(MPI.__file__), "MPIX_Query_cuda_support", None)
        return bool(query and query())

    def end_job_on_error(self) -> None:
        """Make an uncaught exception on this rank abort every rank, since the others would wait for ever."""
        previous = sys.excepthook
        if self.size == 1 or getattr(previous, "ends_job", False):
            return

        def hook(*exception: Any) -> None:
            previous(*exception)
            self.abort(getattr(exception[1], "exit_status", 1))

        vars(hook)["ends_job"] = True
        sys.excepthook = hook

    def abort(self, status: int) -> None:
        """End every rank of the job now, with this exit status. It is not collective."""
        sys.stdout.flush()
        sys.stderr.flush()
        MPI.COMM_WORLD.Abort(status)

    def all_arrive(self, timeout: float = 3.0) -> bool:
        """Return whether every rank calls this within `timeout` seconds, as they do after an error that all share."""
        if self.size == 1:
            return True
        # It uses messages, because a barrier could be matched with the collective that the other ranks are in.
        deadline, others = time.monotonic() + timeout, range(1, self.size) if self.rank == 0 else [0]
        nothing = np.empty(0)
        if self.rank:
            self.comm.Isend(nothing, 0, _ARRIVAL_TAG).Free()
        requests = [self.comm.Irecv(nothing, rank, _ARRIVAL_TAG) for rank in others]
        while not MPI.Request.Testall(requests):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.001)
        if self.rank == 0:
            MPI.Request.Waitall([self.comm.Isend(nothing, rank, _ARRIVAL_TAG) for rank in others])
        return True

    def _reduce(self, values: Any, operation: Any) -> Any:
        """Return the reduction of values over all ranks. Collective.

        An array keeps its type. Anything else becomes float64, so that a 0 on one rank matches a 0.5 on another.
        """
        result = np.array(values, None if isinstance(values, np.ndarray) else float)
        if self.size > 1:
            self.reductions += 1
            self.comm.Allreduce(MPI.IN_PLACE, result, operation)
        return result

    def sum(self, values: Any) -> Any:
        """Return the element-wise sum over all ranks, as a host array. Non-arrays become float64. Collective."""
        return self._reduce(values, MPI.SUM)

    def total(self, value: float) -> float:
        """Return the sum of one number over all ranks, as a Python number. Collective."""
        return value if self.size == 1 else float(self.sum(value))

    def max(self, values: Any) -> Any:
        """Return the element-wise maximum over all ranks, as a host array. Non-arrays become float64. Collective."""
        return self._reduce(values, MPI.MAX)

    def sum_and_max(self, sums: Sequence[float], peaks: Sequence[float]) -> tuple[Sequence[float], Sequence[float]]:
        """Return the sums of `sums` and the maxima of `peaks` over all ranks, at no cost on one rank. Collective."""
        if self.size == 1:
            return sums, peaks
        return self.sum(sums).tolist(), self.max(peaks).tolist() if peaks else ()

    def any(self, flags: Sequence[bool]) -> Sequence[bool]:
        """Return, for each flag, whether it is set on any rank. Collective."""
        return flags if self.size == 1 else self._reduce(np.array(flags, bool), MPI.LOR).tolist()

    def allgather(self, value: Result) -> list[Result]:
        """Return the list of all ranks' values on every rank, as MPI_Allgather does. Collective."""
        return self.comm.allgather(value)

    def gather_to_root(self, value: Result) -> list[Result] | None:
        """Return the list of all ranks' values on rank 0, and None elsewhere, as MPI_Gather does. Collective."""
        return self.comm.gather(value)

    def on_root(self, action: Callable[[], Result], share: bool = True) -> Any:
        """Call `action` on rank 0 only, and return its result. If it fails, every rank raises its error. Collective.

        The other ranks get the result too if `even_slice` is true, and None otherwise.
        """
        result, error = _attempt(action) if self.rank == 0 else (None, None)
        if self.size > 1:
            shared = self.comm.bcast((result if share else None, error))
            result, error = (result, error) if self.rank == 0 else shared
        if error is not None:
            raise error
        return result

    def on_every_rank(self, action: Callable[[], Result]) -> Result:
        """Call `action` on every rank, and return this rank's result. Collective.

        If it fails on any rank, all ranks raise the error of the lowest rank that failed.
        """
        result, error = _attempt(action)
        for rank, each in enumerate(self.allgather(error) if self.size > 1 else [error]):
            if each is not None:
                raise error if error and rank == self.rank else each
        return result

    def even_slice(self, count: int) -> slice:
        """Return this rank's slice of `count` rows that are divided evenly among the ranks. It is not collective."""
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def shift(self, rows: Any, to: int | None, source: int | None) -> Any:
        """Send rows to the rank `to`, and return the rows that come from the rank `source`.

        None stands for no rank. Both neighbours must make the matching call.
        """
        dest, origin = (MPI.PROC_NULL if rank is None else rank for rank in (to, source))
        rows = self.memory.to_host(rows)
        count = self.comm.sendrecv(len(rows), dest=dest, source=origin, recvtag=0) or 0
        received = np.empty((count, *rows.shape[1:]), rows.dtype)
        outgoing = _as_bytes(np.ascontiguousarray(rows))
        self.comm.Sendrecv(outgoing, dest=dest, recvbuf=_as_bytes(received), source=origin, recvtag=0)
        if to is not None:
            self.messages += 2
            self.bytes_sent += rows.nbytes
        return self.memory.xp.asarray(received)

    def exchange_counts(self, counts: Any) -> Any:
        """Return the count that each rank will send here, given the count that this rank sends to each. Collective."""
        received = np.empty_like(counts)
        self.comm.Alltoall(counts, received)
        return received

    def all_to_all(self, rows: Any, counts: Any, incoming: Any) -> Any:
        """Send the next `counts[r]` rows to each rank r in turn, and return the rows that arrive. Collective.

        The result holds `incoming[r]` rows from each rank r, in the order of the ranks.
        """
        rows = self.memory.to_host(rows)
        received = np.empty((incoming.sum(), *rows.shape[1:]), rows.dtype)
        row = MPI.BYTE.Create_contiguous(rows.itemsize * math.prod(rows.shape[1:])).Commit()
        self.comm.Alltoallv([_as_bytes(rows), counts, row], [_as_bytes(received), incoming, row])
        row.Free()
        self.bytes_sent += rows.nbytes
        return self.memory.xp.asarray(received)

    def write(self, path: Path, pieces: Iterable[tuple[int, Any]], sync: bool) -> None:
        """Write each rank's (byte offset, host array) pieces into one existing file, with MPI-IO. Collective.

        With `sync`, the data are flushed to the disk. If any rank fails, all raise an OSError.
        """

        def put() -> None:
            status = MPI.Status()
            for offset, array in pieces:
                data = _as_bytes(np.ascontiguousarray(array))
                while len(data):
                    file.Write_at(offset, data[:_MAX_WRITE_BYTES], status)
                    if not (written := status.Get_count()) > 0:
                        raise MPI.Exception(MPI.ERR_NO_SPACE)
                    offset, data = offset + written, data[written:]

        try:
            file = self.on_every_rank(lambda: MPI.File.Open(self.comm, str(path.absolute()), MPI.MODE_WRONLY))
            try:
                self.on_every_rank(put)
                if sync:
                    self.on_every_rank(file.Sync)
            finally:
                self.on_every_rank(file.Close)
        except MPI.Exception as error:
            raise _as_os_error(error, path) from None

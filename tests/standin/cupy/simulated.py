"""Runs loops in numba's CUDA simulator, with a Python thread for each of a card's.

The simulator's own launcher runs one block after another, so none could pass a barrier for the whole grid. This one
starts them all at once, as a cooperative launch does.
"""

import sys
import threading
import time

import numpy as np
from numba.cuda.simulator.kernelapi import Dim3, FakeCUDAModule

from hpcgran.backend import gpu_colours, gpu_schedule, gpu_threads

sys.setswitchinterval(5e-5)


class _Cuda:
    """A stand-in for `numba.cuda` that gives each thread its own block's indices and shared memory."""

    def __getattr__(self, name):
        thread = threading.current_thread()
        if thread.failures:
            raise threading.BrokenBarrierError
        if name == "atomic":
            time.sleep(0)  # a thread that spins lets the others run
        return getattr(thread.cuda, name)


gpu_threads.cuda = gpu_colours.cuda = gpu_schedule.cuda = _Cuda()


def _view(pointer, shape):
    return pointer._host.reshape(-1)[: np.prod(shape)].reshape(shape)


def prepare(loop, signature):
    loop.__globals__.update(cuda=gpu_threads.cuda, carray=_view)

    def run(blocks, threads, arguments, cooperative):
        failures, workers, barriers = [], [], [threading.Barrier(threads, timeout=60) for _ in range(blocks)]
        values = [int(value) if isinstance(value, np.int64) else value for value in arguments]

        def work():
            try:
                with np.errstate(all="ignore"):
                    loop(*values)
            except Exception as error:
                failures.append(error)
                for barrier in barriers:
                    barrier.abort()

        for block, barrier in enumerate(barriers):
            cuda = FakeCUDAModule((blocks, 1, 1), (threads, 1, 1), 0)
            shared = np.full(gpu_threads.MAX_THREADS, np.nan)  # threads would race to allocate the simulator's own
            cuda.shared.array = lambda size, dtype, shared=shared: shared
            for member in range(threads):
                workers.append(worker := threading.Thread(target=work, daemon=True))
                worker.cuda, worker.failures, worker.syncthreads = cuda, failures, barrier.wait
                worker.blockIdx, worker.threadIdx = Dim3(block, 0, 0), Dim3(member, 0, 0)
        for worker in reversed(workers):
            worker.start()
        for worker in workers:
            worker.join()
        if failures:
            raise failures[0]

    return run

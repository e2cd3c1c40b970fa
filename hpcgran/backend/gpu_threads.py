"""Barriers and reductions among a GPU's threads.

Sums are taken in an order that depends only on the number of threads, and the only atomics are on integers, so a rerun
on the same kind of card gives the same bits.
"""

from typing import Any, NamedTuple

from numba import cuda

from .maths import inlined, maximum

MAX_THREADS = 1024
"""The most threads in a block. Each block's size is a power of two."""

ARRIVED, FINISHED = 0, 1
"""The entries of `counters`: arrivals of blocks at grid barriers, and finished blocks. Both are 0 between launches."""


@inlined
def _combine(a: float, b: float, is_max: bool) -> float:
    return maximum(b, a) if is_max else a + b


@inlined
def _block_reduce(block: "Block", value: float, is_max: bool) -> float:
    """Return the maximum or the sum of a value over a block's threads, all of which must call this."""
    scratch, member, half = block.scratch, block.member, block.size // 2
    scratch[member] = value
    cuda.syncthreads()
    while half:
        if member < half:
            scratch[member] = _combine(scratch[member], scratch[member + half], is_max)
        cuda.syncthreads()
        half //= 2
    result = scratch[0]
    cuda.syncthreads()
    return result


class Block(NamedTuple):
    """The `Team` of the threads in one block, as one of them sees it."""

    member: int
    size: int
    scratch: Any
    """The block's shared memory, with a float64 for each thread."""

    def wait(self) -> None:
        """Block until all the block's threads have come this far."""
        cuda.syncthreads()

    def sum(self, value: float) -> float:
        """Return the sum of a value over the block's threads, to each of them."""
        return _block_reduce(self, value, False)


@inlined
def grid_barrier(block: Block, counters: Any, arrivals: int) -> int:
    """Block until all the threads of a cooperative launch have come this far.

    `arrivals` counts the arrivals of blocks at all earlier barriers. Return the count to pass to the next one.
    """
    arrivals += cuda.gridDim.x
    cuda.syncthreads()
    if block.member == 0:
        cuda.threadfence()
        cuda.atomic.add(counters, ARRIVED, 1)
        while cuda.atomic.add(counters, ARRIVED, 0) < arrivals:
            pass
        cuda.threadfence()
    cuda.syncthreads()
    return arrivals


@inlined
def store_partial(block: Block, partials: Any, number: int, value: float, is_max: bool) -> None:
    """Reduce a value over this block, and store the result as the block's share of total `number`."""
    value = _block_reduce(block, value, is_max)
    if block.member == 0:
        partials[number * cuda.gridDim.x + cuda.blockIdx.x] = value


@inlined
def is_last_block(block: Block, counters: Any) -> bool:
    """Return true in the block that finishes last, which may then read the partial totals of all the others."""
    last = 0.0
    if block.member == 0:
        cuda.threadfence()
        if cuda.atomic.add(counters, FINISHED, 1) == cuda.gridDim.x - 1:
            cuda.threadfence()
            counters[ARRIVED] = counters[FINISHED] = 0
            last = 1.0
    return _block_reduce(block, last, True) > 0


@inlined
def reduce_partials(block: Block, partials: Any, number: int, totals: Any, is_max: bool) -> None:
    """Combine all blocks' shares of total `number`, and store the result in `totals`."""
    value = 0.0
    for k in range(block.member, cuda.gridDim.x, block.size):
        value = _combine(value, partials[number * cuda.gridDim.x + k], is_max)
    value = _block_reduce(block, value, is_max)
    if block.member == 0:
        totals[number] = value

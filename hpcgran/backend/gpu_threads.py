"""How a GPU's threads wait for each other and combine their totals.

Sums are taken in an order that depends only on the number of threads, and the only atomics are on integers, so
a rerun on the same kind of card gives the same bits.
"""

from typing import Any, NamedTuple

from numba import cuda

from .maths import inlined, maximum

MOST_THREADS = 1024
"""In a block. Each block's size is a power of two."""

ARRIVED, FINISHED = 0, 1
"""Places in `counters`, which are zero between launches."""


@inlined
def _combine(a: float, b: float, greatest: bool) -> float:
    return maximum(b, a) if greatest else a + b


@inlined
def _over_block(block: "Block", value: float, greatest: bool) -> float:
    scratch, member, half = block.scratch, block.member, block.size // 2
    scratch[member] = value
    cuda.syncthreads()
    while half:
        if member < half:
            scratch[member] = _combine(scratch[member], scratch[member + half], greatest)
        cuda.syncthreads()
        half //= 2
    result = scratch[0]
    cuda.syncthreads()
    return result


class Block(NamedTuple):
    """A thread's block, as a team."""

    member: int
    size: int
    scratch: Any
    """Shared memory: a float64 for each member."""

    def wait(self) -> None:
        cuda.syncthreads()

    def sum(self, value: float) -> float:
        return _over_block(self, value, False)


@inlined
def wait_for_grid(block: Block, counters: Any, arrivals: int) -> int:
    """A barrier for a cooperative launch. Takes and returns the count of arrivals at all earlier ones."""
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
def offer(block: Block, partials: Any, number: int, value: float, greatest: bool) -> None:
    """Store this block's share of a total."""
    value = _over_block(block, value, greatest)
    if block.member == 0:
        partials[number * cuda.gridDim.x + cuda.blockIdx.x] = value


@inlined
def finishes_last(block: Block, counters: Any) -> bool:
    """True in one block, which can then read what all the others offered."""
    last = 0.0
    if block.member == 0:
        cuda.threadfence()
        if cuda.atomic.add(counters, FINISHED, 1) == cuda.gridDim.x - 1:
            cuda.threadfence()
            counters[ARRIVED] = counters[FINISHED] = 0
            last = 1.0
    return _over_block(block, last, True) > 0


@inlined
def collect(block: Block, partials: Any, number: int, totals: Any, greatest: bool) -> None:
    """Combine all blocks' shares of a total."""
    value = 0.0
    for k in range(block.member, cuda.gridDim.x, block.size):
        value = _combine(value, partials[number * cuda.gridDim.x + k], greatest)
    value = _over_block(block, value, greatest)
    if block.member == 0:
        totals[number] = value

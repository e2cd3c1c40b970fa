"""Colouring pairs in parallel, with a result that does not depend on the order of threads.

In each round every pair without a colour picks one that is free at both of its bodies, and claims it there with a
ticket. The highest ticket at both bodies wins. Picks and tickets are hashes of the pair and the round.
"""

import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

from numba import cuda

from .kernels import kernel
from .maths import inlined

if TYPE_CHECKING:
    from .gpu import Gpu

_WINDOW = 62  # colours tracked at once, as bits
_CLAIMS = 8  # that a body can grant in a round: one for each remainder of a colour
_MASK = (1 << 31) - 1
_WAITING = -1 - _WINDOW


class _Graph(NamedTuple):
    first: Any
    second: Any
    degree: Any
    used: Any
    claims: Any
    colours: Any
    """Until a pair has won, -1 minus its pick, or _WAITING if the window has none left for it."""


@inlined
def _ends(graph: _Graph, pair: int) -> tuple[int, int]:
    i, j = graph.first[pair], graph.second[pair]
    return i, (j if j < len(graph.used) else i)


@inlined
def _ticket(pair: int, turn: int) -> int:
    """Never the same for two pairs, since each stage is one to one on 31 bits."""
    value = ((pair + turn * 0x3C6EF372) & _MASK) * 0x45D9F3B & _MASK
    value = (value ^ value >> 15) * 0x2C1B3C6D & _MASK
    return value ^ value >> 14


@kernel()
def _count_degrees(pair: int, graph: _Graph) -> None:
    i, j = _ends(graph, pair)
    cuda.atomic.add(graph.degree, i, 1)
    if j != i:
        cuda.atomic.add(graph.degree, j, 1)


@kernel()
def _claim(pair: int, graph: _Graph, turn: int) -> None:
    if graph.colours[pair] >= 0:
        return
    i, j = _ends(graph, pair)
    ticket, taken = _ticket(pair, turn), graph.used[i] | graph.used[j]
    # From a random place among as many colours as the busier body needs, and only then beyond them.
    palette = int(min(max(graph.degree[i], graph.degree[j]), _WINDOW))
    graph.colours[pair] = _WAITING
    for k in range(_WINDOW):
        pick = (ticket + k) % palette if k < palette else k
        if not taken >> pick & 1:
            graph.colours[pair] = -1 - pick
            cuda.atomic.max(graph.claims, i * _CLAIMS + pick % _CLAIMS, ticket)
            cuda.atomic.max(graph.claims, j * _CLAIMS + pick % _CLAIMS, ticket)
            return


@kernel(totals=("sum", "sum"))
def _grant(pair: int, graph: _Graph, turn: int, base: int) -> tuple[float, float]:
    """Counts the pairs that lost, and those that wait for the next window."""
    pick = -1 - int(graph.colours[pair])
    if not 0 <= pick < _WINDOW:
        return 0.0, 1.0 if pick >= 0 else 0.0
    (i, j), ticket = _ends(graph, pair), _ticket(pair, turn)
    if graph.claims[i * _CLAIMS + pick % _CLAIMS] != ticket or graph.claims[j * _CLAIMS + pick % _CLAIMS] != ticket:
        return 1.0, 0.0
    graph.colours[pair] = base + pick
    cuda.atomic.or_(graph.used, i, 1 << pick)
    cuda.atomic.or_(graph.used, j, 1 << pick)
    return 0.0, 0.0


def colour(gpu: "Gpu", first: Any, second: Any, bodies: int) -> Any:
    xp, count, base = gpu.xp, len(first), 0
    tables = xp.zeros(bodies, "int32"), xp.zeros(bodies, "int64"), xp.empty(bodies * _CLAIMS, "int32")
    graph = _Graph(first, second, *tables, xp.full(count, -1, "int32"))
    gpu.launch(_count_degrees, count, graph)
    for turn in itertools.count():
        graph.claims.fill(0)
        gpu.launch(_claim, count, graph, turn)
        lost, waiting = gpu.launch(_grant, count, graph, turn, base)
        if not lost and not waiting:
            break
        if not lost:
            graph.used.fill(0)
            base += _WINDOW
    return graph.colours

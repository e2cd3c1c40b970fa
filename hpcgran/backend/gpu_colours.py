"""Colours pairs in parallel, with a result that does not depend on the order in which threads run.

In each iteration every uncoloured pair picks a colour that is free at both of its bodies, and claims it there with a
priority. A pair wins its colour if its priority is the highest at both bodies. Picks and priorities are hashes of the
pair and the iteration.
"""

import itertools
from typing import Any, NamedTuple

from numba import cuda

from .device import Device
from .kernels import kernel
from .maths import inlined

_WINDOW = 62
"""The number of colours that are tracked at once, as bits. Pairs that find none free wait for the next window."""
_CLAIMS = 8
"""The number of claims that a body can grant in an iteration, one for each remainder of a colour."""
_MASK = (1 << 31) - 1
_WAITING = -1 - _WINDOW


class _Graph(NamedTuple):
    """The pairs to be coloured, and the work arrays."""

    first: Any
    second: Any
    degree: Any
    """The number of pairs at each body, (bodies,) int32."""
    used: Any
    """A bit for each colour of the current window that is taken at a body, (bodies,) int64."""
    claims: Any
    """The highest priority that has claimed each remainder at each body, (bodies * _CLAIMS,) int32."""
    colours: Any
    """Each pair's colour. Until it wins one, this is -1 minus its pick, or _WAITING if the window has none free."""


@inlined
def _bodies_of(graph: _Graph, pair: int) -> tuple[int, int]:
    """Return a pair's two bodies. A pair with a wall gives its first body twice."""
    i, j = graph.first[pair], graph.second[pair]
    return i, (j if j < len(graph.used) else i)


@inlined
def _priority(pair: int, iteration: int) -> int:
    """Return a pair's priority in an iteration. No two pairs tie, because each stage is one to one on 31 bits."""
    value = ((pair + iteration * 0x3C6EF372) & _MASK) * 0x45D9F3B & _MASK
    value = (value ^ value >> 15) * 0x2C1B3C6D & _MASK
    return value ^ value >> 14


@kernel()
def _count_degrees(pair: int, graph: _Graph) -> None:
    i, j = _bodies_of(graph, pair)
    cuda.atomic.add(graph.degree, i, 1)
    if j != i:
        cuda.atomic.add(graph.degree, j, 1)


@kernel()
def _claim(pair: int, graph: _Graph, iteration: int) -> None:
    """Let an uncoloured pair pick a free colour, and claim it at both of its bodies."""
    if graph.colours[pair] >= 0:
        return
    i, j = _bodies_of(graph, pair)
    priority, taken = _priority(pair, iteration), graph.used[i] | graph.used[j]
    # The search starts at random among as many colours as the busier body needs, and only then goes beyond them.
    palette = int(min(max(graph.degree[i], graph.degree[j]), _WINDOW))
    graph.colours[pair] = _WAITING
    for k in range(_WINDOW):
        pick = (priority + k) % palette if k < palette else k
        if not taken >> pick & 1:
            graph.colours[pair] = -1 - pick
            cuda.atomic.max(graph.claims, i * _CLAIMS + pick % _CLAIMS, priority)
            cuda.atomic.max(graph.claims, j * _CLAIMS + pick % _CLAIMS, priority)
            return


@kernel(totals=("sum", "sum"))
def _grant(pair: int, graph: _Graph, iteration: int, base: int) -> tuple[float, float]:
    """Give a pair its colour if it won both claims. Count the pairs that lost, and those that await the next window."""
    pick = -1 - int(graph.colours[pair])
    if not 0 <= pick < _WINDOW:
        return 0.0, 1.0 if pick >= 0 else 0.0
    (i, j), priority = _bodies_of(graph, pair), _priority(pair, iteration)
    if graph.claims[i * _CLAIMS + pick % _CLAIMS] != priority or graph.claims[j * _CLAIMS + pick % _CLAIMS] != priority:
        return 1.0, 0.0
    graph.colours[pair] = base + pick
    cuda.atomic.or_(graph.used, i, 1 << pick)
    cuda.atomic.or_(graph.used, j, 1 << pick)
    return 0.0, 0.0


def colour(device: Device, first: Any, second: Any, bodies: int) -> Any:
    """Return an int32 colour for each pair, such that no two pairs of one colour share a body below `bodies`."""
    xp, count, base = device.xp, len(first), 0
    tables = xp.zeros(bodies, "int32"), xp.zeros(bodies, "int64"), xp.empty(bodies * _CLAIMS, "int32")
    graph = _Graph(first, second, *tables, xp.full(count, -1, "int32"))
    device.launch(_count_degrees, count, graph)
    for iteration in itertools.count():
        graph.claims.fill(0)
        device.launch(_claim, count, graph, iteration)
        lost, waiting = device.launch(_grant, count, graph, iteration, base)
        if not lost and not waiting:
            break
        if not lost:
            graph.used.fill(0)
            base += _WINDOW
    return graph.colours

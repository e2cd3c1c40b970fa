"""Orders pairs of bodies for a sweep.

They go by the phase in which this rank may touch them, those on shared bodies first; then by tile; then by colour.
Each run of one colour is a set: its pairs share no body, so they fill SIMD lanes or GPU threads without conflict.
"""

from typing import NamedTuple

from hpcgran.backend import Device, kernel, unsigned
from hpcgran.state import Array, SetLayout


class Sharing(NamedTuple):
    """Of the local bodies, as `Halo` gives them."""

    shared: Array
    above: Array
    phase_of: Array
    """The place of each bit pattern among the relay's phases."""


class Arrangement(NamedTuple):
    """Pair order[k] goes to the place k + shift[key[order[k]]]. The other places are padding."""

    order: Array
    key: Array
    shift: Array
    layout: SetLayout


@kernel()
def _classify(k: int, first: Array, second: Array, sharing: Sharing, tile_bits: int, colours: int, key: Array) -> None:
    """Turn a colour into a set's number."""
    i, j, bodies = unsigned(first[k]), unsigned(second[k]), len(sharing.shared)
    j = i if j >= bodies else j
    if sharing.shared[i] | sharing.shared[j]:
        part = 2 * sharing.phase_of[sharing.above[i] | sharing.above[j]]
    else:  # any phase will do, so each gets an equal share to sweep while its message flies
        part = 2 * int(min(i, j) * (len(sharing.phase_of) / bodies)) + 1
    key[k] = (part * ((bodies >> tile_bits) + 1) + (min(i, j) >> tile_bits)) * colours + key[k]


def arrange(device: Device, first: Array, second: Array, sharing: Sharing) -> Arrangement:
    """A second body beyond the local ones is a wall."""
    xp, bodies, parts = device.xp, len(sharing.shared), 2 * len(sharing.phase_of)
    key = device.colour(first, second, bodies)
    colours = int(key.max()) + 1 if len(key) else 1
    tile_bits = device.tile_bits + (colours // 64).bit_length()  # keeps the sets fewer than the bodies
    device.launch(_classify, len(key), first, second, sharing, tile_bits, colours, key)
    per_part = ((bodies >> tile_bits) + 1) * colours
    order, starts = device.group(key, parts * per_part)
    sizes = -(-xp.diff(starts) // device.width) * device.width
    padded, used = xp.concatenate([xp.zeros(1, "int64"), xp.cumsum(sizes)]), xp.flatnonzero(sizes)
    firsts = xp.searchsorted(used, per_part * xp.arange(parts + 1)).tolist()
    layout = SetLayout(xp.concatenate([padded[used], padded[-1:]]), firsts, int(padded[-1]))
    return Arrangement(order, key, padded - starts, layout)


def places(device: Device, arranged: Arrangement) -> Array:
    """Where each pair goes."""
    result = device.xp.empty(len(arranged.order), "int64")
    result[arranged.order] = device.xp.arange(len(result)) + arranged.shift.take(arranged.key.take(arranged.order))
    return result

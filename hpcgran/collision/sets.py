"""The arrangement of pairs of bodies into colour sets for a sweep.

Pairs are sorted by the phase of the sweep in which this rank may update them, with those on shared bodies first; then
by tile, which is a run of bodies that are close in memory; and then by colour. Each run of one colour is a colour set.
Its pairs share no body, so they fill SIMD lanes or GPU threads without conflict.
"""

from typing import NamedTuple

from hpcgran.backend import Device, kernel, unsigned
from hpcgran.state import Array, SetLayout


class Sharing(NamedTuple):
    """How the local bodies, owned and ghost, are shared with other ranks. The masks are those of the `Halo`."""

    shared: Array
    """A mask for each body, whose bit k is set if it is held on both sides of a cut along the k-th cut axis."""
    above: Array
    """A mask for each body, whose bit k is set if its owner lies above this rank along the k-th cut axis."""
    phase_of: Array
    """The phase of the sweep that belongs to each value of the mask `above`."""


class Permutation(NamedTuple):
    """The move of pairs into their colour sets: pair order[k] goes to index k + shift[key[order[k]]]."""

    order: Array
    """The pairs' indices, sorted by set."""
    key: Array
    """The number of each pair's set."""
    shift: Array
    """The amount of padding that comes before each set."""


class Arrangement(NamedTuple):
    """Pairs arranged in colour sets. The indices to which the permutation sends no pair are padding."""

    permutation: Permutation
    layout: SetLayout


@kernel()
def _number_set(
    k: int, first: Array, second: Array, sharing: Sharing, tile_bits: int, colours: int, key: Array
) -> None:
    """Replace the colour in key[k] by the number of the pair's set, which also encodes its phase and its tile."""
    i, j, bodies = unsigned(first[k]), unsigned(second[k]), len(sharing.shared)
    j = i if j >= bodies else j
    if sharing.shared[i] | sharing.shared[j]:
        part = 2 * sharing.phase_of[sharing.above[i] | sharing.above[j]]
    else:  # Any phase will do, so each gets an equal share to sweep while its message is in flight.
        part = 2 * int(min(i, j) * (len(sharing.phase_of) / bodies)) + 1
    key[k] = (part * ((bodies >> tile_bits) + 1) + (min(i, j) >> tile_bits)) * colours + key[k]


def arrange(device: Device, first: Array, second: Array, sharing: Sharing) -> Arrangement:
    """Colour the pairs (first[k], second[k]) and sort them into sets, each padded to whole SIMD batches.

    A second index beyond the local bodies stands for a wall, and causes no conflict.
    """
    xp, bodies, parts = device.xp, len(sharing.shared), 2 * len(sharing.phase_of)
    key = device.colour(first, second, bodies)
    colours = int(key.max()) + 1 if len(key) else 1
    tile_bits = device.tile_bits + (colours // 64).bit_length()  # This keeps the sets fewer than the bodies.
    device.launch(_number_set, len(key), first, second, sharing, tile_bits, colours, key)
    per_part = ((bodies >> tile_bits) + 1) * colours
    order, starts = device.group(key, parts * per_part)
    sizes = -(-xp.diff(starts) // device.width) * device.width
    padded, used = xp.concatenate([xp.zeros(1, "int64"), xp.cumsum(sizes)]), xp.flatnonzero(sizes)
    firsts = xp.searchsorted(used, per_part * xp.arange(parts + 1)).tolist()
    layout = SetLayout(xp.concatenate([padded[used], padded[-1:]]), firsts, int(padded[-1]))
    return Arrangement(Permutation(order, key, padded - starts), layout)


def arranged_indices(device: Device, arranged: Arrangement) -> Array:
    """Return the index at which each pair is stored in the padded colour sets, (pairs,) int64."""
    order, key, shift = arranged.permutation
    result = device.xp.empty(len(order), "int64")
    result[order] = device.xp.arange(len(result)) + shift.take(key.take(order))
    return result

"""Choosing the device, the same kind on every rank."""

import logging
import os
from typing import NamedTuple

from hpcgran_decomposition import World

from hpcgran.backend import Cpu, Device, cards
from hpcgran.errors import InputError

CHOICES = ("auto", "cpu", "gpu")

GPU_BYTES_PER_BODY = {"single": 1800, "double": 2700}
"""At the peak, with room for the gaps in CuPy's pool."""

_FEWEST_BODIES = 10_000  # below this, a step on one core takes about as long as queuing a GPU's launches


class Need(NamedTuple):
    bodies: int
    precision: str


class Choice(NamedTuple):
    device: Device
    reason: str


def _open_gpu(world: World, need: Need, may_share: bool) -> Choice:
    turn, direct = world.allgather_on_node(None)[0], world.size > 1 and world.is_cuda_aware()
    card = world.on_every_rank(lambda: cards.find_card(turn))
    sharing = world.allgather_on_node(card.address)[1].count(card.address)
    if (most := int(world.max(sharing))) > 1 and not may_share:
        raise cards.NoCard(
            f"{most} ranks would share one card; start one rank for each card, or ask for the device gpu"
        )
    needed = GPU_BYTES_PER_BODY[need.precision] * need.bodies / world.size * sharing
    world.use_memory(gpu := world.on_every_rank(lambda: cards.open_card(card, needed, direct)))
    halos = f"; halos in {'device' if direct else 'pinned'} buffers" if world.size > 1 else ""
    return Choice(gpu, f"{card.name}{f', shared by {sharing} ranks' if sharing > 1 else ''}{halos}")


def choose_device(world: World, wanted: str, need: Need, earlier: str | None = None) -> Choice:
    """`earlier` is the device of the run that this one continues. Gives `world` the device's memory. Collective."""
    if wanted == "auto":
        wanted = world.on_root(lambda: os.environ.get("HPCGRAN_DEVICE", "").lower() or "auto")
    if wanted not in CHOICES:
        raise InputError(f"device: '{wanted}' is unknown; choose from {', '.join(CHOICES)}")
    if wanted == "cpu":
        return Choice(Cpu(), "as asked")
    if wanted == "auto" and earlier == "cpu":
        return Choice(Cpu(), "as the run was before")
    if wanted == "auto" and earlier is None:
        if not world.on_root(cards.installed):
            return Choice(Cpu(), "the gpu extra is not installed")
        if need.bodies < _FEWEST_BODIES:
            return Choice(Cpu(), f"fewer than {_FEWEST_BODIES:,} bodies")
    try:
        return _open_gpu(world, need, may_share="gpu" in (wanted, earlier))
    except cards.NoCard as error:
        if wanted == "gpu":
            raise InputError(f"device gpu: {error}") from None
        if world.rank == 0:
            logging.getLogger("hpcgran").warning("computing on the CPU, because %s", error)
        return Choice(Cpu(), "no GPU can be used")

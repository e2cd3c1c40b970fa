"""Chooses the device that a run computes on. Every rank gets the same kind."""

import logging
import os
from typing import NamedTuple

from hpcgran_decomposition import World

from hpcgran.backend import Cpu, Device, cards
from hpcgran.errors import InputError

CHOICES = ("auto", "cpu", "gpu")

GPU_BYTES_PER_BODY = {"single": 1800, "double": 2700}
"""The peak GPU memory for one body in each precision, with room for the gaps in CuPy's pool."""

_MIN_GPU_BODIES = 10_000  # Below this, a step on one core takes about as long as queuing a GPU's launches.


class ProblemSize(NamedTuple):
    """The number of bodies on all ranks and the solver's precision, which decide how much memory a run needs."""

    bodies: int
    precision: str


class DeviceChoice(NamedTuple):
    """A device, and the reason for choosing it in words for the user."""

    device: Device
    reason: str


def _open_gpu(world: World, size: ProblemSize, may_share: bool) -> DeviceChoice:
    node_rank, direct = world.allgather_on_node(None)[0], world.size > 1 and world.is_cuda_aware()
    card = world.on_every_rank(lambda: cards.find_card(node_rank))
    sharing = world.allgather_on_node(card.address)[1].count(card.address)
    if (most := int(world.max(sharing))) > 1 and not may_share:
        remedy = "start one rank for each card, or ask for the device gpu"
        raise cards.NoCard(f"{most} ranks would share one card; {remedy}")
    needed = GPU_BYTES_PER_BODY[size.precision] * size.bodies / world.size * sharing
    world.use_memory(gpu := world.on_every_rank(lambda: cards.open_card(card, needed, direct)))
    halos = f"; halos in {'device' if direct else 'pinned'} buffers" if world.size > 1 else ""
    return DeviceChoice(gpu, f"{card.name}{f', shared by {sharing} ranks' if sharing > 1 else ''}{halos}")


def choose_device(world: World, wanted: str, size: ProblemSize, earlier: str | None = None) -> DeviceChoice:
    """Return the device for a run, and make `world` use that device's memory for its buffers. Collective.

    `wanted` is "auto", "cpu" or "gpu". `earlier` is the device of the run that this one continues, if any.
    """
    if wanted == "auto":
        wanted = world.on_root(lambda: os.environ.get("HPCGRAN_DEVICE", "").lower() or "auto")
    if wanted not in CHOICES:
        raise InputError(f"device: '{wanted}' is unknown; choose from {', '.join(CHOICES)}")
    if wanted == "cpu":
        return DeviceChoice(Cpu(), "as asked")
    if wanted == "auto" and earlier == "cpu":
        return DeviceChoice(Cpu(), "as the run was before")
    if wanted == "auto" and earlier is None:
        if not world.on_root(cards.installed):
            return DeviceChoice(Cpu(), "the gpu extra is not installed")
        if size.bodies < _MIN_GPU_BODIES:
            return DeviceChoice(Cpu(), f"fewer than {_MIN_GPU_BODIES:,} bodies")
    try:
        return _open_gpu(world, size, may_share="gpu" in (wanted, earlier))
    except cards.NoCard as error:
        if wanted == "gpu":
            raise InputError(f"device gpu: {error}") from None
        if world.rank == 0:
            logging.getLogger("hpcgran").warning("computing on the CPU, because %s", error)
        return DeviceChoice(Cpu(), "no GPU can be used")

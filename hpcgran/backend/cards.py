"""Which NVIDIA cards this process can use. Nothing of CUDA is loaded until it is asked for."""

import contextlib
import importlib.util
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .gpu import Gpu

OLDEST = 70
"""The least compute capability."""

_INSTALL = 'install the gpu extra, with `pip install ".[gpu]"` in hpcgran\'s source folder'


class NoCard(Exception):
    """Its message has the cause and the remedy."""


class Card(NamedTuple):
    number: int
    """Among those that CUDA_VISIBLE_DEVICES leaves."""
    name: str
    address: str
    """On the PCI bus: the same for all ranks of a machine that share this card."""


def installed() -> bool:
    return all(importlib.util.find_spec(name) for name in ("cupy", "numba_cuda"))


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise NoCard(f"the CUDA packages do not load ({' '.join(str(error).split())[:200]}); {_INSTALL}") from None
    except RuntimeError as error:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hidden = "" if visible is None else f", and CUDA_VISIBLE_DEVICES, which is '{visible}'"
        remedy = f"check the card and driver with nvidia-smi{hidden}; under Slurm, ask for --gpus-per-node"
        raise NoCard(f"CUDA finds no usable card ({error}); {remedy}") from None


def find_card(turn: int) -> Card:
    """The visible cards are handed out in turn. This takes none of their memory. Raises `NoCard`."""
    if not installed():
        raise NoCard(f"CuPy and numba-cuda are not both installed; {_INSTALL}")
    with _explained():
        import cupy

        device = cupy.cuda.Device(turn % cupy.cuda.runtime.getDeviceCount())
        name = cupy.cuda.runtime.getDeviceProperties(device.id)["name"].decode()
        if int(device.compute_capability) < OLDEST:
            raise NoCard(f"the {name} is too old; use a card of compute capability {OLDEST / 10} or more")
        return Card(device.id, name, device.pci_bus_id)


def open_card(card: Card, needed: float, direct: bool) -> "Gpu":
    """With room for `needed` bytes. With `direct`, MPI is given device buffers. Raises `NoCard`."""
    with _explained():
        from .gpu import Gpu

        gpu = Gpu(card.number, direct)
    if needed > (free := gpu.free_bytes()):
        sizes = f"about {needed / 1e9:.3g} GB are needed, and the {card.name} has {free / 1e9:.3g} GB free"
        raise NoCard(f"{sizes}; use more cards, one for each rank, or fewer grains")
    return gpu

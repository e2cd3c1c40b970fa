"""Finding and opening the NVIDIA cards that this process can use. CUDA is not loaded until a card is asked for."""

import contextlib
import importlib.util
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # Importing it at run time would load CUDA.
    from .gpu import Gpu

_MIN_CAPABILITY = 70
"""The lowest compute capability that is supported, times ten."""

_INSTALL = 'install the gpu extra, with `pip install ".[gpu]"` in hpcgran\'s source folder'


class NoCard(Exception):
    """No GPU can be used. The message gives the cause and the remedy."""


class Card(NamedTuple):
    """A GPU that this process can see."""

    number: int
    """The CUDA device number, among the cards that CUDA_VISIBLE_DEVICES leaves visible."""
    name: str
    address: str
    """The PCI bus address, which is the same for all the ranks of a node that share this card."""


def installed() -> bool:
    """Return whether CuPy and numba-cuda are both installed, without importing them."""
    return all(importlib.util.find_spec(name) for name in ("cupy", "numba_cuda"))


@contextlib.contextmanager
def _errors_as_no_card() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise NoCard(f"the CUDA packages do not load ({' '.join(str(error).split())[:200]}); {_INSTALL}") from None
    except RuntimeError as error:
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        hidden = "" if visible is None else f", and CUDA_VISIBLE_DEVICES, which is '{visible}'"
        remedy = f"check the card and driver with nvidia-smi{hidden}; under Slurm, ask for --gpus-per-node"
        raise NoCard(f"CUDA finds no usable card ({error}); {remedy}") from None


def find_card(local_rank: int) -> Card:
    """Return the card for the rank with this number on its node, or raise `NoCard`.

    The visible cards are handed out round-robin. Finding one takes none of its memory.
    """
    if not installed():
        raise NoCard(f"CuPy and numba-cuda are not both installed; {_INSTALL}")
    with _errors_as_no_card():
        import cupy  # This is lazy so that CUDA stays unloaded in runs on the CPU.

        device = cupy.cuda.Device(local_rank % cupy.cuda.runtime.getDeviceCount())
        name = cupy.cuda.runtime.getDeviceProperties(device.id)["name"].decode()
        if int(device.compute_capability) < _MIN_CAPABILITY:
            raise NoCard(f"the {name} is too old; use a card of compute capability {_MIN_CAPABILITY / 10} or more")
        return Card(device.id, name, device.pci_bus_id)


def open_card(card: Card, needed: float, direct: bool) -> "Gpu":
    """Return a card as a device. Raise `NoCard` if it cannot be opened, or has fewer than `needed` bytes free.

    `direct` says that MPI is CUDA-aware, so that it is given buffers in device memory.
    """
    with _errors_as_no_card():
        from .gpu import Gpu  # This is lazy so that CUDA stays unloaded in runs on the CPU.

        gpu = Gpu(card.number, direct)
    if needed > (free := gpu.free_bytes()):
        sizes = f"about {needed / 1e9:.3g} GB are needed, and the {card.name} has {free / 1e9:.3g} GB free"
        raise NoCard(f"{sizes}; use more cards, one for each rank, or fewer grains")
    return gpu

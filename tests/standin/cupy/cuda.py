"""The stand-in's cards and launches. STANDIN_CARDS sets the number of cards, and STANDIN_BYTES the memory of each."""

import os
import sys
import types

import numpy as np

from .arrays import COUNTS, ndarray

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
_LOOPS = []


def _visible():
    cards = list(range(int(os.environ.get("STANDIN_CARDS", 1))))
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    return cards if chosen is None else [int(k) for k in chosen.split(",") if k and int(k) in cards]


def _count():
    if not _visible():
        raise RuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return len(_visible())


def _install_executor():
    """Make the back end hand each loop to an executor on the host, in place of compiling it for a card."""
    from hpcgran.backend import gpu, gpu_code

    if SIMULATED:
        from . import simulated as executor
    else:
        from . import compiled as executor

    def machine_code(loop, signature, capability, threads):
        _LOOPS.append((executor.prepare(loop, signature), signature))
        return str(len(_LOOPS) - 1).encode()

    gpu_code.machine_code = machine_code
    if SIMULATED:
        gpu.THREADS.update(dict.fromkeys(gpu.THREADS, 2))


class Device:
    compute_capability = "90"
    attributes = types.MappingProxyType(
        {"L2CacheSize": 1024, "MultiProcessorCount": 2}
        if SIMULATED
        else {"L2CacheSize": 50 << 20, "MultiProcessorCount": 1}
    )
    current = None

    def __init__(self, number):
        self.id, self.pci_bus_id = number, f"0000:{_visible()[number]:02x}:00.0"
        self.mem_info = (int(float(os.environ.get("STANDIN_BYTES", 80e9))),) * 2

    def use(self):
        Device.current = self
        if "hpcgran.backend.gpu" in sys.modules:
            _install_executor()


class Module:
    def load(self, code):
        self._run, self._signature = _LOOPS[int(code)]
        self.ptr = int(code)

    def get_function(self, name):
        return self

    def __call__(self, grid, block, arguments, enable_cooperative_groups=False):
        """Check the arguments' types and run the loop. A real card would read whatever bytes it was given."""
        for value, kind in zip(arguments, self._signature, strict=True):
            assert isinstance(value, ndarray if hasattr(kind, "dtype") else np.generic), f"{type(value)} for {kind}"
            assert str(getattr(kind, "dtype", kind)) == value.dtype.name, f"{value.dtype} for {kind}"
        COUNTS["launches"] += 1
        self._run(grid[0], block[0], arguments, enable_cooperative_groups)


def _wait():
    COUNTS["waits"] += 1


def Event(disable_timing):
    return types.SimpleNamespace(record=lambda: None, synchronize=_wait)


def get_current_stream():
    return types.SimpleNamespace(synchronize=_wait)


runtime = types.SimpleNamespace(getDeviceCount=_count, getDeviceProperties=lambda number: {"name": b"stand-in card"})
driver = types.SimpleNamespace(occupancyMaxActiveBlocksPerMultiprocessor=lambda function, threads, shared: 1)

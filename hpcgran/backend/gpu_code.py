"""Compiles a kernel's loop to machine code for an NVIDIA card. No card is needed for this."""

import re
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numba_cuda
from cuda.core import Program, ProgramOptions
from numba import cuda

from .cache import cached_bytes, fingerprint

Capability = tuple[int, int]
"""A CUDA compute capability, as (major, minor)."""

ENTRY = "loop"
"""The name of the one entry point in each compiled module."""


def compile_ptx(loop: Callable[..., None], signature: tuple[Any, ...], capability: Capability, threads: int) -> str:
    """Return a loop's PTX for blocks of at most `threads` threads, with one entry point named `ENTRY`."""
    # numba would ask the driver which card to compile each helper for, and start a context of its own to do so.
    with mock.patch("numba.cuda.dispatcher.get_current_device", lambda: SimpleNamespace(compute_capability=capability)):
        ptx, _ = cuda.compile_ptx(loop, signature, cc=capability, launch_bounds=threads)
    (name,) = re.findall(r"\.entry (\S+)\(", ptx)
    return ptx.replace(name, ENTRY)


def compile_cubin(ptx: str, capability: Capability) -> bytes:
    """Return the cubin for some PTX. Unlike PTX, a cubin loads even on a driver that is older than the compiler."""
    return bytes(Program(ptx, "ptx", ProgramOptions(arch="sm_{}{}".format(*capability))).compile("cubin").code)


def machine_code(loop: Callable[..., None], signature: tuple[Any, ...], capability: Capability, threads: int) -> bytes:
    """Return a loop's cubin from the disk cache, and compile it first if it is not there."""
    name = f"gpu_{fingerprint(loop, numba_cuda.__version__, signature, capability, threads)}"
    return cached_bytes(name, lambda: compile_cubin(compile_ptx(loop, signature, capability, threads), capability))

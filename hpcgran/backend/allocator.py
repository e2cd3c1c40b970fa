"""Settings of glibc's allocator for a program that replaces all its arrays every few steps."""

import ctypes
import functools
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
"""The numbers of mallopt's parameters M_TRIM_THRESHOLD and M_MMAP_THRESHOLD."""


def release_memory() -> None:
    """Return the free parts of the heap to the system. Call it after a job that briefly needed much memory."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@functools.cache
def tune_allocator() -> None:
    """Make glibc keep small arrays in its heap, and return large ones to the system as soon as they are freed.

    By default it returns a small bed's arrays, only to fault their pages in again, and keeps a large bed's arrays in a
    fragmented heap.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 6 << 20)
        mallopt(_TRIM_THRESHOLD, 128 << 20)

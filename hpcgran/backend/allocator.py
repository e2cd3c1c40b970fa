"""Sets the C allocator for a program that replaces all its arrays every few steps."""

import ctypes
import functools
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # mallopt's names for them


def release_memory() -> None:
    """Hand back the free parts of the heap, after a job that needed much of it for a moment."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@functools.cache
def tune_allocator() -> None:
    """Left alone, glibc hands a small bed's arrays back to the system, to fault them in again, and keeps a large
    bed's in a heap with holes. This keeps the small and returns the large."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 6 << 20)
        mallopt(_TRIM_THRESHOLD, 128 << 20)

"""The disk cache of compiled code.

numba's own cache misses a change to a helper in another file, writes beside the source, and lets processes race on one
index file. Here each file is named by a hash of everything that went into it, and is put in place by a rename, so it is
either complete and current, or absent. If no folder is writable, code still compiles.
"""

import contextlib
import fcntl
import functools
import hashlib
import os
import pickle
import sys
import time
import types
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import CPUDispatcher
from numba.core.serialize import dumps

_DIGEST_BYTES = 32
"""The length of the SHA-256 checksum with which each file starts."""


def folder() -> Path:
    """Return the cache's folder: HPCGRAN_CACHE if that is set, and otherwise hpcgran in the user's cache folder."""
    if chosen := os.environ.get("HPCGRAN_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "hpcgran"  # noqa: PTH111


@functools.cache
def _toolchain() -> str:
    """Return a hash of all that shapes machine code besides the kernel: the compiler, its settings and the back end."""
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(repr((sys.version, numba.__version__, settings, sources)).encode()).hexdigest()


def _describe(value: Any, names: tuple[str, ...], seen: set[Any]) -> Any:
    """Return a description of `value` that changes whenever code compiled from it would.

    `names` are the attributes that the calling code may read from a module. `seen` stops recursion through cycles.
    """
    if isinstance(value, CPUDispatcher):
        value = value.py_func
    if isinstance(value, types.CodeType):
        constants = [_describe(constant, (), seen) for constant in value.co_consts]
        return value.co_code, value.co_names, value.co_argcount, constants
    if isinstance(value, types.ModuleType):
        if (value, names) in seen:
            return value.__name__
        seen.add((value, names))
        return [_describe(vars(value)[name], names, seen) for name in names if name in vars(value)]
    if isinstance(value, types.FunctionType):
        if value in seen or value.__module__.partition(".")[0] in ("numpy", "numba", "numba_cuda"):
            return value.__qualname__
        seen.add(value)
        names = value.__code__.co_names
        used = [value.__globals__[name] for name in names if name in value.__globals__]
        used += [cell.cell_contents for cell in value.__closure__ or ()]
        return [_describe(each, names, seen) for each in (value.__code__, value.__defaults__, *used)]
    if isinstance(value, type):
        return value.__qualname__, getattr(value, "_fields", None)
    if hasattr(value, "tobytes"):
        return str(value.dtype), value.shape, value.tobytes()
    return getattr(value, "__name__", None) or repr(value)


def fingerprint(function: Callable[..., Any], *details: Any) -> str:
    """Return a hash of a function as it is loaded, of every helper and constant that it reaches, and of `details`."""
    return hashlib.sha256(repr((_toolchain(), _describe(function, (), set()), details)).encode()).hexdigest()[:20]


def _read(path: Path) -> bytes | None:
    """Return a file's payload, or None if the file is missing or damaged."""
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    payload = stored[_DIGEST_BYTES:]
    return payload if hashlib.sha256(payload).digest() == stored[:_DIGEST_BYTES] else None


def _write(path: Path, payload: bytes) -> None:
    """Write a payload and its checksum atomically, or do nothing if the folder cannot be written."""
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    with contextlib.suppress(OSError):
        try:
            partial.write_bytes(hashlib.sha256(payload).digest() + payload)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


class _FileCache(NullCache):
    """The store that numba calls to load and save one function, with a file for each signature and processor."""

    def __init__(self, name: str) -> None:
        self._name = name

    def path(self, signature: Any, codegen: Any) -> Path:
        """Return the file for these argument types on this processor."""
        fields = [(str(each), getattr(each, "fields", None)) for each in signature]
        variant = hashlib.sha256(repr((fields, codegen.magic_tuple())).encode()).hexdigest()[:20]
        return folder() / f"{self._name}-{variant}.code"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled function for a signature, or None if it is not in the cache."""
        payload = _read(self.path(signature, context.codegen()))
        return payload and CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        """Store the compiled function for a signature."""
        _write(self.path(signature, result.codegen), dumps(result._reduce()))


@contextlib.contextmanager
def _compile_lock(path: Path) -> Iterator[None]:
    """Let one process compile while the others wait for its file. Where locks do not work, they all compile."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                fcntl.flock(stack.enter_context(path.with_suffix(".lock").open("w")), fcntl.LOCK_EX)
        yield


def cached_bytes(name: str, build: Callable[[], bytes]) -> bytes:
    """Return the bytes cached under `name`, and call `build` to make them if there are none.

    `name` must change whenever the result of `build` would.
    """
    path = folder() / f"{name}.code"
    with _compile_lock(path):
        if (payload := _read(path)) is None:
            _write(path, payload := build())
    return payload


class CachedFunction(CPUDispatcher):
    """A numba function for the CPU that compiles through the disk cache."""

    compile_seconds = 0.0
    """The wall time that this process has spent compiling, loading or waiting for such functions, in s."""

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        # The name reaches the linker, which would otherwise confuse loops loaded from different files.
        function.__qualname__ = f"{name}_{fingerprint(function)}"
        options = {"nopython": True, "_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
        super().__init__(function, targetoptions=options)
        self._cache = _FileCache(function.__qualname__)

    def compile(self, signature: Any) -> Any:
        """Load or compile the function for a signature, and return its entry point."""
        started = time.perf_counter()
        with _compile_lock(self._cache.path(signature, self.targetctx.codegen())):
            entry = super().compile(signature)
        CachedFunction.compile_seconds += time.perf_counter() - started
        return entry

"""What this installation uses, and what is wrong with it."""

import importlib.metadata
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
from hpcgran_decomposition import World, launchers

import hpcgran
from hpcgran.backend import Cpu, cache, cards
from hpcgran.errors import HpcgranError
from hpcgran.io.files import open_hdf5, write_together

_TWO_RANKS = "from mpi4py import MPI; assert MPI.COMM_WORLD.size == 2"


class _Wrong(Exception):
    """The finding and its remedy."""


def _versions(*names: str) -> str:
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)


def _launcher(world: World) -> str:
    if trouble := launchers.mismatch():
        raise _Wrong(trouble)
    if found := launchers.launcher():
        return found[0]
    path = shutil.which("mpiexec") or shutil.which("mpiexec", path=Path(sys.executable).parent)
    if not path:
        raise _Wrong("there is no mpiexec; load your site's MPI, or `pip install mpich`")
    crowded = {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
    try:
        line = [path, "-n", "2", sys.executable, "-c", _TWO_RANKS]
        subprocess.run(line, check=True, capture_output=True, timeout=60, env=os.environ | crowded)
    except subprocess.SubprocessError:
        raise _Wrong(
            f"{path} cannot start two ranks of {launchers.library()}; put that MPI's own first on PATH"
        ) from None
    return f"{path} starts two ranks"


def _ranks(world: World) -> str:
    _, cores = world.on_machine(os.sched_getaffinity(0))
    if len(cores) > len(available := set().union(*cores)):
        raise _Wrong(
            f"{len(cores)} ranks share {len(available)} core(s) on {platform.node()}; start fewer, or unbind them"
        )
    return f"{world.size}, with {len(available)} core(s) on this machine"


def _files(world: World) -> str:
    """All ranks write one file here, as they would a frame."""
    folder = Path(world.on_root(lambda: tempfile.mkdtemp(prefix=".hpcgran-doctor-", dir=Path.cwd())))
    try:
        write_together(world, folder / "test.h5", {"rank": np.full(1, world.rank)}, lambda file: None, durable=True)
        with open_hdf5(folder / "test.h5") as file:
            whole = file["rank"][()].tolist() == list(range(world.size))
    finally:
        world.gather(None)
        world.on_root(lambda: shutil.rmtree(folder))
    if not whole:
        raise _Wrong("ranks that write one file here do not see each other's rows; use a parallel file system")
    return f"HDF5 {h5py.version.hdf5_version}; all ranks can write one file in this folder"


def _cache(world: World) -> str:
    try:
        cache.folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        tempfile.TemporaryFile(dir=cache.folder()).close()
    except OSError as error:
        raise _Wrong(f"{cache.folder()}: {error.strerror}, so every run compiles afresh; set HPCGRAN_CACHE") from None
    return str(cache.folder())


def _gpu(world: World) -> str:
    try:
        card = cards.find_card(world.on_machine(None)[0])
        free = cards.open_card(card, 0, direct=False).free_bytes()
    except cards.NoCard as error:
        return f"none: {error}"
    halos = "device" if world.takes_cuda_buffers() else "pinned"
    return f"{card.name}, {free / 1e9:.0f} GB free; halos in {halos} buffers"


_CHECKS: dict[str, Callable[[World], str]] = {
    "hpcgran": lambda world: (
        f"{hpcgran.__version__}, Python {platform.python_version()}, {_versions('numpy', 'numba')}"
    ),
    "MPI": lambda world: f"{launchers.library()}, {_versions('mpi4py')}",
    "launcher": _launcher,
    "ranks": _ranks,
    "files": _files,
    "cache": _cache,
    "CPU": lambda world: f"{platform.machine()}, {Cpu.width} lanes",
    "GPU": _gpu,
}


def examine(speaks: bool) -> None:
    """Collective. A fault on any rank is shown."""
    world, faults = World(), 0
    for name, check in _CHECKS.items():
        try:
            finding = False, check(world)
        except (_Wrong, OSError, HpcgranError) as error:
            finding = True, str(error)
        wrong, text = max(world.gather(finding), key=lambda each: each[0])
        faults += wrong
        if speaks:
            print(f"{name:10}{'WRONG: ' * wrong}{text}", flush=True)
    if faults:
        raise SystemExit(1)
    if speaks:
        print("Nothing is wrong.")

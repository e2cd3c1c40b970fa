"""The `doctor` command, which reports what this installation uses and what is wrong with it."""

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
from hpcgran.io.files import open_hdf5, write_parallel

_TWO_RANKS = "from mpi4py import MPI; assert MPI.COMM_WORLD.size == 2"


class _Fault(Exception):
    """A failed check. Its message gives the cause and the remedy."""


def _versions(*names: str) -> str:
    return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in names)


def _check_launcher(world: World) -> str:
    """Check that the launcher belongs to the MPI library, by starting two ranks if this job has no launcher."""
    if mismatch := launchers.mismatch():
        raise _Fault(mismatch)
    if found := launchers.launcher():
        return found[0]
    path = shutil.which("mpiexec") or shutil.which("mpiexec", path=Path(sys.executable).parent)
    if not path:
        raise _Fault("there is no mpiexec; load your site's MPI, or `pip install mpich`")
    crowded = {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe", "OMPI_MCA_rmaps_base_oversubscribe": "1"}
    try:
        command = [path, "-n", "2", sys.executable, "-c", _TWO_RANKS]
        subprocess.run(command, check=True, capture_output=True, timeout=60, env=os.environ | crowded)
    except subprocess.SubprocessError:
        remedy = "put that MPI's own mpiexec first on PATH"
        raise _Fault(f"{path} cannot start two ranks of {launchers.library()}; {remedy}") from None
    return f"{path} starts two ranks"


def _check_cores(world: World) -> str:
    """Check that each rank on this node can have a core of its own. Collective."""
    _, cores = world.allgather_on_node(os.sched_getaffinity(0))
    if len(cores) > len(available := set().union(*cores)):
        problem = f"{len(cores)} ranks share {len(available)} core(s) on {platform.node()}"
        raise _Fault(f"{problem}; start fewer ranks, or do not bind them to cores")
    return f"{world.size}, with {len(available)} core(s) on this machine"


def _check_files(world: World) -> str:
    """Check that all ranks can write one HDF5 file in the working folder, as they would a frame. Collective."""
    folder = Path(world.on_root(lambda: tempfile.mkdtemp(prefix=".hpcgran-doctor-", dir=Path.cwd())))
    try:
        write_parallel(world, folder / "test.h5", {"rank": np.full(1, world.rank)}, lambda file: None, durable=True)
        with open_hdf5(folder / "test.h5") as file:
            complete = file["rank"][()].tolist() == list(range(world.size))
    finally:
        world.allgather(None)  # This is a barrier, so that no rank is still reading when the folder is removed.
        world.on_root(lambda: shutil.rmtree(folder))
    if not complete:
        raise _Fault("ranks that write one file here do not see each other's rows; use a parallel file system")
    return f"HDF5 {h5py.version.hdf5_version}; all ranks can write one file in this folder"


def _check_cache(world: World) -> str:
    """Check that the cache of compiled code is writable, and return its path."""
    try:
        cache.folder().mkdir(parents=True, exist_ok=True, mode=0o700)
        tempfile.TemporaryFile(dir=cache.folder()).close()
    except OSError as error:
        raise _Fault(f"{cache.folder()}: {error.strerror}, so every run compiles afresh; set HPCGRAN_CACHE") from None
    return str(cache.folder())


def _check_gpu(world: World) -> str:
    """Describe the GPU that this rank would use. Having none is not a fault. Collective."""
    try:
        card = cards.find_card(world.allgather_on_node(None)[0])
        free = cards.open_card(card, 0, direct=False).free_bytes()
    except cards.NoCard as error:
        return f"none: {error}"
    halos = "device" if world.is_cuda_aware() else "pinned"
    return f"{card.name}, {free / 1e9:.0f} GB free; halos in {halos} buffers"


_CHECKS: dict[str, Callable[[World], str]] = {
    "hpcgran": lambda _: f"{hpcgran.__version__}, Python {platform.python_version()}, {_versions('numpy', 'numba')}",
    "MPI": lambda _: f"{launchers.library()}, {_versions('mpi4py')}",
    "launcher": _check_launcher,
    "ranks": _check_cores,
    "files": _check_files,
    "cache": _check_cache,
    "CPU": lambda _: f"{platform.machine()}, {Cpu.width} SIMD lanes",
    "GPU": _check_gpu,
}
"""The checks by their printed names. Each returns a line on what it found, or raises `_Fault`."""


def run_checks(is_root: bool) -> None:
    """Run every check, print its result on the root rank, and exit with status 1 if any rank fails one. Collective."""
    world, faults = World(), 0
    for name, check in _CHECKS.items():
        try:
            finding = False, check(world)
        except (_Fault, OSError, HpcgranError) as error:
            finding = True, str(error)
        failed, text = max(world.allgather(finding), key=lambda each: each[0])
        faults += failed
        if is_root:
            print(f"{name:10}{'WRONG: ' * failed}{text}", flush=True)
    if faults:
        raise SystemExit(1)
    if is_root:
        print("Nothing is wrong.")

"""Identifies the MPI library and the launcher of this job, and detects when they do not match."""

import os

from mpi4py import MPI

_LAUNCHERS = {
    "OMPI_COMM_WORLD_SIZE": "Open MPI's mpirun",
    "MV2_COMM_WORLD_SIZE": "MVAPICH's mpirun",
    "PMI_SIZE": "a PMI launcher, such as MPICH's mpiexec or srun --mpi=pmi2",
    "SLURM_STEP_NUM_TASKS": "srun",
}
"""Each launcher's name, by the environment variable that holds its number of processes.

Slurm comes last, because an mpiexec inside a Slurm step knows the job better than the step does.
"""
_RANKS = ("OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")
"""The environment variable that holds this process's rank, for each entry of _LAUNCHERS."""


def library() -> str:
    """Return the name and version of the MPI library."""
    name, version = MPI.get_vendor()
    return f"{name} {'.'.join(map(str, version))}"


def launcher() -> tuple[str, int, int] | None:
    """Return the launcher's name, the number of processes that it started and this one's rank, or None if none."""
    for (size, name), rank in zip(_LAUNCHERS.items(), _RANKS, strict=True):
        if os.environ.get(size, "").isdecimal() and os.environ.get(rank, "").isdecimal():
            return name, int(os.environ[size]), int(os.environ[rank])
    return None


def mismatch() -> str | None:
    """Return a message if the launcher started several processes but MPI runs each as a whole job, or else None.

    The message gives the cause and the remedy.
    """
    name, started, _ = launcher() or ("", 1, 0)
    if started == 1 or MPI.COMM_WORLD.size > 1:
        return None
    plugin = "pmix" if "Open MPI" in library() else "pmi2"
    remedy = f"use `srun --mpi={plugin}`" if name == "srun" else f"use the mpiexec that belongs to {library()}"
    return f"{name} started {started} processes, but {library()} runs each as a job of its own; {remedy}"

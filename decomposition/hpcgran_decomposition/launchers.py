"""What the launcher and the MPI library say of this job."""

import os

from mpi4py import MPI

_LAUNCHERS = {  # an mpiexec within a Slurm step knows better than the step
    "OMPI_COMM_WORLD_SIZE": "Open MPI's mpirun",
    "MV2_COMM_WORLD_SIZE": "MVAPICH's mpirun",
    "PMI_SIZE": "a PMI launcher, such as MPICH's mpiexec or srun --mpi=pmi2",
    "SLURM_STEP_NUM_TASKS": "srun",
}
_RANKS = ("OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID")


def library() -> str:
    name, version = MPI.get_vendor()
    return f"{name} {'.'.join(map(str, version))}"


def launcher() -> tuple[str, int, int] | None:
    """Its name, how many processes it started, and which of them this is."""
    for (size, name), rank in zip(_LAUNCHERS.items(), _RANKS, strict=True):
        if os.environ.get(size, "").isdecimal() and os.environ.get(rank, "").isdecimal():
            return name, int(os.environ[size]), int(os.environ[rank])
    return None


def mismatch() -> str | None:
    """The trouble and its remedy, if the launcher started several processes and MPI took each for a whole job."""
    name, started, _ = launcher() or ("", 1, 0)
    if started == 1 or MPI.COMM_WORLD.size > 1:
        return None
    plugin = "pmix" if "Open MPI" in library() else "pmi2"
    remedy = f"use `srun --mpi={plugin}`" if name == "srun" else f"use the mpiexec that belongs to {library()}"
    return f"{name} started {started} processes, but {library()} runs each as a job of its own; {remedy}"

"""Options and fixtures for all tests.

Tests marked `slow` run in `make test-slow`, and all others in `make test`. Tests marked `mpi` run on one rank like any
other, and again on several ranks through test_ranks.py.
"""

import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from mpi4py import MPI

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"


def pytest_addoption(parser):
    words = "where every simulation computes; stand-in runs the GPU back end without a card"
    parser.addoption("--device", choices=["cpu", "gpu", "stand-in"], help=words)


def pytest_configure(config):
    """Choose the device through the environment, so that the programs which tests start use it too."""
    device = config.getoption("--device") or os.environ.get("HPCGRAN_DEVICE", "cpu")
    os.environ["HPCGRAN_DEVICE"] = "cpu" if device == "cpu" else "gpu"
    if device == "stand-in":
        os.environ["PYTHONPATH"] = str(Path(__file__).with_name("standin"))
        sys.path.insert(0, os.environ["PYTHONPATH"])


@pytest.fixture
def folder(tmp_path_factory):
    """An unused path that is the same on every rank."""
    comm = MPI.COMM_WORLD
    return comm.bcast(tmp_path_factory.mktemp("run") / "out" if comm.rank == 0 else None)


@pytest.fixture(params=["grain", "body"])
def kind(request):
    return request.param


def pytest_runtest_logreport(report):
    if report.failed and MPI.COMM_WORLD.size > 1:  # the other ranks may be waiting for this one
        print(
            f"rank {MPI.COMM_WORLD.rank}: {report.nodeid}\n{report.longreprtext[-1500:]}",
            file=sys.__stderr__,
            flush=True,
        )
        MPI.COMM_WORLD.Abort(1)

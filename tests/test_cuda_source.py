"""Every kernel compiles unchanged for a GPU. This needs no card."""

import re
import types

import numba
import numpy as np
import pytest
from scenes import hopper
from scipy import sparse

from hpcgran import Simulation, Solver
from hpcgran.backend import KERNELS, Cpu
from hpcgran.solver.matrix import MatrixProblem
from hpcgran.solver.methods import solve
from hpcgran.solver.stopping import Stop

cuda = pytest.importorskip("numba.cuda")
pytest.importorskip("numba_cuda")


@pytest.fixture(scope="module")
def signatures():
    """The argument types with which real runs launch each kernel."""
    found, launch = {}, Cpu.launch

    def recording(self, kernel, items, *arguments):
        if kernel not in found:
            found[kernel] = tuple(map(numba.typeof, arguments))
        return launch(self, kernel, items, *arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cpu, "launch", recording)
        patch.setattr(Cpu.__init__, "__defaults__", (False,))  # one item at a time, as on a GPU
        for method in ("pgj", "apgd"):
            source = hopper(100, solver={"method": method, "post_stabilisation": True})
            source.grains.append(
                source.grains[0].model_copy(update={"count": None, "fill": None, "positions": [(0, 0, 3)]})
            )
            simulation = Simulation(source)
            simulation.set_velocity([99], (0, 0, -30))
            simulation.run(steps=3)
        problem = MatrixProblem(sparse.csr_array(np.eye(3)), -np.ones(3), np.ones(1), onto_cone=False)
        for method in ("pgs", "pgj"):
            solve(problem, Solver(method=method), Stop(1, 0))
    return found


def ptx_of(kernel, signature):
    arguments, namespace = ", ".join(kernel.parameters), {"cuda": cuda, "item": kernel.function}
    exec(f"def thread({arguments}):\n    item(cuda.grid(1), {arguments})", namespace)
    return cuda.compile_ptx(namespace["thread"], signature, cc=(9, 0))[0]


def test_every_kernel_compiles_for_sm_90(signatures, monkeypatch):
    monkeypatch.setattr(
        "numba.cuda.dispatcher.get_current_device", lambda: types.SimpleNamespace(compute_capability=(9, 0))
    )
    ours = [kernel for kernel in KERNELS if kernel.function.__module__.startswith("hpcgran.")]
    assert [kernel.name for kernel in ours if kernel not in signatures] == [], "the fixture must launch these"
    for kernel in ours:
        ptx = ptx_of(kernel, signatures[kernel])
        assert ".target sm_90" in ptx
        if kernel.name in ("sweep_contact", "_detect"):
            assert not re.findall(r"\b(?:add|sub|mul|fma|div|sqrt)\S*\.f64", ptx), f"{kernel.name} left float32"

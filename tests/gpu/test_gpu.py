"""The GPU back end. All but the last test need no card."""

import importlib
import inspect
import pickle
import pkgutil
import re

import cupy
import pytest
from scenes import ROOT, pytest_on

import hpcgran
from hpcgran.backend import KERNELS, cards, gpu_code
from hpcgran.backend.gpu import THREADS
from hpcgran.backend.gpu_loops import build_loop

SIMULATOR = {"PYTHONPATH": str(ROOT / "tests/standin"), "NUMBA_ENABLE_CUDASIM": "1"}
SIZES = {"int64": 64, "float64": 64, "float32": 32, "int32": 32, "bool": 8}

for module in pkgutil.walk_packages(hpcgran.__path__, "hpcgran."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
OURS = [kernel for kernel in KERNELS if kernel.function.__module__.startswith("hpcgran.")]


def simulate(ranks, path):
    pytest_on(ranks, "tests/gpu/agreement.py", env=SIMULATOR | {"LAUNCHES": str(path)}, timeout=480)
    return pickle.loads(path.read_bytes())


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    """What the scenes launched, and what they asked of CuPy, on 1 rank and on 2. They must agree with the CPU."""
    records = [simulate(ranks, tmp_path_factory.mktemp("launches") / "record") for ranks in (1, 2)]
    return [first | second for first, second in zip(*records, strict=True)]


@pytest.mark.parametrize("kernel", OURS, ids=lambda kernel: f"{kernel.function.__module__}.{kernel.name}")
def test_a_kernel_compiles_for_sm_90(kernel, simulated):
    launches = [each[2:] for each in simulated[0] if each[:2] == (kernel.function.__module__, kernel.name)]
    assert launches, "a scene in agreement.py must launch it"
    for mode, form in launches:
        loop, signature = build_loop(kernel, mode, form)
        ptx = gpu_code.compile_ptx(loop, signature, (9, 0), THREADS[mode])
        assert gpu_code.compile_cubin(ptx, (9, 0)).startswith(b"\x7fELF")
        parameters = re.findall(r"\.param \.[ufbs](\d+)", re.search(r"\.entry loop\((.*?)\)", ptx, re.DOTALL)[1])
        assert list(map(int, parameters)) == [SIZES.get(str(kind), 64) for kind in signature], "as CuPy passes them"
        assert not re.search(r"\b(atom|red)\.\S*f(32|64)", ptx), "float atomics add in no fixed order"
        assert "ld.global.nc" not in ptx or mode == "items", "such a load need not see what an earlier set wrote"
        if kernel.name in ("sweep_contact", "_detect") and "float32" in str(signature):
            assert not re.findall(r"\b(?:mul|fma|div|sqrt)\S*\.f64", ptx), "it left float32"
            assert ptx.count("ld.global.v4") >= 4, "body rows are read whole"


def test_the_real_cupy_takes_every_call_that_the_stand_in_got(simulated):
    for name, count, keywords in simulated[1]:
        function = getattr(cupy, name)
        if inspect.isfunction(function):
            inspect.signature(function).bind(*range(count), **dict.fromkeys(keywords))


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_whole_suite_on_a_card(ranks):
    try:
        cards.find_card(0)
    except cards.NoCard as error:
        pytest.skip(str(error))
    pytest_on(ranks, "tests/gpu/agreement.py")
    pytest_on(ranks, "--device=gpu", "-m", "mpi" if ranks > 1 else "", "--ignore=tests/test_ranks.py", timeout=3000)

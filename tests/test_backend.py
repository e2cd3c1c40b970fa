"""Lanes against scalars, and the disk cache."""

import concurrent.futures
import textwrap

import numpy as np
import pytest
from hpcgran_decomposition import World
from mpi4py import MPI
from scenes import gas, python

from hpcgran.backend import Cpu, column, kernel, put_column, set_column, take_column, was_flagged
from hpcgran.run.starting import first_stepper
from hpcgran.setup.plan import plan


@pytest.mark.parametrize("law", ["coulomb", "convex"])
def test_lanes_and_scalars_take_the_same_step(law):
    source, motions = gas(solver={"sweeps": 12, "friction_law": law}), []
    for device in (Cpu(), Cpu(lanes=False)):
        stepper = first_stepper(device, World(MPI.COMM_SELF), source, plan(source, 1), print)
        stepper.step()
        motions.append(stepper.system.bodies.motion)
    np.testing.assert_allclose(*motions, atol=2e-5)


@kernel(on_lanes=True)
def _there_and_back(k, slots, values, packed):
    put_column(packed, slots[k], column(values, k))
    set_column(values, k, take_column(packed, slots[k]))


def test_compaction_keeps_every_flagged_item_and_fills_whole_batches():
    device, random = Cpu(), np.random.default_rng(0)
    bounds = device.width * np.array([0, 1, 4, 4, 9])
    flags = random.random(bounds[-1]) < np.repeat([0, 0.5, 0, 1], np.diff(bounds))
    slots, packed_bounds, values = flags.astype(np.int32), 0 * bounds, 1 + random.random((3, len(flags)))
    device.compact(slots, bounds, packed_bounds)
    assert (was_flagged(slots) == flags).all() and (packed_bounds % device.width == 0).all()
    assert (slots >= 0).sum() == packed_bounds[-1]
    original, packed = values.copy(), np.zeros_like(values)
    device.launch(_there_and_back, len(flags), slots, values, packed)
    np.testing.assert_array_equal(packed[:, : packed_bounds[-1]], original[:, slots >= 0])
    np.testing.assert_array_equal(values, original * (slots >= 0))


PROGRAM = """
    from numba.core import event
    from hpcgran.backend import Cpu, kernel
    import helper

    @kernel(totals=("sum",))
    def total(i):
        return (helper.scaled(i),)

    with event.install_recorder("numba:compile") as compiles:
        print(Cpu().launch(total, 4)[0], "compiled" if compiles.buffer else "loaded")
"""


@pytest.fixture
def program(tmp_path):
    (tmp_path / "main.py").write_text(textwrap.dedent(PROGRAM))

    def run(factor=1, body="i * FACTOR", cache=tmp_path / "cache"):
        text = f"from hpcgran.backend import inlined\nFACTOR = {factor}\n@inlined\ndef scaled(i):\n    return {body}\n"
        if not (helper := tmp_path / "helper.py").exists() or helper.read_text() != text:
            helper.write_text(text)
        result = python("-B", tmp_path / "main.py", env={"HPCGRAN_CACHE": str(cache)})
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run


def test_the_cache_follows_helpers_and_constants_in_other_files(program):
    assert [program(), program()] == ["6.0 compiled", "6.0 loaded"]
    assert program(factor=2) == "12.0 compiled"
    assert program(factor=2, body="i + FACTOR") == "14.0 compiled"
    assert program() == "6.0 loaded"


def test_one_of_many_processes_compiles_and_a_damaged_file_is_replaced(program, tmp_path):
    program(cache=tmp_path / "other")
    with concurrent.futures.ThreadPoolExecutor(5) as pool:
        assert sorted(pool.map(lambda _: program(), range(5))) == ["6.0 compiled"] + ["6.0 loaded"] * 4
    (code,) = (tmp_path / "cache").glob("*.code")
    code.write_bytes(code.read_bytes()[:-100])
    assert [program(), program()] == ["6.0 compiled", "6.0 loaded"]


def test_no_writable_folder_is_needed(program, tmp_path):
    assert program(cache=tmp_path / "main.py" / "cache") == "6.0 compiled"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["helper.py", "main.py"]

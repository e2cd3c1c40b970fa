"""Which device a run gets, and what is said about it. The cards are the stand-in's."""

import pytest
from scenes import ROOT, block, command, python, scene, spheres

from hpcgran import open_run

STAND_IN = {"PYTHONPATH": str(ROOT / "tests/standin"), "NUMBA_ENABLE_CUDASIM": "1", "HPCGRAN_DEVICE": ""}
CHOOSE = """
import sys, cupy
from hpcgran_decomposition import World
from hpcgran.run.devices import ProblemSize, choose_device
world = World()
device, reason = choose_device(world, sys.argv[1], ProblemSize(int(sys.argv[2]), "single"))
places = world.allgather(cupy.cuda.Device.current and cupy.cuda.Device.current.pci_bus_id[6])
if world.rank == 0:
    print(device.name, *places, reason)
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "two.toml").write_text(scene(spheres(block((1, 1, 2))), duration=0.004, dt=0.004).to_toml())
    return tmp_path / "two.toml"


@pytest.mark.parametrize(
    ("wanted", "bodies", "ranks", "settings", "said"),
    [
        ("auto", 10**6, 2, {"STANDIN_CARDS": "4"}, "gpu 0 1 stand-in card; halos in pinned buffers"),
        ("gpu", 10, 3, {"STANDIN_CARDS": "4", "CUDA_VISIBLE_DEVICES": "3,1"}, "gpu 3 1 3 stand-in card, shared by 2"),
        ("auto", 10, 1, {}, "cpu None fewer than 10,000 bodies"),
        ("auto", 10, 1, {"HPCGRAN_DEVICE": "GPU"}, "gpu 0 stand-in card"),
    ],
)
def test_ranks_take_the_visible_cards_in_turn(wanted, bodies, ranks, settings, said):
    result = python("-c", CHOOSE, wanted, bodies, ranks=ranks, env=STAND_IN | settings)
    assert (result.stdout[: len(said)], result.stderr) == (said, "")


@pytest.mark.parametrize(
    ("settings", "words"),
    [({}, "2 ranks would share one card"), ({"STANDIN_CARDS": "2", "STANDIN_BYTES": "1e8"}, "GB free")],
)
def test_auto_says_why_it_leaves_a_card_unused(settings, words):
    result = python("-c", CHOOSE, "auto", 10**6, ranks=2, env=STAND_IN | settings)
    assert result.stdout.startswith("cpu")
    assert result.stderr.count("computing on the CPU, because") == result.stderr.count(words) == 1


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, "nvidia-smi, and CUDA_VISIBLE_DEVICES, which is ''"),
        ({"STANDIN_BYTES": "100"}, "use more cards"),
    ],
)
def test_a_gpu_that_cannot_be_had_is_refused(source, tmp_path, settings, words):
    result = command("run", source, "-o", tmp_path / "out", "--device", "gpu", ranks=2, env=STAND_IN | settings)
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert words in result.stderr and not (tmp_path / "out").exists()


@pytest.mark.parametrize("hidden", ["cupy", "numba_cuda"])
def test_a_missing_extra_is_named(source, tmp_path, hidden):
    program = f"import sys; sys.modules['{hidden}'] = None; from hpcgran.cli import main; main()"
    result = python("-c", program, "run", source, "-o", tmp_path / "out", "--device", "gpu")
    assert result.returncode == 2 and 'pip install ".[gpu]"' in result.stderr


def test_the_benchmark_for_a_card_runs():
    program = "from benchmarks import beds, gpu; gpu.measure(300, beds.Bed(counts=(300,), radius=5.0), copied=1000)"
    result = python("-c", program, cwd=ROOT, env={"PYTHONPATH": STAND_IN["PYTHONPATH"]})
    assert "GB/s, device copy" in result.stdout, result.stderr


def test_a_resumed_run_keeps_its_device_unless_told(source, tmp_path):
    out = tmp_path / "out"
    assert "on the GPU (stand-in card)" in command("run", source, "-o", out, "--device", "gpu", env=STAND_IN).stdout
    assert "on the GPU" in command("resume", out, "--set", "run.duration=0.008", env=STAND_IN).stdout
    assert "on the CPU (as asked)" in command("resume", out, "--set", "run.duration=0.012", "--device", "cpu").stdout
    assert open_run(out).log["step"].tolist() == [1, 2, 3]

"""FCLIB problems: solving them, refusing damaged ones, and exporting our own."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpi4py import MPI
from scenes import assert_same_bits, command
from scipy import sparse
from test_solvers import METHODS, pile

from hpcgran import InputError, Simulation, open_run
from hpcgran.cli.fclib import solve_file
from hpcgran.io.fclib import read_problem

COLLECTION = sorted((Path(__file__).parents[2] / "shared/data/fclib").glob("*.hdf5"))


def error_of(problem, impulse):
    """FCLIB's measure, written without the product's projection."""
    scale, friction = problem.matrix.diagonal().mean(), problem.friction
    velocity = (problem.matrix @ impulse + problem.offset).reshape(-1, 3)
    velocity[:, 0] += friction * np.linalg.norm(velocity[:, 1:], axis=1)
    nearest = impulse.reshape(-1, 3) - velocity / scale
    for point, mu in zip(nearest, friction, strict=True):
        shear = np.linalg.norm(point[1:])
        if mu * shear <= -point[0]:
            point[:] = 0
        elif shear > mu * point[0]:
            point[0] = (point[0] + mu * shear) / (1 + mu * mu)
            point[1:] *= mu * point[0] / shear
    return scale * np.linalg.norm(impulse - nearest.ravel()) / np.linalg.norm(problem.offset)


def solved(path, target, **options):
    solve_file(path, {"sweeps": 100_000, "residual": 1e-8} | options, True, None, target)
    with h5py.File(target) as file:
        return file["solution/r"][()]


@pytest.mark.parametrize(
    "path", COLLECTION or [pytest.param(None, marks=pytest.mark.skip("no FCLIB collection is beside the project"))]
)
def test_published_problems(path, tmp_path):
    problem, impulse = read_problem(path), solved(path, tmp_path / "r.h5")
    if problem.rolling is None:
        assert error_of(problem, impulse) <= 1e-6
    else:
        assert_rolls(problem, impulse)


def assert_rolls(problem, impulse):
    """Signorini's condition, and Coulomb's law for both the friction and the moment."""
    u, r = (problem.matrix @ impulse + problem.offset).reshape(-1, 5), impulse.reshape(-1, 5)
    speed, size = 1e-6 * np.linalg.norm(problem.offset), np.abs(r).max()
    assert u[:, 0].min() > -speed and r[:, 0].min() >= 0 and np.abs(u[:, 0] * r[:, 0]).max() < speed * size
    for part, mu in ((slice(1, 3), problem.friction), (slice(3, 5), problem.rolling)):
        assert np.all(np.linalg.norm(r[:, part], axis=1) <= mu * r[:, 0] + 1e-9 * size)
        work = (u[:, part] * r[:, part]).sum(axis=1) + mu * r[:, 0] * np.linalg.norm(u[:, part], axis=1)
        assert np.abs(work).max() < speed * size


@pytest.mark.parametrize("method", METHODS)
def test_a_ball_rolls_against_its_moment(tmp_path, method):
    jacobian = np.array([[0, 1, 0, 0, 0], [0, 0, 1, 0, 0], [1, 0, 0, 0, 0], [0, 0, 1, 1, 0], [0, -1, 0, 0, 1.0]])
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        group = file.create_group("fclib_global_rolling")
        for name, matrix in (("M", sparse.coo_array(np.diag([1, 1, 1, 0.4, 0.4]))), ("H", sparse.coo_array(jacobian))):
            values = {"m": [5], "n": [5], "nz": [matrix.nnz], "i": matrix.row, "p": matrix.col, "x": matrix.data}
            group.update({f"{name}/{key}": value for key, value in values.items()})
        vectors = {"f": [1, 0, -1, 0, 0.4], "w": np.zeros(5), "mu": [0.5], "mu_r": [0.14]}
        group.update({f"vectors/{key}": value for key, value in vectors.items()} | {"spacedim": [5]})
    impulse = solved(tmp_path / "a.hdf5", tmp_path / "r.h5", method=method)
    assert impulse == pytest.approx((1, -0.1, 0, 0, -0.14), abs=1e-6)


MATRIX = np.array([[1, 0, 0], [0, 3.5, 0.25], [0, 0.5, 3.5]])


def local_file(path, storage="csr", **changes):
    """One contact that slides along its first tangent."""
    matrix = sparse.coo_array(MATRIX).asformat(storage)
    nz, i, p = (
        (5, matrix.row, matrix.col) if storage == "coo" else (-2 + (storage == "csc"), matrix.indices, matrix.indptr)
    )
    datasets = {"W/m": [3], "W/n": [3], "W/nz": [nz], "W/i": i, "W/p": p, "W/x": matrix.data, "spacedim": [3]}
    datasets |= {"vectors/q": [-2, 10, 0.3], "vectors/mu": [0.3]}
    with h5py.File(path, "w") as file:
        for name, values in (datasets | {key.replace("_", "/"): value for key, value in changes.items()}).items():
            if values is not None:
                file[f"fclib_local/{name}"] = values
    return path


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("storage", ["csr", "csc", "coo"])
def test_a_sliding_contact(tmp_path, storage, method):
    path = local_file(tmp_path / "a.hdf5", storage)
    np.testing.assert_array_equal(read_problem(path).matrix.toarray(), MATRIX)
    assert solved(path, tmp_path / "r.h5", method=method) == pytest.approx((2, -0.6, 0), abs=1e-6)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"vectors_q": None}, "vectors/q is missing"),
        ({"vectors_q": [1, 2]}, "should have 3"),
        ({"vectors_q": [1, np.nan, 2]}, "not a finite number"),
        ({"vectors_mu": [-1]}, "negative friction"),
        ({"spacedim": [2]}, "only 3 is supported"),
        ({"W_m": [2_000_000_000]}, "but the vectors make it 3 by 3"),
        ({"W_i": [0, 1, 2, 1, 9]}, "outside the matrix"),
        ({"W_p": [0, 3, 1, 5]}, "rising offsets"),
        ({"W_nz": [-7]}, "no known storage"),
        ({"W_x": "text"}, "must hold numbers"),
        ({"W_x": [0, 1, 0, 0, 1]}, "diagonal"),
        ({"V_x": [1]}, "bilateral"),
    ],
)
def test_a_malformed_file_is_refused_by_name(tmp_path, changes, words):
    with pytest.raises(InputError, match=f"a.hdf5: .*{words}"):
        read_problem(local_file(tmp_path / "a.hdf5", **changes))


@settings(max_examples=100)
@given(st.sampled_from(["W_m", "W_nz", "W_i", "W_p", "W_x", "vectors_mu"]), st.lists(st.integers(-3, 6), max_size=6))
def test_a_damaged_file_is_read_or_refused(tmp_path, name, values):
    try:
        assert read_problem(local_file(tmp_path / "a.hdf5", **{name: np.array(values, int)})).matrix.shape == (3, 3)
    except InputError as error:
        assert "a.hdf5" in str(error)


@pytest.mark.mpi
def test_an_exported_step_has_the_same_solution(folder):
    source = pile(friction=0.2, solver={"residual": 1e-11, "precision": "double", "history": True})
    simulation, untouched = Simulation(source, folder), Simulation(source)
    simulation.export_fclib(folder / "step.hdf5")
    for each in (simulation, untouched):
        each.run(steps=1)
    frame = simulation.frame()
    assert_same_bits(frame, untouched.frame())
    if MPI.COMM_WORLD.rank == 0:
        run = open_run(folder)
        assert run.convergence["residual"][-1] == run.log["residual"][0] < run.convergence["residual"][0]
    solve_file(folder / "step.hdf5", {"sweeps": 10**5, "residual": 1e-10}, True, None, folder / "r.h5")
    with h5py.File(folder / "step.hdf5", locking=False) as file, h5py.File(folder / "r.h5", locking=False) as answer:
        group = file["fclib_global"]
        jacobian = sparse.coo_array((group["H/x"], (group["H/i"], group["H/p"])), (group["H/m"][0], group["H/n"][0]))
        velocity = (jacobian @ answer["solution/r"][()] + group["vectors/f"]) / group["M/x"]
    np.testing.assert_allclose(velocity.reshape(-1, 6), np.hstack([frame.velocity, frame.angular_velocity]), atol=1e-3)


def test_export_then_solve_from_the_command_line(tmp_path):
    Simulation(pile(duration=0.04, output={"checkpoint_every": 0.004}), tmp_path / "run").run()
    for step in (3, 10):  # from time 0, and from a checkpoint
        path, history = tmp_path / f"{step}.hdf5", tmp_path / f"{step}.csv"
        assert command("export", tmp_path / "run", "--format", "fclib", "--step", step, "-o", path).returncode == 0
        result = json.loads(command("solve", path, "--json", "--history", history, ranks=2).stdout)
        assert result["error"] <= 1e-8
        assert result["contacts"] == open_run(tmp_path / "run").log["contacts"][step - 2]
        assert len(history.read_text().splitlines()) == 1 + result["iterations"]
    assert json.loads(command("solve", path, "--json", "--iterations", 7).stdout)["iterations"] == 7
    result = command("solve", history)
    assert (result.returncode, "10.csv: not a whole HDF5 file" in result.stderr) == (2, True)

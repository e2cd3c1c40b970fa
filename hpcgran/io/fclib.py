"""Reading and writing FCLIB files, which hold frictional contact problems in HDF5.

A local problem is u = W r + q, for contact velocities u and impulses r. A global problem, for body velocities v, is
M v = H r + f with u = Hᵀ v + w. Each contact has three rows: normal, tangent, tangent. With rolling friction it has two
more, for the moments about the tangents.
"""

from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from hpcgran.errors import InputError

from .files import atomic_write, create_hdf5, open_hdf5

MAX_ENTRIES = 200_000_000
"""The limit on the number of entries in any one array of a file, and in W."""

_LARGEST = 1e100
"""The limit on the magnitude of any value, which keeps squares finite."""


class LocalProblem(NamedTuple):
    """A contact problem in the local form u = W r + q."""

    matrix: Any
    """The Delassus matrix W, sparse, with 3 rows for each contact, or 5 with rolling friction."""
    offset: Any
    """The vector q: the contact velocities when all impulses are zero."""
    friction: Any
    """The friction coefficient of each contact."""
    rolling: Any = None
    """The rolling friction coefficient of each contact, or None if the problem has no rolling friction."""


class GlobalProblem(NamedTuple):
    """A contact problem in the global form M v = H r + f, with u = Hᵀ v + w."""

    mass: Any
    """The mass matrix M, sparse."""
    jacobian: Any
    """The matrix H, sparse, with a row for each degree of freedom and a column for each contact row."""
    momentum: Any
    """The vector f: the bodies' momenta when all impulses are zero."""
    offset: Any
    """The vector w: the contact velocities when all bodies are at rest."""
    friction: Any
    """The friction coefficient of each contact."""


class _Malformed(Exception):
    """A fault in the contents of a file. `read_problem` adds the file's name to the message."""


def _read_array(group: Any, name: str, whole: bool = False, length: int | None = None) -> Any:
    """Check a dataset's type and size, and return it as a flat array: int64 if `whole`, and otherwise float64."""
    dataset, where = group.get(name), f"{group.name}/{name}"
    if not isinstance(dataset, h5py.Dataset) or dataset.shape is None:
        raise _Malformed(f"{where} is missing")
    if dataset.dtype.kind not in ("iu" if whole else "iuf"):
        raise _Malformed(f"{where} must hold {'integers' if whole else 'numbers'}")
    if dataset.size > MAX_ENTRIES:
        raise _Malformed(f"{where} has more than {MAX_ENTRIES:,} entries")
    if length is not None and dataset.size != length:
        raise _Malformed(f"{where} has {dataset.size} entries, and should have {length}")
    return np.ravel(dataset[()]).astype(np.int64 if whole else np.float64)


def _check_finite(values: Any, where: str) -> Any:
    if not (np.abs(values) < _LARGEST).all():
        raise _Malformed(f"{where} has a value that is not a finite number below {_LARGEST:g}")
    return values


def _read_vector(group: Any, name: str, length: int | None = None) -> Any:
    return _check_finite(_read_array(group, f"vectors/{name}", length=length), f"{group.name}/vectors/{name}")


def _read_matrix(group: Any, name: str, shape: tuple[int, int]) -> Any:
    """Return one of FCLIB's sparse matrices in CSR form, after checking that it has the given shape.

    Its `nz` is -2 for compressed rows, -1 for compressed columns, or else the number of triplets.
    """
    where = f"{group.name}/{name}"
    m, n, nz = (int(_read_array(group, f"{name}/{key}", whole=True, length=1)[0]) for key in ("m", "n", "nz"))
    if (m, n) != shape:
        raise _Malformed(f"{where} is {m} by {n}, but the vectors make it {shape[0]} by {shape[1]}")
    i, p = (_read_array(group, f"{name}/{key}", whole=True) for key in "ip")
    x = _read_array(group, f"{name}/x")
    if nz < -2:
        raise _Malformed(f"{where}/nz is {nz}, which is no known storage")
    if nz < 0:
        lines = m if nz == -2 else n
        starts = p[: lines + 1]
        if len(starts) <= lines or starts[0] != 0 or (np.diff(starts) < 0).any() or starts[-1] > len(x):
            raise _Malformed(f"{where}/p is not {lines + 1} rising offsets into its values")
        line = np.repeat(np.arange(lines), np.diff(starts))
        i, p, nz = (line, i, len(line)) if nz == -2 else (i, line, len(line))
    if min(len(i), len(p), len(x)) < nz:
        raise _Malformed(f"{where} has fewer than its {nz} entries")
    i, p = i[:nz], p[:nz]
    if nz and (min(i.min(), p.min()) < 0 or i.max() >= m or p.max() >= n):
        raise _Malformed(f"{where} has an index outside the matrix")
    return sparse.csr_array((_check_finite(x[:nz], f"{where}/x"), (i, p)), shape=shape)


def _condense(problem: GlobalProblem) -> LocalProblem:
    """Return the local form of a global problem: W = Hᵀ M⁻¹ H and q = Hᵀ M⁻¹ f + w."""
    mass, jacobian, diagonal = problem.mass, problem.jacobian, problem.mass.diagonal()
    above, below = sparse.triu(mass, 1).count_nonzero(), sparse.tril(mass, -1).count_nonzero()
    if not (diagonal > 0).all():
        raise _Malformed("M has a diagonal entry that is not positive")
    if not above and not below:
        if (np.diff(jacobian.indptr).astype(float) ** 2).sum() > 5 * MAX_ENTRIES:
            raise _Malformed(f"W would have more than {MAX_ENTRIES:,} entries")
        response = sparse.diags_array(1 / diagonal) @ jacobian
    elif np.prod(jacobian.shape, dtype=float) > MAX_ENTRIES:
        raise _Malformed(f"with an M that is not diagonal, H may have at most {MAX_ENTRIES:,} places")
    else:
        if not above or not below:  # Only one triangle of the symmetric matrix is stored.
            mass = mass + mass.T - sparse.diags_array(diagonal)
        try:
            response = sparse.csr_array(splu(mass.tocsc()).solve(jacobian.toarray()))
        except RuntimeError:
            raise _Malformed("M is singular") from None
    matrix, offset = sparse.csr_array(jacobian.T @ response), response.T @ problem.momentum + problem.offset
    _check_finite(matrix.data, "Hᵀ M⁻¹ H")
    return LocalProblem(matrix, _check_finite(offset, "Hᵀ M⁻¹ f"), problem.friction)


def _read(file: Any) -> LocalProblem:
    names = "fclib_local", "fclib_global", "fclib_global_rolling"
    name = next((name for name in names if isinstance(file.get(name), h5py.Group)), None)
    if name is None:
        raise _Malformed("has no /fclib_local, /fclib_global or /fclib_global_rolling")
    group, wanted = file[name], 5 if name == names[2] else 3
    if (dimension := _read_array(group, "spacedim", whole=True, length=1)[0]) != wanted:
        raise _Malformed(f"spacedim is {dimension}, and only {wanted} is supported")
    if bilateral := [key for key in ("G", "V", "R") if key in group]:
        raise _Malformed(f"has bilateral constraints ({bilateral[0]}), which are not supported")
    friction = _read_vector(group, "mu")
    rolling = _read_vector(group, "mu_r", len(friction)) if wanted == 5 else None
    for key, values in (("mu", friction), ("mu_r", rolling)):
        if values is not None and (values < 0).any():
            raise _Malformed(f"vectors/{key} has a negative friction coefficient")
    rows = wanted * len(friction)
    if name == "fclib_local":
        return LocalProblem(_read_matrix(group, "W", (rows, rows)), _read_vector(group, "q", rows), friction)
    momentum = _read_vector(group, "f")
    matrices = _read_matrix(group, "M", (len(momentum),) * 2), _read_matrix(group, "H", (len(momentum), rows))
    problem = GlobalProblem(*matrices, momentum, _read_vector(group, "w", rows), friction)
    return _condense(problem)._replace(rolling=rolling)


def read_problem(path: Path) -> LocalProblem:
    """Read an FCLIB file, and return its problem in local form even if it is stored in global form.

    Raise InputError if the file is missing, malformed, or uses a feature that is not supported.
    """
    try:
        with open_hdf5(path) as file:
            problem = _read(file)
    except _Malformed as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, RuntimeError, KeyError, ValueError, TypeError) as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else f"not a whole HDF5 file ({error})"
        raise InputError(f"{path}: {cause}; give an FCLIB problem") from None
    diagonal = problem.matrix.diagonal()
    if (diagonal < 0).any() or (diagonal[:: 3 if problem.rolling is None else 5] == 0).any():
        raise InputError(f"{path}: W has a negative diagonal entry, or a zero one on a normal row")
    return problem


def write_problem(path: Path, problem: GlobalProblem, description: str) -> None:
    """Write a global problem, whose mass matrix is diagonal, as an FCLIB file."""
    with atomic_write(path) as partial, create_hdf5(partial) as file:
        group = file.create_group("fclib_global")
        group["spacedim"] = np.array([3], np.int32)
        for name, matrix in (("M", sparse.coo_array(problem.mass)), ("H", sparse.coo_array(problem.jacobian))):
            sizes = {"m": matrix.shape[0], "n": matrix.shape[1], "nz": matrix.nnz, "nzmax": matrix.nnz}
            for key, values in (sizes | {"i": matrix.row, "p": matrix.col}).items():
                group[f"{name}/{key}"] = np.atleast_1d(values).astype(np.int32)
            group[f"{name}/x"] = matrix.data
        for name, values in (("f", problem.momentum), ("w", problem.offset), ("mu", problem.friction)):
            group[f"vectors/{name}"] = values
        for name, text in (("title", "hpcgran"), ("description", description), ("math_info", "M is diagonal.")):
            group[f"info/{name}"] = np.array(text.encode(), f"S{len(text) + 1}")


def write_solution(path: Path, impulse: Any, velocity: Any) -> None:
    """Write the impulses r and the contact velocities u to an HDF5 file, as FCLIB's `solution` group."""
    with atomic_write(path) as partial, create_hdf5(partial) as file:
        file["solution/r"], file["solution/u"] = impulse, velocity

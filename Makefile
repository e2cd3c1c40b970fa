# Every target builds .venv itself, from python3 alone.
PYTHON ?= python3
# auto: the site's MPI if it works with mpi4py, else the mpich wheel. wheel: always the wheel.
MPI ?= auto
CONDA ?= micromamba
CODES ?= $(CURDIR)/.venv-codes
OUT ?= runs/htr10-$(shell date +%Y%m%d-%H%M%S)

export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: demo test test-slow test-gpu test-kills test-slurm test-codes test-openmpi validate reference lint bench bench-gpu clean

demo: .venv/has-base
	launch/local hpcgran run htr10 -o "$(OUT)"
	.venv/bin/hpcgran analyze "$(OUT)"

test: .venv/has-test
	.venv/bin/python -m pytest -m "not slow" $(ARGS)

test-slow: .venv/has-test
	.venv/bin/python -m pytest -m slow $(ARGS)

test-gpu: .venv/has-test .venv/has-gpu
	.venv/bin/python -m pytest tests/gpu

test-kills: .venv/has-test
	KILLS=50 .venv/bin/python -m pytest tests/test_survival.py -k killed

test-slurm: .venv/has-test
	tests/outside/one-node-slurm .venv/bin/python -m pytest tests/outside/test_slurm.py

test-codes: .venv/has-test
	[ -x "$(CODES)/bin/openmc" ] || $(CONDA) create -y -q -p "$(CODES)" -c conda-forge lammps "openmc=*=nodagmc_nompi*"
	CODES="$(CODES)" .venv/bin/python -m pytest tests/outside/test_codes.py

test-openmpi:
	$(PYTHON) -m venv .venv-openmpi
	.venv-openmpi/bin/pip install --quiet --disable-pip-version-check -e ".[test]"
	.venv-openmpi/bin/pip uninstall --quiet --yes mpich
	.venv-openmpi/bin/pip install --quiet --disable-pip-version-check --force-reinstall "openmpi>=5,<6"
	OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 .venv-openmpi/bin/python -m pytest $(ARGS)

validate: .venv/has-test
	PYTHONPATH=tests .venv/bin/python -m validation $(ARGS)

reference: .venv/has-base
	.venv/bin/python docs/make_reference.py

lint: .venv/has-lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv/has-gpu
	.venv/bin/python -m benchmarks $(ARGS)

bench-gpu: .venv/has-gpu
	.venv/bin/python -m benchmarks gpu

clean:
	rm -rf .venv .venv-* build dist *.egg-info

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | .venv/pyvenv.cfg
	.venv/bin/python -m pip install --quiet --disable-pip-version-check -e ".$(if $(filter base,$*),,[$*])"
	$(if $(filter auto,$(MPI)),launch/use-site-mpi .venv)
	touch $@

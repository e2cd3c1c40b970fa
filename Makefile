# Every target builds .venv itself, from python3 alone.
PYTHON ?= python3
# auto: the site's MPI if it works with mpi4py, else the mpich wheel. wheel: always the wheel.
MPI ?= auto
OUT ?= runs/htr10-$(shell date +%Y%m%d-%H%M%S)

export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: demo test test-gpu lint bench bench-gpu clean

demo: .venv/has-base
	launch/local hpcgran run htr10 -o "$(OUT)"

test: .venv/has-test
	.venv/bin/python -m pytest

test-gpu: .venv/has-test .venv/has-gpu
	.venv/bin/python -m pytest tests/gpu

lint: .venv/has-lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

bench: .venv/has-bench .venv/has-gpu
	.venv/bin/python -m benchmarks $(ARGS)

bench-gpu: .venv/has-gpu
	.venv/bin/python -m benchmarks gpu

clean:
	rm -rf .venv build dist *.egg-info

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | .venv/pyvenv.cfg
	.venv/bin/python -m pip install --quiet --disable-pip-version-check -e ".$(if $(filter base,$*),,[$*])"
	$(if $(filter auto,$(MPI)),launch/use-site-mpi .venv)
	touch $@

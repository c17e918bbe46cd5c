PYTHON ?= python3
BIN := .venv/bin
ON_A_SCREEN := $(if $(filter Linux,$(shell uname)),xvfb-run --auto-servernum --server-args="-screen 0 1400x900x24")
# The tests start hundreds of processes, and each would compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pytest pytest-processes pytest-rest site test-packages

demo: .venv/.installed
	$(if $(DISPLAY),tools/system_packages.sh viewer)
	$(BIN)/causaug demo

test: pytest lint site

test-packages:
	tools/system_packages.sh tests

# Two halves on one thread each, which `make --jobs=2` runs at once: most tests cannot use a second core.
PROCESSES := tests/widgets tests/jobs tests/cli
pytest: pytest-processes pytest-rest

pytest-processes: test-packages .venv/.installed-dev
	OMP_NUM_THREADS=1 $(ON_A_SCREEN) $(BIN)/pytest $(PROCESSES)

pytest-rest: test-packages .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest $(addprefix --ignore=,$(PROCESSES))

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/npe2 validate src/napari_causaug/napari.yaml

site: .venv/.installed-dev
	$(BIN)/mkdocs build

# Most of the libraries' files are never imported, so they are compiled only when they are.
INSTALL := $(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable

.venv/bin/pip:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | .venv/bin/pip
	$(INSTALL) ".[pyside6]"
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | .venv/bin/pip
	$(INSTALL) ".[pyside6,dev]"
	touch $@

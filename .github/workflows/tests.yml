name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, windows-latest, macos-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: "3.11"
          activate-environment: true
      - run: uv pip install --torch-backend=cpu --constraint constraints.txt --editable ".[pyside6,dev]"
      - if: runner.os == 'Linux'
        run: sudo tools/system_packages.sh tests
      # A screen with software OpenGL, which the viewer's tests need.
      - uses: pyvista/setup-headless-display-action@v4
        with:
          qt: true
      - run: pytest

  checks:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make lint site

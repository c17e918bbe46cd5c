"""`python -m napari_causaug`, the same as `causaug`."""

from napari_causaug.cli import run

raise SystemExit(run())

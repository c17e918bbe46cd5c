"""The demo scan: 3D Slicer's CTChest, at a quarter of its size, which the slicerio package ships."""

from importlib.metadata import distribution
from pathlib import Path

SAMPLE_CT = Path(str(distribution("slicerio").locate_file("slicerio/data/CTChest4.nrrd")))

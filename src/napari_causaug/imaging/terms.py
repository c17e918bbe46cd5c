"""Words that options and forms need before numpy is loaded."""

from typing import Literal

Plane = Literal["acquired", "axial", "coronal", "sagittal"]
Modality = Literal["CT", "MRI", "X-ray", "other"]
READABLE = "DICOM, NIfTI, NRRD, MetaImage, TIFF, PNG or JPEG"
"""The formats of scans, as messages list them."""

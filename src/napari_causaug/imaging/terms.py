"""Words that options and forms need before numpy is loaded."""

from typing import Literal

Plane = Literal["acquired", "axial", "coronal", "sagittal"]
Modality = Literal["CT", "MRI", "X-ray", "other"]

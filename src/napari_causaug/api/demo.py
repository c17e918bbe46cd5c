"""A first result that needs no scan of the user's."""

from pathlib import Path

from napari_causaug.api.segmenting import segment
from napari_causaug.errors import CausaugError
from napari_causaug.gate import Gate
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.imaging.io import read_scan
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.overlay import write_overview
from napari_causaug.imaging.writing import write_mask_through


def write_demo(output: Path, *, overwrite: bool = False) -> tuple[Mask, Path, Path]:
    """Segment the sample CT into the folder `output`. Returns the mask, its file, and that of a picture of it."""
    if output.is_file():
        raise CausaugError(f"{output} is a file; name a folder.")
    mask_file, picture = output / "mask.nii.gz", output / "overlay.png"
    masks, pictures = Gate("prediction", overwrite=overwrite), Gate("report", overwrite=overwrite)
    masks.check(mask_file, source=SAMPLE_CT)
    pictures.check(picture)
    scan = read_scan(SAMPLE_CT)
    mask = segment(scan, "abdomen")
    write_mask_through(masks, mask, mask_file, SAMPLE_CT)
    with pictures.writing(picture) as draft:
        write_overview(draft, scan, mask)
    return mask, mask_file, picture

"""Opening what a user names, whether or not it lies in a project."""

from dataclasses import replace
from pathlib import Path

from napari_causaug.data.case import Dataset
from napari_causaug.data.dataset import read_dataset
from napari_causaug.gate import PROJECT_FILE
from napari_causaug.imaging import io
from napari_causaug.imaging.align import align
from napari_causaug.imaging.identity import Authorship, check_identity
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.project.case import ProjectCase
from napari_causaug.project.project import Project
from napari_causaug.project.storing import check_made_on


def open_source(path: Path) -> Dataset:
    """The cases of a project or of a dataset folder."""
    return Project(path).dataset if Project.is_at(path) else read_dataset(path)


def case_with_mask(path: Path) -> ProjectCase | None:
    """The case of a project whose own mask is the file `path`."""
    folder = path.absolute().parent
    if not (folder.name == "masks" and (folder.parent / PROJECT_FILE).is_file()):
        return None
    project = Project(folder.parent)
    own = (each.id for each in project.manifest.cases if each.mask == f"masks/{path.name}")
    return next(map(project.case, own), None)


def read_mask(path: str | Path, scan: Scan | None = None, *, ignore_identity: bool = False) -> Mask:
    """Read a mask file, or a folder with a file for each structure.

    Structures are named by the project that holds the file, by its own header, or else by the dataset.json beside
    its `labels` folder. With `scan`, the mask is put on that scan's grid by position. One that belongs to another
    patient or frame of reference is refused, unless `ignore_identity`.
    """
    case = case_with_mask(Path(path))
    if case is None:
        return io.read_mask(path, scan, ignore_identity=ignore_identity)
    mask = case.stored().mask
    if scan and not ignore_identity:
        check_identity(path, mask.provenance.dicom, scan.geometry.dicom_source)
    return replace(align(mask, scan.geometry, str(scan.path or "its scan")), scan_path=scan.path) if scan else mask


def mask_on(path: Path, scan: Scan | None, owner: str = "", *, ignore_identity: bool) -> Mask:
    """`read_mask`, where only its name or a drop ties the mask to `scan`: it must not say that it is another's."""
    mask = read_mask(path, scan, ignore_identity=ignore_identity)
    if scan and not ignore_identity:
        check_made_on(mask, scan, owner or str(scan.path or "the one on screen"))
    return _as_predicted(mask) if not mask.provenance.authors and _is_of_first_batch(mask) else mask


def _is_of_first_batch(mask: Mask) -> bool:
    """The first release marked no prediction, but listed a batch's masks in a table beside them."""
    table = mask.path and mask.path.with_name("volumes.csv")
    if not (mask.path and table and table.is_file() and mask.structures):
        return False
    return f"\n{io.stem(mask.path)},{mask.structures[0].name}," in table.read_text("utf-8-sig", errors="replace")


def _as_predicted(mask: Mask) -> Mask:
    authors = {each.value: Authorship("predicted") for each in mask.structures}
    return replace(mask, provenance=replace(mask.provenance, authors=authors))

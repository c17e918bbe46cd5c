"""Training cases made from others: scans of other anatomy, and imitations of sequences that the data lack."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import cc3d
import numpy as np
from scipy import ndimage

from napari_causaug import Model, segment
from napari_causaug.data.case import Case
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.identity import Authorship, Provenance
from napari_causaug.imaging.mask import Mask, Structure
from napari_causaug.imaging.writing import write_own

FOLDER = Path("runs/ready/derived")

Imitation = Callable[[Array, Mask, np.random.Generator], Array]
"""New voxels, from the true ones and their mask."""


def _path(kind: str, case: Case) -> Path:
    return FOLDER / kind / f"{case.scan.parent.parent.name} {case.name}.nii.gz"


def without(structures: Sequence[Structure], case: Case) -> Case:
    """A scan of other anatomy, with a mask that marks every structure as absent."""
    path = _path("without " + " ".join(each.name for each in structures), case)
    path = path.with_name(path.name.replace(".nii.gz", ".png")) if case.scan.suffix != ".gz" else path
    if not path.exists():
        geometry = case.read().geometry
        absent = Provenance({each.value: Authorship("imported", absent=True) for each in structures})
        write_own(path, Mask(np.zeros(geometry.shape, np.uint8), geometry, tuple(structures), provenance=absent))
    return replace(case, mask=path, state="approved")


def model_labelled(model: Model, case: Case) -> Case:
    """With the model's mask for a true one."""
    if not (path := _path("model-labelled", case)).exists():
        write_own(path, replace(segment(case.read(), model), provenance=Provenance()))
    return replace(case, mask=path, state="approved")


def sided(case: Case, structures: Sequence[Structure]) -> Case | None:
    """Name two separate lungs by their place: the patient's right is on the picture's left."""
    mask = case.read_mask()
    pieces, count = cc3d.largest_k(mask.labels > 0, 2, return_N=True)
    if count < 2:
        return None
    right, left = sorted(structures, key=lambda each: "right" not in each.name)
    first_is_right = np.nonzero(pieces == 1)[2].mean() < np.nonzero(pieces == 2)[2].mean()
    values = np.array([0, right.value, left.value] if first_is_right else [0, left.value, right.value], np.uint8)
    path = FOLDER / "sided" / case.mask.name
    write_own(path, Mask(values[pieces], mask.geometry, tuple(structures)))
    return replace(case, mask=path)


def mirrored(case: Case) -> Case:
    """A picture, from right to left."""
    scan, path = case.read(), FOLDER / "mirrored/images" / f"{case.name}.png"
    write_own(path, replace(scan, voxels=np.ascontiguousarray(scan.voxels[..., ::-1])))
    return replace(case, scan=path)


def imitated(imitation: Imitation, cases: Sequence[Case], modality: str) -> list[Case]:
    """The same masks, on scans as another sequence would show them."""
    made = []
    for number, case in enumerate(cases):
        if not (path := _path(imitation.__name__, case)).exists():
            scan = case.read()
            voxels = imitation(scan.voxels.astype(np.float32), case.read_mask(scan), np.random.default_rng(number))
            write_own(path, replace(scan, voxels=voxels.round().astype(np.int16), modality=modality))
        made.append(replace(case, scan=path, modality=modality))
    return made


def _in_plane(mask: Mask, sigma_mm: float) -> Array:
    """The sigmas of a blur that stays within the slices, by array axis."""
    return sigma_mm / mask.geometry.spacing * (np.arange(3) != mask.geometry.upright_axes[0])


def without_contrast(hounsfield: Array, mask: Mask, random: np.random.Generator) -> Array:
    """From a CT: organs and vessels as dense as muscle. Bone, which begins above 250 HU, stays."""
    smooth = ndimage.gaussian_filter(hounsfield, _in_plane(mask, 1.5))
    plain = np.interp(smooth, (-1100, 20, 60, 230, 330, 3000), (-1100, 20, 38, 48, 330, 3000))
    for each in mask.structures:
        level = random.uniform(40, 62) if each.name == "liver" else random.uniform(28, 48)
        plain[(mask.labels == each.value) & (smooth > 30)] = level
    return ndimage.gaussian_filter(plain, _in_plane(mask, 0.8)) + random.normal(0, random.uniform(5, 14), plain.shape)


def bright_fat(hounsfield: Array, mask: Mask, random: np.random.Generator) -> Array:
    """From a CT: an MRI without fat suppression, or a Dixon fat image, in which organs are nearly black."""
    smooth = ndimage.gaussian_filter(hounsfield, _in_plane(mask, 1))
    water = random.uniform(0.2, 0.65) ** 2
    levels = (0, 0.02, 1, 1, water, water * random.uniform(0.6, 1.4), 0.3 * random.random())
    image = np.interp(smooth, (-1000, -300, -140, -70, 10, 200, 400), levels)
    for each in mask.structures:
        image[(mask.labels == each.value) & (smooth > 10)] *= random.uniform(0.6, 1.5)
    return 1000 * np.abs(image + random.normal(0, 0.02, image.shape))


def late_enhancement(cine: Array, mask: Mask, random: np.random.Generator) -> Array:
    """From a cine frame: healthy myocardium is nulled, and a scar in it is about as bright as the blood."""
    wall, blood = (
        mask.labels == each.value
        for name in ("myocardium", "left ventricle")
        for each in mask.structures
        if each.name == name
    )
    pool, nulled = cine[blood].mean(), random.uniform(0.03, 0.25)
    field = ndimage.gaussian_filter(random.normal(size=cine.shape), _in_plane(mask, 14) + 0.8)
    scarred = field > np.quantile(field[wall], random.uniform(0.5, 0.95))
    # An infarct grows outwards from the endocardium.
    depth = ndimage.distance_transform_edt(~blood, mask.geometry.spacing * np.where(_in_plane(mask, 1), 1, 99))
    scar = wall & scarred & (depth < random.uniform(3, 12))
    image = pool * (cine / pool) ** random.uniform(0.5, 1)
    image[wall] = pool * nulled
    image[scar] = pool * random.uniform(0.7, 1.3)
    image = ndimage.gaussian_filter(image, _in_plane(mask, random.uniform(0.9, 1.6)))
    return np.abs(image + random.normal(0, random.uniform(0.03, 0.1) * pool, image.shape))

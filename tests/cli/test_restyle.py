import nibabel
import numpy as np
import pytest
from phantoms import UPRIGHT_RAS, body, save_nifti

IMAGE, LABELS = body(shape=(6, 96, 112))
INSIDE = IMAGE > -500
STYLES = ["tissue", "gin", "ipa", "location-scale", "bezier"]


@pytest.fixture
def restyled(tmp_path, causaug):
    """Gives the phantom's voxels in a style, as another library reads them."""
    files = save_nifti(tmp_path / "scan.nii", IMAGE), save_nifti(tmp_path / "mask.nii", LABELS)

    def restyle(style, seed):
        causaug("restyle", *files, "-o", tmp_path / "out.nii", "--style", style, "--seed", seed, "--overwrite")
        written = nibabel.load(tmp_path / "out.nii", mmap=False)
        assert written.shape == IMAGE.shape
        assert np.allclose(written.affine, UPRIGHT_RAS)
        return written.get_fdata()

    return restyle


def contrast(looks, region):
    """The mean step in brightness across a region's outline in each slice."""
    return np.mean([np.abs(np.diff(looks, axis=axis))[:, np.diff(region, axis=axis)].mean() for axis in (-2, -1)])


@pytest.mark.parametrize("style", STYLES)
def test_every_outline_stays_where_it_was(restyled, style):
    # A look may give two tissues one brightness, and its random kernels smear an edge over the next voxel. So several
    # are pooled, and held against outlines two voxels off. If all were moved by one, those would do just as well.
    looks = np.stack([restyled(style, seed) for seed in range(8)])
    for region in (INSIDE, LABELS == 1, LABELS == 2):
        beside = [np.roll(region, step, (1, 2)) for step in ((-2, -2), (-2, 2), (2, -2), (2, 2))]
        assert contrast(looks, region) > 1.5 * max(contrast(looks, each) for each in beside)
    for organ in (LABELS == 1, LABELS == 2):
        assert contrast(looks, organ) > 1.5 * max(contrast(looks, np.roll(organ, step, 0)) for step in (-1, 1))
    assert min(np.corrcoef(look[INSIDE], IMAGE[INSIDE])[0, 1] for look in looks) < 0.5


@pytest.mark.parametrize("style", ["tissue", "gin"])
def test_the_seed_decides_the_look(restyled, style):
    first = restyled(style, 1)
    assert np.array_equal(first, restyled(style, 1))
    assert not np.array_equal(first, restyled(style, 2))

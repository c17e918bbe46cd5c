"""Restyling a whole scan."""

from pathlib import Path
from typing import Any

from napari_causaug.diffusion.cards import CARD, GeneratorCard, TunedCard, base_folder, generator_folder, is_learned
from napari_causaug.errors import CausaugError, Progress, silent
from napari_causaug.gate import Gate
from napari_causaug.imaging.align import align
from napari_causaug.imaging.identity import check_identity
from napari_causaug.imaging.io import read_scan
from napari_causaug.imaging.mask import Mask
from napari_causaug.imaging.scan import Scan
from napari_causaug.imaging.writing import writable_format, write_scan
from napari_causaug.plan.catalog import instant_styles
from napari_causaug.plan.settings import SamplerSettings
from napari_causaug.plan.style_spec import StyleSpec
from napari_causaug.project.sources import read_mask


def _check(spec: StyleSpec) -> None:
    if bool(spec.style) == bool(spec.prompt) or (spec.style and spec.style not in instant_styles()):
        raise CausaugError(f"Give either --prompt, or --style with one of {', '.join(instant_styles())}.")
    if spec.prompt and is_learned(folder := generator_folder(spec.generator, spec.sampler)):
        GeneratorCard.read(folder / CARD).look_in(spec.prompt)


def restyle(
    scan: Scan | str | Path,
    mask: Mask | str | Path,
    *,
    prompt: str = "",
    style: str = "",
    generator: str | Path | None = None,
    progress: Progress = silent,
    **settings: Any,
) -> Scan:
    """Give a scan another look, on its own grid, with values from 0 to 255. This loads torch.

    Args:
        scan: A scan, or the path of one.
        mask: Its mask, or the path of that.
        prompt: What a generator should draw, such as "CT".
        style: Or an instant style, such as "tissue".
        generator: For a prompt: a learned generator or a ControlNet, if not the ready one.
        progress: Called as the work goes on.
        settings: Those of `causaug restyle`, such as `seed=1`.
    """
    sampler = SamplerSettings.of(**settings)
    _check(spec := StyleSpec(style, prompt, sampler.seed, Path(generator) if generator else None, sampler))
    image = scan if isinstance(scan, Scan) else read_scan(scan)
    if isinstance(mask, Mask):
        check_identity(mask.path or "This mask", mask.provenance.dicom, image.geometry.dicom_source)
        drawn = align(mask, image.geometry, "the scan")
    else:
        drawn = read_mask(mask, image)
    from napari_causaug.diffusion.restyle import restyle_scan

    return restyle_scan(image, drawn, spec, progress)


def restyle_file(
    scan: Path,
    mask: Path,
    output: Path,
    spec: StyleSpec,
    progress: Progress = silent,
    *,
    series: int | None = None,
    ignore_identity: bool = False,
    overwrite: bool = False,
) -> None:
    """Write `scan` in another style, on its own grid, with values from 0 to 255. Loads torch once all is checked."""
    _check(spec)
    if writable_format(output).masks_only:
        raise CausaugError(f"{output} is a format for masks; end its name with .nii.gz, .nrrd, .mha or .png.")
    folder = generator_folder(spec.generator, spec.sampler)
    networks = (folder, base_folder(spec.sampler.base or TunedCard.base_of(folder))) if spec.prompt else ()
    gate = Gate("scan", (scan, mask, *networks), overwrite=overwrite)
    gate.check(output, source=scan)
    image = read_scan(scan, series=series)
    drawn = read_mask(mask, image, ignore_identity=ignore_identity)
    from napari_causaug.diffusion.restyle import restyle_scan

    write_scan(restyle_scan(image, drawn, spec, progress), output, gate, scan)

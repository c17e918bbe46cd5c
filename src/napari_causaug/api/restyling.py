"""Restyling a whole scan."""

from pathlib import Path

from napari_causaug.diffusion.cards import TunedCard, base_folder, controlnet_folder
from napari_causaug.errors import CausaugError, Progress, silent
from napari_causaug.gate import Gate
from napari_causaug.imaging.io import read_scan
from napari_causaug.imaging.writing import writable_format, write_scan
from napari_causaug.plan.catalog import instant_styles
from napari_causaug.plan.style_spec import StyleSpec
from napari_causaug.project.sources import read_mask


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
    if bool(spec.style) == bool(spec.prompt) or (spec.style and spec.style not in instant_styles()):
        raise CausaugError(f"Give either --prompt, or --style with one of {', '.join(instant_styles())}.")
    if writable_format(output).masks_only:
        raise CausaugError(f"{output} is a format for masks; end its name with .nii.gz, .nrrd, .mha or .png.")
    controlnet = controlnet_folder(spec.controlnet)
    networks = (controlnet, base_folder(spec.sampler.base or TunedCard.base_of(controlnet))) if spec.prompt else ()
    gate = Gate("scan", (scan, mask, *networks), overwrite=overwrite)
    gate.check(output, source=scan)
    image = read_scan(scan, series=series)
    drawn = read_mask(mask, image, ignore_identity=ignore_identity)
    from napari_causaug.diffusion.restyle import restyle_scan

    write_scan(restyle_scan(image, drawn, spec, progress), output, gate, scan)

"""`diffusion` and `restyle`."""

from pathlib import Path
from typing import Annotated, TypeVar

from cyclopts import App

from napari_causaug.api.stages import check_source, project_at
from napari_causaug.cli.console import progress_bar
from napari_causaug.cli.options import FLAT, MaybeOutput, Output, Overwrite
from napari_causaug.cli.running import Where, carry_out, given
from napari_causaug.diffusion.cards import READY_CONTROLNET, STARTER, TunedCard, base_folder
from napari_causaug.errors import CausaugError
from napari_causaug.gate import Gate
from napari_causaug.imaging.io import read_scan
from napari_causaug.imaging.writing import writable_format, write_scan
from napari_causaug.inference.batch import expand
from napari_causaug.jobs.previews import Look
from napari_causaug.jobs.specs import Adapt, Control, Generate, Pretrain
from napari_causaug.plan.catalog import instant_styles
from napari_causaug.plan.settings import (
    AdaptSettings,
    ControlSettings,
    GenerateSettings,
    PretrainSettings,
    SamplerSettings,
    Settings,
)
from napari_causaug.project.project import Project
from napari_causaug.project.sources import read_mask

app = App(name="diffusion", help="The paper's diffusion stages: pretrain, adapt, control, generate.")
S = TypeVar("S", bound=Settings)


def _stage(source: Path, stage: str, kind: type[S], typed: S | None) -> tuple[Project | None, Path, S]:
    """The project if there is one, the source's folder, and the settings."""
    check_source(source)  # A bad source is refused before a job is made.
    if project := project_at(source):
        return project, project.folder, project.settings(stage, kind).changed(**given(typed))
    return None, source, kind.of(**given(typed))


def _either(path: Path | None, in_project: Path | None, option: str) -> Path:
    if found := path or in_project:
        return found
    raise CausaugError(f"Give {option}; only a project has a place of its own for it.")


def _controlnet(name: Path | None) -> Path | None:
    return READY_CONTROLNET if str(name) == STARTER else name


@app.command(sort_key=0)
def pretrain(
    *scans: str,
    output: Output,
    overwrite: Overwrite = False,
    settings: Annotated[PretrainSettings | None, FLAT] = None,
    where: Where = None,
) -> None:
    """Train a compact base model from captioned scans without masks.

    Args:
        scans: Each as CAPTION=PATH, such as "axial abdomen CT=archive/ct". A path is a scan or a folder of scans.
        output: A new folder for the model.
    """
    if not scans or not all(caption.strip() and path for caption, _, path in (each.partition("=") for each in scans)):
        raise CausaugError('Give the scans as CAPTION=PATH, such as "axial abdomen CT=archive/ct".')
    pairs = tuple(
        (scan, caption) for caption, path in (each.split("=", 1) for each in scans) for scan in expand([Path(path)])
    )
    carry_out(
        [Pretrain(scans=pairs, output=output, settings=settings or PretrainSettings.of())],
        where,
        None,
        overwrite=overwrite,
    )


@app.command(sort_key=1)
def adapt(
    source: Path,
    /,
    *,
    output: MaybeOutput = None,
    overwrite: Overwrite = False,
    settings: Annotated[AdaptSettings | None, FLAT] = None,
    where: Where = None,
) -> None:
    """DreamBooth: fine-tune the base's U-Net on the source slices.

    Args:
        source: A dataset or a project.
        output: A folder for the adapted U-Net, if not the project's own.
    """
    project, source, chosen = _stage(source, "adapt", AdaptSettings, settings)
    output = _either(output, project.adapted if project else None, "-o")
    carry_out([Adapt(source=source, output=output, settings=chosen)], where, project, overwrite=overwrite)


@app.command(sort_key=2)
def control(
    source: Path,
    /,
    *,
    output: MaybeOutput = None,
    adapted: Path | None = None,
    no_dreambooth: bool = False,
    overwrite: Overwrite = False,
    settings: Annotated[ControlSettings | None, FLAT] = None,
    where: Where = None,
) -> None:
    """Train a ControlNet on the masks, against the frozen adapted U-Net.

    Args:
        source: A dataset or a project.
        output: A folder for the ControlNet, if not the project's own.
        adapted: The output of adapt, if not the project's own.
        no_dreambooth: Train against the base's own U-Net, as the paper's ablation does.
    """
    project, source, chosen = _stage(source, "control", ControlSettings, settings)
    adapted = None if no_dreambooth else _either(adapted, project.adapted if project else None, "--adapted")
    output = _either(output, project.controlnet if project else None, "-o")
    carry_out(
        [Control(source=source, output=output, adapted=adapted, settings=chosen)], where, project, overwrite=overwrite
    )


@app.command(sort_key=3)
def generate(
    source: Path,
    /,
    *,
    output: MaybeOutput = None,
    controlnet: Path | None = None,
    overwrite: Overwrite = False,
    settings: Annotated[GenerateSettings | None, FLAT] = None,
    where: Where = None,
) -> None:
    """Style Swap: draw a style set with the ControlNet and the base's original U-Net.

    Run again, it draws only what is missing; with another sampler, steps, guidance or base, it draws anew.

    Args:
        source: A dataset or a project.
        output: A folder for the style set, if not the project's own.
        controlnet: The output of control, if not the project's own; or starter, for the ready abdomen one.
    """
    project, source, chosen = _stage(source, "generate", GenerateSettings, settings)
    output = _either(output, project.styles.folder if project else None, "-o")
    controlnet = _either(_controlnet(controlnet), project.controlnet if project else None, "--controlnet")
    carry_out(
        [Generate(source=source, output=output, controlnet=controlnet, settings=chosen)],
        where,
        project,
        overwrite=overwrite,
    )


def restyle(
    scan: Path,
    mask: Path,
    /,
    *,
    output: Output,
    style: str = "",
    prompt: str = "",
    controlnet: Path | None = None,
    series: int | None = None,
    ignore_identity: bool = False,
    overwrite: Overwrite = False,
    settings: Annotated[SamplerSettings | None, FLAT] = None,
) -> None:
    """Give a scan another look, on its own grid, with values from 0 to 255.

    Args:
        scan: The scan.
        mask: Its mask.
        output: The restyled scan.
        style: An instant style, such as tissue or gin.
        prompt: Or what the diffusion model should draw, such as "axial abdomen CT".
        controlnet: For a prompt: the output of `causaug diffusion control`, if not the ready abdomen one.
        series: Which of a DICOM folder's several scans, from 1.
        ignore_identity: Use the mask even if it belongs to another patient or frame of reference.
    """
    if bool(style) == bool(prompt) or (style and style not in instant_styles()):
        raise CausaugError(f"Give either --prompt, or --style with one of {', '.join(instant_styles())}.")
    if writable_format(output).masks_only:
        raise CausaugError(f"{output} is a format for masks; end its name with .nii.gz, .nrrd, .mha or .png.")
    chosen, controlnet = settings or SamplerSettings.of(), _controlnet(controlnet) or READY_CONTROLNET
    networks = (controlnet, base_folder(chosen.base or TunedCard.base_of(controlnet))) if prompt else ()
    gate = Gate("scan", (scan, mask, *networks), overwrite=overwrite)
    gate.check(output, source=scan)
    image = read_scan(scan, series=series)
    drawn = read_mask(mask, image, ignore_identity=ignore_identity)
    from napari_causaug.jobs.restyle import Restyler

    with progress_bar() as progress:
        styled = Restyler(chosen).scan(image, drawn, Look(style, prompt, chosen.seed, controlnet), progress)
    write_scan(styled, output, gate, scan)
    print(output)

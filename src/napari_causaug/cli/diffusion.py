"""`diffusion` and `restyle`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from napari_causaug.api import stages
from napari_causaug.api.restyling import restyle_file
from napari_causaug.cli.console import progress_bar
from napari_causaug.cli.options import FLAT, MaybeOutput, Output, Overwrite, Unlabelled
from napari_causaug.cli.running import Where, given, run_stages
from napari_causaug.errors import CausaugError
from napari_causaug.plan.settings import (
    AdaptSettings,
    ControlSettings,
    GenerateSettings,
    LearnSettings,
    PretrainSettings,
    SamplerSettings,
)
from napari_causaug.plan.style_spec import StyleSpec

app = App(name="diffusion", help="Generators: learn one from your scans, or run the paper's stages.")

_Generator = Annotated[Path | None, Parameter(name=["--generator", "--controlnet"])]


@app.command(sort_key=-1)
def learn(
    source: Path,
    /,
    *,
    unlabelled: Unlabelled = None,
    output: MaybeOutput = None,
    overwrite: Overwrite = False,
    settings: Annotated[LearnSettings | None, FLAT] = None,
    where: Where = None,
) -> None:
    """Learn a generator that draws a slice in the look of your scans without masks. The same command again resumes.

    Args:
        source: A dataset, or a project, whose cases without masks take part too.
        output: A folder for the generator, if not the project's own.
    """
    spec = stages.learn_spec(source, output, unlabelled or (), **given(settings))
    run_stages([spec], where, stages.project_at(source), overwrite=overwrite)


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
    captioned = [(caption, Path(path)) for caption, path in (each.split("=", 1) for each in scans)]
    run_stages([stages.pretrain_spec(captioned, output, **given(settings))], where, None, overwrite=overwrite)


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
    spec = stages.adapt_spec(source, output, **given(settings))
    run_stages([spec], where, stages.project_at(source), overwrite=overwrite)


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
    spec = stages.control_spec(source, output, adapted, dreambooth=not no_dreambooth, **given(settings))
    run_stages([spec], where, stages.project_at(source), overwrite=overwrite)


@app.command(sort_key=3)
def generate(
    source: Path,
    /,
    *,
    output: MaybeOutput = None,
    generator: _Generator = None,
    overwrite: Overwrite = False,
    settings: Annotated[GenerateSettings | None, FLAT] = None,
    where: Where = None,
) -> None:
    """Draw a style set: with a learned generator, or by Style Swap with a ControlNet and its base's original U-Net.

    Run again, it draws only what is missing; with another sampler, steps, guidance or base, it draws anew.

    Args:
        source: A dataset or a project.
        output: A folder for the style set, if not the project's own.
        generator: The output of learn or control, if not the project's ControlNet; or ready, or starter.
    """
    spec = stages.generate_spec(source, output, generator, **given(settings))
    run_stages([spec], where, stages.project_at(source), overwrite=overwrite)


def restyle(
    scan: Path,
    mask: Path,
    /,
    *,
    output: Output,
    style: str = "",
    prompt: str = "",
    generator: _Generator = None,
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
        prompt: Or what a generator should draw. The ready one knows CT, MRI, PET, X-ray and ultrasound.
        generator: For a prompt: the output of `causaug diffusion learn` or `control`, or starter.
        series: Which of a DICOM folder's several scans, from 1.
        ignore_identity: Use the mask even if it belongs to another patient or frame of reference.
    """
    sampler = settings or SamplerSettings.of()
    spec = StyleSpec(style, prompt, sampler.seed, generator, sampler)
    with progress_bar() as progress:
        restyle_file(
            scan, mask, output, spec, progress, series=series, ignore_identity=ignore_identity, overwrite=overwrite
        )
    print(output)

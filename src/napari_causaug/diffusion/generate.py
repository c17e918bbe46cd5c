"""The stage that fills a style set. Run again, it draws only what is missing."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_causaug.diffusion.pairs import Pairs, Place
from napari_causaug.diffusion.quality import fault, mask_score
from napari_causaug.diffusion.sampler import Sampler
from napari_causaug.errors import CausaugError
from napari_causaug.files import is_hidden
from napari_causaug.hashing import content_key, digest
from napari_causaug.imaging.naming import class_table
from napari_causaug.imaging.overlay import overlay, write_sheet
from napari_causaug.project.case import Dataset
from napari_causaug.project.settings import GenerateSettings
from napari_causaug.project.style_set import SetCard, Styled, StyleSet
from napari_causaug.training.run import Run

_PREVIEW_TILES = 4


def generate(
    dataset: Dataset, controlnet: Path, settings: GenerateSettings, output: Path, cache: Path, run: Run
) -> None:
    styles = StyleSet(output)
    if output.is_file() or (
        output.is_dir() and any(not is_hidden(path) for path in output.iterdir()) and not styles.exists
    ):
        raise CausaugError(f"{output} holds other files; choose a new or empty folder for the style set.")
    sampler = Sampler(controlnet, settings, run.say, run.rank)
    pairs = Pairs(dataset, sampler.base, sampler.card.plane, sampler.card.anatomy, cache, run.progress)
    structures = pairs.material.structures
    to_controlnet = class_table(structures, sampler.card.structures, f"The ControlNet {controlnet.name}")
    card = SetCard(
        generator=content_key(controlnet), structures=structures, slicing=replace(pairs.material.slicing, detail=1)
    )
    card.write(output / "set.json")

    done = {each.id for each in styles.entries()}
    own = set(pairs.material.training[run.rank :: run.ranks])
    wanted = [
        (place, entry)
        for place in pairs.places
        if place.case in own
        for entry in _entries(pairs, place, settings, card)
    ]
    missing = [(place, entry) for place, entry in wanted if entry.id not in done]
    sampler.base.name_unknown_words(list({entry.prompt: None for _, entry in wanted}), run.say)
    dropped: Counter[str] = Counter()
    for start in range(0, len(missing), sampler.batch):
        run.progress(1 - (len(missing) - start) / len(wanted), "Generating")
        places, entries = zip(*missing[start : start + sampler.batch], strict=True)
        classes = np.stack([pairs.classes(place) for place in places])
        images = sampler(to_controlnet[classes], [each.prompt for each in entries], [each.seed for each in entries])
        pictures = (np.nan_to_num(images) * 255).round().astype(np.uint8)
        for entry, image, picture, mask in zip(entries, images, pictures, classes, strict=True):
            flaw = fault(image)
            dropped.update([flaw] if flaw else [])
            styles.add(
                entry.model_copy(update={"dropped": flaw} if flaw else {"score": mask_score(image, mask)}),
                picture,
                mask,
                run.rank,
            )
        write_sheet(
            run.preview,
            [
                [
                    overlay(picture, mask, structures, fill=0)
                    for picture, mask in zip(pictures[:_PREVIEW_TILES], classes, strict=False)
                ]
            ],
        )
    reasons = "".join(f", dropped {count} as {reason}" for reason, count in dropped.items())
    run.say(f"Drew {len(missing)} images{reasons}; {len(wanted) - len(missing)} were there already.")
    if missing and dropped.total() == len(missing):
        raise CausaugError(
            f"Every generated image was {dropped.most_common(1)[0][0]}; check the base model, or train the "
            "ControlNet longer."
        )


def _entries(pairs: Pairs, place: Place, settings: GenerateSettings, card: SetCard) -> list[Styled]:
    case, entries = place.case, []
    for prompt in dict.fromkeys([*(pairs.prompt(place, modality) for modality in settings.modality), *settings.prompt]):
        for copy in range(settings.per_slice):
            seed = int(digest(settings.seed, case.content, place.index, prompt, copy)[:7], 16)
            name = digest(card.generator, case.content, len(case), place.index, prompt, seed)
            entries.append(
                Styled(
                    id=name,
                    generator=card.generator,
                    case=case.case.name,
                    content=case.content,
                    slice=place.index,
                    slices=len(case),
                    prompt=prompt,
                    seed=seed,
                    frame=place.frame,
                )
            )
    return entries

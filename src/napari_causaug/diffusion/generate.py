"""The stage that fills a style set. Run again, it draws only what is missing."""

import logging
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from napari_causaug.data.case import Dataset
from napari_causaug.data.style_set import Drawing, SetCard, Styled, StyleSet
from napari_causaug.diffusion.cards import drawing_of, is_learned
from napari_causaug.diffusion.generators import open_generator
from napari_causaug.diffusion.pairs import Pairs, Place
from napari_causaug.diffusion.quality import fault, mask_score
from napari_causaug.errors import CausaugError
from napari_causaug.hashing import content_key, digest, network_key
from napari_causaug.imaging.overlay import overlay, write_sheet
from napari_causaug.plan.settings import GenerateSettings, SamplerSettings
from napari_causaug.training.run import Run

_log = logging.getLogger(__name__)

_PREVIEW_TILES = 4


def generate(
    dataset: Dataset, generator: Path, settings: GenerateSettings, output: Path, cache: Path, run: Run
) -> None:
    """Draw this rank's share of the missing images into the style set `output`."""
    styles = StyleSet(output)
    sampler = open_generator(generator, settings, run.rank)
    pairs = Pairs(
        dataset, sampler, sampler.plane, sampler.anatomy, cache, run.progress, as_planned=is_learned(generator)
    )
    structures = pairs.prepared.structures
    own_classes = sampler.class_table(structures)
    sampler.name_unknown_words(
        list({prompt: None for place in pairs.places for prompt in _prompts(pairs, place, settings)})
    )
    card = _card(styles, generator, settings, pairs, sampler.precision, run)
    rejected = 0
    if not styles.exists or styles.card != card:
        if styles.exists:
            last = styles.card
            back = [each for each in styles.history() if each.is_of(card) and not each.is_of(last)]
            rejected = styles.carry_rejections(back)
        with run.writing(styles.card_file) as draft:
            card.write(draft)

    held = {each.id: styles.holds(each) for each in styles.entries()}
    own = set(pairs.prepared.training[run.rank :: run.ranks])
    wanted = [
        (place, entry)
        for place in pairs.places
        if place.case in own
        for entry in _entries(pairs, place, settings, card)
    ]
    missing = [(place, entry) for place, entry in wanted if not held.get(entry.id)]
    rejected += styles.carry_rejections([entry for _, entry in missing if entry.id not in held])
    if rejected:
        _log.info(f"{rejected} images stay rejected, as you turned down their slice and prompt before.")
    dropped, drawn = Counter[str](), 0
    if settings.minutes:
        missing.sort(key=lambda pair: pair[1].id)  # A hash, so that any first few stand for all.
    for start in range(0, len(missing), sampler.batch):
        spent = (time.monotonic() - run.started) / 60 / settings.minutes if settings.minutes else 0
        if drawn and spent >= 1:
            _log.info(f"The time is up, and {len(missing) - drawn} images are left to draw.")
            break
        run.progress(max(min(spent, 1), 1 - (len(missing) - start) / len(wanted)), "Generating")
        places, entries = zip(*missing[start : start + sampler.batch], strict=True)
        classes = np.stack([pairs.classes(place) for place in places])
        sources = np.stack([pairs.image(place) for place in places])
        images = sampler(
            sources, own_classes[classes], [each.prompt for each in entries], [each.seed for each in entries]
        )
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
        drawn += len(entries)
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
    _log.info(f"Drew {drawn} images{reasons}; {len(wanted) - len(missing)} were there already.")
    if drawn and dropped.total() == drawn:
        raise CausaugError(
            f"Every generated image was {dropped.most_common(1)[0][0]}; check the base model, or train the "
            "ControlNet longer."
        )


def _card(
    styles: StyleSet, folder: Path, settings: GenerateSettings, pairs: Pairs, precision: str, run: Run
) -> SetCard:
    """The set's card from now on. Says why, if the images so far will no longer count."""
    generator, way = network_key(folder), drawing_of(settings, folder)
    ways: tuple[Drawing, ...] = (way,)
    if styles.exists:
        last = styles.card
        ways = last.drawings or (drawing_of(SamplerSettings.of(), folder),)
        # Version 1 hashed a ControlNet with whatever else was in its folder.
        if last.generator != generator and last.generator == content_key(folder):
            generator = last.generator
        changed = ["generator" if is_learned(folder) else "ControlNet"] * (generator != last.generator)
        changed += [name.replace("_", " ") for name, value in way if value != getattr(ways[last.drawing], name)]
        if changed:
            _log.info(f"The images so far are set aside and drawn anew, since this has changed: {', '.join(changed)}.")
        ways += () if way in ways else (way,)
    return SetCard(
        generator=generator,
        structures=pairs.prepared.structures,
        slicing=replace(pairs.prepared.slicing, detail=1),
        drawings=ways,
        drawing=ways.index(way),
        precision=precision,
    )


def _prompts(pairs: Pairs, place: Place, settings: GenerateSettings) -> list[str]:
    return list(dict.fromkeys([*(pairs.prompt(place, modality) for modality in settings.modality), *settings.prompt]))


def _entries(pairs: Pairs, place: Place, settings: GenerateSettings, card: SetCard) -> list[Styled]:
    case, entries = place.case, []
    for prompt in _prompts(pairs, place, settings):
        for copy in range(settings.per_slice):
            seed = int(digest(settings.seed, case.content, place.index, prompt, copy)[:7], 16)
            name = digest(
                card.generator, case.content, len(case), place.index, prompt, seed, *filter(None, [card.drawing])
            )
            entries.append(
                Styled(
                    id=name,
                    generator=card.generator,
                    drawing=card.drawing,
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

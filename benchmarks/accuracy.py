"""Cross-modality Dice on whole scans, with the default settings.

    CAUSAUG_DATA=... python benchmarks/accuracy.py [mri_to_ct] [baseline] [ct_to_mri] [lungs] [spine]

The budget is in minutes, so run nothing else meanwhile. A model in runs/benchmarks is scored again, not retrained.
"""

from common import WORK, data, report, run_parts, scored

from napari_causaug import Model, train
from napari_causaug.data.case import Case
from napari_causaug.data.dataset import read_dataset


def trained(name: str, source: str, **settings: object) -> Model:
    """The model `name` from an earlier run, or else one that is trained on `source` now."""
    path = WORK / f"{name}.causaug"
    model = Model.load(path) if path.exists() else train(data(source), path, **settings)
    print(f"{name}: {model.card.training['steps']} steps in {model.card.training['minutes']} minutes")
    return model


def evaluate(
    model: Model, title: str, cases: list[Case] | None = None, least: float | None = None, merged: bool = False
) -> None:
    """Report the Dice on `cases`, or else on the dataset `title`."""
    scores = scored(model, cases or read_dataset(data(title)).cases, merged=merged)
    each = ", ".join(f"{name} {measures['dice']:.1f}" for name, measures in scores.structures.items())
    report(f"  {title} ({each})", scores.mean["dice"], least=least)


def evaluate_on_ct(model: Model, least: float | None = None) -> None:
    """On the three CT sets, and on the source's own validation subjects."""
    evaluate(model, "abdomen-ct", least=least)
    evaluate(
        model,
        "validation MRI",
        [case for case in read_dataset(data("abdomen-mri")).cases if case.split == "validate"],
        90,
    )
    evaluate(
        model,
        "abdomen-ct-dicom",
        [Case("series", data("abdomen-ct-dicom/series"), data("abdomen-ct-dicom/liver.nii.gz"))],
    )
    evaluate(model, "abdomen-ct-slices")


def mri_to_ct() -> None:
    """Four abdominal organs, with the default budget."""
    evaluate_on_ct(trained("mri-to-ct", "abdomen-mri"), least=85)


def baseline() -> None:
    """The best baseline of the comparison, with the default budget."""
    evaluate_on_ct(trained("randconv", "abdomen-mri", method="randconv"))


def ct_to_mri() -> None:
    """Four abdominal organs, in three minutes."""
    evaluate(trained("ct-to-mri", "abdomen-ct", minutes=3), "abdomen-mri", least=80)


def lungs() -> None:
    """From CT to X-rays, by the projection style."""
    model = trained("ct-to-xray", "lung-ct", style="projection", minutes=2)
    evaluate(model, "lung-xray", least=91)
    evaluate(model, "lung-xray-unsided")


def spine() -> None:
    """Both ways between CT and MRI, by structure and merged."""
    for source, target in (("spine-ct", "spine-mri"), ("spine-mri", "spine-ct")):
        model = trained(source, source, plane="sagittal", minutes=1.5)
        evaluate(model, target)
        evaluate(model, target, merged=True)


if __name__ == "__main__":
    run_parts(mri_to_ct, baseline, ct_to_mri, lungs, spine)

"""Whether the product knows when it is wrong.

    CAUSAUG_DATA=... python benchmarks/quality.py [estimate] [orientation] [choice] [cost]

`estimate` needs the models of `accuracy.py --name full`. No scan here trained the model that is run on it.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

import nibabel.testing
import numpy as np
import skimage.data
from common import WORK, data, report, run_parts, seconds
from scipy.stats import spearmanr
from tasks import TASKS, USUAL, after

from napari_causaug import Model, NoModelFits, read_scan, segment
from napari_causaug.data.case import Case
from napari_causaug.evaluation.metrics import compare
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.imaging.geometry import Geometry
from napari_causaug.imaging.identity import LOW_QUALITY
from napari_causaug.imaging.scan import Scan
from napari_causaug.inference.choice import Models
from napari_causaug.inference.segment import predict


def estimate() -> None:
    """The estimate beside the true Dice, for each structure that was found in each test case."""
    pairs = {}
    for task in USUAL:
        model, own = Model.load(WORK / f"full/{task}.causaug"), []
        for case in (case for cases, _ in TASKS[task].tests.values() for case in cases()):
            found = segment(case.read(), model)
            scores = {score.structure: score.dice for score in compare(found, case.read_mask())}
            own += [(quality, scores[name]) for name, quality in found.quality.items() if name in scores]
        pairs[task] = np.array(own)
        report(f"  {task}: rank correlation over {len(own)} masks", spearmanr(pairs[task]).statistic)
    quality, dice = np.concatenate(list(pairs.values())).T
    report(f"Rank correlation over all {len(dice)}", spearmanr(quality, dice).statistic, least=0.7)
    flagged = 100 * (quality < LOW_QUALITY)
    report(f"Flagged, of the {sum(dice < 50)} under Dice 50", flagged[dice < 50].mean(), "%", least=90)
    report(f"Flagged, of the {sum(dice > 85)} over Dice 85", flagged[dice > 85].mean(), "%", most=10)


def _read(cases: list[Case]) -> Iterator[Scan]:
    return (case.read() for case in cases)


def _framed(scan: Scan) -> Scan:
    voxels = np.pad(scan.voxels, [(0, 0), *((side // 10,) * 2 for side in scan.voxels.shape[1:])])
    return Scan(voxels, Geometry.of_picture(*voxels.shape[1:]))


def _volumes_of_abdomen() -> Iterator[Scan]:
    yield from _read([*after("abdomen-mri", "chaos-35"), after("abdomen-ct")[0], *after("body-mri")])
    yield from map(read_scan, [data("abdomen-ct-dicom/series"), *data("abdomen-ct-unlabelled").rglob("hcc-07*")])
    yield read_scan(SAMPLE_CT)


def _other_anatomy() -> Iterator[Scan]:
    """Limbs and heads, and pictures that are no scans."""
    for modality in ("ct", "mri", "pet"):
        yield from _read(after(f"sarcoma-{modality}", "sts-24"))
    for name in ("anatomical.nii", "example4d.nii.gz"):
        yield read_scan(nibabel.testing.data_path / name, frame=None if "4d" not in name else 1)
    for name in ("eCT_Supplemental", "JPEG-LL", "693_J2KR", "RG3_J2KI"):
        yield read_scan(data(f"formats/single-files/{name}.dcm"))
    for name in ("shepp_logan_phantom", "camera", "cell", "coins", "moon"):
        picture = getattr(skimage.data, name)()
        yield Scan(picture[None].astype(np.float32), Geometry.of_picture(*picture.shape))


SCANS: dict[tuple[str, str | None], Callable[[], Iterator[Scan]]] = {
    ("abdominal volumes", "abdomen"): _volumes_of_abdomen,
    ("abdominal slices", "abdomen"): lambda: _read(after("abdomen-ct-slices", "curvas-10011")),
    ("X-rays", "lungs"): lambda: _read(after("lung-xray")),
    ("X-rays with a black border", "lungs"): lambda: map(_framed, _read(after("lung-xray"))),
    ("chest CT", "lungs"): lambda: _read(after("lung-ct")[-1:]),
    ("heart MRI", "heart"): lambda: _read(after("heart-mri")[-15:]),
    ("heart ultrasound", "heart-ultrasound"): lambda: _read(after("heart-us")[-48:]),
    ("spine MRI", "spine"): lambda: _read(after("spine-mri")[-16:]),
    ("other anatomy", None): _other_anatomy,
}
"""By their title, and the ready model that they should get."""


def orientation() -> None:
    """How often a ready model says that a scan is the wrong way round."""
    for (title, name), scans in SCANS.items():
        if title not in ("abdominal volumes", "abdominal slices", "X-rays"):
            continue
        model, noticed, count = Model.load(name), Counter(), 0
        for scan in scans():
            count += 1
            rows, _, columns = scan.geometry.upright_axes
            rows = scan.geometry.upright_axes[1] if name == "abdomen" else rows + scan.geometry.is_flat
            ways = {"as it is": (), "mirrored": (columns,), "turned": (rows, columns), "upside down": (rows,)}
            for way, axes in ways.items():
                noticed[way] += bool(predict(replace(scan, voxels=np.flip(scan.voxels, axes)), model).turn)
        print(f"{title}, said to be the wrong way round, of {count}: {dict(noticed)}", flush=True)


def choice() -> None:
    """Which ready model each scan gets if none is named."""
    models, tally = Models(), Counter()
    for (title, wanted), scans in SCANS.items():
        got = Counter()
        for scan in scans():
            try:
                got[models.predict(scan).mask.model] += 1
            except NoModelFits:
                got[None] += 1
        print(f"  {title}: {dict(got)}", flush=True)
        tally.update({(bool(wanted), "all"): got.total(), (bool(wanted), "wrong"): got.total() - got[wanted]})
    for right, what, most in ((False, "Other anatomy given a mask", 3.3), (True, "Right scans not given theirs", 2)):
        report(f"{what}, of {tally[right, 'all']}", 100 * tally[right, "wrong"] / tally[right, "all"], "%", most=most)


def cost() -> None:
    """The time of `segment` on a scan that is read, with the estimate and without."""
    scans = {
        "abdomen": data("abdomen-ct-dicom/series"),
        "lungs": after("lung-xray")[0].scan,
        "heart": after("heart-mri")[-1].scan,
    }
    for name, path in scans.items():
        scan, model = read_scan(path), Model.load(name)
        plan = model.card.plan.model_copy(update={"quality": None})
        both = (model, replace(model, card=model.card.model_copy(update={"plan": plan})))
        estimated, bare = (seconds(lambda own=own, scan=scan: segment(scan, own), 15) for own in both)
        report(f"{name}: {bare:.3f} s, and the estimate adds", 100 * (estimated / bare - 1), "%", most=30)


if __name__ == "__main__":
    run_parts(estimate, orientation, choice, cost)

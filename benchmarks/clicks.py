"""Dice and speed of the click model, with each click at the deepest point of the largest error.

    CAUSAUG_DATA=... python benchmarks/clicks.py [accuracy] [unseen] [corrections] [small] [tuning] [promise]

`unseen`, `tuning` and `promise` need the model `first` of tools/make_clicks.py, and `corrections` the models of
accuracy.py's run `full`. click_peers.py has the other methods, and viewer.py the time to the screen.
"""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cc3d
import numpy as np
from common import WORK, data, report, run_parts, scored
from scipy import ndimage
from tasks import TASKS, after, split

from napari_causaug import CausaugError, Model, segment, train, write_mask
from napari_causaug.data.case import Case
from napari_causaug.imaging.geometry import Array
from napari_causaug.imaging.mask import Mask, name_key
from napari_causaug.imaging.resize import bounding_box
from napari_causaug.imaging.scan import Scan
from napari_causaug.inference.click_model import READY_CLICKS, ClickModel
from napari_causaug.inference.clicks import Clicker, Prompt

FIRST = Path("runs/clicks/first.clicks")
EVERY = int(os.environ.get("EVERY", 1))
"""Take every so many of the cases of large sets, for a quick look."""
HELD_OUT: dict[str, Callable[[], Sequence[Case]]] = {
    "abdomen, MRI": lambda: after("abdomen-mri", "chaos-35"),
    "abdomen, CT": lambda: [
        *(case for case in after("abdomen-ct") if case.name.startswith("amos")),
        Case("series", data("abdomen-ct-dicom/series"), data("abdomen-ct-dicom/liver.nii.gz")),
    ],
    "heart, MRI": lambda: after("heart-mri", "acdc-100")[::EVERY],
    "spine, CT": lambda: after("spine-ct", "totalseg-example"),
    "spine, MRI": lambda: after("spine-mri", "spider-a9999")[::EVERY],
    "sarcoma, MRI": lambda: after("sarcoma-mri", "sts-24"),
    "sarcoma, CT": lambda: after("sarcoma-ct", "sts-24"),
    "sarcoma, PET": lambda: after("sarcoma-pet", "sts-24"),
    "heart, ultrasound": lambda: after("heart-us", "camus-0040")[:: 4 * EVERY],
    "lungs, X-ray": lambda: after("lung-xray")[:: 2 * EVERY],
}
UNSEEN = ("sarcoma, PET", "lungs, X-ray", "heart, ultrasound", "sarcoma, MRI", "sarcoma, CT")

Method = Callable[[Scan, Array], Callable[[Array, Prompt], None]]
"""From a scan and a true mask, which only a baseline looks at: a function that changes an upright mask by a prompt."""


def ours(path: Path = READY_CLICKS) -> Method:
    return answering(ClickModel.load(path))


def answering(model: ClickModel) -> Method:
    def start(scan: Scan, true: Array) -> Callable[[Array, Prompt], None]:
        clicker = Clicker(scan, model)
        return lambda mask, prompt: clicker.answer(mask, 1, prompt).apply(mask)

    return start


def next_click(true: Array, found: Array, spacing: Array) -> Prompt | None:
    """The deepest point, in mm, of the largest connected error. The scan's edge counts as the error's."""
    if not (box := bounding_box(true != found)):
        return None
    pieces = cc3d.connected_components(np.ascontiguousarray((true != found)[box] * (1 + true[box]), np.uint8), 0, 6)
    largest = pieces == np.bincount(pieces.ravel())[1:].argmax() + 1
    inner = bounding_box(largest)
    margin = (np.array(true.shape) > 1).astype(int)
    depth = ndimage.distance_transform_edt(np.pad(largest[inner], np.column_stack([margin] * 2)), spacing)
    deepest = np.argwhere(depth == depth.max())
    point = deepest[len(deepest) // 2] - margin + [one.start + two.start for one, two in zip(box, inner, strict=True)]
    return Prompt("inside" if true[*point] else "outside", point[None])


def dice(true: Array, found: Array) -> float:
    return 200 * np.count_nonzero(true & found) / (np.count_nonzero(true) + np.count_nonzero(found))


def session(
    method: Method, scan: Scan, true: Array, clicks: int, mask: Array | None = None
) -> tuple[list, list, Array]:
    """The Dice after each click, the seconds that each took, and the last mask."""
    mask = np.zeros(true.shape, np.uint8) if mask is None else mask.astype(np.uint8)
    spacing, scores, times = scan.geometry.spacing[scan.geometry.upright_axes], [], []
    answer = method(scan, true)
    for _ in range(clicks):
        if prompt := next_click(true, mask > 0, spacing):
            began = time.perf_counter()
            try:
                answer(mask, prompt)
            except CausaugError as error:
                print(f"  {scan.path}: {error}")
            times.append(time.perf_counter() - began)
        scores.append(dice(true, mask > 0))
    return scores, times, mask


def targets(cases: Iterable[Case]) -> Iterator[tuple[Scan, str, Array]]:
    """Each structure of each case, upright."""
    for case in cases:
        scan = case.read()
        truth = case.read_mask(scan).drawn_only()
        for each in truth.structures:
            yield scan, each.name, scan.geometry.upright(truth.region(each.value))


def measure(title: str, method: Method, cases: Iterable[Case]) -> Array:
    """Print the mean Dice after 1 to 5 clicks, each structure's, and the mean time of a click."""
    scores, times = defaultdict(list), []
    for scan, name, true in targets(cases):
        own, took, _ = session(method, scan, true, 5)
        scores[name].append(own)
        times += took
    means = {name: np.mean(own, axis=0) for name, own in scores.items()}
    mean, each = np.mean([*means.values()], axis=0), ", ".join(f"{n} {m[0]:.0f} {m[-1]:.0f}" for n, m in means.items())
    count = sum(map(len, scores.values()))
    print(f"{title}, {count} masks: {mean.round(1)}, {np.mean(times):.2f} s a click ({each})", flush=True)
    return mean


def accuracy() -> None:
    """On subjects that the ready model did not train on."""
    method, by_anatomy = ours(), defaultdict(list)
    for title, cases in HELD_OUT.items():
        mean = measure(title, method, cases())
        if title not in ("heart, ultrasound", "lungs, X-ray"):
            by_anatomy[title.split(",")[0]].append(mean)
    mean = np.mean([np.mean(each, axis=0) for each in by_anatomy.values()], axis=0)
    report("Mean of abdomen, heart, spine and sarcoma, 1 click", mean[0], least=70)
    report("The same, 5 clicks", mean[-1], least=85)


def unseen() -> None:
    """The model `first`, on what was left out of it."""
    method = ours(FIRST)
    for title in UNSEEN:
        report(f"  {title}, 5 clicks", measure(title, method, HELD_OUT[title]())[-1], least=80)


def corrections() -> None:
    """The worst quarter of each cross-modality model's masks, of subjects that the click model did not train on."""
    tasks = {
        "abdomen-ct": "abdomen, MRI",
        "abdomen-mri": "abdomen, CT",
        "spine": "spine, MRI",
        "sarcoma": "sarcoma, CT",
    }
    method, shares = ours(), []
    for task, title in tasks.items():
        if not (path := WORK / f"full/{task}.causaug").exists():
            print(f"{title}: there is no {path}")
            continue
        model, masks = Model.load(path), []
        values = {name_key(each.name): each.value for each in model.card.structures}
        for case in HELD_OUT[title]():
            found = segment(case.read(), model)
            for scan, name, true in targets([case]):
                own = scan.geometry.upright(found.region(values.get(name_key(name), 1)))
                masks.append((dice(true, own), scan, true, own))
        worst = sorted(masks, key=lambda each: each[0])[: -(-len(masks) // 4)]
        before = np.mean([each[0] for each in worst])
        now = np.mean([session(method, scan, true, 3, own)[0][-1] for _, scan, true, own in worst])
        shares.append(100 * (now - before) / (100 - before))
        print(f"{title}, {len(worst)} masks: Dice {before:.1f} to {now:.1f}, {shares[-1]:.0f}% of the error")
    if len(shares) == len(tasks):
        report("Error gone after 3 clicks", np.mean(shares), "%", least=50)


def small() -> None:
    """Balls of 1 and 2 cm, 40 HU darker, put into the liver of a real CT with thin pixels."""
    case, method = HELD_OUT["abdomen, CT"]()[-1], ours()
    ((scan, _, liver),) = targets([case])
    spacing = scan.geometry.spacing[scan.geometry.upright_axes]
    places = np.argwhere(ndimage.distance_transform_edt(liver[:, ::4, ::4], spacing * (1, 4, 4)) > 15) * (1, 4, 4)
    for diameter in (10, 20):
        scores, boxed = [], []
        for centre in np.random.default_rng(0).choice(places, 10):
            offsets = np.ogrid[*(slice(-at, length - at) for at, length in zip(centre, liver.shape, strict=True))]
            ball = sum((each * step) ** 2 for each, step in zip(offsets, spacing, strict=True)) < diameter**2 / 4
            voxels = scan.voxels - 40 * scan.geometry.from_upright(ball).astype(scan.voxels.dtype)
            scores.append(session(method, replace(scan, voxels=voxels), ball, 3)[0])
            corners, found = (
                np.array([(span.start, span.stop - 1) for span in bounding_box(ball)]).T,
                np.zeros_like(ball, np.uint8),
            )
            corners[:, 0] = centre[0]
            method(replace(scan, voxels=voxels), ball)(found, Prompt("box", corners))
            boxed.append(dice(ball, found > 0))
        clicked = np.mean(scores, axis=0).round(1)
        print(f"{diameter} mm: Dice {clicked} after 1 to 3 clicks; {np.mean(boxed):.1f} from a box")


def tuning() -> None:
    """The model `first`, tuned for 10 minutes on 20 ultrasound frames of 5 subjects."""
    from napari_causaug.plan.settings import ClickSettings
    from napari_causaug.segmenter.clicks.tune import tune_clicks
    from napari_causaug.training.run import Run

    if not (path := WORK / "tuned.clicks").exists():
        with tempfile.TemporaryDirectory() as folder:
            tune_clicks(split("heart-us", "camus-0005"), ClickSettings(), path, Run(Path(folder)), FIRST)
    print(ClickModel.load(path).card.training["steps"], "steps")
    for title in ("heart, ultrasound", "abdomen, MRI"):
        for name, model in (("before", FIRST), ("after", path)):
            measure(f"{title}, {name}", ours(model), HELD_OUT[title]())


def promise() -> None:
    """From 3 chest CT scans without masks to X-rays. The model `first` has seen neither those scans nor any X-ray."""
    method, folder, clicks, seconds = ours(FIRST), WORK / "promise", 0, 0.0
    for case in after("lung-ct", "diffdrr-example"):
        scan = case.read()
        truth = case.read_mask(scan)
        labels = np.zeros_like(truth.labels)
        for each in truth.structures:
            scores, times, found = session(method, scan, scan.geometry.upright(truth.region(each.value)), 5)
            labels[scan.geometry.from_upright(found > 0) & (labels == 0)] = each.value
            clicks, seconds = clicks + len(times), seconds + sum(times)
            print(f"{case.name}, {each.name}: Dice {scores[-1]:.1f}")
        (folder / "images").mkdir(parents=True, exist_ok=True)
        (folder / "images" / case.scan.name).write_bytes(case.scan.read_bytes())
        write_mask(Mask(labels, scan.geometry, truth.structures), folder / "labels" / case.scan.name, overwrite=True)
    print(f"{clicks} clicks, answered in {seconds:.0f} s")
    model = train(folder, WORK / "promise.causaug", minutes=5, overwrite=True, **TASKS["lungs"].settings)
    print(f"{model.card.training['steps']} steps in {model.card.training['minutes']} minutes")
    report("Dice on 42 X-rays", scored(model, after("lung-xray")).mean["dice"])


if __name__ == "__main__":
    run_parts(accuracy, unseen, corrections, small, tuning, promise)

"""The speed of a study: measuring, reporting, and reviewing a large project in the real window.

CAUSAUG_DATA=... xvfb-run python benchmarks/study.py [measuring] [reporting] [reviewing]
"""

import os
import shutil
import time
from functools import partial
from pathlib import Path
from statistics import median

from common import CAUSAUG, WORK, data, process_cost, report, run_parts, seconds

from napari_causaug import Project, measure, read_mask, read_scan, segment, write_mask
from napari_causaug.data.dataset import read_dataset
from napari_causaug.hashing import new_id
from napari_causaug.imaging.writing import write_scan
from napari_causaug.project import manifest, records
from napari_causaug.study.glances import key_of, take_glance

HOME = WORK / "study"


def series_as_dataset() -> Path:
    """Six copies of the 78 x 512 x 512 CT, with its four organs."""
    if not (folder := HOME / "series").exists():
        mask = segment(scan := read_scan(data("abdomen-ct-dicom/series")))
        for number in range(6):
            write_scan(scan, folder / f"images/ct{number}.nii.gz")
            write_mask(mask, folder / f"labels/ct{number}.nii.gz")
    return folder


def measuring() -> None:
    """Beside reading the same files one after the other."""
    for title, folder in (("20 MRI volumes", data("abdomen-mri")), ("6 CT series", series_as_dataset())):
        cases = read_dataset(folder).cases
        reading = seconds(lambda cases=cases: [read_mask(case.mask, case.read()).path for case in cases], 3)
        measured = seconds(lambda folder=folder: measure(folder), 3)
        report(f"measure {title}, {measured:.2f} s: times the reading", measured / reading, most=1.5)


def reporting() -> None:
    """Ten copies of the 20 MRI volumes, with predicted masks, and scored against the true ones."""
    folder = HOME / "two-hundred"
    for case in () if folder.exists() else read_dataset(data("abdomen-mri")).cases:
        write_mask(segment(case.read(), "abdomen"), first := folder / f"predicted/{case.name}-0.nii.gz")
        for number in range(10):
            for part, path in (("truth/images", case.scan), ("truth/labels", case.mask), ("predicted", first)):
                (folder / part).mkdir(parents=True, exist_ok=True)
                if not (copy := folder / part / f"{case.name}-{number}.nii.gz").exists():
                    shutil.copyfile(path, copy)
    shutil.copyfile(data("abdomen-mri/dataset.json"), folder / "truth/dataset.json")
    output = folder / "report.html"
    took, peak = process_cost([*CAUSAUG, "report", folder / "truth", "--masks", folder / "predicted", "-o", output])
    report("report 200 cases", took, "s", most=120)
    report("its memory", peak, "MB", most=1024)
    report("its file", output.stat().st_size / 1e6, "MB", most=30)


def large_project() -> Project:
    """2,000 cases, as a job leaves them. They are links to the 20 MRI volumes with their predictions."""
    if Project.is_at(folder := HOME / "two-thousand"):
        return Project(folder)
    project = Project.create(folder)
    for case in read_dataset(data("abdomen-mri")).cases:
        project.add_scan(scan := case.read(), segment(scan, "abdomen"))
    glances, entries = {case.id: take_glance(case, project.cache) for case in project.cases}, []
    for number, each in enumerate(project.manifest.cases * 100):
        paths = {part: f"{part}s/{number}.nii.gz" for part in ("scan", "mask")}
        entries.append(new := each.changed(name=f"case {number}", id=new_id(), **paths))
        for part, path in paths.items():
            os.link(folder / getattr(each, part), folder / path)
        shutil.copyfile(each.record_in(folder), new.record_in(folder))
        glances[new.id] = glances[each.id]
    project.edit(lambda _: {"cases": entries})
    for case in project.cases:
        glance = glances[case.id].model_copy(update={"key": key_of(case)})
        (project.cache / f"glances/{case.id}.json").write_text(glance.model_dump_json())
    return project


def reviewing() -> None:
    """From a click until the window has been drawn."""
    import napari
    from qtpy.QtCore import Qt
    from qtpy.QtWidgets import QApplication

    from napari_causaug.widgets.workbench import arrange_panels

    os.environ["CAUSAUG_STATE"] = str(HOME / "state")
    shutil.rmtree(HOME / "state", ignore_errors=True)
    if not Project.is_at(HOME / "of-series"):
        Project.create(HOME / "of-series", series_as_dataset())
    large = large_project().folder
    manifest._parsed.cache_clear()
    records._read_record.cache_clear()
    cases = arrange_panels(viewer := napari.Viewer())["Cases"]
    state, review = cases.state, cases.review

    def timed(action, until=lambda: True) -> float:
        began = time.perf_counter()
        action()
        while cases.activity.busy or not until():
            QApplication.processEvents()
            time.sleep(0.002)
        QApplication.processEvents()
        return time.perf_counter() - began

    def after_a_look(action) -> float:
        times = []
        for _ in range(5):
            end = time.monotonic() + 1.5
            timed(lambda: None, lambda end=end: time.monotonic() > end)
            times.append(timed(action))
        return median(times)

    def is_listed() -> bool:
        return all(row.glance for row in state.case_list.rows)

    timed(lambda: cases.open_project(HOME / "of-series"), is_listed)
    report("the next case, of 78 x 512 x 512", after_a_look(review.next.click), "s", most=0.3)
    report("open 2,000 cases, with every row filled", timed(lambda: cases.open_project(large), is_listed), "s", most=2)
    for column in (0, 7, -1):
        sorting = partial(review.table.horizontalHeader().setSortIndicator, column, Qt.SortOrder.AscendingOrder)
        report(f"sort by column {column}", timed(sorting), "s", most=0.1)
    report("the next case, among those", after_a_look(review.next.click), "s", most=0.3)
    report("approve, and the next case", after_a_look(review.keys["A"]), "s")
    viewer.close()


if __name__ == "__main__":
    run_parts(measuring, reporting, reviewing)

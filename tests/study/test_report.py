import html
import json
import os
import re
import subprocess

import numpy as np
import pytest
from phantoms import PATIENT, body, save_dataset, save_nifti, save_series

from napari_causaug import read_scan, report
from napari_causaug.imaging.demo import SAMPLE_CT
from napari_causaug.study.statistics import Mean, limits_of_agreement, outliers

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(tmp_path):
    """Seven cases, of which the third has a liver that is far too small, against their true masks."""
    truth, study = (save_dataset(tmp_path / name, 7) for name in ("truth", "study"))
    for folder in (truth, study):
        (folder / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "liver": 1, HOSTILE: 2}}))
    labels = body(2)[1]
    labels[:6][labels[:6] == 1] = 0
    save_nifti(study / "labels/case2.nii.gz", labels)
    report(study, tmp_path / "r.html", truth=truth)
    return tmp_path / "r.html"


def test_statistics():
    assert outliers([10, 11, 12, 13, 16, 30]).tolist() == [False] * 5 + [True]
    assert not outliers([1, 1, 1, 99]).any()
    assert limits_of_agreement([1, 2, 3]) == pytest.approx((0.04, 2, 3.96))
    values = np.random.default_rng(0).normal(80, 10, 100)
    low, high = Mean.of(values, list(map(str, range(100)))).interval
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 10, rel=0.1)
    twice = Mean.of(np.tile(values, 2), list(map(str, range(100))) * 2)
    assert twice.interval == pytest.approx((low, high))
    assert Mean.of([1, 2], ["one", "one"]).interval is None


def test_it_marks_the_outlier_and_scores_against_the_truth(page):
    text = page.read_text("utf-8")
    assert set(re.findall(r'href="#case-(\d)" class="point outlier', text)) >= {"3"}
    assert re.search(r"<td>liver<td class=\"number\">7\s+<td class=\"number\">9\d\.\d \(\d+\.\d to 100\.0\)", text)
    assert "lower limit" in text
    assert text.count("data:image/webp") == 7 * 3
    assert HOSTILE not in text
    assert not re.search(r"https?:|case\d", text)


def test_chromium_shows_and_prints_it(page, program, tmp_path):
    quiet = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update"
    words = [program("chromium"), *quiet.split(), "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    words += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)

    def browse(action):
        return subprocess.run([*words, action, page.as_uri()], capture_output=True, text=True, check=True, timeout=120)

    shown = browse("--dump-dom").stdout
    assert shown.count("<img ") == 7 * 3
    assert shown.count("<circle ") == 4 * 7
    browse(f"--print-to-pdf={tmp_path / 'r.pdf'}")
    printed = (tmp_path / "r.pdf").read_bytes()
    assert 2 <= len(re.findall(rb"/Type /Page\b", printed)) <= 4
    assert printed.count(b"/Subtype /Image") >= 7


def test_no_name_is_in_it_unless_asked_for_and_its_methods_are_the_cards(tmp_path, causaug):
    scan, archive = read_scan(SAMPLE_CT), tmp_path / "archive"
    voxels = scan.geometry.upright(scan.voxels)[-12:].clip(-1024)
    save_series(archive / "Quixote_Dulcinea", voxels, PixelSpacing=[3, 3])
    save_nifti(archive / "Panza_Sancho.nii.gz", body()[0])
    causaug("segment", archive, "-o", tmp_path / "masks", "--model", "abdomen")
    (archive / "Panza_Sancho.nii.gz").write_bytes((archive / "Panza_Sancho.nii.gz").read_bytes()[:900])
    words = ("report", archive, "--masks", tmp_path / "masks", "-o", tmp_path / "r.html")
    assert "Left out Panza_Sancho" in causaug(*words)
    text = (tmp_path / "r.html").read_text("utf-8")
    assert not re.search("|".join(["Quixote", "Panza", PATIENT["PatientID"], tmp_path.name]), text)
    assert "Case 1. A file is cut short" in text
    assert 'predicted by the model "abdomen"' in html.unescape(text)
    assert "16 T2-SPIR MRI volumes" in text
    causaug(*words, "--names")
    assert "Case 2: Quixote_Dulcinea" in (tmp_path / "r.html").read_text("utf-8")

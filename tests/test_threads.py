import threading
import time

import pytest

from napari_causaug import read_mask
from napari_causaug.errors import Cancelled, CausaugError
from napari_causaug.threads import overlapped


@pytest.fixture(autouse=True)
def _two_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


def test_two_work_at_once_and_results_keep_their_order():
    both, started = threading.Barrier(2, timeout=20), []

    def work(number, progress):
        started.append(number)
        if number < 2:
            both.wait()
        if number == 3:
            raise CausaugError("broken")
        time.sleep(0.05 * (number % 2 == 0))
        return number

    found = []
    for each in overlapped(work, range(6)):
        assert len(started) <= len(found) + 3
        found.append(str(each.exception() or each.result()))
    assert found == ["0", "1", "2", "broken", "4", "5"]


def test_cancelling_ends_the_work_in_hand_and_starts_no_more():
    ended, callers = [], set()

    def work(number, progress):
        try:
            while True:
                progress(0.5, "Working")
                time.sleep(0.01)
        finally:
            ended.append(number)

    def cancel(share, activity):
        callers.add(threading.current_thread())
        if share:
            assert (share, activity) == (0.05, "Working")
            raise Cancelled

    with pytest.raises(Cancelled):
        list(overlapped(work, range(10), cancel))
    assert sorted(ended) == [0, 1]
    assert callers == {threading.current_thread()}


def test_a_batch_gives_each_scan_the_mask_that_it_gets_alone(data, tmp_path, causaug):
    scans = sorted((data / "abdomen-mri/images").iterdir())[:4]
    causaug("segment", *scans, "-o", tmp_path / "masks")
    for scan in scans:
        causaug("segment", scan, "-o", tmp_path / "alone.nii.gz")
        alone, together = (read_mask(tmp_path / name).labels for name in ("alone.nii.gz", f"masks/{scan.name}"))
        assert alone.shape == together.shape
        assert (alone == together).all()

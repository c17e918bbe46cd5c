"""What 110 structures cost beside 4.

    CAUSAUG_DATA=... python benchmarks/scale.py

It needs the models of `accuracy.py --name full abdomen-ct body`, whose training scans are partly the same.
"""

import shutil

from common import CAUSAUG, WORK, announce, data, process_cost, report

if __name__ == "__main__":
    announce()
    shutil.rmtree(WORK / "scale", ignore_errors=True)
    words = [*CAUSAUG, "train", data("body-ct"), "-o", WORK / "scale/model.causaug", "--steps", 100, "--device", "cpu"]
    report("Training on 110 structures, peak memory", process_cost(words)[1] / 1024, "GB", most=3)
    for scan in ("abdomen-ct-dicom/series", "body-ct/images/totalseg-example.nii.gz"):
        words = [*CAUSAUG, "segment", data(scan), "-o", WORK / "scale/mask.nii.gz", "--model"]
        few, many = (process_cost([*words, WORK / f"full/{task}.causaug"], 5)[0] for task in ("abdomen-ct", "body"))
        report(f"{scan}: {few:.2f} s with 4 structures, and {many:.2f} s with 110", many / few, "times", most=3)

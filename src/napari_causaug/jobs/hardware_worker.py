"""The other end of `hardware.probe`."""

import json
import sys
from dataclasses import asdict

import torch

from napari_causaug.errors import CausaugError
from napari_causaug.jobs.hardware import Hardware, nvidia_cards
from napari_causaug.plan.settings import Device
from napari_causaug.training.devices import fault_of, find_device


def look(wanted: Device) -> Hardware:
    """By computing on each device."""
    if (kind := find_device(wanted)) == "cuda":
        return Hardware(kind, [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())])
    if wanted != "auto" or not (cards := nvidia_cards()):
        return Hardware(kind)
    cause = "this torch has no CUDA"
    if torch.version.cuda:
        cause = f"it fails ({fault_of('cuda')})" if torch.cuda.is_available() else "torch cannot reach it"
    remedy = "update NVIDIA's driver, and " * bool(torch.version.cuda) + "run the install command again"
    return Hardware(kind, advice=f"The {cards[0]} is not used, since {cause}; {remedy}.")


if __name__ == "__main__":
    try:
        print(json.dumps(asdict(look(sys.argv[1]))))  # type: ignore[arg-type]
    except CausaugError as error:
        sys.exit(str(error))

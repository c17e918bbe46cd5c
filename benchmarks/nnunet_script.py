"""The peer: nnU-Net's own 2D trainer on the CPU, saved at given times, since one of its epochs outlasts the race.

    NNUNET/bin/python benchmarks/nnunet_script.py START MINUTES...

START is the time at which its preprocessing began, in seconds since 1970.
"""

import os
import sys
import time

import torch
from nnunetv2.run.run_training import get_trainer_from_args

if __name__ == "__main__":
    torch.set_num_threads(os.cpu_count())
    trainer = get_trainer_from_args("1", "2d", "all", device=torch.device("cpu"))
    trainer.on_train_start()
    trainer.on_epoch_start()
    trainer.on_train_epoch_start()
    steps = 0
    for minutes in sys.argv[2:]:
        while time.time() < float(sys.argv[1]) + 60 * float(minutes):
            trainer.train_step(next(trainer.dataloader_train))
            steps += 1
        trainer.save_checkpoint(f"{trainer.output_folder}/{minutes}.pth")
        print(f"nnU-Net: {steps} steps in {minutes} minutes", flush=True)
    trainer.on_train_end()

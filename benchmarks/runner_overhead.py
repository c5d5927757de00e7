"""What training through MMEngine's Runner costs, over a bare torch loop on the same network and images.

The Runner's time includes building, logging, validation and checkpoints. The bare loop only trains.
"""

import argparse
import contextlib
import io
import statistics
import tempfile
import time
from collections.abc import Callable

import torch

from mpu_action.engine.config import RunConfig, load_config  # isort: skip
from mmaction.registry import DATASETS, MODELS, OPTIMIZERS

from mpu_action.engine.data import open_data
from mpu_action.engine.train import train
from mpu_action.speed import use_channels_last


def through_runner(config: RunConfig) -> None:
    with tempfile.TemporaryDirectory() as config.work_dir:
        train(config)


def bare_loop(config: RunConfig) -> None:
    dataset = DATASETS.build(open_data(config).training_set())
    images, labels = dataset.images, torch.tensor(dataset.labels)
    model = MODELS.build(config.model)
    use_channels_last(model)
    optimiser = OPTIMIZERS.build({**config.optim_wrapper.optimizer, "params": model.parameters()})
    size, epochs = config.train_dataloader.batch_size, config.train_cfg.max_epochs
    steps = len(labels) // size
    schedule = torch.optim.lr_scheduler.PolynomialLR(optimiser, steps * epochs)
    for _ in range(epochs):
        for rows in torch.randperm(len(labels)).split(size)[:steps]:
            batch = model.data_preprocessor({"inputs": images[rows], "labels": labels[rows]}, True)
            optimiser.zero_grad()
            model(**batch, mode="loss")["loss_uce"].backward()
            optimiser.step()
            schedule.step()


def seconds(job: Callable[[RunConfig], None], options: dict[str, object]) -> float:
    config = load_config("cifar10_mini_uce", options)
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        start = time.perf_counter()
        job(config)
        return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of images")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    options = {"data.root": args.data, "train_cfg.max_epochs": args.epochs}
    jobs = [through_runner, bare_loop]
    for job in jobs:  # reads the images and warms the kernels up
        seconds(job, {**options, "data.max_train": 300})
    ratios = []
    for _ in range(args.repeats):
        times = {job: seconds(job, options) for job in jobs}
        jobs.reverse()
        ratios.append(times[through_runner] / times[bare_loop])
        print(f"Runner {times[through_runner]:.1f} s, bare loop {times[bare_loop]:.1f} s: {ratios[-1]:.3f}")
    print(f"Median ratio {statistics.median(ratios):.3f} on {torch.get_num_threads()} threads")


if __name__ == "__main__":
    main()

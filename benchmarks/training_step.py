"""One training step against stock MMAction2, with the same model, weights, batch and optimiser.

A step is preprocessing, forward, backward, clipping and the update, without decoding. Each side has a
process of its own, since ours changes the allocator, and they take turns. A GPU is used if there is one.
"""

import argparse
import logging
import multiprocessing
import statistics
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import torch

from mpu_action.engine.config import RunConfig, load_config, parse_options  # isort: skip
from mmaction.registry import DATASETS, MODELS
from mmaction.utils import register_all_modules
from mmengine.dataset import pseudo_collate
from mmengine.device import get_device
from mmengine.optim import build_optim_wrapper
from mmengine.runner import set_random_seed
from torch.profiler import ProfilerActivity

from mpu_action.allocator import reuse_freed_memory
from mpu_action.engine.data import loader_for, open_data
from mpu_action.engine.precision import set_training_precision
from mpu_action.engine.runner import tune_model
from mpu_action.engine.weights import load_for_fine_tuning

# An operator counts for the first part that has a word of its name.
PARTS = {
    "convolution": ("convolution",),
    "batch norm": ("batch_norm",),
    "copies and the shift": ("copy", "cat", "Shift", "fill", "zero"),
    "optimiser and clipping": ("adam", "sgd", "vector_norm", "foreach"),
}


class Trainer:
    current: "Trainer"  # of this process

    def __init__(self, config: RunConfig, ours: bool) -> None:
        logging.disable(logging.WARNING)
        register_all_modules()
        set_random_seed(0)
        loader = loader_for(config.train_dataloader, open_data(config).training_set())
        clips = DATASETS.build(loader["dataset"])
        rows = np.linspace(0, len(clips) - 1, loader["batch_size"], dtype=int)
        self.batch = pseudo_collate([clips[row] for row in rows])
        self.model = MODELS.build(config.model)
        self.model.init_weights()
        if config.get("load_from"):
            load_for_fine_tuning(self.model, config.load_from, None)
        self.model.to(get_device()).train()
        if ours:
            reuse_freed_memory()
            tune_model(self.model, config)
        self.optimiser = build_optim_wrapper(self.model, config.optim_wrapper)

    def loss_and_gradient(self, dtype: torch.dtype = torch.float32) -> tuple[float, np.ndarray]:
        for module in self.model.modules():
            if isinstance(module, torch.nn.Dropout):  # on a GPU its draws depend on the dtype
                module.eval()
        self.model.to(dtype)
        losses = self.model(**self.model.data_preprocessor(self.batch, True), mode="loss")
        loss = self.model.parse_losses(losses)[0]
        gradients = torch.autograd.grad(
            loss, [each for each in self.model.parameters() if each.requires_grad]
        )
        self.model.float().train()
        return loss.item(), torch.cat([each.flatten() for each in gradients]).cpu().numpy()

    def step_s(self) -> float:
        start = time.perf_counter()
        self.model.train_step(self.batch, self.optimiser)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter() - start

    def split_ms(self, steps: int = 3) -> Counter[str]:
        activities = [ProfilerActivity.CPU] + [ProfilerActivity.CUDA] * torch.cuda.is_available()
        with torch.profiler.profile(activities=activities) as profile:
            for _ in range(steps):
                self.step_s()
        split: Counter[str] = Counter()
        for event in profile.key_averages():
            if event.device_type != torch.autograd.DeviceType.CPU:  # a kernel counts under its operator
                continue
            parts = (part for part, words in PARTS.items() if any(word in event.key for word in words))
            time_us = event.self_device_time_total if torch.cuda.is_available() else event.self_cpu_time_total
            split[next(parts, "the rest")] += time_us / 1000 / steps
        return split


def start(name: str, options: dict[str, Any], amp: bool, ours: bool) -> None:
    config = load_config(name, options)
    set_training_precision(config, amp)
    Trainer.current = Trainer(config, ours)


def call(method: str, *arguments: Any) -> Any:
    return getattr(Trainer.current, method)(*arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a prepared folder")
    parser.add_argument("--config", default="tsm_mini_uce")
    parser.add_argument("--steps", type=int, default=15)
    parser.add_argument("--amp", action="store_true", help="mixed precision, on both sides")
    parser.add_argument("--cfg-options", nargs="+", default=[], help="load_from= gives random weights")
    args = parser.parse_args()
    options = {"data.root": args.data, **parse_options(args.cfg_options)}
    spawn, setting = multiprocessing.get_context("spawn"), (args.config, options, args.amp)
    with (
        ProcessPoolExecutor(1, spawn, start, (*setting, False)) as stock,
        ProcessPoolExecutor(1, spawn, start, (*setting, True)) as ours,
    ):
        sides = {"stock": stock, "ours": ours}
        first = {name: side.submit(call, "loss_and_gradient") for name, side in sides.items()}
        exact_loss, exact = stock.submit(call, "loss_and_gradient", torch.float64).result()
        for name, result in first.items():
            loss, gradient = result.result()
            error = np.linalg.norm(gradient - exact) / np.linalg.norm(exact)
            off = f"the loss is off by {abs(loss / exact_loss - 1):.1e} and the gradient by {error:.1e}"
            print(f"{name} in float32: against stock in float64, {off}")
        rounds = [
            [side.submit(call, "step_s").result() for side in sides.values()] for _ in range(args.steps + 2)
        ][2:]
        splits = [side.submit(call, "split_ms").result() for side in sides.values()]

    print(f"\n{'Milliseconds a step':28}{'stock':>8}{'ours':>8}")
    for part in (*PARTS, "the rest"):
        print(f"{part:28}" + "".join(f"{split[part]:8.1f}" for split in splits))
    print(
        f"{'median, without profiling':28}" + "".join(f"{1000 * each:8.1f}" for each in np.median(rounds, 0))
    )
    low, middle, high = statistics.quantiles([theirs / mine for theirs, mine in rounds])
    device = (
        torch.cuda.get_device_name() if torch.cuda.is_available() else f"{torch.get_num_threads()} threads"
    )
    print(f"\n{middle:.2f}× as fast (quartiles {low:.2f} and {high:.2f}) on {device}")


if __name__ == "__main__":
    main()

"""Hooks that make training repeatable, safe to kill and easy to follow."""

import io
import math
from collections import deque
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from mmengine.dataset import worker_init_fn
from mmengine.hooks import Hook
from mmengine.runner import Runner, set_random_seed

from mpu_action.engine.checkpoints import BEST_NAME, checkpoint_to_test, epoch_checkpoints, read_checkpoint
from mpu_action.engine.weights import load_for_testing
from mpu_action.errors import InputError
from mpu_action.files import atomic_path, write_bytes, write_text
from mpu_action.progress import progress_bar


class EpochSeedHook(Hook):
    """Derives all randomness from the seed and the epoch, so that a resumed run draws what it would have."""

    priority = "HIGHEST"

    def before_train_epoch(self, runner: Runner) -> None:
        seed = int(np.random.SeedSequence([runner.seed, runner.epoch, runner.rank]).generate_state(1)[0] >> 1)
        set_random_seed(seed)
        loader = runner.train_dataloader
        loader.worker_init_fn = partial(worker_init_fn, num_workers=0, rank=0, seed=seed + 1)
        loader._iterator = None  # persistent workers would keep the state that earlier epochs left them in


@dataclass(eq=False)
class SafeCheckpointHook(Hook):
    """Replaces `CheckpointHook`, which writes in place and deletes the old file before the new one exists.

    Takes that hook's main settings. With `save_best`, the best epoch on the validation set is `best.pth`.
    """

    priority = "VERY_LOW"

    interval: int = 1
    max_keep_ckpts: int = -1
    save_best: str | None = None
    rule: str | None = None
    save_optimizer: bool = True

    def before_train(self, runner: Runner) -> None:
        self._saved_epoch = runner.epoch

    # An epoch is saved only after its validation, or a kill between the two would lose a best epoch.
    def before_train_epoch(self, runner: Runner) -> None:
        if self.interval > 0 and runner.epoch % self.interval == 0:
            self._save_epoch(runner)

    def after_train(self, runner: Runner) -> None:
        self._save_epoch(runner)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        if not (self.save_best and metrics):
            return
        key = next(iter(metrics)) if self.save_best == "auto" else self.save_best
        if key not in metrics:
            raise InputError(f"save_best is {key!r}, but validation gives {', '.join(metrics)}")
        lower_is_better = self.rule == "less" or (self.rule is None and ("loss" in key or "fpr" in key))
        merit = -float(metrics[key]) if lower_is_better else float(metrics[key])
        if merit > runner.message_hub.get_info("best_merit", -math.inf):
            runner.message_hub.update_info("best_merit", merit)
            self._save(runner, BEST_NAME, resumable=False)

    def _save_epoch(self, runner: Runner) -> None:
        if runner.epoch == self._saved_epoch or runner.rank != 0:
            return
        self._saved_epoch = runner.epoch
        path = self._save(runner, f"epoch_{runner.epoch}.pth", resumable=self.save_optimizer)
        write_text(path.with_name("last_checkpoint"), str(path))  # for MMAction2's own tools
        if self.max_keep_ckpts > 0:
            for old in epoch_checkpoints(path.parent)[: -self.max_keep_ckpts]:
                old.unlink()

    def _save(self, runner: Runner, name: str, resumable: bool) -> Path:
        path = Path(runner.work_dir) / name
        if not all(weight.isfinite().all() for weight in runner.model.parameters()):
            raise InputError(f"training diverged in epoch {runner.epoch}: lower the learning rate")
        if runner.rank == 0:
            with atomic_path(path) as scratch:
                runner.save_checkpoint(
                    runner.work_dir,
                    scratch.name,
                    save_optimizer=resumable,
                    save_param_scheduler=resumable and runner.param_schedulers is not None,
                    meta={"epoch": runner.epoch, "iter": runner.iter},
                )
        return path


class FinalFitHook(Hook):
    """Lets a model with a `final_fit(dataset)`, such as NatPN's, complete the checkpoint that is tested.

    That method returns the weights that it changed. The checkpoint is marked, so that it is done once.
    """

    priority = "LOWEST"  # after the last epoch is saved

    def after_train(self, runner: Any) -> None:
        model = runner.bare_model
        if runner.rank != 0 or not getattr(model, "has_final_fit", False):
            return
        path = checkpoint_to_test(Path(runner.work_dir))
        checkpoint = read_checkpoint(path)
        if checkpoint.record.get("final_fit"):
            return
        load_for_testing(model, checkpoint)
        set_random_seed(runner.seed)
        checkpoint.contents["state_dict"].update(model.final_fit(runner.train_dataloader.dataset))
        checkpoint.record["final_fit"] = True
        saved = io.BytesIO()  # torch would report a full disk as a RuntimeError
        torch.save(checkpoint.contents, saved)
        write_bytes(path, saved.getvalue())


class ProgressHook(Hook):
    """Shows one progress bar for the whole run, and stops a run whose loss is no longer finite."""

    priority = "LOW"

    def before_train(self, runner: Runner) -> None:
        self._losses: deque[float] = deque(maxlen=20)
        self._bar = progress_bar("train", runner.max_iters, "step", done=runner.iter, quiet=runner.rank != 0)

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self._losses.append(runner.message_hub.get_scalar("train/loss").current())
        # Mixed precision skips a step now and then by design, so one bad loss is no cause.
        if len(self._losses) == self._losses.maxlen and not any(map(math.isfinite, self._losses)):
            raise InputError(
                f"the loss is {self._losses[-1]} in epoch {runner.epoch + 1}: lower the learning rate"
            )
        status = f"epoch {runner.epoch + 1}/{runner.max_epochs}, loss {fmean(self._losses):.3f}"
        self._bar.set_postfix_str(status, refresh=False)
        self._bar.update()

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        if runner.rank == 0 and metrics:
            figures = ", ".join(f"{name} {float(value):.4f}" for name, value in metrics.items())
            self._bar.write(f"Validation after epoch {runner.epoch}: {figures}")

    def after_train(self, runner: Runner) -> None:
        self._bar.close()

"""Resuming a run: finding its checkpoint, and applying or refusing the settings that have changed."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mpu_action.engine.checkpoints import Checkpoint, epoch_checkpoints, epoch_of, read_checkpoint
from mpu_action.engine.config import RunConfig
from mpu_action.errors import InputError

# A setting's dotted key -> its value in the checkpoint's run, and now.
Changes = dict[str, tuple[Any, Any]]

# What decides the weights, and which of them are kept as the best.
_COMPARED = (
    *("model.", "optim_wrapper.", "param_scheduler.", "auto_scale_lr.", "train_cfg.max_epochs"),
    *("train_dataloader.batch_size", "train_dataloader.dataset.pipeline.", "frozen_cache.views"),
    *("default_hooks.checkpoint.save_best", "default_hooks.checkpoint.rule", "val_cfg.unknown"),
)
# The learning rates follow from these, and MMEngine would put the checkpoint's rates in their place.
_RATES = ("optim_wrapper.", "param_scheduler.", "auto_scale_lr.", "train_cfg.max_epochs")
# The optimiser's state or the starting weights have settled these.
_SETTLED = ("optim_wrapper.optimizer.type", "optim_wrapper.constructor", "optim_wrapper.loss_scale")
_INITIALISERS = {"pretrained", "init_cfg", "init_std"}
_REMEDY = "resume with the settings that it had, or start a new run from its weights with --load-from"


def checkpoint_to_resume(work_dir: Path, resume: bool | str | Path) -> Checkpoint | None:
    """The checkpoint that `resume` names, or for True the folder's last. No earlier work is overwritten."""
    existing = epoch_checkpoints(work_dir)
    if not resume:
        if earlier := next(work_dir.glob("[!.]*.pth"), None):
            raise InputError(
                f"{work_dir} already holds a run ({earlier.name}): pass --resume to go on with it, "
                "or choose another --work-dir"
            )
        return None
    if resume is True and not existing:
        return None
    checkpoint = read_checkpoint(existing[-1] if resume is True else resume)
    if not ({"optimizer", "message_hub"} <= checkpoint.contents.keys() and "epoch" in checkpoint.meta):
        raise InputError(
            f"{checkpoint.source} has no training state to resume; to fine-tune it use --load-from"
        )
    if existing and epoch_of(existing[-1]) > checkpoint.meta["epoch"]:
        raise InputError(
            f"resuming {checkpoint.source} would overwrite {existing[-1]}: choose another --work-dir"
        )
    return checkpoint


def changed_settings(config: RunConfig, checkpoint: Checkpoint) -> Changes:
    """How the config differs from the checkpoint's run. A change that cannot take effect is refused."""
    if not checkpoint.record:
        return {}
    before, now = (dict(_leaves(each)) for each in (checkpoint.record["config"], config.as_json_values()))
    changes = {
        key: (before.get(key), now.get(key))
        for key in before | now
        if key.startswith(_COMPARED) and before.get(key) != now.get(key)
    }
    # The best epoch so far was judged by the earlier figure.
    best = before.get("default_hooks.checkpoint.save_best") or ""
    settled = _SETTLED + ("default_hooks.",) * bool(best) + ("val_cfg.",) * best.startswith("open_set/")
    for key, change in changes.items():
        if key.startswith(settled) or _INITIALISERS & set(key.split(".")):
            raise InputError(f"{checkpoint.source} cannot go on with {described({key: change})}: {_REMEDY}")
    return changes


def described(changes: Changes) -> str:
    return ", ".join(f"{key}={now!r} (it was {before!r})" for key, (before, now) in changes.items())


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and any(isinstance(each, dict) for each in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, f"{key}{name}.")
    else:
        yield key.removesuffix("."), value


def apply_schedule(runner: Any, checkpoint: Checkpoint, changes: Changes) -> None:
    """Put into the checkpoint the rates that the runner's own settings would have reached by its epoch.

    The optimiser's moments stay. An unchanged run of ours is left as it is.
    """
    contents, epochs, steps = checkpoint.contents, checkpoint.meta["epoch"], len(runner.train_dataloader)
    new_rates = {key: change for key, change in changes.items() if key.startswith(_RATES)}
    if checkpoint.record and not new_rates and checkpoint.meta["iter"] == epochs * steps:
        return
    schedulers = runner.param_schedulers or []
    if not isinstance(schedulers, list) or any(getattr(each, "need_val_args", False) for each in schedulers):
        if new_rates:
            raise InputError(
                f"{checkpoint.source} cannot go on with {described(new_rates)}, "
                f"since its schedule cannot be worked out again: {_REMEDY}"
            )
        return
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that the optimiser has made no step
        for _ in range(epochs):
            for ends_epoch in [False] * steps + [True]:
                for scheduler in schedulers:
                    if scheduler.by_epoch == ends_epoch:
                        scheduler.step()
    fresh, stored = runner.optim_wrapper.state_dict(), contents["optimizer"]
    groups = [[group["params"] for group in each.get("param_groups", ())] for each in (fresh, stored)]
    if groups[0] != groups[1]:
        raise InputError(f"{checkpoint.source} has its weights in other optimiser groups: {_REMEDY}")
    stored.update({key: fresh[key] for key in ("param_groups", "base_param_settings") if key in fresh})
    contents.pop("param_schedulers", None)
    contents["meta"]["iter"] = epochs * steps


def record_after_resuming(record: dict[str, Any], checkpoint: Checkpoint, changes: Changes) -> dict[str, Any]:
    """A run's record, with the weights that it really started from and each change on the way."""
    earlier = checkpoint.record
    config = {**record["config"], "load_from": earlier.get("config", {}).get("load_from")}
    made = [
        {"after_epoch": checkpoint.meta["epoch"], "key": key, "from": before, "to": now}
        for key, (before, now) in changes.items()
    ]
    history = [*earlier.get("changes", ()), *made]
    return {**record, "config": config} | ({"changes": history} if history else {})

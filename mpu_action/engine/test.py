"""Testing, from a config and a checkpoint to a score file and its results."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

from mpu_action.engine.checkpoints import Checkpoint, checkpoint_to_test, read_checkpoint
from mpu_action.engine.config import RunConfig, digest_of
from mpu_action.engine.data import loader_for, open_data
from mpu_action.engine.frame_settings import take_frame_settings
from mpu_action.engine.inference import score_set
from mpu_action.engine.open_set import OpenSetSettings, open_set_settings
from mpu_action.engine.runner import QuietRunner, build_runner, config_errors, plain_worker_errors
from mpu_action.engine.weights import load_for_testing
from mpu_action.errors import InputError
from mpu_action.evaluation.score_file import save_scores
from mpu_action.files import set_aside
from mpu_action.report.results import RESULT_NAMES, write_results
from mpu_action.scoring.scores import Scores

SCORES_NAME = "scores.npz"
_NOT_FOR_TESTING = (
    *("train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler", "load_from"),
    *("val_dataloader", "val_cfg", "val_evaluator", "test_dataloader", "test_cfg", "test_evaluator"),
)


def score_checkpoint(
    config: RunConfig, checkpoint_path: str | Path | None = None, amp: bool = False
) -> Scores | None:
    """Run the model over every set of the config's data. None on all ranks but the first."""
    config = copy.deepcopy(config)
    with config_errors(config):
        source = open_data(config)
        sets = source.sets_to_score()
        loader = {**config.test_dataloader, "sampler": {"type": "DefaultSampler", "shuffle": False}}
    settings = open_set_settings(config)
    if not any(each.samples.role == settings.threshold_from for each in sets):
        raise InputError(
            f"{config.data.root} has no {settings.threshold_from} set to take the threshold from: "
            "prepare it with --hold-out"
        )
    loader.update(drop_last=False, persistent_workers=False)
    checkpoint = read_checkpoint(
        checkpoint_path or checkpoint_to_test(Path(config.work_dir)), source.class_names
    )
    take_frame_settings(config, lambda: checkpoint)
    if not checkpoint.fits_classes(source.class_names):
        raise InputError(f"{checkpoint.source} was trained on other classes than those of {config.data.root}")
    notes = _run_notes(config, settings, checkpoint)
    config.update(dict.fromkeys(_NOT_FOR_TESTING), resume=False)
    config.randomness = {"seed": (config.get("randomness") or {}).get("seed") or 0}

    runner: QuietRunner = build_runner(config)
    head: Any = runner.bare_model.cls_head
    if not hasattr(head, "last_layer"):
        raise InputError(
            f"{config.filename}: {type(head).__name__} keeps no open-set outputs. "
            "SoftmaxTSMHead and SoftmaxI3DHead load the same checkpoints"
        )
    load_for_testing(runner.bare_model, checkpoint)
    runner.say(f"Loaded the whole model from {checkpoint.source}.")
    scored = []
    with plain_worker_errors():
        for each in sets:
            with config_errors(config):
                built = runner.build_dataloader(loader_for(loader, each.dataset), seed=runner.seed)
            scored.append(score_set(runner, built, each.samples, amp))
    if runner.rank != 0:
        return None
    scores = Scores(
        class_names=source.class_names,
        sets=tuple(each for each in scored if each is not None),
        scorer=head.scorer,
        methods={},
        evidence=head.evidence,
        last_layer={name: values.float().cpu().numpy() for name, values in head.last_layer().items()},
        threshold_from=settings.threshold_from,
        keep=settings.keep,
        protocol=source.protocol,
        run=notes,
    )
    return replace(scores, methods=settings.rows_for(scores))


def save_results(scores: Scores, out_dir: Path) -> str:
    """Write the score file and what is computed from it. Returns the figures as text."""
    set_aside(out_dir, [SCORES_NAME, *RESULT_NAMES])
    save_scores(out_dir / SCORES_NAME, scores)
    return write_results(scores, out_dir)


def _run_notes(config: RunConfig, settings: OpenSetSettings, checkpoint: Checkpoint) -> dict[str, Any]:
    return {
        "config": config.name,
        "method": settings.method,
        "checkpoint": checkpoint.source,
        "recipe": _recipe_of(checkpoint.record.get("config") or config.as_json_values()),
        **{
            key: checkpoint.meta[key]
            for key in ("seed", "epoch")
            if isinstance(checkpoint.meta.get(key), int)
        },
        **settings.run,
    }


def _recipe_of(trained_with: dict[str, Any]) -> str:
    """The same for runs that differ only in their seed and folders, so that only those are averaged."""
    keys = ("model", "load_from", "optim_wrapper", "param_scheduler", "train_cfg")
    loader = trained_with.get("train_dataloader") or {}
    batches = [loader.get("batch_size"), (loader.get("dataset") or {}).get("pipeline")]
    return digest_of([batches, *(trained_with.get(key) for key in keys)])

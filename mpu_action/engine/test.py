"""Testing, from a config and a checkpoint to a score file and its results."""

import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mpu_action.datasets.source import SetToScore
from mpu_action.engine.checkpoints import Checkpoint, checkpoint_to_test, read_checkpoint
from mpu_action.engine.config import RunConfig
from mpu_action.engine.data import loader_for, open_data
from mpu_action.engine.inference import score_set
from mpu_action.engine.runner import QuietRunner, build_runner, config_errors, plain_worker_errors
from mpu_action.engine.weights import load_for_testing
from mpu_action.errors import InputError
from mpu_action.evaluation.score_file import save_scores
from mpu_action.files import set_aside
from mpu_action.models.open_set_head import checked_scorer
from mpu_action.report.results import RESULT_NAMES, write_results
from mpu_action.scoring.scores import Scores

SCORES_NAME = "scores.npz"
_MEASURE_NAMES = {"voe": "VoE", "mi": "MI", "de": "DE", "mpu": "MPU"}
_NOT_FOR_TESTING = (
    *("train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler", "load_from"),
    *("val_dataloader", "val_cfg", "val_evaluator", "test_dataloader", "test_cfg", "test_evaluator"),
)


@dataclass(frozen=True)
class _OpenSetSettings:
    """A config's `open_set` entry."""

    threshold_from: Any = "train"
    keep: float = 0.95
    method: str | None = None  # names the model in tables; by default the config's name does
    rows: dict[str, str] | None = None  # label -> scorer; by default the four measures, or the head's scorer
    run: dict[str, Any] = field(default_factory=dict)  # more notes for the score file

    def check(self, config: RunConfig, sets: list[SetToScore]) -> None:
        if self.threshold_from not in ("train", "calibration"):
            raise ValueError(
                f"open_set.threshold_from is {self.threshold_from!r}, not 'train' or 'calibration'"
            )
        if not 0 < self.keep < 1:
            raise ValueError(f"open_set.keep is {self.keep}; it must lie between 0 and 1")
        if not any(each.samples.role == self.threshold_from for each in sets):
            raise InputError(
                f"{config.data.root} has no {self.threshold_from} set to take the threshold from: "
                "prepare it with --hold-out"
            )
        for scorer in (self.rows or {}).values():
            checked_scorer(scorer)


def score_checkpoint(
    config: RunConfig, checkpoint_path: str | Path | None = None, amp: bool = False
) -> Scores | None:
    """Run the model over every set of the config's data. None on all ranks but the first."""
    config = copy.deepcopy(config)
    with config_errors(config):
        source = open_data(config)
        sets = source.sets_to_score()
        settings = _OpenSetSettings(**(config.get("open_set") or {}))
        settings.check(config, sets)
        loader = {**config.test_dataloader, "sampler": {"type": "DefaultSampler", "shuffle": False}}
    loader.update(drop_last=False, persistent_workers=False)
    checkpoint = read_checkpoint(checkpoint_path or checkpoint_to_test(Path(config.work_dir)))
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
    return replace(scores, methods=dict(settings.rows or _default_rows(scores)))


def save_results(scores: Scores, out_dir: Path) -> str:
    """Write the score file and what is computed from it. Returns the figures as text."""
    set_aside(out_dir, [SCORES_NAME, *RESULT_NAMES])
    save_scores(out_dir / SCORES_NAME, scores)
    return write_results(scores, out_dir)


def _default_rows(scores: Scores) -> dict[str, str]:
    method = scores.run["method"]
    is_dirichlet = scores.evidence is not None or "log_alpha" in scores.sets[0].outputs
    names = {**_MEASURE_NAMES} if is_dirichlet else {}
    names.setdefault(scores.scorer, scores.scorer)
    return {f"{method} + {name}": scorer for scorer, name in names.items()}


def _run_notes(config: RunConfig, settings: _OpenSetSettings, checkpoint: Checkpoint) -> dict[str, Any]:
    return {
        "config": config.name,
        "method": settings.method or config.name,
        "checkpoint": checkpoint.source,
        **{
            key: checkpoint.meta[key]
            for key in ("seed", "epoch")
            if isinstance(checkpoint.meta.get(key), int)
        },
        **settings.run,
    }

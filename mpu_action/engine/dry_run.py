"""One sample through the whole test, so that a wrong setting fails now and not after hours of work."""

from typing import Any

import numpy as np
import torch

from mpu_action.datasets.source import Unreadable
from mpu_action.engine.open_set import OpenSetSettings
from mpu_action.engine.runner import QuietRunner, config_errors
from mpu_action.errors import InputError
from mpu_action.models.open_set_head import OUTPUTS_FIELD
from mpu_action.scoring.scorer import scorer_named
from mpu_action.scoring.scores import Role, ScoredSet, Scores


def dry_run_test(runner: QuietRunner, loader_config: dict[str, Any], settings: OpenSetSettings) -> None:
    """Score one sample and check the scorers' needs, leaving the weights and the random state alone."""
    head: Any = runner.bare_model.cls_head
    with config_errors(runner.cfg), torch.random.fork_rng(devices=[]), torch.no_grad():
        loader = runner.build_dataloader(loader_config)
        samples = (loader.dataset[index] for index in range(len(loader.dataset)))
        if (sample := next((each for each in samples if not isinstance(each, Unreadable)), None)) is None:
            return
        try:
            (prediction,) = runner.bare_model.eval().test_step(loader.collate_fn([sample]))  # type: ignore[operator]
        except RuntimeError as error:
            raise InputError(
                f"{runner.cfg.filename}: the model cannot run on a test sample; do the pipeline, "
                f"the backbone and the head's in_channels agree? {error}"
            ) from None
    if not hasattr(head, "last_layer"):
        return

    def stand_in(role: Role) -> ScoredSet:
        outputs = dict.fromkeys(prediction.get(OUTPUTS_FIELD), np.empty(0))
        return ScoredSet(role, role, np.arange(2), np.arange(2), np.arange(2), outputs)

    scores = Scores(
        (), (stand_in("train"), stand_in("known")), head.scorer, {}, head.evidence, head.last_layer()
    )
    for scorer in (head.scorer, *settings.rows_for(scores).values()):
        if cause := scorer_named(scorer, settings.scorer_settings).lacks(scores):
            raise InputError(f"{runner.cfg.filename}: the {scorer} scorer needs {cause}")

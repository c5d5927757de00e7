"""Running a model over a set to keep its raw outputs, or over one sample as a dry run."""

from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
import torch
from mmengine.dist import collect_results
from mmengine.runner import autocast
from torch.utils.data import DataLoader

from mpu_action.datasets.source import Unreadable
from mpu_action.engine.open_set import OpenSetSettings
from mpu_action.engine.processes import COLLECT_BY_MESSAGES
from mpu_action.engine.runner import QuietRunner, config_errors
from mpu_action.errors import InputError
from mpu_action.models.open_set_head import OUTPUTS_FIELD
from mpu_action.progress import progress_bar
from mpu_action.scoring.scorer import scorer_named
from mpu_action.scoring.scores import Role, ScoredSet, Scores


def dry_run_test(runner: QuietRunner, loader_config: dict[str, Any], settings: OpenSetSettings) -> None:
    """Score one sample and check the scorers' needs, so that a wrong setting fails before hours of work.

    The weights and the random state are left alone.
    """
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


def _collate_readable(collate: Any, samples: list[Any]) -> tuple[Any, list[Unreadable | None]]:
    """The batch of readable samples, and for each sample its `Unreadable` or None."""
    readable = [sample for sample in samples if not isinstance(sample, Unreadable)]
    faults = [sample if isinstance(sample, Unreadable) else None for sample in samples]
    return collate(readable) if readable else None, faults


def score_set(runner: QuietRunner, loader: DataLoader, samples: ScoredSet, amp: bool) -> ScoredSet | None:
    """`samples` with their outputs, less the unreadable ones; None on all ranks but the first.

    The model's `test_step` gives, for each sample, something whose `get(OUTPUTS_FIELD)` holds its tensors.
    """
    loader.collate_fn = partial(_collate_readable, loader.collate_fn)
    runner.model.eval()
    rows: list[dict[str, np.ndarray] | Unreadable] = []
    share = len(loader.sampler)  # type: ignore[arg-type]
    with progress_bar(f"score {samples.name}", share, "sample", quiet=runner.rank != 0) as bar:
        for batch, faults in loader:
            with torch.no_grad(), autocast(enabled=amp):
                predictions = iter(() if batch is None else runner.model.test_step(batch))
            rows += [fault or _as_arrays(next(predictions).get(OUTPUTS_FIELD)) for fault in faults]
            bar.update(len(faults))
    gathered = collect_results(rows, len(samples.ids), COLLECT_BY_MESSAGES)
    return None if gathered is None else _assemble(samples, gathered)


def _as_arrays(outputs: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: values.float().cpu().numpy() for name, values in outputs.items()}


def _assemble(samples: ScoredSet, rows: list[Any]) -> ScoredSet:
    kept = np.array([not isinstance(row, Unreadable) for row in rows])
    scored, faults = list(compress(rows, kept)), list(compress(rows, ~kept))
    if not scored:
        raise InputError(
            f"nothing in the {samples.name} set can be read, such as {faults[0].path}: {faults[0].cause}"
        )
    outputs = {name: np.stack([row[name] for row in scored]) for name in scored[0]}
    if broken := [name for name, values in outputs.items() if not np.isfinite(values).all()]:
        raise InputError(
            f"the model's {broken[0]} on the {samples.name} set are not finite: did training diverge?"
        )
    causes = {str(id_): fault.cause for id_, fault in zip(samples.ids[~kept], faults, strict=True)}
    return replace(samples.take(kept), outputs=outputs, skipped=causes)

"""The loop that runs a model over one set and keeps its raw outputs."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from mmengine.dist import collect_results
from mmengine.runner import autocast
from torch.utils.data import DataLoader
from tqdm import tqdm

from mpu_action.datasets.source import Unreadable
from mpu_action.engine.processes import COLLECT_BY_MESSAGES
from mpu_action.engine.runner import QuietRunner
from mpu_action.errors import InputError
from mpu_action.models.open_set_head import OUTPUTS_FIELD
from mpu_action.progress import progress_bar
from mpu_action.scoring.scores import ScoredSet

Row = dict[str, np.ndarray] | Unreadable


class _CollateReadable:
    """Gives the batch of readable samples, and for each sample its `Unreadable` or None."""

    def __init__(self, collate: Any) -> None:
        self.collate = collate

    def __call__(self, samples: list[Any]) -> tuple[Any, list[Unreadable | None]]:
        readable = [sample for sample in samples if not isinstance(sample, Unreadable)]
        faults = [sample if isinstance(sample, Unreadable) else None for sample in samples]
        return self.collate(readable) if readable else None, faults


def score_set(runner: QuietRunner, loader: DataLoader, samples: ScoredSet, amp: bool) -> ScoredSet | None:
    """`samples` with their outputs, less the unreadable ones; None on all ranks but the first.

    The model's `test_step` gives, for each sample, something whose `get(OUTPUTS_FIELD)` holds its tensors.
    """
    loader.collate_fn = _CollateReadable(loader.collate_fn)
    runner.model.eval()
    rows: list[Row] = []
    share = len(loader.sampler)  # type: ignore[arg-type]
    with (
        progress_bar(f"score {samples.name}", share, "sample")
        if runner.rank == 0
        else tqdm(disable=True) as bar
    ):
        for batch, faults in loader:
            with torch.no_grad(), autocast(enabled=amp):
                predictions = iter(() if batch is None else runner.model.test_step(batch))
            rows += [fault or _as_arrays(next(predictions).get(OUTPUTS_FIELD)) for fault in faults]
            bar.update(len(faults))
    gathered = collect_results(rows, len(samples.ids), COLLECT_BY_MESSAGES)
    return None if gathered is None else _assemble(samples, gathered)


def _as_arrays(outputs: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    return {name: values.float().cpu().numpy() for name, values in outputs.items()}


def _assemble(samples: ScoredSet, rows: list[Row]) -> ScoredSet:
    skipped = {
        str(id_): row for id_, row in zip(samples.ids, rows, strict=True) if isinstance(row, Unreadable)
    }
    scored = [row for row in rows if not isinstance(row, Unreadable)]
    if not scored:
        first = next(iter(skipped.values()))
        raise InputError(
            f"nothing in the {samples.name} set can be read, such as {first.path}: {first.cause}"
        )
    kept = np.array([not isinstance(row, Unreadable) for row in rows])
    outputs = {name: np.stack([row[name] for row in scored]) for name in scored[0]}
    if broken := [name for name, values in outputs.items() if not np.isfinite(values).all()]:
        raise InputError(
            f"the model's {broken[0]} on the {samples.name} set are not finite: did training diverge?"
        )
    causes = {id_: fault.cause for id_, fault in skipped.items()}
    return replace(samples.take(kept), outputs=outputs, skipped=causes)

"""A config's `open_set` entry: where the threshold comes from, and which rows the results have."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from mpu_action.datasets.source import SetToScore
from mpu_action.engine.config import RunConfig
from mpu_action.errors import InputError
from mpu_action.models.open_set_head import checked_scorer
from mpu_action.scoring.scorer import SCORERS, scorer_named
from mpu_action.scoring.scores import Scores

_MEASURE_ORDER = ("voe", "mi", "de", "mpu")  # as in the papers' tables


@dataclass(frozen=True)
class OpenSetSettings:
    method: str  # names the model in tables
    threshold_from: Literal["train", "calibration"] = "train"
    keep: float = 0.95
    rows: dict[str, str] | None = None  # label -> scorer
    run: dict[str, Any] = field(default_factory=dict)  # more notes for the score file
    scorer_settings: dict[str, Any] = field(default_factory=dict)  # by scorer, such as fusion's terms

    def rows_for(self, scores: Scores) -> dict[str, str]:
        """Each row's scorer, by label. The default is the Dirichlet measures, if any, and the head's."""
        if self.rows:
            return dict(self.rows)
        is_dirichlet = scores.evidence is not None or "log_alpha" in scores.sets[0].outputs
        scorers = [*(_MEASURE_ORDER if is_dirichlet else ()), scores.scorer]
        return {f"{self.method} + {SCORERS[scorer].title}": scorer for scorer in scorers}

    def require_threshold_set(self, sets: Sequence[SetToScore], root: str) -> None:
        if not any(each.samples.role == self.threshold_from for each in sets):
            raise InputError(
                f"{root} has no {self.threshold_from} set to take the threshold from: "
                "prepare it with --hold-out"
            )


def open_set_settings(config: RunConfig) -> OpenSetSettings:
    given = {"method": config.name, **(config.get("open_set") or {})}
    if unknown := sorted(given.keys() - OpenSetSettings.__annotations__.keys()):
        known = ", ".join(OpenSetSettings.__annotations__)
        raise InputError(f"{config.filename}: open_set takes {known}, not {unknown[0]}")
    settings = OpenSetSettings(**given)
    if settings.threshold_from not in ("train", "calibration"):
        raise InputError(
            f"{config.filename}: open_set.threshold_from is {settings.threshold_from!r}; "
            "choose train or calibration"
        )
    if not (isinstance(settings.keep, float) and 0 < settings.keep < 1):
        raise InputError(f"{config.filename}: open_set.keep is {settings.keep}; it must lie between 0 and 1")
    if not isinstance(settings.rows or {}, dict):
        raise InputError(f"{config.filename}: open_set.rows must be a dict from a row's label to its scorer")
    for scorer in (settings.rows or {}).values():
        checked_scorer(scorer)
    if not isinstance(settings.scorer_settings, dict):
        raise InputError(f"{config.filename}: open_set.scorer_settings must be a dict by the scorer's name")
    for scorer in settings.scorer_settings:
        scorer_named(scorer, settings.scorer_settings)
    return settings

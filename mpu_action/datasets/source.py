"""What a config's `data` entry provides: the classes, and the sets to train on and to score."""

from dataclasses import dataclass
from typing import Any, Literal, Protocol

from mmengine import Registry

from mpu_action.scoring.scores import ScoredSet

DATA_SOURCES = Registry("data source", scope="mmaction")


@dataclass(frozen=True)
class Unreadable:
    """What a data set gives in place of a sample that it could not read."""

    path: str
    cause: str


@dataclass(frozen=True)
class SetToScore:
    samples: ScoredSet  # in the data set's order, with no outputs yet
    dataset: dict[str, Any]  # merged into `test_dataloader.dataset`


class DataSource(Protocol):
    """A run's data. Its methods raise `InputError` for missing or wrong data, before the long work starts."""

    protocol: Literal["video", "image"]
    class_names: tuple[str, ...]

    def training_set(self) -> dict[str, Any]:
        """The training set's settings, to be merged into `train_dataloader.dataset`."""

    def validation_set(self) -> dict[str, Any] | None:
        """Held-out known samples, never test samples. Merged into `val_dataloader.dataset`."""

    def sets_to_score(self) -> list[SetToScore]: ...

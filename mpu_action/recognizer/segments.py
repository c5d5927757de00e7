"""From each window's answer to segments that do not flicker, with a bounded delay."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

# In window lengths. Going against the answers of a stretch costs its length.
_CHANGE_COST = 0.75
_OTHER_ACTION = 1.5  # times the cost, for an action in place of another: where windows disagree, unknown wins
_DELAY = 3
_BLIP = 0.5


@dataclass(frozen=True)
class Segment:
    """A stretch of a video with one answer. Each starts where the one before it ends."""

    start_s: float
    end_s: float
    label: str | None  # None for unknown
    closest: str  # the label, or else the known action that was closest for the longest time
    uncertainty: float  # the mean over its time


class Answer(NamedTuple):
    """What one window says of the time around its middle."""

    start_s: float
    end_s: float
    opens_shot: bool
    closest: int
    uncertainty: float
    is_known: bool


def segments_of(
    answers: Iterable[Answer], class_names: Sequence[str], window_s: float, windows_at_once: int
) -> Iterator[Segment]:
    def finished(run: _Run) -> Segment:
        label = class_names[run.state] if run.state < len(class_names) else None
        closest = label if label is not None else class_names[run.closest_s.most_common(1)[0][0]]
        uncertainty = run.uncertainty_sum / (run.end_s - run.start_s)
        return Segment(round(run.start_s, 3), round(run.end_s, 3), label, closest, uncertainty)

    return map(finished, _runs(_smoothed(answers, len(class_names), windows_at_once), _BLIP * window_s))


def _smoothed(answers: Iterable[Answer], classes: int, at_once: int) -> Iterator[tuple[Answer, int]]:
    """Each answer with its state on the shot's cheapest path (Viterbi). The state `classes` is unknown."""
    states = np.arange(classes + 1)
    waiting: list[Answer] = []
    costs, paths = np.zeros(len(states)), np.empty((len(states), 0), int)  # the best that ends in each state
    for answer in itertools.chain(answers, [None]):
        if answer is None or answer.opens_shot:
            yield from zip(waiting, paths[costs.argmin()].tolist(), strict=True)
            waiting, costs, paths = [], np.zeros(len(states)), paths[:, :0]
        if answer is None:
            return
        best, changed = costs.argmin(), costs.min() + _CHANGE_COST * at_once
        paths = np.column_stack([paths[np.where(costs <= changed, states, best)], states])
        misfit = np.full(len(states), _OTHER_ACTION if answer.is_known else 1.0)
        misfit[classes] = 1
        misfit[answer.closest if answer.is_known else classes] = 0
        costs = np.minimum(costs, changed) + misfit
        waiting.append(answer)
        if len(waiting) > _DELAY * at_once:
            state = int(paths[costs.argmin(), 0])
            yield waiting.pop(0), state
            costs[paths[:, 0] != state] = np.inf
            paths = paths[:, 1:]


@dataclass
class _Run:
    state: int
    start_s: float
    end_s: float
    uncertainty_sum: float = 0.0
    closest_s: Counter[int] = field(default_factory=Counter)

    @classmethod
    def of(cls, answer: Answer, state: int) -> "_Run":
        length_s = answer.end_s - answer.start_s
        closest_s = Counter({answer.closest: length_s})
        return cls(state, answer.start_s, answer.end_s, answer.uncertainty * length_s, closest_s)

    def absorb(self, later: "_Run") -> None:
        self.end_s = later.end_s
        self.uncertainty_sum += later.uncertainty_sum
        self.closest_s.update(later.closest_s)


def _runs(decided: Iterable[tuple[Answer, int]], blip_s: float) -> Iterator[_Run]:
    """Stretches of one state. An interruption shorter than `blip_s`, such as a brief shot, is dropped."""
    runs: list[_Run] = []  # the last may grow, and the one before it waits while the last is a blip
    for answer, state in decided:
        runs.append(_Run.of(answer, state))
        earlier = next(place for place, run in enumerate(runs) if run.state == state)
        while len(runs) > earlier + 1:
            runs[earlier].absorb(runs.pop(earlier + 1))
        while len(runs) > 1 and runs[-1].end_s - runs[0].end_s >= blip_s:
            yield runs.pop(0)
    yield from runs

"""From each window's answer to segments that do not flicker, with a bounded delay."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mpu_action.model.model import Prediction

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


class Window(NamedTuple):
    """One window's answer, with the span around its middle that the answer applies to."""

    start_s: float
    end_s: float
    opens_shot: bool
    answer: Prediction


def segments_of(
    windows: Iterable[Window], class_names: Sequence[str], window_s: float, windows_at_once: int
) -> Iterator[Segment]:
    labels = (*class_names, None)
    for run in _runs(_smoothed(windows, labels, windows_at_once), _BLIP * window_s):
        label, uncertainty = labels[run.state], run.uncertainty_sum / (run.end_s - run.start_s)
        closest = label if label is not None else run.closest_s.most_common(1)[0][0]
        yield Segment(round(run.start_s, 3), round(run.end_s, 3), label, closest, uncertainty)


def _smoothed(
    windows: Iterable[Window], labels: Sequence[str | None], at_once: int
) -> Iterator[tuple[Window, int]]:
    """Each window with its state on the shot's cheapest path (Viterbi). The last label is unknown."""
    states = np.arange(len(labels))
    waiting: list[Window] = []
    costs, paths = np.zeros(len(states)), np.empty((len(states), 0), int)  # the best that ends in each state
    for window in itertools.chain(windows, [None]):
        if window is None or window.opens_shot:
            yield from zip(waiting, paths[costs.argmin()].tolist(), strict=True)
            waiting, costs, paths = [], np.zeros(len(states)), paths[:, :0]
        if window is None:
            return
        best, changed = costs.argmin(), costs.min() + _CHANGE_COST * at_once
        paths = np.column_stack([paths[np.where(costs <= changed, states, best)], states])
        misfit = np.full(len(states), 1.0 if window.answer.label is None else _OTHER_ACTION)
        misfit[-1] = 1
        misfit[labels.index(window.answer.label)] = 0
        costs = np.minimum(costs, changed) + misfit
        waiting.append(window)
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
    closest_s: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, window: Window, state: int) -> "_Run":
        length_s = window.end_s - window.start_s
        closest_s = Counter({window.answer.closest: length_s})
        return cls(state, window.start_s, window.end_s, window.answer.uncertainty * length_s, closest_s)

    def absorb(self, later: "_Run") -> None:
        self.end_s = later.end_s
        self.uncertainty_sum += later.uncertainty_sum
        self.closest_s.update(later.closest_s)


def _runs(decided: Iterable[tuple[Window, int]], blip_s: float) -> Iterator[_Run]:
    """Stretches of one state. An interruption shorter than `blip_s`, such as a brief shot, is dropped."""
    runs: list[_Run] = []  # the last may grow, and the one before it waits while the last is a blip
    for window, state in decided:
        runs.append(_Run.of(window, state))
        earlier = next(place for place, run in enumerate(runs) if run.state == state)
        while len(runs) > earlier + 1:
            runs[earlier].absorb(runs.pop(earlier + 1))
        while len(runs) > 1 and runs[-1].end_s - runs[0].end_s >= blip_s:
            yield runs.pop(0)
    yield from runs

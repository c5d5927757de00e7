"""Which clips come from one recording. A near-duplicate in the training set flatters a held-out clip."""

from collections.abc import Callable, Sequence

import numpy as np

from mpu_action.scoring.features import unit_length

# The cosine of centred scene features that finds 9 in 10 of UCF-101's near-duplicates, and few others.
_NEAR_DUPLICATE = 0.7
_NEIGHBOURS = 20
_ROWS_AT_ONCE = 1024


def find_recordings(
    given: Sequence[str | None],
    labels: np.ndarray,
    scenes: np.ndarray,
    on_limit: Callable[[list[int]], object] = lambda labels: None,
) -> np.ndarray:
    """A number (N,) for each clip's recording. A clip with no given group joins those that look like it.

    Joining never puts over a third of a class in one recording, so that footage from one fixed camera still
    leaves something to hold out. `on_limit` hears of the classes in which that parted look-alikes.
    """
    firsts: dict[str, int] = {}
    groups = np.array(
        [clip if name is None else firsts.setdefault(name, clip) for clip, name in enumerate(given)]
    )
    limits = np.ceil(np.bincount(labels) / 3)
    for first, second in _near_duplicates(scenes, np.flatnonzero([name is None for name in given])):
        if groups[first] != groups[second]:
            joined = (groups == groups[first]) | (groups == groups[second])
            if (over := np.bincount(labels[joined], minlength=len(limits)) > limits).any():
                on_limit(np.flatnonzero(over).tolist())
            else:
                groups[joined] = groups[joined].min()
    return groups


def _near_duplicates(scenes: np.ndarray, clips: np.ndarray) -> list[tuple[int, int]]:
    """Pairs of one of `clips` and a clip like it, the most alike first."""
    points, pairs = unit_length(scenes - scenes.mean(axis=0)), []
    for start in range(0, len(clips), _ROWS_AT_ONCE):
        rows = clips[start : start + _ROWS_AT_ONCE]
        for clip, similarities in zip(rows, points[rows] @ points.T, strict=True):
            alike = np.flatnonzero(similarities > _NEAR_DUPLICATE)
            nearest = alike[np.argsort(-similarities[alike])[:_NEIGHBOURS]]
            pairs += [(-similarities[other], clip, other) for other in nearest]
    return [(clip, other) for _, clip, other in sorted(pairs)]

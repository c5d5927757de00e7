"""Grouping clips by similarity, without being told how many groups there are."""

import numpy as np
from scipy.linalg import eigh
from sklearn.cluster import AgglomerativeClustering
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from mpu_action.fit.screening import FEWEST_CLIPS

# More than one recording usually has, so that a clip is linked beyond its near-duplicates.
_NEIGHBOURS = 10
MOST_GROUPS = 50
_MOST_LINKED = 3000  # the matrix of links grows with its square
_APART = 0.95  # each eigenvalue above it stands for clips with hardly a link to the others
_VARIED = 7


def find_groups(points: np.ndarray, groups: int | None = None) -> np.ndarray:
    """Each point's group (N,): 1 is the largest, and 0 stands for any that is too small to learn from.

    Points (N, D) have length 1 and come in no meaningful order: of very many, the first ones set the groups.
    """
    labels = _spectral(points[:_MOST_LINKED], groups)
    if len(points) > _MOST_LINKED:
        sums = np.eye(labels.max() + 1, dtype=points.dtype)[labels].T @ points[:_MOST_LINKED]
        labels = np.append(labels, (points[_MOST_LINKED:] @ normalize(sums).T).argmax(axis=1))
    sizes = np.bincount(labels)
    ranks = np.argsort(np.argsort(-sizes, kind="stable")) + 1
    return np.where(sizes >= FEWEST_CLIPS, ranks, 0)[labels]


def typical_first(points: np.ndarray) -> np.ndarray:
    """An order by closeness to the mean. The first few are varied, and stand for the group together.

    Those are chosen by herding (Welling, 2009), from all but the least typical.
    """
    closeness = points @ points.mean(axis=0)
    rest, covered = np.argsort(-closeness, kind="stable").tolist(), np.zeros(len(points))
    chosen: list[int] = []
    while len(chosen) < _VARIED and len(rest) > 1:
        gains = closeness - covered / (len(chosen) + 1)
        chosen.append(rest.pop(int(gains[rest[:-1]].argmax())))
        covered += points @ points[chosen[-1]]
    return np.array(chosen + rest)


def _spectral(points: np.ndarray, groups: int | None) -> np.ndarray:
    """Spectral clustering of the nearest neighbours. By default the widest eigengap says how many groups."""
    count = len(points)
    if count < 2 * FEWEST_CLIPS or groups == 1:
        return np.zeros(count, dtype=int)
    neighbours = min(max(_NEIGHBOURS, count // 100), count // 3)
    links = kneighbors_graph(points, neighbours, mode="distance", metric="cosine")
    links.data = np.maximum(1 - links.data, 1e-3)
    weights = (links + links.T).toarray()
    scale = weights.sum(axis=1) ** -0.5
    weights *= scale
    weights *= scale[:, None]
    most = min(groups, count // FEWEST_CLIPS) if groups else min(max(2, count // 4), MOST_GROUPS)
    values, vectors = eigh(weights, subset_by_index=(count - most - 1, count - 1), overwrite_a=True)
    values, vectors = values[::-1], vectors[:, ::-1]
    fewest = most if groups else min(max(2, int((values > _APART).sum())), most)
    groups = max(range(fewest, most + 1), key=lambda number: values[number - 1] - values[number])
    return AgglomerativeClustering(groups).fit_predict(normalize(vectors[:, :groups]))

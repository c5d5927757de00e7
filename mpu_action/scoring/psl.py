"""PSL's own score (Cen et al., CVPR 2023)."""

import numpy as np

from mpu_action.arrays import Arrays
from mpu_action.scoring.features import unit_length
from mpu_action.scoring.scorer import Scorer, register_scorer


@register_scorer
class PSL(Scorer):
    """The Mahalanobis distance to one Gaussian of all training embeddings, L2-normalised and standardised.

    As in its authors' code the covariance is not shrunk, and directions with no variance do not count.
    """

    name, title, unit = "psl", "PSL", "squared distance to the training embeddings"
    reads = learns_from = ("embeddings",)

    def learn(self, train: Arrays) -> Arrays:
        points = unit_length(train["embeddings"])
        centre, spread = points.mean(axis=0), points.std(axis=0) + 1e-10
        _, lengths, axes = np.linalg.svd((points - centre) / spread, full_matrices=False)
        real = lengths > 1e-6 * lengths[0]  # the rest is the rounding of float32
        return {
            "centre": centre,
            "whitening": np.sqrt(len(points)) * axes[real] / lengths[real, None] / spread,
        }

    def uncertainty(self, outputs: Arrays) -> np.ndarray:
        offsets = unit_length(outputs["embeddings"]) - self.state["centre"]
        return np.square(offsets @ self.state["whitening"].T).sum(axis=1)

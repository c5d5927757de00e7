"""A scorer from outside the package."""

import numpy as np

from mpu_action.scoring import Scorer, register_scorer


@register_scorer
class NearestMean(Scorer):
    name, title, unit = "nearest_mean", "Nearest mean", "distance to the nearest class mean"
    reads = learns_from = ("features",)

    def learn(self, train):
        classes = np.unique(train["labels"])
        return {"means": np.stack([train["features"][train["labels"] == each].mean(0) for each in classes])}

    def uncertainty(self, outputs):
        return np.linalg.norm(outputs["features"][:, None] - self.state["means"], axis=2).min(axis=1)

"""Training a linear evidential layer on fixed features, with the UCE loss and exp evidence."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma, polygamma

WEIGHT_DECAY = 1e-4
_LARGEST_LOGIT = 200.0  # only a line search's wild step gets here


def train_layer(
    features: np.ndarray, labels: np.ndarray, classes: int, prior: float
) -> tuple[np.ndarray, np.ndarray]:
    """The weight (K, D) and bias (K,) that minimise UCE, every class counting alike, with weight decay."""
    count, width = features.shape
    # The best weights are a sum of the samples, so few samples of wide features make a small problem.
    few = count < width
    points = features.astype(np.float64)
    if few:
        squares, vectors = np.linalg.eigh(points @ points.T)
        real = squares > 1e-9
        points = vectors[:, real] * np.sqrt(squares[real])
    points = np.column_stack([points, np.ones(count)])
    sizes = np.bincount(labels, minlength=classes)
    shares = 1 / (sizes[labels] * np.count_nonzero(sizes))
    rows = np.arange(count)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        layer = flat.reshape(classes, -1)
        evidence = np.exp(np.minimum(points @ layer.T, _LARGEST_LOGIT))
        strength = evidence.sum(axis=1) + classes * prior
        true = evidence[rows, labels] + prior
        slopes = evidence * polygamma(1, strength)[:, None]
        slopes[rows, labels] -= evidence[rows, labels] * polygamma(1, true)
        loss = shares @ (digamma(strength) - digamma(true)) + WEIGHT_DECAY / 2 * flat @ flat
        return loss, ((slopes * shares[:, None]).T @ points).ravel() + WEIGHT_DECAY * flat

    start = np.zeros(classes * points.shape[1])
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 300})
    layer = found.x.reshape(classes, -1)
    weight = layer[:, :-1]
    if few:
        weight = (weight / np.sqrt(squares[real])) @ vectors[:, real].T @ features
    return weight.astype(np.float32), layer[:, -1].astype(np.float32)

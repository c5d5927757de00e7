"""Training a linear evidential layer on fixed features, with the UCE loss and exp evidence."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import digamma, zeta  # ζ(2, x) is the trigamma function

WEIGHT_DECAY = 1e-4
_MOST_EIGENVECTORS = 2000  # more take longer to find than they save
_LARGEST_LOGIT = 200.0  # only a line search's wild step gets here


def train_layer(
    features: np.ndarray, labels: np.ndarray, classes: int, prior: float
) -> tuple[np.ndarray, np.ndarray]:
    """The weight (K, D) and bias (K,) that minimise UCE, every class counting alike, with weight decay."""
    count, width = features.shape
    # The best weights are a sum of the samples, so few samples of wide features make a small problem.
    few = count < min(width, _MOST_EIGENVECTORS)
    points: np.ndarray = features.astype(np.float64 if few else np.float32, copy=False)
    if few:
        squares, vectors = np.linalg.eigh(points @ points.T)
        real = squares > 1e-9
        points = vectors[:, real] * np.sqrt(squares[real])
    sizes = np.bincount(labels, minlength=classes)
    shares = 1 / (sizes[labels] * np.count_nonzero(sizes))
    rows = np.arange(count)

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        layer = flat.reshape(classes, -1)
        evidence = np.exp(
            np.minimum(points @ layer[:, :-1].T.astype(points.dtype) + layer[:, -1], _LARGEST_LOGIT)
        )
        strength = evidence.sum(axis=1) + classes * prior
        true = evidence[rows, labels] + prior
        slopes = evidence * zeta(2, strength)[:, None]
        slopes[rows, labels] -= evidence[rows, labels] * zeta(2, true)
        loss = shares @ (digamma(strength) - digamma(true)) + WEIGHT_DECAY / 2 * flat @ flat
        slopes *= shares[:, None]
        gradient = np.column_stack([slopes.T.astype(points.dtype) @ points, slopes.sum(axis=0)])
        return loss, gradient.ravel() + WEIGHT_DECAY * flat

    start = np.zeros(classes * (points.shape[1] + 1))
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 300})
    layer = found.x.reshape(classes, -1)
    weight = layer[:, :-1]
    if few:
        weight = (weight / np.sqrt(squares[real])) @ vectors[:, real].T @ features
    return weight.astype(np.float32), layer[:, -1].astype(np.float32)

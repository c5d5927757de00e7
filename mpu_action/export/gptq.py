"""One linear layer with its inputs and weights in 8 bits. NumPy and SciPy only."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

# CPUs without VNNI add the products of channels 2i and 2i + 1 in 16 bits. So that this cannot overflow, the
# limit holds for the sum of such a pair of weights too.
_LARGEST_WEIGHT = 127
_LARGEST_INPUT = 255
_COLUMNS_AT_ONCE = 128


class InputStatistics:
    """The range, mean and covariance of a layer's inputs, for C channels and a kernel of K positions."""

    def __init__(self, channels: int, places: int) -> None:
        self.low, self.high = np.zeros(channels, np.float32), np.zeros(channels, np.float32)
        self.count = 0
        self._sum = np.zeros(channels * places, np.float32)
        self._products = np.zeros((channels * places,) * 2, np.float32)

    def add(self, low: np.ndarray, high: np.ndarray, patches: np.ndarray) -> None:
        """Add each channel's minimum and maximum (C,), and a sample of input patches (N, C·K)."""
        self.low, self.high = np.minimum(self.low, low), np.maximum(self.high, high)
        self.count += len(patches)
        self._sum += patches.sum(axis=0)
        self._products += patches.T @ patches

    @property
    def mean(self) -> np.ndarray:
        return self._sum / self.count

    @property
    def covariance(self) -> np.ndarray:
        return self._products / self.count - np.outer(self.mean, self.mean)


@dataclass(frozen=True)
class RoundedLayer:
    input_steps: np.ndarray  # (C,): an input is rounded to a multiple of its channel's step
    input_zero: int  # the whole number that stands for 0
    weights: np.ndarray  # (O, C, K) int8
    output_steps: np.ndarray  # (O,)
    bias: np.ndarray  # (O,): to add, so that the mean output stays what it was


def round_layer(weights: np.ndarray, inputs: InputStatistics) -> RoundedLayer:
    """Quantize a layer with weights (O, C, K) to int8, given the statistics of its inputs."""
    input_steps, zero = _input_steps(weights, inputs)
    steps = np.repeat(input_steps, weights.shape[2])
    scaled = weights.reshape(len(weights), -1) * steps
    covariance = inputs.covariance / np.outer(steps, steps)
    partners = _partners(*weights.shape[1:])
    pair_sums = np.where(partners < 0, 0, scaled + scaled[:, partners])
    largest = np.maximum(np.abs(scaled), np.abs(pair_sums)).max(axis=1)
    output_steps = np.maximum(largest / _LARGEST_WEIGHT, 1e-12)
    exact = scaled / output_steps[:, None]
    rounded = _round_with_feedback(exact, covariance, partners)
    bias = (exact - rounded) @ (inputs.mean / steps) * output_steps
    whole = rounded.astype(np.int8).reshape(weights.shape)
    return RoundedLayer(input_steps, zero, whole, output_steps, bias)


def _partners(channels: int, places: int) -> np.ndarray:
    """For each of the C·K columns, the same place in the other channel of its pair, or −1."""
    others = (np.arange(channels) ^ 1)[:, None]
    return np.where(others < channels, others * places + np.arange(places), -1).ravel()


def _input_steps(weights: np.ndarray, inputs: InputStatistics) -> tuple[np.ndarray, int]:
    """Per-channel input scales and the zero point, balanced as in SmoothQuant (Xiao et al., 2023).

    Nothing that was seen is clipped: in ResNets the rare large values carry much of the signal.
    """
    reach = np.maximum(inputs.high, -inputs.low)
    reach = np.maximum(reach, 1e-3 * np.median(reach[reach > 0]) if reach.any() else 1)
    relative = weights / (np.abs(weights).max(axis=(1, 2), keepdims=True) + 1e-20)
    steps = np.sqrt(reach / (np.sqrt((relative**2).mean(axis=(0, 2))) + 1e-3))
    low, high = (inputs.low / steps).min(), (np.maximum(inputs.high, 1e-3 * reach) / steps).max()
    unit = (high - low) / _LARGEST_INPUT
    return (steps * unit).astype(np.float32), round(float(-low / unit))


def _round_with_feedback(exact: np.ndarray, covariance: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """Round column by column, each compensating for earlier errors, as in GPTQ (Frantar et al., 2023)."""
    variances = np.diag(covariance).clip(min=0)
    order = np.argsort(variances)
    # The damping guards against correlations that only the sample has.
    damped = covariance[np.ix_(order, order)] + np.diag(
        0.05 * variances[order] + 0.01 * variances.mean() + 0.1
    )
    factor = scipy.linalg.cholesky(damped, lower=True, check_finite=False)
    feedback = np.ascontiguousarray((factor / np.diag(factor)).T[::-1, ::-1])
    order = order[::-1]
    columns = exact.T[order]
    errors, rounded = np.empty_like(columns), np.zeros((len(columns) + 1, len(exact)), exact.dtype)
    for start in range(0, len(columns), _COLUMNS_AT_ONCE):
        block = slice(start, start + _COLUMNS_AT_ONCE)
        for j, target in enumerate(columns[block] + feedback[block, :start] @ errors[:start], start):
            wanted, partner = target + feedback[j, start:j] @ errors[start:j], rounded[partners[order[j]]]
            room = -_LARGEST_WEIGHT - partner.clip(max=0), _LARGEST_WEIGHT - partner.clip(min=0)
            rounded[order[j]] = np.rint(wanted).clip(*room)
            errors[j] = columns[j] - rounded[order[j]]
    return rounded[:-1].T  # the last row stood for no partner

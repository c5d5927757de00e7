"""Running a backbone's network in torch. Models keep their weights in NumPy."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from mpu_action.arrays import Arrays
from mpu_action.errors import InputError
from mpu_action.speed import mixed_precision


def as_arrays(state: Mapping[str, torch.Tensor]) -> Arrays:
    return {
        name: (values.float() if values.is_floating_point() else values).detach().cpu().contiguous().numpy()
        for name, values in state.items()
    }


def ready_to_predict(network: Any, weights: Arrays, device: str | None) -> Any:
    """Load the weights strictly, stop training, and move to `device`: by default a GPU if there is one."""
    try:
        network.load_state_dict({name: torch.from_numpy(each) for name, each in weights.items()}, assign=True)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"the backbone's weights do not fit its architecture: {cause}") from None
    return network.eval().to(device or ("cuda" if torch.cuda.is_available() else "cpu"))


class TorchSession:
    """A `Session` that calls a network, or one of its methods, on one core of the calling thread."""

    def __init__(self, network: torch.nn.Module, method: str = "__call__") -> None:
        self._function = getattr(network, method)
        self._device = next(network.parameters(), torch.empty(0)).device
        self._threads = torch.get_num_threads()

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> Arrays:
        with on_one_core(self._threads), mixed_precision():
            tensors = {name: torch.from_numpy(values).to(self._device) for name, values in inputs.items()}
            return as_arrays(self._function(**tensors))


@contextmanager
def on_one_core(usual_threads: int) -> Iterator[None]:
    """Limit torch to one core in this thread. New threads take the last count set, so it is put back."""
    torch.get_num_threads()  # a thread's first call would undo the next line
    torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(usual_threads)

"""A backbone in torch. Models keep their weights in NumPy."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch

from mpu_action.errors import InputError
from mpu_action.recognizer.backbone import Arrays


def as_arrays(state: Mapping[str, torch.Tensor]) -> Arrays:
    return {
        name: (values.float() if values.is_floating_point() else values).detach().cpu().contiguous().numpy()
        for name, values in state.items()
    }


def load_arrays(module: torch.nn.Module, weights: Arrays) -> None:
    """Strictly, and without copying."""
    try:
        module.load_state_dict({name: torch.from_numpy(each) for name, each in weights.items()}, assign=True)
    except RuntimeError as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"the backbone's weights do not fit its architecture: {cause}") from None


def ready_to_predict(module: torch.nn.Module, weights: Arrays) -> None:
    """Load, stop training, and move to the GPU if there is one."""
    load_arrays(module, weights)
    module.eval().to("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def on_one_core(usual_threads: int) -> Iterator[None]:
    """For this thread. New threads take the last count that was set, so the usual one is put back."""
    torch.get_num_threads()  # a thread's first call would undo the next line
    torch.set_num_threads(1)
    try:
        with torch.inference_mode():
            yield
    finally:
        torch.set_num_threads(usual_threads)

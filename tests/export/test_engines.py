import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from mpu_action.backbones import engines

GRAPH = Path(__file__).parents[1] / "fixtures/export_v1/float32.onnx"
FIRST_CALLS_TOGETHER = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from mpu_action.backbones import engines

graph = open(sys.argv[1], "rb").read()
session, together = engines.open_session("openvino", graph, "float32", 2), threading.Barrier(2)
sys.setswitchinterval(1e-6)

def logits(level, wait=True):
    inputs = {"frames": np.full((4, 32, 32, 3), level, np.uint8)}
    wait and together.wait()
    return session(inputs)["logits"].tolist()

levels = range(0, 200, 10)
assert list(ThreadPoolExecutor(2).map(logits, levels)) == [logits(each, wait=False) for each in levels]
"""


def test_threads_that_start_together_neither_deadlock_nor_mix_their_answers():
    """In new processes, since only the first calls could deadlock."""
    for _ in range(4):
        subprocess.run([sys.executable, "-c", FIRST_CALLS_TOGETHER, GRAPH], check=True, timeout=120)


@pytest.mark.parametrize(
    ("providers", "fastest"),
    [
        (["CUDAExecutionProvider", "CPUExecutionProvider"], "onnxruntime"),
        (["CPUExecutionProvider"], "openvino"),  # as without cuDNN
        (None, "openvino"),  # as with no visible device, where it raises
    ],
)
def test_onnx_runtime_goes_first_only_if_it_really_gets_the_gpu(monkeypatch, providers, fastest):
    """With a simulated CUDA installation."""

    def session(graph, *arguments, **keywords):
        assert Path(graph).is_file()
        if providers is None:
            raise RuntimeError("CUDA failure 100: no CUDA-capable device is detected")
        return SimpleNamespace(get_providers=lambda: providers)

    monkeypatch.setattr(engines, "_cuda_is_installed", lambda: True)
    monkeypatch.setattr(engines, "_onnxruntime_has_gpu", engines._onnxruntime_has_gpu.__wrapped__)
    monkeypatch.setattr(engines._onnxruntime(), "InferenceSession", session)
    assert engines.first_working("auto") == fastest

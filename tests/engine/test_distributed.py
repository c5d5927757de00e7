import subprocess
import sys

import numpy as np

from mpu_action.cli.main import main
from mpu_action.evaluation.score_file import load_scores
from mpu_action.video.synthetic import write_synthetic_dataset

TRAIN_THEN_TEST = """
import sys
from mpu_action.cli.main import main
sys.exit(main(["train", *sys.argv[1:]]) or main(["test", *sys.argv[1:]]))
"""


def test_two_processes_train_and_then_score_as_one_does(command, tmp_path):
    data = tmp_path / "clips"
    write_synthetic_dataset(data, train=2, calibration=1, test=1)  # 3 unknown clips do not divide by 2
    (tmp_path / "job.py").write_text(TRAIN_THEN_TEST)
    arguments = command("train", tmp_path / "two", "--launcher", "pytorch", data=data)[1:]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    subprocess.run([*torchrun, "--local-addr=127.0.0.1", "job.py", *arguments], check=True, cwd=tmp_path)
    assert not (tmp_path / "two/previous-1").exists()  # a second writer would have set the first aside

    assert main(command("test", tmp_path / "one", tmp_path / "two/best.pth", data=data)) == 0
    one, two = (load_scores(tmp_path / name / "scores.npz").sets for name in ("one", "two"))
    for alone, sharded in zip(one, two, strict=True):
        assert list(alone.ids) == list(sharded.ids)
        np.testing.assert_allclose(sharded.outputs["logits"], alone.outputs["logits"], atol=1e-5)


def test_a_launcher_without_its_processes_is_explained(command, refused, tmp_path):
    assert "torchrun" in refused(command("train", tmp_path, "--launcher", "pytorch"))

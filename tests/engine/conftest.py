import shutil
from pathlib import Path

import pytest

from mpu_action.cli.main import main
from mpu_action.labels.synthetic import write_synthetic_dataset

TINY = str(Path(__file__).with_name("tiny_tsm.py"))


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    write_synthetic_dataset(folder, train=3, calibration=1, test=2)
    return folder


@pytest.fixture
def own_clips(clips, tmp_path):
    """A copy that a test may damage."""
    return shutil.copytree(clips, tmp_path / "my clips")


@pytest.fixture(scope="session")
def command(clips):
    """The arguments of `train` or `test`, by default on the tiny config and the synthetic clips."""

    def arguments(name, work_dir, *more, config=TINY, data=clips):
        first = [each for each in more[:1] if isinstance(each, Path)]  # the checkpoint
        flags = [] if data is None else ["--data", data]
        return list(map(str, [name, config, *first, "--work-dir", work_dir, *flags, *more[len(first) :]]))

    return arguments


@pytest.fixture(scope="session")
def trained(command, tmp_path_factory):
    """The work folder of one unbroken run."""
    work_dir = tmp_path_factory.mktemp("trained")
    assert main(command("train", work_dir)) == 0
    return work_dir


@pytest.fixture
def refused(capsys):
    """Runs a command that must fail, and returns its message."""

    def run(arguments):
        capsys.readouterr()
        assert main(arguments) == 1
        printed = capsys.readouterr().err
        assert "Traceback" not in printed
        return printed.partition("mpu-action: error: ")[2]

    return run

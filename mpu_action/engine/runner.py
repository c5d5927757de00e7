"""MMEngine's Runner, with strict and safe loading, a quiet console and plain errors."""

import itertools
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from mmaction.utils import register_all_modules
from mmengine.logging import MMLogger
from mmengine.model import MMDistributedDataParallel, is_model_wrapper
from mmengine.runner import Runner
from torch import nn

from mpu_action import models  # noqa: F401
from mpu_action.engine.checks import check_optimizer, check_tsm_settings
from mpu_action.engine.config import RunConfig
from mpu_action.errors import InputError
from mpu_action.files import write_text
from mpu_action.speed import reuse_freed_memory, use_channels_last

_run_numbers = itertools.count(1)


class QuietRunner(Runner):
    """Keeps MMEngine's full log in the log file, and leaves the console to progress and warnings."""

    @property
    def bare_model(self) -> nn.Module:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def say(self, message: str) -> None:
        self.logger.info(message)
        if self.rank == 0:
            print(message, flush=True)

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        for handler in logger.handlers:
            if not isinstance(handler, logging.FileHandler):
                handler.setLevel(max(handler.level, logging.WARNING))
                handler.addFilter(_is_worth_showing)
        return logger

    def build_model(self, model: Any) -> nn.Module:
        built = super().build_model(model)
        if self.cfg.get(
            "channels_last"
        ):  # not by default, since some stock models call `view` on activations
            use_channels_last(built)
        return built

    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> nn.Module:
        if self.distributed and not torch.cuda.is_available():  # MMEngine would name a GPU
            unused = self.cfg.get("find_unused_parameters", False)
            return MMDistributedDataParallel(model, broadcast_buffers=False, find_unused_parameters=unused)
        return super().wrap_model(model_wrapper_cfg, model)

    def dump_config(self) -> None:
        # MMEngine would write into the work folder, over a config of the same name that lies there.
        if self.rank == 0:
            write_text(Path(self.log_dir) / "config.py", self.cfg.pretty_text)


def _is_worth_showing(record: logging.LogRecord) -> bool:
    harmless = ("FileClient", "HardDiskBackend", "is skipped since its requires_grad=False")
    return not any(text in record.getMessage() for text in harmless)


def build_runner(config: RunConfig, runner_class: type[QuietRunner] = QuietRunner) -> Any:
    check_tsm_settings(config)
    check_optimizer(config)
    reuse_freed_memory()
    register_all_modules(init_default_scope=False)
    # Loggers and message hubs are shared by name, and runs in one process can start in the same second.
    config.experiment_name = f"{config.get('experiment_name') or config.name}_{next(_run_numbers)}"
    if config.get("launcher") == "pytorch" and "RANK" not in os.environ:
        raise InputError("--launcher pytorch is for processes that torchrun has started")
    if config.get("launcher", "none") != "none" and not torch.cuda.is_available():
        _join_cpu_processes(config.launcher)
    with config_errors(config):
        return runner_class.from_cfg(config)


def _join_cpu_processes(launcher: str) -> None:
    """MMEngine's launchers pick a GPU first, and so fail where there is none."""
    if launcher != "pytorch":
        raise InputError(f"--launcher {launcher} needs a GPU; on CPUs use torchrun with --launcher pytorch")
    if not torch.distributed.is_initialized():
        torch.distributed.init_process_group("gloo")


@contextmanager
def config_errors(config: RunConfig) -> Iterator[None]:
    """Around code that builds things from the config, where a failure means a wrong name or argument."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AssertionError, AttributeError) as error:
        cause = str(error.args[0] if error.args else type(error).__name__).partition(" Please check")[0]
        raise InputError(f"{config.filename}: {cause}") from None


@contextmanager
def plain_worker_errors() -> Iterator[None]:
    """torch puts the traceback of a data loader's worker into the message; take ours back out."""
    try:
        yield
    except InputError as error:
        raise InputError(str(error).rpartition(f"{InputError.__module__}.InputError: ")[2].strip()) from None

"""Distributed runs: checking the launcher, joining the process group and reporting its failures."""

import atexit
import os
import re
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import torch
from mmengine.dist import all_gather_object, init_dist, is_distributed

from mpu_action.errors import InputError

# What starts each launcher's processes, and the variables that MMEngine then reads.
_STARTERS = {
    "pytorch": ("torchrun", ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")),
    "slurm": ("srun", ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_NODELIST", "SLURM_LOCALID")),
    "mpi": ("mpirun", ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "MASTER_ADDR")),
}
# How gloo and NCCL say that the other end has gone.
_PEER_LOST = re.compile(r"Connection (closed|reset) by peer|Broken pipe|remote process exited")
# Through the process group, on any device. MMEngine's "cpu" needs a folder that all machines share.
COLLECT_BY_MESSAGES = "gpu"


def is_torchrun_worker() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def check_launcher(launcher: str | None) -> None:
    if launcher is None and is_torchrun_worker():
        raise InputError(
            "torchrun started several processes, and each would do the whole run: pass --launcher pytorch"
        )
    if launcher is None or launcher == "none" or is_distributed():
        return
    if launcher not in _STARTERS:
        raise InputError(f"the launcher is {launcher!r}; choose from none, {', '.join(_STARTERS)}")
    starter, variables = _STARTERS[launcher]
    if missing := [name for name in variables if name not in os.environ]:
        raise InputError(
            f"--launcher {launcher} is for processes that {starter} has started: {missing[0]} is not set"
        )
    # MMEngine would take the shell's complaint for a host name, and wait for that host.
    if launcher == "slurm" and "MASTER_ADDR" not in os.environ and not shutil.which("scontrol"):
        raise InputError("--launcher slurm cannot find scontrol: set MASTER_ADDR to the job's first node")


def join_processes(launcher: str, settings: Mapping[str, Any]) -> None:
    """Join the process group. `settings` is the config's `env_cfg.dist_cfg`."""
    if launcher == "pytorch" and os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True":
        settings = {**_store_of_this_start(), **settings}
    # MMEngine's launchers set a way to start workers, and the Runner would warn as it sets its own.
    with patch("torch.multiprocessing.set_start_method"):
        if torch.cuda.is_available():
            return init_dist(launcher, **settings)
        with patch("torch.cuda.set_device"):  # they pick a GPU even where there is none
            init_dist(launcher, **{**settings, "backend": "gloo"})
    atexit.register(_leave)


def _store_of_this_start() -> dict[str, Any]:
    """A fresh prefix in torchrun's store, which outlives restarts and holds dead workers' addresses."""
    store, rank, world_size = next(torch.distributed.rendezvous("env://"))
    store = torch.distributed.PrefixStore("mpu_action", store)
    store = torch.distributed.PrefixStore(str(_number_of_this_start(store, rank, world_size)), store)
    return {"store": store, "rank": rank, "world_size": world_size}


def _number_of_this_start(store: Any, rank: int, world_size: int) -> int:
    """A number for this (re)start, which rank 0 tells each rank under a key that no dead process has used.

    torchrun's count of restarts can differ between machines, and a count of those who have joined goes
    wrong once a worker dies before it joins.
    """
    if rank:
        start = int(store.get(f"answer/{rank}/{store.add(f'asked/{rank}', 1)}"))
        store.add(f"told/{start}", 1)
        return start
    start, deadline = store.add("starts", 1), time.monotonic() + store.timeout.total_seconds()
    while store.add(f"told/{start}", 0) < world_size - 1:
        if time.monotonic() > deadline:
            raise InputError("another process of this run has not joined it: see its output")
        for other in range(1, world_size):
            store.set(f"answer/{other}/{store.add(f'asked/{other}', 0)}", str(start))
        time.sleep(0.05)
    return start


def _leave() -> None:
    if is_distributed():  # gloo's threads can abort a process that exits with them running
        torch.distributed.destroy_process_group()


def require_agreement(what: str, value: object) -> None:
    """Raise unless all ranks have the same `value`. With different files they would hang or mix results."""
    values = all_gather_object(value)
    if others := [rank for rank, each in enumerate(values) if each != values[0]]:
        raise InputError(
            f"processes 0 and {others[0]} do not see the same {what}: "
            "use a folder that all machines share, or give each the same copy"
        )


@contextmanager
def plain_peer_errors() -> Iterator[None]:
    """Report a lost peer in one line, since a traceback would bury the cause in that peer's output."""
    try:
        yield
    except RuntimeError as error:
        if not (is_distributed() and _PEER_LOST.search(str(error))):
            raise
        raise InputError("another process of this run has stopped: see its output") from None
